"""Answers one request, for as long as its client is there."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

from fastapi.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from enforcer_server._errors import ApiError
from enforcer_server._generation import Event
from enforcer_server._requests import ChatRequest, CompletionRequest
from enforcer_server._responses import ChatWriter, CompletionWriter, Json, Writer
from enforcer_server._scheduler import Scheduler

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


def error_response(error: Exception) -> Response:
    failure = ApiError.of(error)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(failure.status)
    return JSONResponse(failure.body(), failure.status, headers)


class Exchange(Response):
    """The framework's own responses notice a lost client only in a stream, and some only when they next write."""

    def __init__(self, scheduler: Scheduler, request: ChatRequest | CompletionRequest) -> None:
        super().__init__()
        self._scheduler, self._request = scheduler, request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(scope, receive, send))
            # The body has been read, so the only message left is that the connection is done with.
            listening = tasks.create_task(_disconnection(receive))
            answering.add_done_callback(lambda _: listening.cancel())
            listening.add_done_callback(lambda _: answering.cancel())

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheduler, request = self._scheduler, self._request
        try:
            with scheduler.place():
                plan = await scheduler.plan(request)
                writer = (ChatWriter if isinstance(request, ChatRequest) else CompletionWriter)(
                    scheduler.planner.backend.name,
                    has_logprobs=plan.alternatives is not None,
                    streams_usage=request.stream_options.include_usage,
                )
                async with contextlib.aclosing(scheduler.run(plan)) as events:
                    if request.stream:
                        return await _stream(writer, events, send)
                    response: Response = JSONResponse(writer.whole([event async for event in events]))
        except Exception as error:
            response = error_response(error)
        await response(scope, receive, send)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _stream(writer: Writer, events: AsyncIterator[Event], send: Send) -> None:
    async def write(chunks: list[Json]) -> None:
        # ASCII only: some clients split lines at U+2028 too.
        body = "".join(f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n" for chunk in chunks)
        await send({"type": "http.response.body", "body": body.encode(), "more_body": True})

    await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
    try:
        await write(writer.opening())
        async for event in events:
            await write(writer.chunks(event))
    except Exception as error:
        # The status has gone, so the error is an event, which OpenAI's clients raise.
        await write([ApiError.of(error).body()])
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})
