"""Python's string literals: the spellings of a language between quotes, and what a spelling stands for."""

import json
import re

from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.search import edges
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, NOTHING, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.schema.nodes.spelling import Alphabet

QUOTES = "'\""
_SHORT = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True))
_HEX_WIDTHS = {"x": 2, "u": 4, "U": 8}
_BACKSLASH, _OCTAL = CharSet.of("\\"), CharSet.of("01234567")
_ALWAYS_ESCAPED = {quote: CharSet.of([quote, *map(chr, range(32))]) for quote in QUOTES}

# JSON's escapes are read too. One that later text could lengthen, such as half a surrogate pair, does not match.
_ESCAPE = re.compile(
    r"\\(?:u[dD][89abAB]\w\w\\u\w{4}|u(?![dD][89abAB])\w{4}|x\w\w|U\w{8}|[0-7]{3}|[0-7]{1,2}(?=[^0-7])|[^xuU0-7])"
)
_BODIES = {quote: re.compile(rf"(?:[^{quote}\\]++|{_ESCAPE.pattern})*+") for quote in QUOTES}


def read_string(text: str, at: int) -> tuple[str, int | None]:
    """Read the whole characters of the string whose quote is at this place, and its end if it is closed."""
    body = _BODIES[text[at]].match(text, at + 1)
    assert body
    value = _ESCAPE.sub(_character, body[0] + text[at])[:-1]  # the quote ends an octal escape
    return value, body.end() + 1 if text.startswith(text[at], body.end()) else None


def _character(escape: re.Match[str]) -> str:
    letter = escape[0][1]
    if letter == "u":
        return str(json.loads(f'"{escape[0]}"'))
    if letter in _HEX_WIDTHS:
        return chr(int(escape[0][2:], 16))
    return chr(int(escape[0][1:], 8)) if letter in "01234567" else _SHORT.get(letter, letter)


def spellings(text: str, quote: str) -> list[str]:
    """Spell a text for between these quotes: with the fewest escapes, as `repr` does, and as `ascii` does."""
    fewest = json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', '"')
    # With both quotes at its end, a text is shown in single ones.
    shown = [show(text + "'\"")[1:-4].replace("\\'", "'") for show in (repr, ascii)]
    return list(dict.fromkeys(form.replace(quote, "\\" + quote) for form in (fewest, *shown)))


def escaped(op: Operation, term: Term, most: int, quote: str, alphabet: Alphabet) -> Term:
    """Every spelling, for between these quotes, of the term's words of up to `most` characters."""
    spelled = _escaped(op, terms.both(op, [term, terms.repeat(op, terms.ANY_CHARACTER, 0, most)]), quote)
    return terms.both(op, [spelled, terms.repeat(op, terms.chars(op, alphabet.spellable), 0)])


class _Escaped(Term):
    __slots__ = ("body", "quote")

    def __init__(self, body: Term, quote: str) -> None:
        super().__init__(body.nullable, body.least, body.firsts | {_BACKSLASH, _ALWAYS_ESCAPED[quote]}, False, False)
        self.body, self.quote = body, quote

    def _derive(self, op: Operation, character: int, context: terms.Context) -> Term:
        if character in _ALWAYS_ESCAPED[self.quote]:
            return NOTHING
        if character not in _BACKSLASH:
            return _escaped(op, self.body.derive(op, character), self.quote)
        classes, targets = edges(op, self.body)
        after_digit, options = terms.then(op, terms.chars(op, _OCTAL), EVERYTHING), []
        for members, target in zip(classes.members, targets, strict=True):
            if target is not NOTHING:
                rest, (whole, short_octal) = _escaped(op, target, self.quote), _escapes(op, members)
                options.append(terms.then(op, whole, rest))
                options.append(terms.then(op, short_octal, terms.without(op, rest, [after_digit])))
        return terms.either(op, options)


@shared(300)
def _escaped(op: Operation, term: Term, quote: str) -> Term:
    return term if term in (NOTHING, EMPTY_TEXT) else _Escaped(term, quote)


@shared(100)
def _escapes(op: Operation, members: CharSet) -> tuple[Term, Term]:
    """What may follow a backslash to spell one of these; and the octal numbers that a digit must not follow."""
    letters = CharSet.of(letter for letter, character in _SHORT.items() if ord(character) in members)
    whole = [terms.chars(op, letters), _numerals(op, members, 8, 3)]
    for letter, width in _HEX_WIDTHS.items():
        whole.append(terms.then(op, terms.literal(op, letter), _numerals(op, members, 16, width)))
    return terms.either(op, whole), terms.either(op, [_numerals(op, members, 8, width) for width in (1, 2)])


@shared(200)
def _numerals(op: Operation, numbers: CharSet, base: int, width: int) -> Term:
    """The term for those of the numbers that have this many digits, with zeros in front."""
    if not numbers or not width:
        return EMPTY_TEXT if 0 in numbers else NOTHING
    step, digits_by_rest = base ** (width - 1), dict[Term, str]()
    for digit in range(base):
        low = digit * step
        inside = CharSet(cut - low for cut in (numbers & CharSet((low, low + step))).cuts)
        rest = _numerals(op, inside, base, width - 1)
        digits_by_rest[rest] = digits_by_rest.get(rest, "") + f"{digit:x}{digit:X}"
    options = [terms.then(op, terms.chars(op, CharSet.of(digits)), rest) for rest, digits in digits_by_rest.items()]
    return terms.either(op, options)
