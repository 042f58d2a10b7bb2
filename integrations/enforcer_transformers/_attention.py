"""The adapter for a decoder whose only state is keys and values, which can be cut, copied and batched at will."""

import copy
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from enforcer.generation import Node, Prompt, Read, shared_length
from enforcer.hosting import Logits
from enforcer_torch import TorchLogits
from enforcer_transformers._model import TransformersModel

_MOST_UNDER_MASK = 4096  # tokens in a batch of trees, whose mask grows with their square


def only_attends(adapter: TransformersModel) -> bool:
    """Whether a model suits `AttentionModel`."""
    kinds = getattr(adapter.config, "layer_types", None) or ()
    if getattr(adapter.model, "_is_stateful", False) or not {"conv", "mamba", "linear_attention"}.isdisjoint(kinds):
        return False
    if adapter.attends_across and adapter.vision:  # its cache holds the images' keys too
        return False
    layers = DynamicCache(config=adapter.config).layers if adapter.cache_name else [None]
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


def _length(read: Read) -> int:
    return len(read.prompt.tokens) + len(read.output)


def _end_of_images(prompt: Prompt) -> int:
    return prompt.images.end if prompt.images else 0


def _reaches_images(reads: Sequence[Read], count: int) -> bool:
    """Whether an image is among the last `count` tokens of any sequence."""
    return any(read.prompt.images and _length(read) - count < _end_of_images(read.prompt) for read in reads)


class AttentionModel(TransformersModel):
    """The adapter that batches: its cache has a row for each of the last pass's sequences, padded on the left."""

    cannot_drop = ""

    def __init__(self, model: Any, tokenizer: Any, ends: Iterable[int] | None, options: dict[str, Any]) -> None:
        super().__init__(model, tokenizer, ends, options)
        self._rows: list[Read] = []
        takes_positions = self.parameters.keys() >= {"position_ids", "attention_mask"}
        self.max_rows = sys.maxsize if takes_positions else 1
        # The flag marks attention that leaves masking to the mask. ALiBi and GPT-Neo count columns, and lack it.
        obeys_mask = getattr(getattr(model, "get_base_model", lambda: model)(), "_supports_attention_backend", False)
        # Our mask replaces the model's, and with it any window.
        windows = [getattr(layer, "sliding_window", math.inf) for layer in DynamicCache(config=self.config).layers]
        takes_mask = takes_positions and obeys_mask and self.config._attn_implementation in ("eager", "sdpa")
        # Past this length LongRoPE turns every position otherwise, those in the cache too.
        is_long = self.rope.get("rope_type", self.rope.get("type")) == "longrope"
        self._rescaled = self.rope.get("original_max_position_embeddings", math.inf) if is_long else math.inf
        self._longest_tree = min([*windows, self._rescaled]) if takes_mask else 0

    def read_rows(self, reads: Sequence[Read]) -> list[Sequence[Logits]]:
        if (
            len(reads) > 1
            and any(read.prompt.images for read in reads)
            and _reaches_images(reads, self._match(reads)[1])
        ):
            return self._one_by_one(reads)
        rows, device = [read.tokens for read in reads], self.model.device
        count, width = self._arrange(reads), max(map(len, rows))
        inputs = {"input_ids": torch.tensor([([0] * (count - len(row)) + row)[-count:] for row in rows], device=device)}
        if len(rows) > 1:
            starts = torch.tensor([[width - len(row)] for row in rows])
            inputs["attention_mask"] = (torch.arange(width) >= starts).long().to(device)
        # Left to itself, a model with M-RoPE goes by the last image that it saw.
        if len(rows) > 1 or (self.is_multimodal and "position_ids" in self.parameters):
            ends = torch.tensor(
                [self.positions(read.prompt, [len(row)]) for read, row in zip(reads, rows, strict=True)]
            )
            inputs["position_ids"] = (ends + torch.arange(-count, 0)).clamp(min=0).to(device)
        logits = self.forward(max(read.keep for read in reads), **inputs)
        self._rows = [Read(read.prompt, list(read.output)) for read in reads]
        self.tokens_read = self.tokens_read + count * len(rows)
        return [[*map(TorchLogits, row[-read.keep :])] for row, read in zip(logits, reads, strict=True)]

    def _one_by_one(self, reads: Sequence[Read]) -> list[Sequence[Logits]]:
        """Give each sequence a pass of its own, as images need, and then make one batch of their caches."""
        batch, found, caches = (self.cache, self._rows), list[Sequence[Logits]](), []
        for read in reads:
            self.cache, self._rows = batch
            found += self.read_rows([read])
            caches.append(self.cache)
        self._rows, width = [], max(map(_length, reads))

        def joined(states: Iterable[torch.Tensor]) -> torch.Tensor:
            return torch.cat([torch.nn.functional.pad(one, (0, 0, width - one.shape[2], 0)) for one in states])

        for layer, *rows in zip(self.cache.layers, *(cache.layers for cache in caches), strict=True):
            if layer.keys is not None:
                layer.keys, layer.values = joined(row.keys for row in rows), joined(row.values for row in rows)
        self._rows = [Read(read.prompt, list(read.output)) for read in reads]
        return found

    def _match(self, reads: Sequence[Read]) -> tuple[list[int], int]:
        """Find the row of the cache that serves each sequence best, and the most tokens that any must then read."""
        known, rows = [read.tokens for read in self._rows], [read.tokens for read in reads]
        places = {id(read.prompt): index for index, read in enumerate(self._rows)}
        old, new = max(map(len, known), default=0), max(map(len, rows))
        if not known or (old > self._rescaled) != (new > self._rescaled):
            return [], new
        indices, count = [], 0
        for read, row in zip(reads, rows, strict=True):
            rivals = [places[id(read.prompt)]] if id(read.prompt) in places else range(len(known))
            alike = [index for index in rivals if read.prompt.has_images_of(self._rows[index].prompt)]
            shared, index = max(((shared_length(known[index], row), index) for index in alike), default=(0, 0))
            indices.append(index)
            count = max(count, len(row) - shared, read.keep)
        return indices, count

    def _arrange(self, reads: Sequence[Read]) -> int:
        """Make the cache hold all but the last tokens of each sequence, and say how many those are.

        It is as many for every row, so one that needs fewer reads some again, which costs what padding would.
        """
        indices, count = self._match(reads)
        known, lengths = [*map(_length, self._rows)], [*map(_length, reads)]
        self._rows = []  # until the pass has succeeded
        old, new = max(known, default=0), max(lengths)
        if _reaches_images(reads, count):
            return new - self._read_images(reads[0].prompt)
        if count == new:
            self.cache = DynamicCache()  # with no config, a sliding window keeps all that it has passed
            return count
        shifts = [old - known[index] - (new - length) for index, length in zip(indices, lengths, strict=True)]
        if indices == [*range(len(known))] and not any(shifts):
            self._select(lambda states: states[:, :, : new - count])
        else:
            columns = (torch.arange(new - count) + torch.tensor(shifts)[:, None]).clamp(0, old - 1)
            self._select(lambda states: states[torch.tensor(indices)[:, None], :, columns].transpose(1, 2))
        return count

    def _read_images(self, prompt: Prompt) -> int:
        """Start the cache afresh with a prompt up to its last image, and say how many tokens that is."""
        tokens, self.cache = prompt.tokens[: _end_of_images(prompt)], DynamicCache()
        self.forward(1, **self.image_inputs(prompt, tokens))
        self.tokens_read = self.tokens_read + len(tokens)
        return len(tokens)

    def _select(self, part: Any) -> None:
        """Replace the cache by a part of it. Whoever still has the old one finds it unchanged."""
        self.cache = copy.copy(self.cache)
        self.cache.layers = [*map(copy.copy, self.cache.layers)]
        for layer in self.cache.layers:
            if layer.keys is not None:
                layer.keys, layer.values = part(layer.keys), part(layer.values)

    def read_tree(self, root: Read, nodes: Iterable[Node]) -> Iterator[tuple[Node, Logits]]:
        nodes, batch = sorted(nodes), (self.cache, self._rows)
        longest = len(root.tokens) + min(len(nodes), self.max_keep) + max(map(len, nodes))
        if longest < self._longest_tree:
            for start in range(0, len(nodes), self.max_keep):
                yield from self._under_mask([root], nodes[start : start + self.max_keep])[0]
        elif len(root.tokens) <= self._rescaled < len(root.tokens) + max(map(len, nodes)):
            yield from ((node, self.read([Read(root.prompt, [*root.output, *node])])[0][0]) for node in nodes)
        else:
            yield from super().read_tree(root, nodes)
        if len(batch[1]) > 1:  # its other rows go on afterwards
            self.cache, self._rows = batch

    def read_trees(self, roots: Sequence[Read], nodes: Sequence[Node]) -> Iterator[Iterable[tuple[Node, Logits]]]:
        width = max(map(_length, roots)) + len(nodes) + max(map(len, nodes))
        fits = width < self._longest_tree and len(nodes) <= self.max_keep
        if not fits or any(root.prompt.images for root in roots):
            yield from super().read_trees(roots, nodes)
            return
        size = max(1, min(self.max_keep // len(nodes), _MOST_UNDER_MASK // width))
        for start in range(0, len(roots), size):
            yield from self._under_mask(roots[start : start + size], sorted(nodes))

    def _under_mask(self, roots: Sequence[Read], wanted: list[Node]) -> list[list[tuple[Node, Logits]]]:
        """Run one pass, in which each node sees its root and its own ancestors, at the position of its depth."""
        device, dtype = self.model.device, self.model.dtype
        count, length = self._arrange(roots), max(map(_length, roots))
        nodes = sorted({node[:end] for node in wanted for end in range(1, len(node) + 1)})
        rows = {node: index for index, node in enumerate([(), *nodes], count - 1)}
        sees = torch.ones(count + len(nodes), length + len(nodes), dtype=torch.bool).tril(length - count)
        sees[:, length:] = False
        pairs = [(rows[node], rows[node[: end + 1]] + length - count) for node in nodes for end in range(len(node))]
        sees[[row for row, _ in pairs], [column for _, column in pairs]] = True
        is_real = torch.arange(length + len(nodes)) >= torch.tensor([[length - _length(root)] for root in roots])
        sees = sees & is_real[:, None, None]
        mask = torch.zeros(sees.shape, dtype=dtype).masked_fill(~sees, torch.finfo(dtype).min)
        ends = torch.tensor([self.positions(root.prompt, [_length(root)]) for root in roots])
        positions = ends + torch.tensor([*range(-count, 0), *(len(node) - 1 for node in nodes)])
        ids = [([0] * count + root.tokens)[-count:] + [node[-1] for node in nodes] for root in roots]
        first = rows[wanted[0]]
        logits = self.forward(
            count + len(nodes) - first,
            input_ids=torch.tensor(ids, device=device),
            attention_mask=mask.to(device),
            position_ids=positions.clamp(min=0).to(device),
        )
        for row in logits:
            TorchLogits(row[-1]).check()
        self._select(lambda states: states[:, :, :length])
        self._rows = [Read(root.prompt, list(root.output)) for root in roots]
        self.tokens_read = self.tokens_read + (count + len(nodes)) * len(roots)
        return [[(node, TorchLogits(row[rows[node] - first])) for node in wanted] for row in logits]
