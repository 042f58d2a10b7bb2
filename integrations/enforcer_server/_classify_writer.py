"""Writes the reply to /v1/classify, which is never streamed."""

from collections.abc import Sequence
from typing import NamedTuple

from enforcer_server._writer import Json


class Labelled(NamedTuple):
    """The result for one text."""

    chances: dict[str, float]
    prompt_tokens: int


class ClassifyWriter:
    def __init__(self, model: str) -> None:
        self._model = model

    def whole(self, results: Sequence[Labelled]) -> Json:
        data = [
            {"index": index, "label": next(iter(result.chances)), "probabilities": result.chances}
            for index, result in enumerate(results)
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(result.prompt_tokens for result in results))
        return {"object": "list", "model": self._model, "data": data, "usage": usage}
