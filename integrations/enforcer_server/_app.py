"""The routes, and the checks of a request's sender, key and size."""

import asyncio
import hmac
import time
from collections.abc import Collection
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from enforcer_server._chat_writers import ChatWriter, ChoicesWriter, CompletionWriter
from enforcer_server._classify import classification
from enforcer_server._errors import ApiError
from enforcer_server._exchange import Exchange, error_response
from enforcer_server._fields import Body
from enforcer_server._loopback import refuse_foreign
from enforcer_server._planning import Planner
from enforcer_server._records import Recorder
from enforcer_server._requests import ChatRequest, ClassifyRequest, CompletionRequest
from enforcer_server._responses_request import ResponsesRequest
from enforcer_server._responses_writer import ResponsesWriter
from enforcer_server._scheduler import Scheduler
from enforcer_server._shutdown import Deadline

_Body = TypeVar("_Body", bound=Body)


def create_app(
    planner: Planner,
    *,
    api_key: str | None,
    max_queue: int,
    max_body_bytes: int,
    local_names: Collection[str] | None = ("localhost",),
) -> FastAPI:
    """Build the application. `local_names` are those of a server on loopback, and None for any other."""
    scheduler, deadline = Scheduler(max_queue), Deadline()
    model = {"id": planner.name, "object": "model", "created": int(time.time()), "owned_by": "byte-enforcer"}

    async def check_sender(request: Request) -> None:
        if not api_key and local_names is not None:
            refuse_foreign(request.headers, local_names)

    async def check_key(request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        # Headers are decoded as Latin-1, so this gives back the bytes that were sent.
        if api_key and not (
            scheme.lower() == "bearer" and hmac.compare_digest(key.encode("latin-1"), api_key.encode())
        ):
            raise ApiError("the API key is missing or wrong", status=401, code="invalid_api_key")

    async def read(kind: type[_Body], request: Request) -> _Body:
        async with deadline.enforced():
            # In a thread, since a long history would hold up every stream.
            return await asyncio.to_thread(kind.read, await _body(request, max_body_bytes))

    def generated(asked: ChatRequest | CompletionRequest, writer: ChoicesWriter | ResponsesWriter) -> Response:
        stream = writer if asked.stream else None
        return Exchange(scheduler, deadline, partial(planner.plan, asked), writer.whole, stream)

    v1 = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @v1.post("/chat/completions")
    async def chat(request: Request) -> Response:
        asked = await read(ChatRequest, request)
        return generated(asked, ChatWriter(planner.name, asked))

    @v1.post("/completions")
    async def complete(request: Request) -> Response:
        asked = await read(CompletionRequest, request)
        return generated(asked, CompletionWriter(planner.name, asked))

    @v1.post("/responses")
    async def respond(request: Request) -> Response:
        asked = await read(ResponsesRequest, request)
        return generated(await asyncio.to_thread(asked.as_chat), ResponsesWriter(planner.name, asked))

    @v1.post("/classify")
    async def classify(request: Request) -> Response:
        plan = partial(planner.plan_labels, await read(ClassifyRequest, request))
        return Exchange(scheduler, deadline, plan, partial(classification, planner.name))

    @v1.get("/models")
    async def list_models() -> dict[str, object]:
        return {"object": "list", "data": [model]}

    @v1.get("/models/{name:path}")
    async def get_model(name: str) -> dict[str, object]:
        planner.check_model(name)
        return model

    app = FastAPI(
        openapi_url=None,
        dependencies=[Depends(check_sender)],
        exception_handlers={ApiError: _refuse, HTTPException: _refuse},
    )
    app.include_router(v1)
    app.add_middleware(Recorder, registry=planner.registry)
    app.state.deadline = deadline
    in_hand = Gauge("enforcer_requests_in_hand", "Requests that wait or run.", registry=planner.registry)
    in_hand.set_function(lambda: scheduler.requests)

    @app.get("/metrics", dependencies=[Depends(check_key)])
    async def metrics() -> Response:
        return Response(generate_latest(planner.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> dict[str, object]:
        return {"status": "ok", "requests": scheduler.requests}

    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(f"{error.detail}: {request.method} {request.url.path}", status=error.status_code)
    return error_response(error, request.scope)


async def _body(request: Request, limit: int) -> bytes:
    # Any web page can post the other types to loopback without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError("the Content-Type must be application/json", status=415)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise ApiError(f"the body is over the limit of {limit} bytes", status=413, code="request_too_large")
    except ClientDisconnect:
        raise ApiError("the body was cut off") from None
    return bytes(body)
