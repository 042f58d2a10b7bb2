"""Resident memory over many requests in one process, some with a new schema and the rest with a repeated one.

A request compiles its schema and steps through a valid text, and every fourth has a token budget. A new schema is the
next of the cases with a key of its own added, so none comes twice. Linux only.
"""

import contextlib
import gc
import itertools
import json
import random
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Ours, corpus_parser, labelled_texts, llama3, made_new, read_cases, replay

Sample = tuple[str, list[int]]  # a schema as text, which the collector need not visit, and a valid text's tokens
PARTS = 10


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def requests(samples: list[Sample], new_share: float, favourites: int) -> Iterator[tuple[Any, list[int]]]:
    """Each is parsed afresh, as a server would. The nth favourite comes 1/n as often as the first."""
    chance, turns, repeated = random.Random(0), itertools.cycle(samples), samples[:favourites]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(repeated) + 1)))
    for number in itertools.count():
        is_new = chance.random() < new_share
        text, tokens = next(turns) if is_new else chance.choices(repeated, cum_weights=weights)[0]
        yield made_new(json.loads(text), number) if is_new else json.loads(text), tokens


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--new", type=float, default=0.5, help="the share of requests with a new schema")
    parser.add_argument("--favourites", type=int, default=300, help="how many schemas are repeated")
    arguments, tokenizer = parser.parse_args(), llama3()
    if arguments.requests < PARTS:
        parser.error(f"--requests must be {PARTS} or more")
    samples = [
        (json.dumps(case["schema"]), tokens)
        for case in read_cases(arguments.cases, arguments.first)
        for is_valid, tokens in labelled_texts(tokenizer, case)[:1]
        if is_valid
    ]
    engines = itertools.cycle([Ours(tokenizer, budget) for budget in (None, None, None, 100_000)])
    stream = requests(samples, arguments.new, arguments.favourites)
    levels = np.ones((PARTS, arguments.requests // PARTS))
    gc.collect()
    gc.freeze()  # the tokenizer and the cases are not the engine's garbage
    before, accepted = resident_megabytes(), 0
    print(f"{len(samples):,} schemas; MB above the {before:.0f} at the start")
    print(f"{'requests':>10}{'mean':>8}{'peak':>8}")
    for part, level in enumerate(levels, 1):
        for index, (schema, tokens) in enumerate(itertools.islice(stream, len(level))):
            with contextlib.suppress(ValueError):  # a refusal must leave nothing behind either
                accepted += replay(next(engines).compile(schema)(), tokens)[0]
            level[index] = resident_megabytes()
        print(f"{part * len(level):10,}{level.mean() - before:8.0f}{level.max() - before:8.0f}", flush=True)
    print(f"{accepted:,} of {levels.size:,} texts were accepted. The highest rise is {levels.max() - before:.0f} MB.")
    middle, last = levels[4:6].max() - before, levels[-2:].max() - before
    print(f"The middle fifth of the requests peaks at {middle:.0f} MB, and the last fifth at {last:.0f} MB.")


if __name__ == "__main__":
    main()
