"""From a text to the probability of each label in one call."""

import math
import weakref
from collections.abc import Iterable
from typing import Any, overload

import torch

from _enforcer_shared import classifier
from _enforcer_shared.classifier import Calibration, Chances
from _enforcer_shared.label_prompt import Labels
from enforcer_transformers._label_passes import LabelPasses

_KEPT: weakref.WeakKeyDictionary[Any, tuple[torch.Tensor, dict[object, Calibration]]] = weakref.WeakKeyDictionary()


@overload
def classify(model: Any, tokenizer: Any, text: str, labels: Labels, *, question: str | None = ...) -> Chances: ...
@overload
def classify(
    model: Any, tokenizer: Any, text: Iterable[str], labels: Labels, *, question: str | None = ..., balanced: bool = ...
) -> list[Chances]: ...
def classify(
    model: Any,
    tokenizer: Any,
    text: str | Iterable[str],
    labels: Labels,
    *,
    question: str | None = None,
    balanced: bool = False,
) -> Chances | list[Chances]:
    """Each label's probability for a text, the likeliest first, with the model's bias among the labels divided out.

        classify(model, tokenizer, "Never again.", ["positive", "negative"], question="What is the sentiment?")

    Args:
        model: A causal language model.
        tokenizer: Its tokenizer.
        text: A text, or a list of them, which gives a list.
        labels: The labels, or a mapping from each to a description that is scored in its place.
        question: What the labels answer. By default, what the text is about.
        balanced: The list holds all labels about equally often, so take the bias from it. Each result then depends
            on the other texts.

    Raises:
        ValueError: The labels are none, blank or repeated, a text is too long, or the model is an encoder-decoder.
    """
    return classifier.classify(LabelHost(model, tokenizer), text, labels, question, balanced)


class LabelHost(LabelPasses):
    def __init__(self, model: Any, tokenizer: Any, context: int | None = None) -> None:
        if model.config.is_encoder_decoder or not model.can_generate():
            raise ValueError(f"classify needs a causal language model, which {type(model).__name__} is not")
        super().__init__(model)
        self._tokenizer = tokenizer
        trained = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.context: float = context or trained or math.inf

    def render(self, messages: list[dict[str, str]]) -> str | None:
        if not self._tokenizer.chat_template:
            return None
        return str(self._tokenizer.apply_chat_template(messages, tokenize=False))

    def encode(self, text: str, *, special: bool) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": not special, "verbose": False}
        return list(self._tokenizer(text, **options)["input_ids"])

    def start(self) -> list[int]:
        bos = self._tokenizer.bos_token_id
        return [bos] if self._tokenizer("a")["input_ids"][:1] == [bos] else []

    def calibrations(self) -> dict[object, Calibration]:
        # Training, an adapter, a new dtype or a new device: no flag tells of them all, but one short pass does.
        probe = self.last_logits(self.encode("A probe", special=False))
        then, kept = _KEPT.get(self._model, (None, {}))
        if then is None or then.device != probe.device or not torch.equal(then, probe):
            _KEPT[self._model] = (probe.clone(), kept := {})
        return kept
