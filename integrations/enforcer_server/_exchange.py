"""Answers one request, for as long as its client is there."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from fastapi.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from enforcer_server._errors import ApiError
from enforcer_server._records import record_of
from enforcer_server._replies import Reply
from enforcer_server._scheduler import Scheduler, Steps
from enforcer_server._shutdown import Deadline
from enforcer_server._writer import StreamWriter

_Event = TypeVar("_Event")
_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


def error_response(error: Exception, scope: Scope) -> Response:
    failure = record_of(scope).error = ApiError.of(error)
    retry = {"Retry-After": "1"}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: retry, 503: retry}.get(failure.status)
    return JSONResponse(failure.body(), failure.status, headers)


class Exchange(Response, Generic[_Event]):
    """Runs a request's `plan`, and sends its events through `stream`, or else as the one reply that `whole` makes.

    The framework's own responses notice a lost client only in a stream, and some only when they next write.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        deadline: Deadline,
        plan: Callable[[], Steps[_Event]],
        whole: Callable[[Sequence[_Event]], Reply],
        stream: StreamWriter[_Event] | None = None,
    ) -> None:
        super().__init__()
        self._scheduler, self._deadline, self._plan, self._whole, self._stream = (
            scheduler,
            deadline,
            plan,
            whole,
            stream,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(scope, receive, send))
            # The body has been read, so the only message left is that the connection is done with.
            listening = tasks.create_task(_disconnection(receive))
            answering.add_done_callback(lambda _: listening.cancel())
            listening.add_done_callback(lambda _: answering.cancel())

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheduler, writer, record, is_streaming = self._scheduler, self._stream, record_of(scope), False

        async def write(text: str, *, is_last: bool = False) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": not is_last})

        try:
            with scheduler.place():
                async with self._deadline.enforced():
                    steps = await scheduler.plan(self._plan)
                    async with contextlib.aclosing(scheduler.run(steps)) as events:
                        if writer:
                            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                            is_streaming = True
                            await write(writer.opening())
                            async for event in events:
                                await write(writer.streamed(record.noting(event)))
                            return await write(writer.closing(None), is_last=True)
                        response: Response = JSONResponse(self._whole([record.noting(event) async for event in events]))
        except Exception as error:
            if writer and is_streaming:  # the status has gone, so the error is an event, which OpenAI's clients raise
                record.error = ApiError.of(error)
                return await write(writer.closing(record.error), is_last=True)
            response = error_response(error, scope)
        await response(scope, receive, send)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
