"""Gives the model to one request at a time, as each is ready, and keeps slow work off the event loop."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from enforcer.hosting import Background
from enforcer_server._errors import ApiError

_Event = TypeVar("_Event")
Steps = Iterator[list[_Event]]  # each runs the model, and gives the events that came of it


class Scheduler:
    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        self.requests = 0
        self._planning = Background(max_queue)  # so that no request in hand waits for another's plan
        # One thread, so that a step which outlives its request is over before the next request's first.
        self._model = ThreadPoolExecutor(1, "model")
        # Waiting on a lock, unlike waiting in an executor's queue, leaves nothing behind when it is cancelled.
        self._model_turn = asyncio.Lock()

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        if self.requests >= self._max_queue:
            raise ApiError(f"the queue of {self._max_queue} is full: try again later", status=429, code="queue_full")
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    async def plan(self, plan: Callable[[], Steps[_Event]]) -> Steps[_Event]:
        return await asyncio.wrap_future(self._planning.submit(plan))

    async def run(self, steps: Steps[_Event]) -> AsyncGenerator[_Event, None]:
        """Yield the events of each step in turn. Their generation stops if this is closed."""
        # Bounded by max_tokens. With it, a client that reads slowly does not hold the model.
        events: asyncio.Queue[_Event | Exception | None] = asyncio.Queue()
        producer = asyncio.create_task(self._produce(steps, events))
        try:
            while (event := await events.get()) is not None:
                if isinstance(event, Exception):
                    raise event
                yield event
        finally:
            producer.cancel()

    async def _produce(self, steps: Steps[_Event], events: asyncio.Queue[_Event | Exception | None]) -> None:
        try:
            async with self._model_turn:
                while (step := await asyncio.wrap_future(self._model.submit(next, steps, None))) is not None:
                    for event in step:
                        events.put_nowait(event)
        except Exception as error:
            events.put_nowait(error)
        events.put_nowait(None)
