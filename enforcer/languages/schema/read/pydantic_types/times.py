"""Dates, times and durations, with their bounds as patterns."""

import functools
import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from pydantic_core import SchemaValidator

from enforcer.languages.schema.read import clock
from enforcer.languages.schema.read.document import CLOCK
from enforcer.languages.schema.read.formats import FORMATS, MINUTE
from enforcer.languages.schema.read.pydantic_types.keywords import BOUNDS, Core, Schema, later, matching, named, within
from enforcer.languages.schema.read.pydantic_types.numbers import number_above

Bound = tuple[str, Any]  # "gt", "ge", "lt" or "le", and a value

_DATE = FORMATS["date"].pattern
_CLOCK = rf"{MINUTE}:[0-5][0-9](?:\.[0-9]{{1,6}})?"
_OFFSET = f"(?:Z|[+-]{MINUTE})"
# Unlike the format, this has signs and fractions, and its parts are too short to overflow.
_DURATION = (
    "-?P(?=.)(?:[0-9]{1,4}Y)?(?:[0-9]{1,4}M)?(?:[0-9]{1,4}W)?(?:[0-9]{1,6}D)?"
    r"(?:T(?=.)(?:[0-9]{1,5}H)?(?:[0-9]{1,6}M)?(?:[0-9]{1,8}(?:\.[0-9]{1,6})?S)?)?"
)

_FRACTION_OF_A_UNIT = r"-?P(?:[0-9]{1,4}\.[0-9]{1,6}[YMWD]|T[0-9]{1,5}\.[0-9]{1,6}[HM])"
_WORDS = {"gt": "over", "ge": "at least", "lt": "under", "le": "at most"}
_WORDS_OF_TIME = {"gt": "after", "ge": "not before", "lt": "before", "le": "not after"}

# In minutes: the whole hours, and the others that some place keeps.
_OFFSETS_IN_USE = (*range(-720, 841, 60), -570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825)
_WIDEST_OFFSET = timedelta(hours=23, minutes=59)
_SOME_DAY = date(2000, 1, 2)

_TICK = timedelta(microseconds=1)
_SECOND = 10**6  # ticks
_DAY = 86400 * _SECOND
_LONGEST = 10**8 * _DAY  # more than a duration's digits can spell
# Each unit's letter and size, as pydantic counts them. A "T" stands between the two kinds.
Unit = tuple[str, int]
_YEARS, _MONTHS, _WEEKS, _DAYS = ("Y", 365 * _DAY), ("M", 30 * _DAY), ("W", 7 * _DAY), ("D", _DAY)
_SHORT = ("H", 3600 * _SECOND), ("M", 60 * _SECOND), ("S", _SECOND)
_LONG_UNITS = (_YEARS, _MONTHS, _DAYS), (_YEARS, _DAYS), (_MONTHS, _DAYS), (_WEEKS, _DAYS), (_DAYS,)
_UNIT_RUNS = (*((*long, *_SHORT) for long in _LONG_UNITS), _SHORT, _SHORT[1:], _SHORT[2:])


def _bounds(core: Core) -> list[Bound]:
    """The bounds of the type itself, which may be spelled as its values are, and those after a validator."""
    given = [(name, core[name]) for name in BOUNDS if core.get(name) is not None]
    if given:
        read = SchemaValidator({"type": core["type"]}).validate_python
        given = [(name, read(bound)) for name, bound in given]
    return [*given, *core.get("late_bounds", ())]


def _clock_bounds(core: Core) -> list[Bound]:
    if not core.get("now_op"):
        return []
    offset = core.get("now_utc_offset")
    moment = clock.surely_past() if core["now_op"] == "past" else clock.surely_future()
    moment = moment.astimezone(None if offset is None else timezone(timedelta(seconds=offset)))
    return [("lt" if core["now_op"] == "past" else "gt", moment.date() if core["type"] == "date" else moment)]


def _bounded(schema: Schema, core: Core, bounds: Sequence[Bound], pattern: str) -> Schema:
    """Adds the pattern for some bounds, under the words that `describe` says for them."""
    words = _WORDS if core["type"] == "timedelta" else _WORDS_OF_TIME
    said = [f"{words[name]} {getattr(bound, 'isoformat', bound.__str__)()}" for name, bound in bounds]
    parts = [named(said[0], pattern), *({"x-format": text} for text in said[1:])]
    return {**schema, "allOf": parts, **({CLOCK: True} if core.get("now_op") else {})}


def date_schema(core: Core) -> Schema:
    schema = {"type": "string", "format": "date"}
    if not (bounds := _bounds(core) + _clock_bounds(core)):
        return schema
    tests = "".join(within({name: bound}, _date_above) for name, bound in bounds)
    return _bounded(schema, core, bounds, tests + _DATE)


def _date_above(bound: date, or_equal: bool) -> str:
    text = date.isoformat(bound)
    return f"(?={'|'.join([*later(text), text] if or_equal else later(text)) or '(?!)'})"


def moment_schema(core: Core) -> Schema:
    """The schema for a `datetime` or a `time`."""
    name, wall = ("time", _CLOCK) if core["type"] == "time" else ("date-time", f"{_DATE}T{_CLOCK}")
    awareness = core.get("tz_constraint")
    for _, bound in core.get("late_bounds", ()):  # Python compares these, and only with their like
        is_naive = bound.utcoffset() is None
        if awareness is not None and is_naive != (awareness == "naive"):
            return matching("(?!)")
        if awareness is None:
            awareness = "naive" if is_naive else "aware"
    if isinstance(awareness, int):
        schema = named(name, wall + _offset_text(timedelta(seconds=awareness)))
    else:
        schema = named(name, wall + {None: f"{_OFFSET}?", "naive": ""}.get(awareness, _OFFSET))
    if not (bounds := _bounds(core) + _clock_bounds(core)):
        return schema
    own = {bound.utcoffset() for _, bound in bounds} - {None}
    if not own or awareness == "naive":
        return _bounded(schema, core, bounds, f"{_tests(bounds, None)}.*")
    # An instant is another time of day under each offset, so each has its own bounds. Far from them, any will do.
    offsets = own | {timedelta(minutes=minutes) for minutes in _OFFSETS_IN_USE}
    options = [f"{_tests(bounds, None)}(?:.{{10}}T)?[0-9:.]*"]
    options += (f"{_tests(bounds, offset)}.*{_offset_text(offset)}" for offset in sorted(offsets))
    options.append(f"{_tests(bounds, _WIDEST_OFFSET)}{_tests(bounds, -_WIDEST_OFFSET)}.*{_OFFSET}")
    return _bounded(schema, core, bounds, "|".join(options))


def _offset_text(offset: timedelta) -> str:
    if not offset:
        return "(?:Z|[+-]00:00)"
    return re.escape(time(tzinfo=timezone(offset)).isoformat().removeprefix("00:00:00"))


def _tests(bounds: Sequence[Bound], offset: timedelta | None) -> str:
    """Lookaheads for a value with this offset. pydantic compares wall clocks unless both sides have an offset."""
    return "".join(within({name: bound}, functools.partial(_moment_above, offset)) for name, bound in bounds)


def _moment_above(offset: timedelta | None, bound: datetime | time, or_equal: bool) -> str:
    own = bound.utcoffset()
    shift = timedelta() if own is None or offset is None else offset - own
    wall = (datetime.combine(_SOME_DAY, bound) if isinstance(bound, time) else bound).replace(tzinfo=None)
    beyond = "(?=.)" if shift < timedelta() else "(?!.)"  # if the shift takes the bound out of all that can be written
    try:
        wall += shift
    except OverflowError:
        return beyond
    if isinstance(bound, time) and wall.date() != _SOME_DAY:
        return beyond
    whole = (wall.time() if isinstance(bound, time) else wall).isoformat(timespec="seconds")
    part = f"{wall.microsecond:06}".rstrip("0")
    options = [*later(whole), rf"{whole}\.{part}0*[1-9]", *(rf"{whole}\.{start}" for start in later(part))]
    if or_equal:
        options.append(rf"{whole}\.{part}" if part else whole)
    return f"(?={'|'.join(options)})"


def duration_schema(core: Core, *, may_be_number: bool) -> Schema:
    least, most, bounds = -_LONGEST, _LONGEST, _bounds(core)
    for name, bound in bounds:
        if name.startswith("g"):
            least = max(least, bound // _TICK + (name == "gt"))
        else:
            most = min(most, bound // _TICK - (name == "lt"))
    schema = named("duration", _DURATION if bounds else f"{_DURATION}|{_FRACTION_OF_A_UNIT}")
    if bounds:
        signs = ("", max(least, 0), most), ("-", max(-most, 1), -least)
        options = [
            f"{sign}P{'' if units[0][1] >= _DAY else 'T'}{_duration(units, low, high)}"
            for sign, low, high in signs
            if low <= high
            for units in _UNIT_RUNS
        ]
        schema = _bounded(schema, core, bounds, "|".join(options) or "(?!)")
    if not may_be_number:
        return schema
    seconds = {"minimum": max(least / _SECOND, -(10**9)), "maximum": min(most / _SECOND, 10**9)}
    return {"anyOf": [{"type": "number", **seconds}, schema]}


def _duration(units: Sequence[Unit], least: int, most: int) -> str:
    """The durations of so many ticks in these units, where what follows a part adds up to less than one of its unit."""
    (letter, size), *smaller = units
    if not smaller:
        return _count(Decimal(least).scaleb(-6), Decimal(most).scaleb(-6), letter)
    first, last = -(-least // size), (most + 1) // size - 1  # the counts that any smaller parts may follow
    ranges = [(first, last, 0, size - 1)] if first <= last else []
    for count in sorted({least // size, most // size}):
        if not first <= count <= last:
            ranges.append((count, count, max(least - count * size, 0), min(most - count * size, size - 1)))
    between = "(?:T|$)" if size == _DAY else ""
    options = (_count(low, high, letter) + between + _duration(smaller, *rest) for low, high, *rest in ranges)
    return f"(?:{'|'.join(options)})"


def _count(least: int | Decimal, most: int | Decimal, letter: str) -> str:
    limits = within({"ge": least or None, "le": most}, number_above)
    return f"(?:0*(?!0[0-9]){limits}[0-9][0-9.]*{letter}){'' if least else '?'}"
