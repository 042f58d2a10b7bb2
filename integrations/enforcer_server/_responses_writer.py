"""Writes a generation's events in the shapes of /v1/responses."""

import time
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from enforcer_server._errors import ApiError
from enforcer_server._events import Call, End, Event, Text
from enforcer_server._responses_request import ResponsesRequest
from enforcer_server._writer import Json, data_line, logprob_entries, new_call_id


class _Kind(NamedTuple):
    """Of an output item."""

    type: str
    id_prefix: str
    events: str  # the name that its text's `delta` and `done` events share
    field: str  # which holds that text


_MESSAGE = _Kind("message", "msg", "output_text", "text")
_REASONING = _Kind("reasoning", "rs", "reasoning_text", "text")
_FUNCTION_CALL = _Kind("function_call", "fc", "function_call_arguments", "arguments")
_CUSTOM_CALL = _Kind("custom_tool_call", "ctc", "custom_tool_call_input", "input")


class _Item:
    """One of the output's: a call, or a run of text in one channel."""

    def __init__(self, first: Text | Call, index: int) -> None:
        self._kind, self.key = _key_of(first)[0], _key_of(first)
        self._head = {"id": f"{self._kind.id_prefix}_{uuid.uuid4().hex}", "type": self._kind.type}
        self._index, self._is_call = index, isinstance(first, Call)
        self._place: Json = {"item_id": self._head["id"], "output_index": index}
        if isinstance(first, Call):
            self._head.update(call_id=new_call_id(), name=first.name)
        else:
            self._place["content_index"] = 0
        self._texts: list[str] = []
        self._logprobs: list[Json] = []
        self._status = "in_progress"

    def open(self) -> Iterator[Json]:
        item = self.as_json() if self._is_call else {**self.as_json(), "content": []}
        yield {"type": "response.output_item.added", "output_index": self._index, "item": item}
        if not self._is_call:
            yield {"type": "response.content_part.added", **self._place, "part": self._part()}

    def add(self, piece: Text | Call) -> Iterator[Json]:
        logprobs = logprob_entries(piece.scores or ()) if isinstance(piece, Text) else []
        self._texts.append(piece.text)
        self._logprobs += logprobs
        if piece.text:
            yield self._text_event("delta", {"delta": piece.text}, logprobs)

    def close(self, status: str) -> Iterator[Json]:
        self._status = "completed" if self._is_call else status  # a budget closes a call, and never cuts it
        name = {"name": self._head["name"]} if self._kind is _FUNCTION_CALL else {}
        yield self._text_event("done", {self._kind.field: "".join(self._texts), **name}, self._logprobs)
        if not self._is_call:
            yield {"type": "response.content_part.done", **self._place, "part": self._part()}
        yield {"type": "response.output_item.done", "output_index": self._index, "item": self.as_json()}

    def as_json(self) -> Json:
        item = {**self._head, "status": self._status}
        if self._is_call:
            return {**item, self._kind.field: "".join(self._texts)}
        own: Json = {"role": "assistant"} if self._kind is _MESSAGE else {"summary": []}
        return {**item, **own, "content": [self._part()]}

    def _part(self) -> Json:
        part = {"type": self._kind.events, "text": "".join(self._texts)}
        return {**part, "annotations": [], "logprobs": [*self._logprobs]} if self._kind is _MESSAGE else part

    def _text_event(self, stage: str, fields: Json, logprobs: list[Json]) -> Json:
        event = {"type": f"response.{self._kind.events}.{stage}", **self._place, **fields}
        return {**event, "logprobs": logprobs} if self._kind is _MESSAGE else event


def _key_of(piece: Text | Call) -> tuple[_Kind, int]:
    """Pieces in a row that have the same key are of one item."""
    if isinstance(piece, Call):
        return _CUSTOM_CALL if piece.is_custom else _FUNCTION_CALL, piece.number
    return _MESSAGE if piece.channel == "content" else _REASONING, 0


class ResponsesWriter:
    """A whole reply is the one that the last event of its stream holds."""

    def __init__(self, model: str, request: ResponsesRequest) -> None:
        head = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": int(time.time()), "model": model}
        self._head = {**head, **request.settings(), "error": None, "incomplete_details": None, "usage": None}
        self._items: list[_Item] = []
        self._sequence_number = 0

    def whole(self, events: Sequence[Event]) -> Json:
        *_, last = (sent for event in events for sent in self._events(event))
        return dict(last["response"])

    def opening(self) -> str:
        response = self._response("in_progress")
        return "".join(self._line({"type": f"response.{s}", "response": response}) for s in ("created", "in_progress"))

    def streamed(self, event: Event) -> str:
        return "".join(map(self._line, self._events(event)))

    def closing(self, error: ApiError | None) -> str:
        if error is None:
            return ""
        fields = error.body()["error"]
        cause = {"code": "server_error" if error.status >= 500 else "invalid_prompt", "message": fields["message"]}
        # The fields are at the top in OpenAI's types, but its client raises only if they are under `error`.
        report = {**fields, "type": "error", "error": fields}
        return self._line(report) + self._line(self._ending("failed", error=cause))

    def _events(self, event: Event) -> Iterator[Json]:
        if isinstance(event, End):
            yield from self._last_events(event)
            return
        if not self._items or self._items[-1].key != _key_of(event):
            if self._items:
                yield from self._items[-1].close("completed")
            self._items.append(_Item(event, len(self._items)))
            yield from self._items[-1].open()
        yield from self._items[-1].add(event)

    def _last_events(self, end: End) -> Iterator[Json]:
        status = "incomplete" if end.reason == "length" else "completed"
        if status == "completed" and all(item.key[0] is _REASONING for item in self._items):
            yield from self._events(Text("content", "", None))  # an empty answer is still one
        if self._items:
            yield from self._items[-1].close(status)
        usage = {
            "input_tokens": end.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": end.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": end.reasoning_tokens},
            "total_tokens": end.prompt_tokens + end.completion_tokens,
        }
        if status == "completed":
            yield self._ending(status, usage=usage, completed_at=int(time.time()))
        else:
            yield self._ending(status, usage=usage, incomplete_details={"reason": "max_output_tokens"})

    def _ending(self, status: str, **fields: object) -> Json:
        return {"type": f"response.{status}", "response": {**self._response(status), **fields}}

    def _response(self, status: str) -> Json:
        return {**self._head, "status": status, "output": [item.as_json() for item in self._items]}

    def _line(self, event: Json) -> str:
        self._sequence_number += 1
        return f"event: {event['type']}\n" + data_line({**event, "sequence_number": self._sequence_number - 1})
