"""What a new process pays, in CPU seconds, beside llguidance. The tokenizer is already loaded.

  ready           importing the engine and building its vocabulary
  requests        its first ten schemas: compiling each, and a step for each token of one valid text
  very first run  both, in the first process

Each round has new processes, which find what earlier rounds left on disk. It has new schemas too, unless the cases run
out, as the bundled ones do.
"""

import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from time import process_time
from typing import Any, NamedTuple

from harness import (
    Figure,
    Llguidance,
    Ours,
    Request,
    in_new_process,
    llama3,
    read_requests,
    serve,
)

SCHEMAS = 10


class Run(NamedTuple):
    ready: float
    requests: list[float | None]


def one_process(kind: type[Ours | Llguidance], requests: list[Request], checkout: Path | None = None) -> Run:
    tokenizer = llama3()
    os.environ["RAYON_NUM_THREADS"] = "1"  # one core for each engine
    if checkout:
        sys.path.insert(0, str(checkout))
    if loaded := {"enforcer", "llguidance"} & sys.modules.keys():
        raise RuntimeError(f"{loaded} was imported before the clock started")
    began = process_time()
    engine = kind(tokenizer)
    return Run(process_time() - began, [serve(engine, request) for request in requests])


def served_by_both(*runs: Run) -> list[float]:
    """Each run's seconds for those requests."""
    shared = [times for times in zip(*(run.requests for run in runs), strict=True) if None not in times]
    return [sum(times[index] or 0 for times in shared) for index in range(len(runs))]


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    group, ready, served = "A new process", [], []
    requests = read_requests(tokenizer, options.cases, SCHEMAS * (options.rounds + 1))
    count, supply = min(SCHEMAS, len(requests)), itertools.cycle(requests)
    opening, *rounds = [list(itertools.islice(supply, count)) for _ in range(options.rounds + 1)]
    first = in_new_process(one_process, Ours, opening)
    others = {Llguidance.name: in_new_process(one_process, Llguidance, opening)}
    if options.baseline:
        arguments = Ours, opening, options.baseline
        others["the baseline"] = in_new_process(one_process, *arguments)
    for own in rounds:
        runs = [in_new_process(one_process, kind, own) for kind in (Ours, Llguidance)]
        ready.append([run.ready for run in runs])
        served.append(served_by_both(*runs))
    for name, pairs in (("ready", ready), (f"its first {count} requests", served)):
        ours, theirs = map(mean, zip(*pairs, strict=True))
        yield Figure(group, name, ours, Llguidance.name, theirs)
    for name, other in others.items():
        ours, theirs = served_by_both(first, other)
        yield Figure(group, "the very first run", first.ready + ours, name, other.ready + theirs)
