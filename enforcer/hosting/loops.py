"""Sees a string or an array that repeats itself, and says which tokens close it.

It asks the constraint what a quote or a bracket would do, so it finds them in tool calls and after reasoning too, and
leaves free text alone.
"""

import json
import re
from typing import NamedTuple

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.matching.matcher import Matcher
from enforcer.hosting.punctuation import punctuation_of

RECENT_BYTES = 2048
_LEAST_COPIES, _LEAST_BYTES = 3, 48
_LEAST_CALLS = 16  # a model may well mean to make one call a few times
_PROBE, _MOST_PERIODS = 12, 30  # the last bytes, and how many of their earlier places are tried
_LEAST_ECHO = _LEAST_BYTES - _LEAST_BYTES // _LEAST_COPIES  # bytes of any loop that repeat those before them
_QUIET = 24
_BARE_QUOTE = re.compile(rb'[^\\]"')
_OBJECT_MEMBER = re.compile(rb'":\s*\{')


class Loop(NamedTuple):
    closers: frozenset[int]
    ahead: int  # bytes of the open item that are still to come


def quiet_bytes(recent: bytes) -> int:
    """Give a count of bytes that must be added before `find_loop` can find anything. It is 0 if one may be near."""
    return 0 if _may_repeat_soon(recent) or (recent[-1:].isspace() and _may_repeat_soon(recent.rstrip())) else _QUIET


def _may_repeat_soon(text: bytes) -> bool:
    """Whether the text ends with all but `_QUIET` bytes of some loop.

    Such an end also stands one period earlier. Its nearest place is a least period, which asks for a longer end.
    """
    echo = _LEAST_ECHO
    while (start := text.rfind(text[_QUIET - echo :], 0, -1)) >= 0:
        needed = (_LEAST_COPIES - 1) * (len(text) + _QUIET - echo - start)
        if needed <= echo:
            return True
        echo = needed
    return False


def find_loop(recent: bytes, matcher: Matcher, vocabulary: Vocabulary) -> Loop | None:
    """Find a string or an array that repeats itself in `recent`, the end of the matcher's output."""
    unit = _repeated(recent)
    if unit and not _BARE_QUOTE.search(unit * 2) and _quote_closes(matcher, vocabulary):
        return Loop(frozenset(token for token, text in punctuation_of(vocabulary).items() if text[:1] == b'"'), 0)
    if _may_be_calls(unit or _repeated(recent.rstrip()), recent):
        return None
    rest = _rest_of_item(unit)
    if recent[-1:].isspace() and _rest_of_item(_repeated(recent.rstrip())) == b"":
        rest = b""  # or a comma could still follow the whitespace
    if rest is None or not matcher.allows_bytes(rest + b"]") or matcher.allows_bytes(rest + b"]["):
        return None
    punctuation = punctuation_of(vocabulary).items()
    after = {token: text[len(rest) :].lstrip()[:1] for token, text in punctuation if text.startswith(rest)}
    if b"," not in after.values():  # the model is left alone until one token could reach the comma
        return None
    closers = [token for token, text in punctuation if rest.startswith(text) or after.get(token) in (b"", b"]")]
    return Loop(frozenset(closers), len(rest))


def _quote_closes(matcher: Matcher, vocabulary: Vocabulary) -> bool:
    """Whether a quote would close a string. In equal calls it might open one, or be the last of a raw one."""
    if not matcher.allows_bytes(b'"') or matcher.allows_bytes(b'""'):
        return False
    if any(matcher.allows_bytes(b'"' + after) for after in (b",", b"}", b"]", b")", b":")):
        return True
    scout = matcher.fork()
    quote = next((token for token, text in punctuation_of(vocabulary).items() if text == b'"'), None)
    return quote is not None and scout.advance(quote) and scout.can_end


def _may_be_calls(unit: bytes, recent: bytes) -> bool:
    """Whether it is a few items of an array that each have an object as a member, as a call has its arguments."""
    return bool(_OBJECT_MEMBER.search(unit * 2)) and unit * _LEAST_CALLS not in recent


def _repeated(text: bytes) -> bytes:
    """What the text ends with many times over, or nothing."""
    probe, stop = text[-_PROBE:], len(text) - 1
    for _ in range(_MOST_PERIODS):
        start = text.rfind(probe, 0, stop)
        size, stop = len(text) - _PROBE - start, start + _PROBE - 1
        if start < 0 or size * _LEAST_COPIES > len(text):
            break
        if text.endswith(text[-size:] * max(_LEAST_COPIES, -(-_LEAST_BYTES // size))):
            return text[-size:]
    return b""


def _rest_of_item(unit: bytes) -> bytes | None:
    """What would come before the next comma, if the unit is whole items."""
    for comma in re.finditer(b",", unit):
        rest = unit[: comma.start()]
        try:
            json.loads(b"[%s%s]" % (unit[comma.end() :], rest))
        except (ValueError, RecursionError):
            continue
        return rest
    return None
