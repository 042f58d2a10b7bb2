"""Turns a one-call helper into an iterator over the answer so far."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from enforcer.hosting import Answer, Follower

Watch = Callable[[Follower], None]


class _AbandonedError(Exception):
    pass


def streamed(generate: Callable[[Watch], Answer[Any]]) -> Iterator[Answer[Any]]:
    """`generate` shows its follower at each step. It runs in a thread, since a host's loop cannot be paused."""
    news: queue.SimpleQueue[Answer[Any] | BaseException] = queue.SimpleQueue()
    is_abandoned, last = threading.Event(), None

    def watch(follower: Follower) -> None:
        nonlocal last
        if is_abandoned.is_set():
            raise _AbandonedError
        if follower.length and (answer := follower.so_far()).value is not None and repr(answer.value) != last:
            last = repr(answer.value)
            news.put(answer)

    def run() -> None:
        try:
            news.put(generate(watch))
        except BaseException as error:
            news.put(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while True:
            if isinstance(item := news.get(), BaseException):
                raise item
            yield item
            if item.is_complete:
                return
    finally:
        is_abandoned.set()
        thread.join()
