"""Time per step near the start and far into one long output, with and without a token budget."""

import gc
import json
import random
from typing import Any

import numpy as np
from harness import Ours, llama3, replay, tokens_of


def long_outputs() -> dict[str, tuple[Any, Any]]:
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(5, 9))) for _ in range(8000)]
    record = {"type": "object", "properties": {"name": {"type": "string"}, "size": {"type": "integer"}}}
    return {
        "one string": ({"type": "string", "maxLength": 10**9}, " ".join(words)),
        "records": ({"items": record, "maxItems": 10**9}, [{"name": word, "size": len(word)} for word in words]),
        "distinct keys": ({"additionalProperties": {"type": "integer"}}, dict.fromkeys(words, 1)),
        "unique strings": ({"items": {"type": "string"}, "uniqueItems": True}, list(dict.fromkeys(words))),
    }


def main() -> None:
    tokenizer = llama3()
    gc.freeze()  # one pass of the collector over the tokenizer would outweigh a thousand steps
    print(f"{'microseconds a step':20}{'near 1,000':>12}{'near 10,000':>13}{'the same, with a budget':>26}")
    for name, (schema, value) in long_outputs().items():
        tokens = tokens_of(tokenizer, json.dumps(value))[:10_500]
        steps = [Ours(tokenizer, most).compile({**schema, "title": str(most)})() for most in (None, 100_000)]
        times: list[list[float]] = [[], []]
        for start in range(0, len(tokens), 100):  # in turns, so that both meet the same machine
            for step, own in zip(steps, times, strict=True):
                accepted, seconds = replay(step, tokens[start : start + 100])
                if not accepted:
                    raise SystemExit(f"the output for {name!r} was rejected")
                own += seconds
        means = [np.mean(part) * 1e6 for own in times for part in (own[500:1500], own[9500:])]
        print(f"{name:19}" + "".join(f"{mean:13.0f}" for mean in means))


if __name__ == "__main__":
    main()
