"""Answers one request, for as long as its client is there."""

import asyncio
import contextlib
from typing import Any

from fastapi.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from enforcer_server._errors import ApiError
from enforcer_server._requests import AnyRequest
from enforcer_server._scheduler import Scheduler
from enforcer_server._shutdown import Deadline

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


def error_response(error: Exception) -> Response:
    failure = ApiError.of(error)
    retry = {"Retry-After": "1"}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: retry, 503: retry}.get(failure.status)
    return JSONResponse(failure.body(), failure.status, headers)


class Exchange(Response):
    """The framework's own responses notice a lost client only in a stream, and some only when they next write.

    `writer` is a `Writer`. For a request that is never streamed, it needs only `whole`.
    """

    def __init__(self, scheduler: Scheduler, deadline: Deadline, request: AnyRequest, writer: Any) -> None:
        super().__init__()
        self._scheduler, self._deadline, self._request, self._writer = scheduler, deadline, request, writer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(scope, receive, send))
            # The body has been read, so the only message left is that the connection is done with.
            listening = tasks.create_task(_disconnection(receive))
            answering.add_done_callback(lambda _: listening.cancel())
            listening.add_done_callback(lambda _: answering.cancel())

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheduler, writer, is_streaming = self._scheduler, self._writer, False

        async def write(text: str, *, is_last: bool = False) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": not is_last})

        try:
            with scheduler.place():
                async with self._deadline.enforced():
                    steps = await scheduler.plan(self._request)
                    async with contextlib.aclosing(scheduler.run(steps)) as events:
                        if self._request.stream:
                            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                            is_streaming = True
                            await write(writer.opening())
                            async for event in events:
                                await write(writer.streamed(event))
                            return await write(writer.closing(None), is_last=True)
                        response: Response = JSONResponse(writer.whole([event async for event in events]))
        except Exception as error:
            if is_streaming:  # the status has gone, so the error is an event, which OpenAI's clients raise
                return await write(writer.closing(ApiError.of(error)), is_last=True)
            response = error_response(error)
        await response(scope, receive, send)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
