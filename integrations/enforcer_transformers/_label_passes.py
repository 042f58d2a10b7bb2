"""Runs a transformers model over a prompt and a tree of labels, in as few passes as the model allows."""

import copy
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from _enforcer_shared.cached_model import cache_name, is_recurrent, learns_prompt
from _enforcer_shared.label_tree import Fork, LabelTree, Node

_NODES_IN_A_PASS = 256  # each has a row of logits as long as the vocabulary


class LabelPasses:
    def __init__(self, model: Any) -> None:
        base = getattr(model, "get_base_model", lambda: model)()
        parameters = inspect.signature(base.forward).parameters
        config = model.config.get_text_config(decoder=True)
        layers = DynamicCache(config=config).layers
        self._model, self._keeps_few = model, "logits_to_keep" in parameters
        self._cache_name = "" if learns_prompt(model) else cache_name(parameters)
        # A recurrent layer may start afresh when it is given several tokens.
        self._only_attends = not is_recurrent(base) and all(
            type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers
        )
        # Our mask replaces the model's, and with it any window.
        self._window = min((getattr(layer, "sliding_window", math.inf) for layer in layers), default=math.inf)
        # The flag marks attention that leaves masking to the mask. ALiBi and GPT-Neo count columns, and lack it.
        self._takes_mask = (
            self._only_attends
            and getattr(base, "_supports_attention_backend", False)
            and config._attn_implementation in ("eager", "sdpa")
            and "position_ids" in parameters
        )
        # Past this length LongRoPE turns every position otherwise, those in the cache too.
        rope = getattr(config, "rope_parameters", None) or {**vars(config), **(vars(config).get("rope_scaling") or {})}
        is_long = rope.get("rope_type", rope.get("type")) == "longrope"
        self._rescaled = rope.get("original_max_position_embeddings", math.inf) if is_long else math.inf

    def read_opening(self, tokens: Sequence[int]) -> Any:
        """A cache for `forks`, which leaves it as it is; or None if the model could not go on from one."""
        return self._run(tokens, None)[1] if tokens and self._cache_name and self._only_attends else None

    def last_logits(self, tokens: Sequence[int]) -> torch.Tensor:
        return self._run(tokens, None)[0]

    def forks(self, opening: Any, prompt: Sequence[int], tree: LabelTree) -> Iterator[Fork]:
        if not self._cache_name or len(prompt) + tree.depth > self._rescaled:
            rows = self._without_cache(prompt, tree)
        else:
            cache, unread = copy.deepcopy(opening), prompt[0 if opening is None else opening.get_seq_length() :]
            fits = len(prompt) + min(len(tree.next_tokens), _NODES_IN_A_PASS + tree.depth) < self._window
            rows = (self._under_mask if self._takes_mask and fits else self._by_branch)(cache, unread, tree)
        for node, logits in rows:
            yield node, logits.float().log_softmax(0)[tree.next_tokens[node]].tolist()

    def _under_mask(self, cache: Any, unread: Sequence[int], tree: LabelTree) -> Iterator[tuple[Node, torch.Tensor]]:
        """Each node sees the prompt and its own ancestors, and has the position that its depth gives it."""
        everything, device, dtype = list(tree.next_tokens), self._model.device, self._model.dtype
        past = 0 if cache is None else cache.get_seq_length()
        length = past + len(unread)
        for start in range(0, len(everything), _NODES_IN_A_PASS):
            wanted = everything[start : start + _NODES_IN_A_PASS]
            nodes = sorted({node[:end] for node in wanted for end in range(1, len(node) + 1)})
            columns = {node: length + index for index, node in enumerate(nodes)}
            sees = torch.ones(len(unread) + len(nodes), length + len(nodes), dtype=torch.bool).tril(past)
            sees[:, length:] = False
            pairs = [(at - past, columns[node[: end + 1]]) for node, at in columns.items() for end in range(len(node))]
            sees[[row for row, _ in pairs], [column for _, column in pairs]] = True
            mask = torch.zeros(sees.shape, dtype=dtype).masked_fill(~sees, torch.finfo(dtype).min)
            positions = [*range(past, length), *(length + len(node) - 1 for node in nodes)]
            logits, cache = self._run(
                [*unread, *(node[-1] for node in nodes)],
                cache,
                keep=len(wanted),
                attention_mask=mask[None, None].to(device),
                position_ids=torch.tensor([positions], device=device),
            )
            yield from zip(wanted, logits, strict=True)
            cache.crop(-len(nodes))
            past, unread = length, []

    def _by_branch(self, cache: Any, unread: Sequence[int], tree: LabelTree) -> Iterator[tuple[Node, torch.Tensor]]:
        logits, cache = self._run(unread, cache)
        yield (), logits[0]
        for branch in tree.branches():
            own, rows = copy.deepcopy(cache), list[torch.Tensor]()
            for tokens in [branch[-1]] if self._only_attends else [(token,) for token in branch[-1]]:
                logits, own = self._run(tokens, own, keep=len(tokens))
                rows.extend(logits)
            yield from zip(branch, rows[-len(branch) :], strict=True)

    def _without_cache(self, prompt: Sequence[int], tree: LabelTree) -> Iterator[tuple[Node, torch.Tensor]]:
        yield (), self.last_logits(prompt)[0]
        for branch in tree.branches():
            yield from zip(branch, self._run([*prompt, *branch[-1]], None, keep=len(branch))[0], strict=True)

    def _run(self, tokens: Sequence[int], cache: Any, keep: int = 1, **options: Any) -> tuple[torch.Tensor, Any]:
        if self._keeps_few:
            options["logits_to_keep"] = keep
        if self._cache_name:
            options |= {self._cache_name: cache, "use_cache": True}
        with torch.no_grad():
            output = self._model(input_ids=torch.tensor([tokens], device=self._model.device), **options)
        return output.logits[0, -keep:], getattr(output, self._cache_name, None)
