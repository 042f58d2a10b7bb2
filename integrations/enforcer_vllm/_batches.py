"""Find which request each row of the logits belongs to, under each of vLLM's two model runners."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from enforcer.hosting import Follower
from enforcer_vllm._fields import names_constraint

Start = Callable[[Any, Sequence[int] | None], Follower]  # from a request's parameters and prompt
Row = tuple[int, Follower, Sequence[int]]  # a row's index, its request, and the drafts before it


class RowBatch:
    """The V1 runner: a request owns one row, which moves, and its output is a live list."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self._requests: dict[int, tuple[Follower, list[int]]] = {}

    def update(self, change: Any) -> None:
        for row in change.removed:
            self._requests.pop(row, None)
        for row, params, prompt, output in change.added:
            self._requests.pop(row, None)
            if names_constraint(params.extra_args):
                self._requests[row] = (self._start(params, prompt), output)
        for source, target, direction in change.moved:
            moved, displaced = self._requests.pop(source, None), self._requests.pop(target, None)
            if moved:
                self._requests[target] = moved
            if displaced and direction.name == "SWAP":
                self._requests[source] = displaced

    def rows(self) -> Iterator[Row]:
        for row, (follower, output) in self._requests.items():
            length = len(output)
            while length and output[length - 1] == -1:  # placeholders of asynchronous scheduling
                length -= 1
            start = min(follower.length, length)  # vLLM takes tokens back when a cache transfer fails
            follower.follow(output[start:length], start=start)
            yield row, follower, ()


class SlotBatch:
    """The V2 runner: a request owns a fixed slot and a row for each draft, and its tokens are on the device."""

    def __init__(self, start: Start, states: Any) -> None:
        self._start, self._states = start, states
        self._params: dict[int, Any] = {}
        self._followers: dict[int, Follower] = {}

    def add(self, slot: int, params: Any) -> bool:
        # Nothing announces that a request has left, so its slot is cleared on reuse.
        self._params.pop(slot, None)
        self._followers.pop(slot, None)
        if names_constraint(params.extra_args):
            self._params[slot] = params
        return slot in self._params

    def rows(self, context: Any) -> Iterator[Row]:
        active = [slot for slot in context.idx_mapping_np.tolist() if slot in self._params]
        if not active:
            return
        slots = context.expanded_idx_mapping.long()
        # One copy for all four, since each copy waits for the device.
        columns = (slots, context.expanded_local_pos, context.input_ids, self._states.total_len.gpu[slots])
        owners, offsets, inputs, lengths = torch.stack([column.long() for column in columns]).tolist()
        self._catch_up(active, dict(zip(owners, lengths, strict=True)))
        for row, (slot, offset) in enumerate(zip(owners, offsets, strict=True)):
            if slot in self._params:
                yield row, self._followers[slot], inputs[row - offset + 1 : row + 1]

    def _catch_up(self, active: list[int], lengths: dict[int, int]) -> None:
        tokens, parts = self._states.all_token_ids.gpu, []
        for slot in active:
            prompt_length = int(self._states.prompt_len.np[slot])
            if slot not in self._followers:  # not in `add`, where the prompt has yet to reach the device
                self._followers[slot] = self._start(self._params[slot], tokens[slot, :prompt_length].tolist())
            parts.append(tokens[slot, prompt_length + self._followers[slot].length : lengths[slot]])
        fresh, end = torch.cat(parts).tolist(), 0
        for slot, part in zip(active, parts, strict=True):
            self._followers[slot].follow(fresh[end : end + len(part)])
            end += len(part)
