"""Writes a generation's events in the shapes of /v1/responses."""

import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from enforcer_server._errors import ApiError
from enforcer_server._events import Call, End, Event, Text
from enforcer_server._namespaces import Namespaces
from enforcer_server._replies import ContentPart, ModelResponse, OutputItem, ResponseEvent, TokenLogprob, Usage
from enforcer_server._responses_request import ResponsesRequest
from enforcer_server._writer import data_line, logprob_entries, new_call_id


class _Kind(NamedTuple):
    """The names that the wire format has for one type of output item."""

    type: str
    id_prefix: str
    events: str  # the name that its text's `delta` and `done` events share
    field: Literal["text", "arguments", "input"]  # which holds that text


_MESSAGE = _Kind("message", "msg", "output_text", "text")
_REASONING = _Kind("reasoning", "rs", "reasoning_text", "text")
_FUNCTION_CALL = _Kind("function_call", "fc", "function_call_arguments", "arguments")
_CUSTOM_CALL = _Kind("custom_tool_call", "ctc", "custom_tool_call_input", "input")


class _Item:
    """Builds one item of the output, which is a call or a run of text in one channel, and gives its events."""

    def __init__(self, first: Text | Call, index: int, namespaces: Namespaces) -> None:
        self._kind, self.key = _key_of(first)[0], _key_of(first)
        self._head: OutputItem = {"id": f"{self._kind.id_prefix}_{uuid.uuid4().hex}", "type": self._kind.type}
        self._index, self._is_call = index, isinstance(first, Call)
        self._place: ResponseEvent = {"item_id": self._head["id"], "output_index": index}
        if isinstance(first, Call):
            self._head |= {"call_id": new_call_id(), "name": first.name}
            if member := namespaces.members.get(first.name):
                self._head |= {"namespace": member.namespace, "name": member.name}
        else:
            self._place["content_index"] = 0
        self._texts: list[str] = []
        self._logprobs: list[TokenLogprob] = []
        self._status = "in_progress"

    def open(self) -> Iterator[ResponseEvent]:
        item: OutputItem = self.as_json() if self._is_call else {**self.as_json(), "content": []}
        yield {"type": "response.output_item.added", "output_index": self._index, "item": item}
        if not self._is_call:
            yield {"type": "response.content_part.added", **self._place, "part": self._part()}

    def add(self, piece: Text | Call) -> Iterator[ResponseEvent]:
        logprobs = logprob_entries(piece.scores or ()) if isinstance(piece, Text) else []
        self._texts.append(piece.text)
        self._logprobs += logprobs
        if piece.text:
            yield self._text_event("delta", {"delta": piece.text}, logprobs)

    def close(self, status: str) -> Iterator[ResponseEvent]:
        self._status = "completed" if self._is_call else status  # a budget closes a call, and never cuts it
        done: ResponseEvent = {}
        done[self._kind.field] = "".join(self._texts)
        if self._kind is _FUNCTION_CALL:
            done["name"] = self._head["name"]
        yield self._text_event("done", done, self._logprobs)
        if not self._is_call:
            yield {"type": "response.content_part.done", **self._place, "part": self._part()}
        yield {"type": "response.output_item.done", "output_index": self._index, "item": self.as_json()}

    def as_json(self) -> OutputItem:
        item: OutputItem = {**self._head, "status": self._status}
        if self._kind.field != "text":
            item[self._kind.field] = "".join(self._texts)
            return item
        own: OutputItem = {"role": "assistant"} if self._kind is _MESSAGE else {"summary": []}
        return {**item, **own, "content": [self._part()]}

    def _part(self) -> ContentPart:
        part: ContentPart = {"type": self._kind.events, "text": "".join(self._texts)}
        return {**part, "annotations": [], "logprobs": [*self._logprobs]} if self._kind is _MESSAGE else part

    def _text_event(self, stage: str, fields: ResponseEvent, logprobs: list[TokenLogprob]) -> ResponseEvent:
        event: ResponseEvent = {"type": f"response.{self._kind.events}.{stage}", **self._place, **fields}
        return {**event, "logprobs": logprobs} if self._kind is _MESSAGE else event


def _key_of(piece: Text | Call) -> tuple[_Kind, int]:
    """Return the key that the pieces of one item share."""
    if isinstance(piece, Call):
        return _CUSTOM_CALL if piece.is_custom else _FUNCTION_CALL, piece.number
    return _MESSAGE if piece.channel == "content" else _REASONING, 0


class ResponsesWriter:
    """Writes a response as server-sent events, or whole: the one that the last event of its stream holds."""

    def __init__(self, model: str, request: ResponsesRequest) -> None:
        self._head = ModelResponse(id=f"resp_{uuid.uuid4().hex}", object="response", created_at=int(time.time()))
        self._head |= {"model": model, **request.settings(), "error": None, "incomplete_details": None, "usage": None}
        self._items: list[_Item] = []
        self._namespaces, self._sequence_number = request.namespaces, 0

    def whole(self, events: Sequence[Event]) -> ModelResponse:
        *_, last = (sent for event in events for sent in self._events(event))
        return last["response"]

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
        report = ResponseEvent(message=fields["message"], type="error", param=fields["param"], code=fields["code"])
        report["error"] = fields
        return self._line(report) + self._line(self._ending("failed", {"error": cause}))

    def _events(self, event: Event) -> Iterator[ResponseEvent]:
        if isinstance(event, End):
            yield from self._last_events(event)
            return
        if not self._items or self._items[-1].key != _key_of(event):
            if self._items:
                yield from self._items[-1].close("completed")
            self._items.append(_Item(event, len(self._items), self._namespaces))
            yield from self._items[-1].open()
        yield from self._items[-1].add(event)

    def _last_events(self, end: End) -> Iterator[ResponseEvent]:
        status = "incomplete" if end.reason == "length" else "completed"
        if status == "completed" and all(item.key[0] is _REASONING for item in self._items):
            yield from self._events(Text("content", "", None))  # an empty answer is still one
        if self._items:
            yield from self._items[-1].close(status)
        usage: Usage = {
            "input_tokens": end.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": end.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": end.reasoning_tokens},
            "total_tokens": end.prompt_tokens + end.completion_tokens,
        }
        if status == "completed":
            yield self._ending(status, {"usage": usage, "completed_at": int(time.time())})
        else:
            yield self._ending(status, {"usage": usage, "incomplete_details": {"reason": "max_output_tokens"}})

    def _ending(self, status: str, fields: ModelResponse) -> ResponseEvent:
        return {"type": f"response.{status}", "response": {**self._response(status), **fields}}

    def _response(self, status: str) -> ModelResponse:
        return {**self._head, "status": status, "output": [item.as_json() for item in self._items]}

    def _line(self, event: ResponseEvent) -> str:
        self._sequence_number += 1
        return f"event: {event['type']}\n" + data_line({**event, "sequence_number": self._sequence_number - 1})
