"""Time per step along a long output, and resident memory over many schemas in one process (Linux only)."""

import argparse
import contextlib
import gc
import json
import random
import resource
from pathlib import Path
from typing import Any

import numpy as np
from harness import Ours, labelled_texts, llama3, read_cases, replay, tokens_of


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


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


def time_along_outputs(tokenizer: Any) -> None:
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


def memory_over_schemas(tokenizer: Any, source: Path | None, first: int | None) -> None:
    engine = Ours(tokenizer)
    before, peak, count = resident_megabytes(), 0.0, 0
    for count, case in enumerate(read_cases(source, first), 1):
        with contextlib.suppress(ValueError):
            start = engine.compile(case["schema"])
            for _, tokens in labelled_texts(tokenizer, case):
                replay(start(), tokens)
        peak = max(peak, resident_megabytes() - before)
        if count % 1000 == 0:
            print(
                f"after {count:5} schemas: {resident_megabytes() - before:+5.0f} MB, at most {peak:+5.0f} MB",
                flush=True,
            )
    print(f"{count} schemas: started at {before:.0f} MB, and grew by at most {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="a MaskBench folder, or a JSON Lines file of its cases")
    parser.add_argument("--first", type=int, help="only this many cases")
    arguments, tokenizer = parser.parse_args(), llama3()
    memory_over_schemas(tokenizer, arguments.cases, arguments.first)
    gc.freeze()  # one pass of the collector over all that would outweigh a thousand steps
    time_along_outputs(tokenizer)
