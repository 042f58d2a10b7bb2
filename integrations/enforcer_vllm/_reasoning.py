"""A token budget that spans a model's reasoning, which vLLM would otherwise hide from the grammar."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Follower


def closing_tokens(vllm_config: Any) -> list[int]:
    """What vLLM itself forces to end the reasoning. Empty if its parser names no end."""
    return list(getattr(vllm_config.reasoning_config, "reasoning_end_token_ids", None) or ())


class ReasoningFollower:
    """Leaves the reasoning free until only room to close it and to answer is left, and then follows the answer.

    vLLM's parser says where the reasoning ends, so the answer begins where it does without a budget.

    Args:
        answer: Makes the answer's follower for a number of tokens.
        ends: The tokens that end the request.

    Raises:
        ConstraintError: `closing` and the shortest answer do not fit in `max_tokens`.
    """

    def __init__(
        self,
        answer: Callable[[int], Follower],
        max_tokens: int,
        *,
        parser: Any,
        closing: Sequence[int],
        prompt: Sequence[int],
        ends: Iterable[int],
    ) -> None:
        self._new_answer, self._max_tokens, self._parser, self._closing = answer, max_tokens, parser, closing
        self._spare = answer(max_tokens - len(closing))
        self._deadline = max_tokens - len(closing) - self._least_room([])  # the most tokens of free reasoning
        self._markers = frozenset(getattr(parser, "reasoning_end_token_ids", ()))
        # These end the reasoning and are the answer's first token too, as the start of a tool call may be.
        openers = {*ends, *(token for token in self._markers if parser.find_reasoning_end([token]).implicit)}
        self._room_for = {token: self._least_room([token]) for token in openers}
        self._ids, self._prompt_length = list(prompt), len(prompt)  # the prompt and the reasoning
        self._answer: Follower | None = None
        self._was_closed = False  # by the last of `_ids`, and not by the answer's first token

    @property
    def length(self) -> int:
        return self._thought + (0 if self._answer is None else self._answer.length)

    @property
    def is_finished(self) -> bool:
        return self._answer is not None and self._answer.is_finished

    @property
    def was_cut_short(self) -> bool:
        """Whether the budget has closed the reasoning."""
        return self._thought > self._deadline

    @property
    def answer(self) -> Follower | None:
        return self._answer

    def accept(self, tokens: Sequence[int]) -> bool:
        count = self._advance(tokens)
        if count < len(tokens):
            self.rollback(count)
        return count == len(tokens)

    def count_allowed(self, tokens: Sequence[int]) -> int:
        count = self._advance(tokens)
        self.rollback(count)
        return count

    def rollback(self, count: int) -> None:
        if self._answer is not None:
            answered = min(count, self._answer.length)
            self._answer.rollback(answered)
            count -= answered
            if count or not (self._answer.length or self._was_closed or self._answer.has_failed):
                self._answer = None
        del self._ids[len(self._ids) - count :]

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        if self._answer is not None:
            return self._answer.fill_mask(row)
        forced, words = self._forced(), row.view(np.uint32)
        row[:] = -1 if forced is None else 0
        for token in self._room_for if forced is None else [forced]:
            if token < 32 * len(row) and (forced is not None or not self._has_room_for(token)):
                words[token >> 5] ^= np.uint32(1 << (token & 31))

    @property
    def _thought(self) -> int:
        return len(self._ids) - self._prompt_length

    def _forced(self) -> int | None:
        return self._closing[self._thought - self._deadline] if self._thought >= self._deadline else None

    def _has_room_for(self, opener: int) -> bool:
        return self._room_for[opener] <= self._max_tokens - self._thought

    def _advance(self, tokens: Sequence[int]) -> int:
        return next((index for index, token in enumerate(tokens) if not self._take(token)), len(tokens))

    def _take(self, token: int) -> bool:
        if self._answer is not None:
            return self._answer.accept([token])
        forced = self._forced()
        if forced is None and token in self._room_for:
            return self._has_room_for(token) and self._begin_answer(was_closed=False).accept([token])
        if forced not in (None, token):
            return False
        self._ids.append(token)
        if self._thought == self._deadline + len(self._closing) or self._ends_reasoning(token):
            self._begin_answer(was_closed=True)
        return True

    def _ends_reasoning(self, token: int) -> bool:
        if self._markers:
            return token in self._markers
        return bool(self._parser.is_reasoning_end_streaming(self._ids, [token]))

    def _begin_answer(self, *, was_closed: bool) -> Follower:
        self._was_closed = was_closed
        try:
            self._answer = self._new_answer(self._max_tokens - self._thought)
        except Exception as error:  # this runs in vLLM's shared loop, where it would stop the engine
            self._answer = self._spare.fork()
            self._answer.fail(error)
        return self._answer

    def _least_room(self, opening: list[int]) -> int:
        """The smallest budget for an answer that opens so, or more than `max_tokens` if there is none."""

        def fits(room: int) -> bool:
            try:
                return self._new_answer(room).accept(opening)
            except enforcer.ConstraintError:
                return False

        return bisect.bisect_left(range(self._max_tokens + 1), True, key=fits)
