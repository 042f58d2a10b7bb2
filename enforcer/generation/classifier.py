"""Scores whole labels for a text, and divides out how much the model likes each for no text at all."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enforcer.generation.label_prompt import LabelPrompt, Labels, answers_of
from enforcer.generation.label_tree import LabelTree
from enforcer.generation.model import Model, Prompt, Read
from enforcer.generation.prompts import Chat, checked, is_one

Chances = dict[str, float]
Scores = NDArray[np.float64]

_CONTENT_FREE = ("", "N/A", "[MASK]", "...", "Hello, I have a question.", "Here is what I think about it.")
_TASKS_KEPT = 8


def classify(
    model: Model, text: str | Chat | Iterable[str | Chat], labels: Labels, question: str | None, balanced: bool
) -> Chances | list[Chances]:
    """Give each label's probability for a text, the likeliest first, with the model's bias among them divided out.

    Args:
        text: A text or a chat, whose last message is classified with its images; or a list of them, which gives a list.
        labels: The labels, or a mapping from each to a description that is scored in its place.
        question: What the labels answer. By default, what the text is about.
        balanced: The list holds all labels about equally often, so take the bias from it. Each result then depends
            on the other texts.

    Raises:
        ValueError: The labels are none, blank or repeated, or a text is too long.
    """
    if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable):
        raise TypeError(f"text must be a string or a list of strings, not {text!r:.60}")
    given: Any = text if isinstance(text, str) else list(text)
    is_single = is_one(given)
    texts, classifier = [given] if is_single else given, Classifier(model, labels, question)
    if balanced and len(texts) < len(classifier.labels) and texts:
        raise ValueError(
            f"balanced=True needs texts of every label: {len(texts)} cannot cover {len(classifier.labels)}"
        )
    prompts = []
    for index, each in enumerate(texts):  # all are checked before any is scored
        place = "the text" if is_single else f"text {index}"
        if not isinstance(each, str) and not (isinstance(each, list | tuple) and is_one(each)):
            raise TypeError(f"{place} is {each!r:.60}, not a string")
        try:
            prompts.append(classifier.prompt(each))
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    rows = [classifier.scores(prompt) for prompt in prompts]
    mean = np.mean(rows, axis=0) if balanced and rows else 0
    results = [classifier.chances(row - mean) for row in rows]
    return results[0] if is_single else results


class Classifier:
    """Scores texts against one question and its labels."""

    def __init__(self, model: Model, labels: Labels, question: str | None, system: str | None = None) -> None:
        answers = answers_of(labels)
        self.labels, self._model = list(answers), model
        self._prompt = LabelPrompt(model, answers, question, system)
        self._tree = LabelTree(self._prompt.labels)
        self._prior: Scores | None = None

    def prompt(self, text: str | Chat) -> Prompt:
        """What the model reads for a text. Raises ValueError if that is too long."""
        prompt, context = self._prompt.prompt(checked(self._model, text)), self._model.context
        if (length := len(prompt.tokens) + self._tree.depth) > context:
            raise ValueError(f"the prompt and the longest label have {length} tokens, and the context holds {context}")
        return prompt

    def scores(self, prompt: Prompt) -> Scores:
        """Give each label's log-probability, less the model's bias."""
        return self.batch_scores([prompt])[0]

    def batch_scores(self, prompts: Sequence[Prompt]) -> list[Scores]:
        """Give the `scores` of several prompts, in one pass where the model can."""
        if self._prior is None:
            self._prior = self._find_prior()
        return [scores - self._prior for scores in self._raw_scores(prompts)]

    def chances(self, scores: Scores) -> Chances:
        """Turn scores into each label's probability, the likeliest first."""
        chances = np.exp(scores - np.logaddexp.reduce(scores))
        return {self.labels[index]: chances.item(index) for index in np.argsort(-scores, kind="stable")}

    def _raw_scores(self, prompts: Sequence[Prompt]) -> list[Scores]:
        following = self._tree.next_tokens
        trees = self._model.read_trees([*map(Read, prompts)], [*following])
        return [self._tree.scores((node, logits.logprobs(following[node])) for node, logits in tree) for tree in trees]

    def _find_prior(self) -> Scores:
        model, prompts = self._model, [self.prompt(text) for text in _CONTENT_FREE]
        # Training, an adapter, a new dtype or a new device: no flag tells of them all, but one short pass does.
        probe = () if model.is_frozen else model.read([Read(Prompt(model.encode("A probe")))])[0][0].likeliest(8)
        # By tokens, so that another tokenizer, template or date in the template finds nothing.
        key = (*probe, *(tuple(prompt.tokens) for prompt in prompts), *self._tree.labels)
        kept = model.experience.label_priors
        if (known := kept.pop(key, None)) is None:
            known = np.mean([self._raw_scores([prompt])[0] for prompt in prompts], axis=0)
        kept[key] = known
        for old in list(kept)[:-_TASKS_KEPT]:
            kept.pop(old, None)
        return np.asarray(known)
