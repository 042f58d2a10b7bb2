"""Compile in threads that leave the interpreter to the event loop and the running batch."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

# Enough that a slow constraint does not hold up quick ones. Each is one more rival for the interpreter's lock.
_THREADS = 3
# A thread waits this long for the lock after each tensor operation or socket call. Python's default is 5 ms.
_SWITCH_SECONDS = 2e-5


class _QuickSwitching:
    """Shortens the process's switch interval for as long as any job runs."""

    def __init__(self) -> None:
        self._lock, self._jobs, self._usual = threading.Lock(), 0, 0.0

    def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        with self._lock:
            if not self._jobs:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SWITCH_SECONDS))
            self._jobs += 1
        try:
            return job(*arguments)
        finally:
            with self._lock:
                self._jobs -= 1
                if not self._jobs:
                    sys.setswitchinterval(self._usual)


_SWITCHING = _QuickSwitching()


class Background:
    """Runs jobs in a few threads, with the interpreter switching quickly for as long as any runs."""

    def __init__(self, threads: int = _THREADS) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="enforcer")

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._pool.submit(_SWITCHING.run, job, *arguments)
