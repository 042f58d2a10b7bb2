"""Answers /v1/classify, which is never streamed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from enforcer.generation import Classifier, Model
from enforcer_server._errors import ApiError
from enforcer_server._replies import Classification, Label
from enforcer_server._requests import ClassifyRequest


class Labelled(NamedTuple):
    """The result for one text."""

    chances: dict[str, float]
    prompt_tokens: int


def classify(model: Model, request: ClassifyRequest) -> Iterator[list[Labelled]]:
    """Check the labels and the texts at once, and return a step for each text."""
    param = "labels"
    try:
        classifier = Classifier(model, request.labels, request.question)
        param = "input"
        prompts = [classifier.prompt(text) for text in request.input]
    except ValueError as error:
        raise ApiError(str(error), param=param) from None
    return ([Labelled(classifier.chances(classifier.scores(one)), len(one.tokens))] for one in prompts)


def classification(model: str, results: Sequence[Labelled]) -> Classification:
    data = [Label(index=i, label=next(iter(one.chances)), probabilities=one.chances) for i, one in enumerate(results)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(result.prompt_tokens for result in results))
    return {"object": "list", "model": model, "data": data, "usage": usage}
