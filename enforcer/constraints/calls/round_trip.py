"""Checks a learned style on calls that it was not learned from: each rendering is accepted, and parses back."""

import json

from enforcer.constraints.base import plain_matcher
from enforcer.constraints.calls.tool_calls import ToolCalls
from enforcer.constraints.vocabulary import single_bytes
from enforcer.engine.errors import ConstraintError
from enforcer.languages.styles import ToolCall
from enforcer.languages.tools.learning.frame import Frame
from enforcer.languages.tools.learning.probes import Prober, tools_for

# Keys are in sorted order, which suits a template that sorts them and one that does not.
_SCALARS = ToolCall("get_forecast", {"city": "São Paulo, BR", "days": -3, "exact": False, "ratio": 0.5, "zip": "01310"})
_NESTED = ToolCall(
    "maps.find-route",
    {
        "by": {"modes": ["bus", "on foot"], "near": {"km": 2}, "night": True},
        "skip": [],
        "stops": [{"at": 1.5, "name": "Gare d'Est"}, {"at": 2.5, "name": "b"}],
        "tiles": [[1, 2], [3]],
    },
)
_AWKWARD = ToolCall("run", {"code": 'if a < b & c:\n  say("it\'s" + x[0], {1: 2}) \\ 好', "note": "true"})
_BARE = ToolCall("stop", {})


def check_round_trip(prober: Prober, frame: Frame) -> None:
    learned = frame.style.learned
    turns = [[_SCALARS], [_NESTED], [_AWKWARD], [_BARE]]
    if learned and not learned.is_single:
        turns.append([_NESTED, _BARE, _SCALARS])
    constraint = ToolCalls(tools_for([_SCALARS, _NESTED, _AWKWARD, _BARE]), style=frame.style, choice="required")
    start = plain_matcher(constraint, single_bytes())
    for calls in turns:
        text = prober.turn(calls).removeprefix(frame.skipped).removesuffix(frame.ending)
        matcher, data = start.fork(), text.encode()
        taken = next((count for count, byte in enumerate(data) if not matcher.advance(byte)), len(data))
        if taken < len(data) or not matcher.can_end:
            read, rest = data[:taken].decode(errors="ignore"), data[taken:].decode(errors="ignore")
            raise ConstraintError(f"the format that it seems to have does not allow {rest[:60]!r} after {read[-80:]!r}")
        try:
            parsed = constraint.parse(text)
        except ValueError as error:
            raise ConstraintError(f"its rendering {text!r} cannot be read back: {error}") from None
        if json.dumps(parsed) != json.dumps(calls):  # to Python, False is equal to 0
            raise ConstraintError(f"its rendering {text!r} reads back as {parsed}")
