"""Scores whole labels for a text, and divides out how much the model likes each for no text at all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from _enforcer_shared.label_prompt import LabelPrompt, Labels, Tokenizer, answers_of
from _enforcer_shared.label_tree import Fork, LabelTree, shared_length

Chances = dict[str, float]
Scores = NDArray[np.float64]

_CONTENT_FREE = ("", "N/A", "[MASK]", "...", "Hello, I have a question.", "Here is what I think about it.")
_TASKS_KEPT = 8


@dataclass(frozen=True)
class Calibration:
    opening: list[int]  # the tokens before the text
    cache: Any  # the host's, after those
    prior: Scores


class Host(Tokenizer, Protocol):
    context: float

    def calibrations(self) -> dict[object, Calibration]:
        """Those that hold for the model as it now is. They live no longer than it does."""

    def read_opening(self, tokens: Sequence[int]) -> Any: ...

    def forks(self, cache: Any, prompt: Sequence[int], tree: LabelTree) -> Iterable[Fork]:
        """`cache` is from `read_opening`, for the start of this prompt, or None."""


def classify(
    host: Host, text: str | Iterable[str], labels: Labels, question: str | None, balanced: bool
) -> Chances | list[Chances]:
    if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable):
        raise TypeError(f"text must be a string or a list of strings, not {text!r:.60}")
    texts, classifier = [text] if isinstance(text, str) else list(text), Classifier(host, labels, question)
    if balanced and len(texts) < len(classifier.labels) and texts:
        raise ValueError(
            f"balanced=True needs texts of every label: {len(texts)} cannot cover {len(classifier.labels)}"
        )
    prompts = []
    for index, each in enumerate(texts):  # all are checked before any is scored
        place = "the text" if isinstance(text, str) else f"text {index}"
        if not isinstance(each, str):
            raise TypeError(f"{place} is {each!r:.60}, not a string")
        try:
            prompts.append(classifier.prompt(each))
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    rows = [classifier.scores(prompt) for prompt in prompts]
    mean = np.mean(rows, axis=0) if balanced and rows else 0
    results = [classifier.chances(row - mean) for row in rows]
    return results[0] if isinstance(text, str) else results


class Classifier:
    def __init__(self, host: Host, labels: Labels, question: str | None, system: str | None = None) -> None:
        answers = answers_of(labels)
        self.labels, self._host = list(answers), host
        self._prompt = LabelPrompt(host, answers, question, system)
        self._tree = LabelTree(self._prompt.labels)
        self._calibration = self._calibrate()

    def prompt(self, text: str) -> list[int]:
        text.encode()  # a lone surrogate gets a ValueError here, and a puzzling error from a tokenizer
        tokens, context = self._prompt.tokens(text), self._host.context
        if (length := len(tokens) + self._tree.depth) > context:
            raise ValueError(f"the prompt and the longest label have {length} tokens, and the context holds {context}")
        return tokens

    def scores(self, prompt: list[int]) -> Scores:
        known = self._calibration
        is_as_known = prompt[: len(known.opening)] == known.opening
        return self._raw_scores(known.cache if is_as_known else None, prompt) - known.prior

    def chances(self, scores: Scores) -> Chances:
        """The likeliest first."""
        chances = np.exp(scores - np.logaddexp.reduce(scores))
        return {self.labels[index]: chances.item(index) for index in np.argsort(-scores, kind="stable")}

    def _raw_scores(self, cache: Any, prompt: list[int]) -> Scores:
        scores = self._tree.scores(self._host.forks(cache, prompt, self._tree))
        if not np.isfinite(scores).all():
            raise RuntimeError(f"the model's score for {self.labels[np.isfinite(scores).argmin()]!r} is not finite")
        return scores

    def _calibrate(self) -> Calibration:
        prompts, kept = [self.prompt(text) for text in _CONTENT_FREE], self._host.calibrations()
        # By tokens, so that another tokenizer, template or date in the template finds nothing.
        key = (*map(tuple, prompts), *self._tree.labels)
        if (known := kept.pop(key, None)) is None:
            opening = prompts[0][: shared_length(prompts)]
            cache = self._host.read_opening(opening)
            known = Calibration(opening, cache, np.mean([self._raw_scores(cache, each) for each in prompts], axis=0))
        kept[key] = known
        for old in list(kept)[:-_TASKS_KEPT]:
            kept.pop(old, None)
        return known
