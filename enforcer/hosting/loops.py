"""Sees a string or an array that repeats itself, and says which tokens close it.

It asks the constraint what a quote or a bracket would do, so it finds them in tool calls and after reasoning too, and
leaves free text alone.
"""

import json
import re
from typing import NamedTuple

from enforcer import Matcher, Vocabulary
from enforcer.hosting.punctuation import punctuation_of

RECENT_BYTES = 2048
_LEAST_COPIES, _LEAST_BYTES = 3, 48
_PROBE, _MOST_PERIODS = 12, 30  # the last bytes, and how many of their earlier places are tried
_BARE_QUOTE = re.compile(rb'[^\\]"')


class Loop(NamedTuple):
    closers: frozenset[int]
    ahead: int  # bytes of the open item that are still to come


def find_loop(recent: bytes, matcher: Matcher, vocabulary: Vocabulary) -> Loop | None:
    """`recent` is the end of the matcher's output."""
    unit = _repeated(recent)
    if unit and not _BARE_QUOTE.search(unit * 2) and matcher._takes(b'"') and not matcher._takes(b'""'):
        return Loop(frozenset(token for token, text in punctuation_of(vocabulary).items() if text[:1] == b'"'), 0)
    rest = _rest_of_item(unit)
    if recent[-1:].isspace() and _rest_of_item(_repeated(recent.rstrip())) == b"":
        rest = b""  # or a comma could still follow the whitespace
    if rest is None or not matcher._takes(rest + b"]") or matcher._takes(rest + b"]["):
        return None
    punctuation = punctuation_of(vocabulary).items()
    after = {token: text[len(rest) :].lstrip()[:1] for token, text in punctuation if text.startswith(rest)}
    if b"," not in after.values():  # the model is left alone until one token could reach the comma
        return None
    closers = [token for token, text in punctuation if rest.startswith(text) or after.get(token) in (b"", b"]")]
    return Loop(frozenset(closers), len(rest))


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
