"""Reads how a template writes a call's arguments: as JSON, as a Python literal, or member by member."""

import contextlib
import json
import re
import string
from collections.abc import Iterable
from typing import NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ARRAY, BOOLEAN, CONTAINERS, NULL, NUMBER, OBJECT, STRING
from enforcer.languages.notations import GAP, KEY, PYTHON, PYTHON_WORDS, Brackets, Notation, Wrap
from enforcer.languages.tools.learning.atoms import MARKER, shared_end, shared_start
from enforcer.languages.tools.learning.probes import KEYS, WORDS, Prober

SAMPLE = {KEYS[0]: WORDS[0]}
_INNER_KEY = "zqinner"
_INNER = {_INNER_KEY: WORDS[0]}
_NUMBER, _FRACTION = 48271, 48.25
_AWKWARD = "zq'a\"b\\c\nd<e&f"  # has all that a template might escape
_NAME_CHARACTERS = "[A-Za-z0-9_]"
_UNLIKE_NAMES = "".join(character for character in string.punctuation if character not in "_.-$/")
_PAIRS = {"(": ")", "{": "}", "[": "]"}


class Arguments(NamedTuple):
    notation: Notation | None
    sample: str  # the text of SAMPLE


class _Series(NamedTuple):
    """The text around two things in a row: `before`, then each in `head` and `tail` with a separator, then `after`."""

    before: str
    head: str
    tail: str
    brackets: Brackets
    after: str


def read_arguments(prober: Prober) -> Arguments:
    """A template that joins members itself may make the sample look like JSON, so a harder value decides."""
    text, harder = prober.one_call(SAMPLE), {KEYS[0]: _AWKWARD, KEYS[1]: True}
    harder_text = prober.one_call(harder)
    if _json_span(harder_text, harder) and (span := _json_span(text, SAMPLE)):
        return Arguments(None, span)
    if repr(harder) in harder_text:
        return Arguments(PYTHON, repr(SAMPLE))
    return _Members(prober).read()


def sorts_keys(prober: Prober) -> bool:
    text = prober.one_call({KEYS[1]: WORDS[1], KEYS[0]: WORDS[0]})
    return text.find(KEYS[0]) < text.find(KEYS[1])


class _Members:
    """Takes the layout from two string members, and then sees how one member changes with its value."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        text = _with_key(prober.one_call(dict(zip(KEYS, WORDS, strict=True))))
        found = re.fullmatch(f"(.*?){KEY}(.*?){WORDS[0]}(.*){KEY}\\2{WORDS[1]}(.*)", text, re.DOTALL)
        if not found:
            raise ConstraintError(f"its arguments are neither JSON nor each a key and then a value: {text[-200:]!r}")
        self._series = _series(found[1], found[3], found[4])
        self._string = Wrap(STRING, found[2], self._series.tail)

    def read(self) -> Arguments:
        series = self._series
        strings, scalars = self._strings(), self._scalars()
        notation = self._containers()
        stops = self._stops([strings[0], *notation.items], notation)
        if strings[0] != self._string and strings[0].spelling == "raw":  # a plain string must not pass for that kind
            opening = strings[0].head.removeprefix(self._string.head)
            strings[1] = strings[1]._replace(stops=tuple(filter(None, (*self._stops(strings[1:], notation), opening))))
        wraps = [*strings, *scalars, *notation.members]
        key_end = wraps[0].head
        for wrap in wraps:
            key_end = shared_start(key_end, wrap.head).rstrip()
        if not key_end:
            raise ConstraintError(f"nothing marks the end of an argument's key in {self._written(WORDS[0])!r}")
        line, wraps = (
            self._closing_line(notation),
            [wrap._replace(head=wrap.head.removeprefix(key_end)) for wrap in wraps],
        )
        members = _merged(
            _with_gaps(wrap)._replace(tail=line) if line and wrap.tail == series.tail else _with_gaps(wrap)
            for wrap in wraps
        )
        is_xml = "zq&amp;a" in self._prober.one_call({"zq&a": WORDS[0]})
        key_characters, first_key_characters = _key_classes(series, key_end, "&<>" if is_xml else "")
        spelt = self._written([True, False, None]) if notation.nested == "same" else ""
        spelt += "".join(map(self._written_if_shown, (True, False, None)))
        notation = notation._replace(
            keys=((_gaps(series.head), _gaps(key_end)),),
            members=members,
            object_brackets=_loose_brackets(series.brackets),
            stops=(line,) if line else stops,
            words=tuple(pair for pair in PYTHON_WORDS if pair[1] in spelt),
            key_characters=key_characters,
            first_key_characters=first_key_characters,
            key_spelling="xml" if is_xml else "raw",
        )
        sample = series.brackets.opening + self._member(WORDS[0]) + series.brackets.closing
        return Arguments(notation, sample.replace(KEY, KEYS[0]))

    def _written(self, value: object) -> str:
        """A value in its wrap: all of a member that follows its key."""
        series, text = self._series, _with_key(self._prober.one_call({KEYS[0]: value}))
        before = series.before + series.brackets.opening + series.head + KEY
        after = series.brackets.closing + series.after
        if not text.startswith(before) or not text.endswith(after):
            raise ConstraintError(f"the text around an argument changes when its value is {value!r}: {text[-200:]!r}")
        return text[len(before) : len(text) - len(after)]

    def _written_if_shown(self, value: object) -> str:
        try:
            return self._written(value)
        except ConstraintError:
            return ""

    def _member(self, word: str) -> str:
        return self._series.head + KEY + self._string.head + word + self._string.tail

    def _strings(self) -> list[Wrap]:
        plain, text = self._string, self._written(_AWKWARD)
        if _AWKWARD in text:  # its wrap may be another, such as CDATA
            return [*dict.fromkeys([_wrap(STRING, text, _AWKWARD), plain])]
        quote = plain.head[-1:]
        escaped = json.dumps(_AWKWARD)[1:-1], repr(_AWKWARD)[1:-1]
        if quote in ("'", '"') and any(plain.head + inside + plain.tail == text for inside in escaped):
            quoted = Wrap(STRING, plain.head[:-1], plain.tail.removeprefix(quote), "json")
            return [quoted, quoted._replace(spelling="python")] if quote == "'" else [quoted]
        raise ConstraintError(f"it escapes strings in an unknown way: {_AWKWARD!r} as {text!r}")

    def _scalars(self) -> list[Wrap]:
        numbers = [_wrap(NUMBER, self._written(number), str(number)) for number in (_NUMBER, _FRACTION)]
        # A template may leave a null out. The model then writes one as it would a number.
        null = self._written_if_shown(None)
        shown = [word for word in ("null", "None") if word in null]
        return [
            *numbers,
            _wrap(BOOLEAN, self._written(True), "true", "True"),
            _wrap(NULL, null, *shown) if shown else numbers[0]._replace(kinds=NULL),
        ]

    def _containers(self) -> Notation:
        """The fields of the notation that concern arrays and objects."""
        wraps = []
        for kind, value in ((ARRAY, list(WORDS)), (OBJECT, _INNER)):
            text = self._written(value)
            span = _json_span(text, value) or repr(value)
            if span not in text:
                return self._same_again()
            wraps.append(_wrap(kind, text, span))
        # A template may choose by the kind of each part, so one flat value does not tell.
        mixed = ([True, None, [WORDS[0]], _INNER], {_INNER_KEY: [False, WORDS[0], _INNER]})
        is_json = all(_json_span(self._written(value), value) for value in mixed)
        return Notation((), tuple(wraps), nested="json" if is_json else PYTHON)

    def _same_again(self) -> Notation:
        """Read the notation of values that nest the markup of the arguments themselves."""
        brackets, text = self._series.brackets, self._written(SAMPLE)
        objects = _wrap(OBJECT, text, brackets.opening + self._member(WORDS[0]) + brackets.closing)
        words, numbers = self._items(*WORDS), self._items(_NUMBER, _FRACTION)
        string = Wrap(STRING, words.head, words.tail)
        others = Wrap(NULL | BOOLEAN | NUMBER | CONTAINERS, numbers.head, numbers.tail)
        return Notation(
            keys=(),
            members=(Wrap(ARRAY, numbers.before, numbers.after), objects),
            nested="same",
            items=_merged(map(_with_gaps, (string, others))),
            array_brackets=_loose_brackets(numbers.brackets),
        )

    def _items(self, first: object, second: object) -> _Series:
        text = self._written([first, second])
        found = re.fullmatch(f"(.*){re.escape(str(first))}(.*){re.escape(str(second))}(.*)", text, re.DOTALL)
        if not found:
            raise ConstraintError(f"it writes the array {[first, second]} as {text!r}")
        return _series(found[1], found[2], found[3])

    def _closing_line(self, notation: Notation) -> str:
        """The tail of a raw string with both its line breaks, if it is a line of its own. Nothing less ends a value."""
        series = self._series
        following = (series.brackets.separator + series.head, series.brackets.closing + series.after)
        is_line = re.fullmatch(r"\n\S+", series.tail) and all(text.startswith("\n") for text in following)
        is_plain = self._strings() == [self._string] and notation.nested != "same" and KEY not in series.tail
        return series.tail + "\n" if is_line and is_plain else ""

    def _stops(self, wraps: list[Wrap], notation: Notation) -> tuple[str, ...]:
        """What must not be in a raw string, if its end is to be certain."""
        stops: list[str] = []
        raw = [wrap for wrap in wraps if wrap.kinds & STRING and wrap.spelling == "raw"]
        for wrap in raw:
            end = _first_piece(wrap.tail)
            if not end:
                raise ConstraintError(f"nothing marks the end of a string in {self._member(WORDS[0])!r}")
            if len(end) > 1:
                stops.append(end)
                continue
            # A lone quote is common in text, so it is an end only before what may follow a value.
            series = self._series
            following = [series.brackets.separator + series.head, series.brackets.closing + series.after]
            following += notation.array_brackets[1:]
            stops += [end + text.replace(GAP, "").strip()[:1] for text in following if text]
        if notation.nested == "same" and len(opening := _first_piece(self._series.head)) > 1:
            stops.append(opening)
        return tuple(dict.fromkeys(stops))


def _series(before: str, between: str, after: str) -> _Series:
    """Read brackets from the texts before the first of two things, between them, and after the second."""
    head = shared_end(before, between)
    tail = shared_start(between.removesuffix(head), after)
    if not tail and not head.strip():  # a line break that both ends a thing and comes before the next
        head, tail = "", shared_start(between, after)
    tail = tail.rstrip() or tail
    before, after = before.removesuffix(head), after.removeprefix(tail)
    separator = between.removesuffix(head).removeprefix(tail)
    opening, closing = re.search(r"[({\[]\s*\Z", before), re.match(r"\s*[)}\]]", after)
    if opening and closing and _PAIRS[opening[0][0]] == closing[0][-1]:
        space = head.removesuffix(head.lstrip())  # it may be there even when the brackets are empty
        brackets = Brackets(opening[0] + space, separator + space, closing[0])
        return _Series(before[: opening.start()], head.lstrip(), tail, brackets, after[closing.end() :])
    return _Series(before, head, tail, Brackets(separator=separator), after)


def _wrap(kind: int, text: str, *spellings: str) -> Wrap:
    """Read what wraps a value. It is the last spelling, since a head such as `type="null"` may have the word too."""
    for spelling in spellings:
        head, found, tail = text.rpartition(spelling)
        if found:
            return Wrap(kind, head, tail)
    raise ConstraintError(f"it writes {spellings[0]} in an unknown way: {text!r}")


def _merged(wraps: Iterable[Wrap]) -> tuple[Wrap, ...]:
    """Make one wrap for all the kinds that are written alike."""
    kinds: dict[Wrap, int] = {}
    for wrap in wraps:
        alike = wrap._replace(kinds=0)
        kinds[alike] = kinds.get(alike, 0) | wrap.kinds
    return tuple(wrap._replace(kinds=bits) for wrap, bits in kinds.items())


def _with_gaps(wrap: Wrap) -> Wrap:
    """Whitespace that touches a raw string stays exact, or the string could not begin or end with its own."""
    if not (wrap.kinds & STRING and wrap.spelling == "raw"):
        return wrap._replace(head=_gaps(wrap.head), tail=_gaps(wrap.tail))
    head, tail = wrap.head.rstrip(), wrap.tail.lstrip()
    return wrap._replace(
        head=_gaps(head) + wrap.head.removeprefix(head), tail=wrap.tail.removesuffix(tail) + _gaps(tail)
    )


def _gaps(text: str) -> str:
    """Turn line breaks into layout. A space alone is kept, as it may be all that parts two words."""
    return re.sub(r"\s*\n\s*", GAP, text)


def _loose_brackets(brackets: Brackets) -> Brackets:
    """Beside punctuation, spaces are layout too."""
    return Brackets(*(re.sub(r"\s+", GAP, text) if text.strip() else _gaps(text) for text in brackets))


def _key_classes(series: _Series, key_end: str, escaped: str) -> tuple[str, str]:
    """The characters of a key that the schema does not name, and its first: all that cannot be taken for markup."""
    head, brackets = _gaps(series.head).replace(GAP, ""), series.brackets
    before = head[-1:] or brackets.opening.strip()[-1:] + brackets.separator.strip()[-1:]
    beside = before + key_end.lstrip("\n")[:1] + escaped
    if any(map(str.isalnum, beside)):
        return _NAME_CHARACTERS, _NAME_CHARACTERS
    if not head and len(before) < 2:  # nothing shows where a key starts
        beside += _UNLIKE_NAMES
    # What closes the members may open as a key does. A model that opens with a quote does not mean it to be the key's.
    closings = ((brackets.closing + series.after).lstrip(), series.tail.lstrip() if head else "")
    rivals = "".join(text[len(head) :][:1] for text in closings if text.startswith(head)) + '"'
    excluded = (beside, beside + re.sub(r"\w", "", rivals))
    return rf"[^\0-\x1f{re.escape(excluded[0])}]", rf"[^\0-\x1f{re.escape(excluded[1])}]"


def _first_piece(text: str) -> str:
    """Up to the end of the first marker, or to the key or the whitespace before that."""
    text = re.split(rf"{KEY}|{GAP}", text.lstrip())[0]
    marker = MARKER.search(text)
    return text[: marker.end()] if marker else "".join(text.split()[:1])


def _with_key(text: str) -> str:
    return text.replace(KEYS[0], KEY).replace(KEYS[1], KEY)


def _json_span(text: str, value: object) -> str:
    """The part of the text that is this array or object in JSON, or nothing."""
    for opening in re.finditer(r"[\[{]", text):
        with contextlib.suppress(ValueError):
            found, end = json.JSONDecoder().raw_decode(text, opening.start())
            if found == value:
                return text[opening.start() : end]
    return ""
