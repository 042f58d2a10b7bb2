"""Replays labelled texts through byte-enforcer and a peer, each schema new to both, and compares their times.

  step     one mask and one token, over every text
  cold     the same, over the first valid text alone
  first    compiling and the first mask
  request  `first` and the steps of the first valid text

Times count only the cases that both engines get right. The bundled schemas and their labels are model-written.
"""

import gc
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Figure, Glrmask, Llguidance, Ours, Texts, labelled_texts, read_cases, replay, timed

Times = dict[str, list[float]]
Engine = Ours | Llguidance | Glrmask


def measure(engine: Engine, schema: Any, texts: Texts) -> Times | None:
    """None if the engine refuses the schema or misjudges a text."""
    try:
        start, compiling = timed(engine.compile, schema)
    except ValueError:
        return None
    _, masking = timed(lambda: start()(0))  # only the mask: token 0 is "!", which opens no JSON
    times: Times = {"step": [], "cold": [], "first": [compiling + masking], "request": []}
    for number, (is_valid, tokens) in enumerate(texts):
        accepted, steps = replay(start(), tokens)
        if accepted != is_valid:
            return None
        times["step"] += steps
        if is_valid and not number:
            times["cold"] += steps
            times["request"].append(times["first"][0] + sum(steps))
    return times


def compare(
    tokenizer: Any, kind: type[Llguidance | Glrmask], cases: Iterator[Any], names: list[str]
) -> Iterator[Figure]:
    os.environ["RAYON_NUM_THREADS"] = "1"  # one core for each engine
    engines: list[Engine] = [Ours(tokenizer), kind(tokenizer)]
    gc.freeze()  # the tokenizer's objects are neither engine's garbage
    shared = []
    for case in cases:
        texts = labelled_texts(tokenizer, case)
        ours, theirs = (measure(engine, case["schema"], texts) for engine in engines)
        if ours and theirs:
            shared.append([{metric: np.array(values) for metric, values in own.items()} for own in (ours, theirs)])
    for name in names:
        metric, statistic = name.split()
        samples = (np.concatenate([times[metric] for times in own]) for own in zip(*shared, strict=True))
        mine, its = (
            each.mean() if statistic == "mean" else np.percentile(each, int(statistic[1:])) for each in samples
        )
        yield Figure(f"{len(shared):,} new schemas, beside {kind.name}", name, mine, kind.name, its)


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    names = ["step p50", "step mean", "step p99", "cold mean", "first p50", "first p99", "request mean"]
    return compare(tokenizer, Llguidance, read_cases(options.cases, options.first), names)


def beside_glrmask(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    cases = read_cases(options.cases, min(options.first or 300, 300))  # it takes long to compile
    return compare(tokenizer, Glrmask, cases, ["step mean", "step p99", "first p50", "request mean"])
