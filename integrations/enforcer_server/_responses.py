"""Writes a generation's events in OpenAI's shapes."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from enforcer_server._generation import Call, End, Event, Text
from enforcer_server._logprobs import Candidate, Score

Json = dict[str, Any]


class Writer(ABC):
    """The objects of one response."""

    _id_prefix: str
    _whole_kind: str
    _chunk_kind: str

    def __init__(self, model: str, *, has_logprobs: bool, streams_usage: bool) -> None:
        self._head = {"id": f"{self._id_prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._has_logprobs, self._streams_usage = has_logprobs, streams_usage

    def whole(self, events: Sequence[Event]) -> Json:
        texts, end = [event for event in events if isinstance(event, Text)], events[-1]
        assert isinstance(end, End)
        scores = [score for text in texts if text.channel == "content" for score in text.scores or ()]
        choice = self._choice(self._reply(texts, end), scores if self._has_logprobs else None, end.reason)
        return {**self._head, "object": self._whole_kind, "choices": [choice], "usage": _usage(end)}

    def opening(self) -> list[Json]:
        return []

    def chunks(self, event: Event) -> list[Json]:
        if isinstance(event, Text):
            return [self._chunk(self._delta(event), event.scores if event.channel == "content" else None)]
        usage = {**self._head, "object": self._chunk_kind, "choices": [], "usage": _usage(event)}
        return [*self._closing(event), *[usage] * self._streams_usage]

    def _chunk(self, fields: Json, scores: list[Score] | None = None, reason: str | None = None) -> Json:
        chunk = {**self._head, "object": self._chunk_kind, "choices": [self._choice(fields, scores, reason)]}
        return {**chunk, "usage": None} if self._streams_usage else chunk

    def _choice(self, fields: Json, scores: list[Score] | None, reason: str | None) -> Json:
        logprobs = None if scores is None else self._logprobs(scores)
        return {"index": 0, **fields, "logprobs": logprobs, "finish_reason": reason}

    @abstractmethod
    def _reply(self, texts: list[Text], end: End) -> Json: ...

    @abstractmethod
    def _delta(self, text: Text) -> Json: ...

    @abstractmethod
    def _closing(self, end: End) -> list[Json]: ...

    @abstractmethod
    def _logprobs(self, scores: list[Score]) -> Json: ...


class ChatWriter(Writer):
    _id_prefix, _whole_kind, _chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> list[Json]:
        return [self._chunk({"delta": {"role": "assistant"}})]

    def _reply(self, texts: list[Text], end: End) -> Json:
        content = "".join(text.text for text in texts if text.channel == "content")
        reasoning = "".join(text.text for text in texts if text.channel == "reasoning")
        message: Json = {"role": "assistant", "content": content, "reasoning_content": reasoning or None}
        if end.calls:
            message.update(content=content or None, tool_calls=[_call(call) for call in end.calls])
        return {"message": message}

    def _delta(self, text: Text) -> Json:
        return {"delta": {"content" if text.channel == "content" else "reasoning_content": text.text}}

    def _closing(self, end: End) -> list[Json]:
        calls = [{"delta": {"tool_calls": [{"index": i, **_call(call)}]}} for i, call in enumerate(end.calls)]
        return [*map(self._chunk, calls), self._chunk({"delta": {}}, reason=end.reason)]

    def _logprobs(self, scores: list[Score]) -> Json:
        entries = [{**_entry(s.chosen), "top_logprobs": list(map(_entry, s.alternatives))} for s in scores]
        return {"content": entries, "refusal": None}


class CompletionWriter(Writer):
    _id_prefix, _whole_kind, _chunk_kind = "cmpl", "text_completion", "text_completion"

    def _reply(self, texts: list[Text], end: End) -> Json:
        return {"text": "".join(text.text for text in texts)}

    def _delta(self, text: Text) -> Json:
        return {"text": text.text}

    def _closing(self, end: End) -> list[Json]:
        return [self._chunk({"text": ""}, reason=end.reason)]

    def _logprobs(self, scores: list[Score]) -> Json:
        return {
            "tokens": [score.chosen.text for score in scores],
            "token_logprobs": [score.chosen.logprob for score in scores],
            # On this route, OpenAI lists the chosen token too.
            "top_logprobs": [{c.text: c.logprob for c in (*score.alternatives, score.chosen)} for score in scores],
            "text_offset": [score.offset for score in scores],
        }


def _entry(candidate: Candidate) -> Json:
    return {"token": candidate.text, "bytes": list(candidate.data), "logprob": candidate.logprob}


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    # Mistral's templates take back no other id than one of nine letters and digits.
    return {"id": uuid.uuid4().hex[:9], "type": "function", "function": function}


def _usage(end: End) -> Json:
    total = end.prompt_tokens + end.completion_tokens
    return {"prompt_tokens": end.prompt_tokens, "completion_tokens": end.completion_tokens, "total_tokens": total}
