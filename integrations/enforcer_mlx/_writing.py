"""One run of `mlx_lm.stream_generate` for the helpers, from a prompt to its answer."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm import stream_generate
from numpy.typing import NDArray

import enforcer
from _enforcer_shared.tool_styles import restyled
from enforcer.hosting import Answer, Follower, Witness, described, show_calls
from enforcer_mlx._processor import ConstraintProcessor

Prompt = str | Sequence[Mapping[str, Any]]
USUAL_BUDGET = 512


class Writing:
    """Takes `generate`'s arguments. Iterating runs the model, and gives the follower after each token."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        prompt: Prompt,
        constraint: object,
        *,
        details: bool,
        max_tokens: int = USUAL_BUDGET,
        limits: enforcer.Limits | None = None,
        describe: bool = False,
        end_loops: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(prompt, str) and not (prompt and all(isinstance(message, Mapping) for message in prompt)):
            raise TypeError("prompt must be a string or a list of chat messages")
        constraint = restyled(enforcer.as_constraint(constraint), lambda: enforcer.ToolStyle.from_tokenizer(tokenizer))
        processor = _HelpersProcessor(constraint, tokenizer, max_tokens=max_tokens, limits=limits, end_loops=end_loops)
        options["logits_processors"] = [*(options.get("logits_processors") or ()), processor]
        encoded = _encoded(tokenizer, described(prompt, constraint) if describe else prompt, constraint)
        self._steps = stream_generate(model, tokenizer, encoded, max_tokens, **options)
        self._unmasked, self._follower = processor.unmasked, processor._follower(None, max_tokens)
        self._witness = Witness(self._follower, probabilities=details)

    def __iter__(self) -> Iterator[Follower]:
        with contextlib.closing(self._steps):  # the host then restores its wired limit, and trims a draft's cache
            for step in self._steps:
                self._witness.see(step.token, functools.partial(_on_host, self._unmasked.pop(self._follower.length)))
                self._follower.follow([step.token])
                yield self._follower

    def answer(self) -> Answer[Any]:
        """Runs the model through what is left."""
        for _ in self:
            pass
        return self._witness.report(self._follower.answer())


class _HelpersProcessor(ConstraintProcessor):
    """For one call, whose text is read from the tokens and not by the host."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # By place in the output. The host runs ahead of what it yields, and the model's logits replace a draft's.
        self.unmasked: dict[int, mx.array] = {}

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        masked = super().__call__(tokens, logits)
        assert self._latest is not None
        self.unmasked[len(tokens) - self._latest.start] = logits
        return masked

    def _follower(self, detokenizer: Any, budget: int | None) -> Follower:
        return super()._follower(None, budget)


def _encoded(tokenizer: Any, prompt: Prompt, constraint: enforcer.Constraint) -> str | list[int]:
    if isinstance(prompt, str):
        return prompt
    apply = functools.partial(tokenizer.apply_chat_template, add_generation_prompt=True)
    messages = show_calls(prompt, functools.partial(apply, tokenize=False), style=constraint)
    return list(tokenizer.encode(apply(messages, tokenize=False), add_special_tokens=False))


def _on_host(logits: mx.array) -> NDArray[np.float32]:
    return np.array(logits[0].astype(mx.float32))  # NumPy has no bfloat16
