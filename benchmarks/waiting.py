"""What one thread's requests wait for, while another compiles and steps through the largest schemas. Linux only.

The time of each call is divided into:

  own work     the thread's processor time
  collector    the garbage collector's pauses, which stop every thread
  its turn     waiting for the interpreter or a core
  blocked      the rest: waiting for a lock, and so for the other thread's work to end

A thread that wants the interpreter wakes once in each switch interval to ask for it, and one that waits for a lock
sleeps through. So each time that it falls asleep descriptions for at most one interval of waiting for its turn.
"""

import contextlib
import gc
import heapq
import itertools
import json
import os
import resource
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter, thread_time
from typing import Any, NamedTuple, TypeVar

import numpy as np
from harness import Ours, Texts, corpus_parser, labelled_texts, llama3, made_new, read_cases, replay

import enforcer

Result = TypeVar("Result")
Sample = tuple[Any, Texts]


class Timing(NamedTuple):
    """In seconds."""

    whole: float
    own_work: float
    collector: float
    its_turn: float
    blocked: float


def times_asleep() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class Stopwatch:
    """Times the calls of the thread that made it."""

    def __init__(self) -> None:
        self.calls: dict[str, list[Timing]] = defaultdict(list)
        self._thread = threading.get_ident()
        self._scheduler = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._collecting = self._collecting_here = self._pause_began = 0.0
        gc.callbacks.append(self._note_collection)

    def _note_collection(self, phase: str, _: dict[str, int]) -> None:
        if phase == "start":
            self._pause_began = thread_time()
        else:
            pause = thread_time() - self._pause_began
            self._collecting += pause
            self._collecting_here += pause * (threading.get_ident() == self._thread)

    def _seconds_without_a_core(self) -> float:
        return int(os.pread(self._scheduler, 100, 0).split()[1]) / 1e9

    def _read(self) -> tuple[float, ...]:
        return perf_counter(), thread_time(), self._collecting, self._collecting_here, times_asleep()

    def time(self, kind: str, call: Callable[..., Result], *arguments: Any) -> Result:
        queued = self._seconds_without_a_core()  # this gives up the interpreter, as a model's pass does
        before = self._read()
        result = call(*arguments)
        whole, running, collector, collector_here, sleeps = np.subtract(self._read(), before)
        queued = self._seconds_without_a_core() - queued
        own_work = running - collector_here
        waited = max(0, whole - own_work - collector)
        its_turn = min(waited, sleeps * sys.getswitchinterval() + queued)
        self.calls[kind].append(Timing(whole, own_work, collector, its_turn, waited - its_turn))
        return result


def work_through(engine: Ours, samples: list[Sample]) -> float:
    """Returns the seconds of the longest call."""
    longest = 0.0
    for schema, texts in samples:
        with contextlib.suppress(ValueError):
            began = perf_counter()
            start = engine.compile(schema)
            longest = max(longest, perf_counter() - began)
            for _, tokens in texts:
                longest = max(longest, *replay(start(), tokens)[1])
    return longest


def serve_one(engine: Ours, watch: Stopwatch, schema: Any, tokens: list[int]) -> None:
    start = watch.time("compile a new schema", engine.compile, schema)
    for kind in ("step in a new schema", "the same step again"):
        step = start()
        if not all(watch.time(kind, step, token) for token in tokens):
            raise SystemExit(f"a valid text was rejected under {schema}")


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--largest", type=int, default=20, help="how many schemas the busy thread takes")
    parser.add_argument("--rounds", type=int, default=10, help="how often, each time with a key added to make it new")
    arguments, tokenizer = parser.parse_args(), llama3()
    cases = read_cases(arguments.cases, arguments.first)
    largest = heapq.nlargest(arguments.largest, cases, key=lambda case: len(json.dumps(case["schema"])))
    large = [(case["schema"], labelled_texts(tokenizer, case)) for case in largest]
    rounds = [(made_new(schema, -number), texts) for number in range(arguments.rounds) for schema, texts in large]
    small = [(made_new(case["schema"], 0), labelled_texts(tokenizer, case)) for case in read_cases(None, None)]
    engine = Ours(tokenizer)
    work_through(engine, small)  # a cold start is the thread's own work, and not what is measured here
    gc.collect()
    gc.freeze()  # the tokenizer and the cases are not the engine's garbage
    watch = Stopwatch()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(work_through, Ours(tokenizer), rounds)
        for number, (schema, texts) in enumerate(itertools.cycle(small), 1):
            serve_one(engine, watch, made_new(schema, number), texts[0][1])
            if busy.done():
                break
    print(f"The engine in {Path(enforcer.__file__).parent}, beside {len(large)} large schemas")
    print(f"{'milliseconds':22}{'calls':>7}{'p50':>7}{'p99':>7}  longest:", end="")
    print("".join(f"{name.replace('_', ' '):>11}" for name in Timing._fields))
    for kind, calls in watch.calls.items():
        millis = np.array(calls) * 1e3
        median, slow = np.percentile(millis[:, 0], [50, 99])
        print(f"{kind:22}{len(calls):7,}{median:7.2f}{slow:7.1f}{'':10}", end="")
        print("".join(f"{longest:11.1f}" for longest in millis.max(axis=0)))
    blocked = max(call.blocked for calls in watch.calls.values() for call in calls)
    longest = busy.result()
    print(f"The longest block is {blocked / longest:.2f} of the busy thread's longest call, of {longest * 1e3:.0f} ms.")


if __name__ == "__main__":
    main()
