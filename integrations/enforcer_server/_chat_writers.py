"""Writes a generation's events in the shapes of /v1/chat/completions and /v1/completions."""

import itertools
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence

from enforcer_server._errors import ApiError
from enforcer_server._events import Call, End, Event, Text
from enforcer_server._logprobs import Score
from enforcer_server._replies import (
    CallFields,
    ChatLogprobs,
    ChatMessage,
    Choice,
    Completion,
    CompletionLogprobs,
    Usage,
)
from enforcer_server._requests import Request
from enforcer_server._writer import data_line, logprob_entries, new_call_id


class ChoicesWriter(ABC):
    """Writes a reply that is a list of choices, whole or as server-sent events."""

    _id_prefix: str
    _whole_kind: str
    _chunk_kind: str

    def __init__(self, model: str, request: Request) -> None:
        self._id, self._created, self._model = f"{self._id_prefix}-{uuid.uuid4().hex}", int(time.time()), model
        self._request, self._streams_usage = request, request.stream_options.include_usage
        self._ends: list[End] = []  # their count is the index of the choice that is being written

    def whole(self, events: Sequence[Event]) -> Completion:
        choices: list[Choice] = []
        parts: list[Text | Call] = []
        for event in events:
            if not isinstance(event, End):
                parts.append(event)
                continue
            texts, calls = [p for p in parts if isinstance(p, Text)], [p for p in parts if isinstance(p, Call)]
            scores = [score for text in texts if text.channel == "content" for score in text.scores or ()]
            has_logprobs = self._request.alternatives is not None
            choices.append(self._choice(self._reply(texts, calls), scores if has_logprobs else None, event.reason))
            self._ends.append(event)
            parts = []
        return {**self._completion(self._whole_kind, choices), "usage": self._usage()}

    def opening(self) -> str:
        return ""

    def streamed(self, event: Event) -> str:
        if not isinstance(event, End):
            scores = event.scores if isinstance(event, Text) and event.channel == "content" else None
            return self._chunk(self._delta(event), scores)
        last = self._chunk(self._delta(None), reason=event.reason)
        self._ends.append(event)
        if len(self._ends) < self._request.choices:
            return last + self.opening()
        if not self._streams_usage:
            return last
        return last + data_line({**self._completion(self._chunk_kind, []), "usage": self._usage()})

    def closing(self, error: ApiError | None) -> str:
        return (data_line(error.body()) if error else "") + "data: [DONE]\n\n"

    def _chunk(self, fields: Choice, scores: list[Score] | None = None, reason: str | None = None) -> str:
        chunk = self._completion(self._chunk_kind, [self._choice(fields, scores, reason)])
        if self._streams_usage:
            chunk["usage"] = None
        return data_line(chunk)

    def _completion(self, kind: str, choices: list[Choice]) -> Completion:
        return {"id": self._id, "created": self._created, "model": self._model, "object": kind, "choices": choices}

    def _choice(self, fields: Choice, scores: list[Score] | None, reason: str | None) -> Choice:
        logprobs = None if scores is None else self._logprobs(scores)
        return {"index": len(self._ends), **fields, "logprobs": logprobs, "finish_reason": reason}

    def _usage(self) -> Usage:
        prompt = sum(end.prompt_tokens for end in self._ends)
        completion = sum(end.completion_tokens for end in self._ends)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "completion_tokens_details": {"reasoning_tokens": sum(end.reasoning_tokens for end in self._ends)},
            "total_tokens": prompt + completion,
        }

    @abstractmethod
    def _reply(self, texts: list[Text], calls: list[Call]) -> Choice: ...

    @abstractmethod
    def _delta(self, part: Text | Call | None) -> Choice:
        """Return a chunk's own fields. `part` is None for the chunk that closes a choice."""

    @abstractmethod
    def _logprobs(self, scores: list[Score]) -> ChatLogprobs | CompletionLogprobs: ...


class ChatWriter(ChoicesWriter):
    _id_prefix, _whole_kind, _chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"
    _open_call: tuple[int, int] | None = None  # its choice and its number

    def opening(self) -> str:
        return self._chunk({"delta": {"role": "assistant"}})

    def _reply(self, texts: list[Text], calls: list[Call]) -> Choice:
        content = "".join(text.text for text in texts if text.channel == "content")
        reasoning = "".join(text.text for text in texts if text.channel == "reasoning")
        message: ChatMessage = {"role": "assistant", "content": content, "reasoning_content": reasoning or None}
        if calls:
            runs = [list(pieces) for _, pieces in itertools.groupby(calls, lambda call: call.number)]
            joined = [run[0]._replace(text="".join(piece.text for piece in run)) for run in runs]
            message |= {"content": content or None, "tool_calls": [_call(call, opens=True) for call in joined]}
        return {"message": message}

    def _delta(self, part: Text | Call | None) -> Choice:
        if isinstance(part, Call):
            previous, self._open_call = self._open_call, (len(self._ends), part.number)
            return {"delta": {"tool_calls": [{"index": part.number, **_call(part, opens=previous != self._open_call)}]}}
        if part is None:
            return {"delta": {}}
        return {"delta": {"content": part.text} if part.channel == "content" else {"reasoning_content": part.text}}

    def _logprobs(self, scores: list[Score]) -> ChatLogprobs:
        return {"content": logprob_entries(scores), "refusal": None}


class CompletionWriter(ChoicesWriter):
    _id_prefix, _whole_kind, _chunk_kind = "cmpl", "text_completion", "text_completion"

    def _reply(self, texts: list[Text], calls: list[Call]) -> Choice:
        return {"text": "".join(text.text for text in texts)}

    def _delta(self, part: Text | Call | None) -> Choice:
        return {"text": part.text if part else ""}

    def _logprobs(self, scores: list[Score]) -> CompletionLogprobs:
        return {
            "tokens": [score.chosen.text for score in scores],
            "token_logprobs": [score.chosen.logprob for score in scores],
            # On this route, OpenAI lists the chosen token too.
            "top_logprobs": [{c.text: c.logprob for c in (*score.alternatives, score.chosen)} for score in scores],
            "text_offset": [score.offset for score in scores],
        }


def _call(call: Call, *, opens: bool) -> CallFields:
    """Write a piece of a call. Clients join every string that chunks repeat, so only the first has an id and a name."""
    head: CallFields = {"id": new_call_id(), "type": "custom" if call.is_custom else "function"} if opens else {}
    name = {"name": call.name} if opens else {}
    if call.is_custom:
        return {**head, "custom": {**name, "input": call.text}}
    return {**head, "function": {**name, "arguments": call.text}}
