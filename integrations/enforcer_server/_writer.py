"""What a route's wire format must do, and the parts that the formats share."""

import json
import uuid
from collections.abc import Sequence
from typing import Protocol, TypeVar

from enforcer_server._errors import ApiError
from enforcer_server._logprobs import Candidate, Score
from enforcer_server._replies import Completion, Failure, ResponseEvent, TokenLogprob

_Event = TypeVar("_Event", contravariant=True)


class StreamWriter(Protocol[_Event]):
    """Writes one reply as server-sent events."""

    def opening(self) -> str: ...

    def streamed(self, event: _Event) -> str: ...

    def closing(self, error: ApiError | None) -> str: ...


def data_line(data: Completion | ResponseEvent | Failure) -> str:
    # ASCII only: some clients split lines at U+2028 too.
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n"


def new_call_id() -> str:
    # Mistral's templates take back no other id than one of nine letters and digits.
    return uuid.uuid4().hex[:9]


def logprob_entries(scores: Sequence[Score]) -> list[TokenLogprob]:
    return [{**_entry(score.chosen), "top_logprobs": list(map(_entry, score.alternatives))} for score in scores]


def _entry(candidate: Candidate) -> TokenLogprob:
    return {"token": candidate.text, "bytes": list(candidate.data), "logprob": candidate.logprob}
