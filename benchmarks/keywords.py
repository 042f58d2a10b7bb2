"""Whether a step's cost grows with what is already written or still required. Each figure is a mean step.

The two sides of a figure take turns, and each round has new texts. The median is given, after a round to warm up.
"""

import gc
import json
import random
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Figure, Ours, must_replay, tokens_of

chance = random.Random(0)


def new_words(count: int) -> list[str]:
    words: dict[str, None] = {}
    while len(words) < count:
        words["".join(chance.choices("etaoinshrdlu", k=chance.randint(5, 9)))] = None
    return list(words)


def mean_step(tokenizer: Any, schema: Any, value: Any, budget: Callable[[int], int] | None = None) -> float:
    tokens = tokens_of(tokenizer, json.dumps(value))
    step = Ours(tokenizer, budget(len(tokens)) if budget else None).compile(schema)()
    return float(np.mean(must_replay(step, tokens)))


def unique_items(tokenizer: Any, kind: str) -> list[float]:
    items = new_words(300) if kind == "string" else chance.sample(range(100_000), 300)
    array = {"type": "array", "items": {"type": kind}}
    return [mean_step(tokenizer, schema, items) for schema in ({**array, "uniqueItems": True}, array)]


def required_properties(tokenizer: Any, budget: Callable[[int], int]) -> list[float]:
    means = []
    for keys in (new_words(1000), new_words(100)):
        schema = {"type": "object", "properties": {key: {"type": "integer"} for key in keys}, "required": keys}
        means.append(mean_step(tokenizer, schema, dict.fromkeys(keys, 7), budget))
    return means


def long_outputs(tokenizer: Any) -> Iterator[Figure]:
    words = new_words(8000)
    record = {"type": "object", "properties": {"name": {"type": "string"}, "size": {"type": "integer"}}}
    outputs = {
        "one string": ({"type": "string", "maxLength": 10**9}, " ".join(words)),
        "records": ({"items": record, "maxItems": 10**9}, [{"name": word, "size": len(word)} for word in words]),
        "distinct keys": ({"additionalProperties": {"type": "integer"}}, dict.fromkeys(words, 1)),
        "unique strings": ({"items": {"type": "string"}, "uniqueItems": True}, words),
    }
    for name, (schema, value) in outputs.items():
        tokens = tokens_of(tokenizer, json.dumps(value))[:10_500]
        for budget, label in ((None, name), (100_000, f"{name}, under a budget")):
            early, late = (Ours(tokenizer, budget).compile({**schema, "title": f"{budget} {n}"})() for n in range(2))
            must_replay(early, tokens[:500])
            must_replay(late, tokens[:9500])
            turns = [
                [must_replay(step, tokens[at + done : at + done + 100]) for step, at in ((late, 9500), (early, 500))]
                for done in range(0, 1000, 100)
            ]
            far, near = np.mean(turns, axis=(0, 2))
            yield Figure("A step near token 10,000", label, far, "near token 1,000", near)


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    gc.freeze()  # one pass of the collector over the tokenizer would outweigh a thousand steps
    pairs: list[tuple[str, str, Callable[..., list[float]], Any]] = [
        ("300 strings under uniqueItems", "without it", unique_items, "string"),
        ("300 integers under uniqueItems", "without it", unique_items, "integer"),
        ("1,000 required properties, twice the tokens needed", "100 of them", required_properties, lambda n: 2 * n),
        ("1,000 required properties, ten tokens to spare", "100 of them", required_properties, lambda n: n + 10),
    ]
    for name, against, measure, argument in pairs:
        ours, theirs = np.median([measure(tokenizer, argument) for _ in range(options.rounds + 1)][1:], axis=0)
        yield Figure("A step under uniqueItems or a budget", name, ours, against, theirs)
    yield from long_outputs(tokenizer)
