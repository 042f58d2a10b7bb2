"""Room for what a kernel writes. New arrays, and the pages behind them, cost more than most kernels' loops."""

import threading

import numpy as np


class Scratch:
    """Four rows, whose contents last until this thread next runs a kernel on them."""

    __slots__ = ("bytes", "size", "table")

    def __init__(self, size: int) -> None:
        self.size, self.table = size, np.empty((4, size), np.int32)
        self.bytes = self.table[0].view(np.uint8).data


class _Thread(threading.local):
    scratch = Scratch(0)


_THREAD = _Thread()


def scratch(size: int) -> Scratch:
    found = _THREAD.scratch
    if size > found.size:
        found = _THREAD.scratch = Scratch(size)
    return found
