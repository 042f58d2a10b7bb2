"""Counts each request and logs one line for it, which holds nothing that a client or the model wrote."""

import dataclasses
import http
import logging
import time
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from enforcer_server._classify import Labelled
from enforcer_server._errors import ApiError
from enforcer_server._events import End

_Event = TypeVar("_Event")
_LOG = logging.getLogger("uvicorn.requests")  # so that it goes where uvicorn's own lines do
_CLIENT_LEFT = 499  # as nginx logs it
_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


@dataclasses.dataclass
class Record:
    """What came of one request."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasons: set[str] = dataclasses.field(default_factory=set)
    error: ApiError | None = None

    def noting(self, event: _Event) -> _Event:
        """Count an event, and give it back."""
        if isinstance(event, End | Labelled):
            self.prompt_tokens += event.prompt_tokens
        if isinstance(event, End):
            self.completion_tokens += event.completion_tokens
            self.reasons.add(event.reason)
        return event


def record_of(scope: Scope) -> Record:
    record: Record = scope["enforcer.record"]
    return record


class Recorder:
    """The middleware. A stream that ends in an error has that error's status."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter("enforcer_requests_total", "Requests.", ["route", "status"], registry=registry)
        self._tokens = Counter("enforcer_tokens_total", "Tokens, as in usage.", ["kind"], registry=registry)
        self._seconds = Histogram(
            "enforcer_request_seconds", "Time to answer a request.", ["route"], buckets=_BUCKETS, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        record = scope["enforcer.record"] = Record()
        began, status, is_over = time.perf_counter(), _CLIENT_LEFT, False

        def finish(status: int) -> None:
            nonlocal is_over
            if not is_over:
                is_over = True
                self._write(scope, record, status, time.perf_counter() - began)

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            elif not message.get("more_body"):  # before it goes, so that a client which has its reply is counted
                finish(record.error.status if record.error else status)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception:
            finish(500)
            raise
        finally:
            finish(_CLIENT_LEFT)

    def _write(self, scope: Scope, record: Record, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path_format", "other")
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        self._tokens.labels("prompt").inc(record.prompt_tokens)
        self._tokens.labels("completion").inc(record.completion_tokens)
        fields = {
            "method": scope["method"] if scope["method"] in http.HTTPMethod.__members__ else "other",
            "route": route,
            "status": status,
            "seconds": f"{seconds:.3f}",
            "prompt_tokens": record.prompt_tokens,
            "completion_tokens": record.completion_tokens,
            "finish": ",".join(sorted(record.reasons)),
            "error": record.error and record.error.code,
        }
        _LOG.info(" ".join(f"{name}={value}" for name, value in fields.items() if value))
