"""Ends the requests in hand with an error when the server stops, where uvicorn would drop their connections."""

import asyncio
import contextlib
import math
import socket
from collections.abc import AsyncIterator
from typing import Any

import uvicorn
from fastapi import FastAPI

from enforcer_server._errors import ApiError

_SECONDS_FOR_ERRORS = 2  # to reach their clients, after the grace period


class Deadline:
    """The time by which every request must be over. There is none until the server is told to stop."""

    def __init__(self) -> None:
        self._time: float | None = None
        self._timeouts: set[asyncio.Timeout] = set()

    def set(self, seconds: float) -> None:
        self._time = asyncio.get_running_loop().time() + seconds
        for timeout in self._timeouts:
            timeout.reschedule(self._time)

    @contextlib.asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        timeout = asyncio.timeout_at(self._time)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise ApiError("the server is shutting down", status=503, code="shutting_down") from None
        finally:
            self._timeouts.discard(timeout)


class GracefulServer(uvicorn.Server):
    def __init__(self, app: FastAPI, *, grace_period: float, **config: Any) -> None:
        patience = math.ceil(grace_period) + _SECONDS_FOR_ERRORS
        # The application logs each request itself, and without the path and the query that a client wrote.
        super().__init__(uvicorn.Config(app, access_log=False, timeout_graceful_shutdown=patience, **config))
        self._deadline: Deadline = app.state.deadline
        self._grace_period = grace_period

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._deadline.set(self._grace_period)
        await super().shutdown(sockets)
