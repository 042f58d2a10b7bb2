"""Sets of numbers, and the term that spells exactly their members.

A prefix of digits stands for an interval, so whether it can be completed is a matter of arithmetic on
integers, in units of the last decimal place. Prefixes that no bound or step can tell apart share a state.
"""

# mypyc: schema

import itertools
import math
import sys
from bisect import bisect_right
from fractions import Fraction
from typing import Any, Final, NamedTuple, final

from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.terms import NEVER, NOTHING, Context, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, shared
from enforcer.languages.schema.read.values import Number, exact

MOST_DIGITS: Final = 24  # before the point, and after it, unless a bound or a step needs more
_DOUBLE_DIGITS: Final = 15  # decimals this long stay distinct as doubles
_LARGEST: Final[Number] = exact(sys.float_info.max)
_LEAST_EXPONENT: Final = -307
_FEW_EXCLUDED: Final = 16  # with more excluded values there are no exponents, since each needs states of its own
_FIRSTS: Final = frozenset(map(CharSet.of, [*"0123456789-.", "eE"]))


class Numbers(NamedTuple):
    low: tuple[Number, bool] | None = None  # and whether it is exclusive
    high: tuple[Number, bool] | None = None
    whole: bool = False
    step: Number | None = None
    off_steps: frozenset[Number] = frozenset()  # a member is a multiple of none of these
    excluded: frozenset[Number] = frozenset()

    def bounded(self, bound: Number, lower: bool, exclusive: bool) -> "Numbers":
        if lower:
            return self._replace(low=max(self.low or (bound, False), (bound, exclusive)))
        is_tighter = self.high is None or (bound, not exclusive) < (self.high[0], not self.high[1])
        return self._replace(high=(bound, exclusive)) if is_tighter else self

    def has(self, number: Number) -> bool:
        low, high, whole, step, off_steps, excluded = self
        return not (
            max(number, -number) > _LARGEST
            or (low and (number <= low[0] if low[1] else number < low[0]))
            or (high and (number >= high[0] if high[1] else number > high[0]))
            or (whole and number % 1)
            or (step and number % step)
            or any(number % other == 0 for other in off_steps)
            or number in excluded
        )

    def may_have_any(self) -> bool:
        return not (self.low and self.high and self.low[0] > self.high[0])

    def is_plentiful(self) -> bool:
        if self.off_steps or (self.step or 0) > 1000:
            return False
        far = 10**14
        low, high = [float(min(max(end, -far), far)) for end in ((self.low or [-far])[0], (self.high or [far])[0])]
        return high - low > 1e8 * max(float(self.step or 0), float(self.whole), max(abs(low), abs(high), 1) / 1e13)


@shared(lambda key, _: 3000 + (1000 if key.whole else 6000) * len(key.excluded))
def term_of(op: Operation, numbers: Numbers) -> Term:
    return _Spelling(op, numbers).start(op)


def decimal_places(number: Number) -> int:
    places, denominator = 0, number.denominator
    while denominator > 1:
        places, denominator = places + 1, denominator // math.gcd(denominator, 10)
    return places


def _inner_bound(bound: tuple[Number, bool] | None, side: int, whole: bool) -> Number:
    """The last number inside a bound. One that a double could not tell from an exclusive bound is left out."""
    if bound is None or bound[0] * side > _LARGEST:
        return side * _LARGEST
    value, exclusive = bound
    if 2**53 < max(value, -value) <= _LARGEST and exact(float(value)) == value:  # a validator may hold the double
        value = min(value, int(float(value))) if side > 0 else max(value, int(float(value)))
    if not exclusive:
        return value
    if whole or max(value, -value) >= _LARGEST:
        return math.ceil(value) - 1 if side > 0 else math.floor(value) + 1
    return exact(math.nextafter(float(value), -side * math.inf))


def _hole(number: Number) -> tuple[Number, Number]:
    """The numbers that read as the same double."""
    if number >= 10**_DOUBLE_DIGITS:
        return number, number
    double = float(number)
    low, high = [(Fraction(double) + Fraction(math.nextafter(double, end))) / 2 for end in (-math.inf, math.inf)]
    return low, high


def _compare(first: Any, second: Any) -> int:
    return int(first > second) - int(first < second)


@final
class _Side:
    """The members of one sign, as magnitudes in units of the last decimal place."""

    def __init__(self, op: Operation, numbers: Numbers, low: Number, high: Number, sign: int) -> None:
        low = max(low, 0)
        self.real_low, self.real_high = low, high
        self.digits = max(MOST_DIGITS, len(str(math.floor(max(low, numbers.step or 0)))) + 1)
        self.step_places = decimal_places(numbers.step or 0)
        tiny = len(str(math.ceil(1 / Fraction(high)))) + 17 if 0 < high < 1 else 0
        needed = map(decimal_places, numbers.off_steps)
        self.places = 0 if numbers.whole else max(MOST_DIGITS, tiny, self.step_places, *needed)
        self.unit = unit = 10**self.places
        self.low, self.high = math.ceil(low * unit), min(math.floor(high * unit), 10**self.digits * unit - 1)
        self.step = (numbers.step * unit).numerator if numbers.step else 1
        self.off_steps = [(step * unit).numerator for step in numbers.off_steps]
        holes = [_hole(number * sign) for number in numbers.excluded if number * sign >= 0]
        self.holes = sorted([(max(math.ceil(start * unit), 0), math.floor(end * unit)) for start, end in holes])
        texts = [f"{size // unit}.{size % unit:0{self.places}}" for hole in self.holes for size in hole]
        self.edge_prefixes = {text[:size] for text in texts for size in range(1, len(text) + 1)}
        op.spend(10 * len(self.edge_prefixes))
        self.excluded = [number * sign for number in numbers.excluded if number * sign >= 0]
        has_exponents = not numbers.whole and len(numbers.excluded) <= _FEW_EXCLUDED
        ends = [end for number in self.excluded if number and has_exponents for end in _hole(number)]
        self.leading_digits = {
            str(math.floor(end * Fraction(10) ** (_DOUBLE_DIGITS - _magnitude(end)))) for end in ends
        }
        # The whole parts of the bounds, unless they say nothing.
        self.low_text = str(self.low // unit) if self.low else ""
        self.high_text = str(self.high // unit) if high < 10**self.digits else ""

    def most_places(self, whole_digits: int) -> int:
        if not self.off_steps:
            return self.places
        return min(self.places, max(_DOUBLE_DIGITS - whole_digits, self.step_places))

    def has_any(self, op: Operation, low: int, stop: int, places: int) -> bool:
        """Whether a member from `low` up to `stop` has at most that many decimals."""
        step = math.lcm(self.step, 10 ** (self.places - places))
        size, stop = -(-max(low, self.low) // step) * step, min(stop, self.high + 1)
        if any(step % other == 0 for other in self.off_steps):
            return False
        for _ in range(64 * (len(self.holes) + 1)):
            if size >= stop:
                break
            last = self._hole_end(size)
            if last is None and all(size % other for other in self.off_steps):
                return True
            size = (last or size) // step * step + step
            op.spend(5)
        return False

    def _hole_end(self, size: int) -> int | None:
        index = bisect_right(self.holes, (size, math.inf)) - 1
        return self.holes[index][1] if index >= 0 and size <= self.holes[index][1] else None

    def fewest_places(self, op: Operation, low: int, stop: int, least: int, most: int) -> int | None:
        if least > most or not self.has_any(op, low, stop, most):
            return None
        return next(places for places in range(least, most + 1) if self.has_any(op, low, stop, places))

    def distance(self, op: Operation, whole: str, decimals: str | None) -> int:
        """The fewest characters that complete a member."""
        if decimals is not None:
            if len(decimals) > self.places:
                return NEVER
            width = 10 ** (self.places - len(decimals))
            low = int(whole + decimals) * width
            places = self.fewest_places(op, low, low + width, max(len(decimals), 1), self.most_places(len(whole)))
            return NEVER if places is None else places - len(decimals)
        best = NEVER
        for more in range(not whole, 1 if whole == "0" else self.digits - len(whole) + 1):
            width = 10**more * self.unit
            low = int(whole) * width if whole else width // 10 if more > 1 else 0
            if more >= best or low > self.high:
                break
            stop = low + width if whole else width
            places = self.fewest_places(op, low, stop, 0, self.most_places(len(whole) + more))
            if places is not None:
                best = min(best, more + places + (places > 0))
        return best

    def is_near(self, whole: str, decimals: str | None) -> bool:
        """Whether some exponent might make an excluded value of it, now or after more digits."""
        digits = (whole + (decimals or "")).lstrip("0")[: _DOUBLE_DIGITS - 1]
        return any(leading.startswith(digits) for leading in self.leading_digits)

    def barred_exponents(self, whole: str, decimals: str | None) -> tuple[int, ...] | None:
        """The exponents that would make an excluded value of it, or None if it may have none at all."""
        mantissa = Fraction(f"{whole}.{decimals or 0}")
        if not mantissa or not self.is_near(whole, decimals):
            return None if not mantissa and 0 in self.excluded else ()
        if len(whole + (decimals or "")) >= _DOUBLE_DIGITS:
            return None
        ratios = [number / mantissa for number in self.excluded if number]
        nearest = [(_magnitude(2 * ratio), ratio) for ratio in ratios]
        return tuple(sorted({power for power, ratio in nearest if abs(ratio / Fraction(10) ** power - 1) < 1e-12}))

    def signature(self, whole: str, decimals: str | None) -> tuple[Any, ...]:
        """A key made of all that the rest of the number can depend on."""
        text = whole if decimals is None else f"{whole}.{decimals}"
        is_near = bool(self.leading_digits) and self.is_near(whole, decimals)
        if not whole or text in self.edge_prefixes or (is_near and len(text.replace(".", "")) < _DOUBLE_DIGITS):
            return (text,)
        width = 10 ** (self.places - len(decimals or ""))
        size = int(whole + (decimals or "")) * width
        if decimals is None:
            order = [_compare(whole, bound[: len(whole)]) for bound in (self.low_text, self.high_text) if bound]
            misses = [size % step for step in self.off_steps]
        else:
            order = [_compare(size // width, bound // width) for bound in (self.low, self.high)]
            order.append(self._hole_end(size) is None)
            misses = [size % step if -size % step < width else -1 for step in self.off_steps]
        is_zero = 0 in self.excluded and not size
        return whole == "0", is_near, is_zero, len(whole), len(text), size % self.step, *order, *misses


@shared(0)
def _exponents(op: Operation, side: _Side, digits: int, is_zero: bool, barred: tuple[int, ...]) -> Term:
    """The exponents that keep in range every mantissa with as many digits before its point, but for some."""
    if side.real_high <= 0 or (side.real_low and is_zero):
        return NOTHING
    least = _LEAST_EXPONENT
    if side.real_low:
        least = max(least, -_magnitude(1 / Fraction(side.real_low)) - digits + 1)
    most = _magnitude(side.real_high) - digits
    plus, minus, options = terms.repeat(op, terms.literal(op, "+"), 0, 1), terms.literal(op, "-"), []
    for before, after in itertools.pairwise((-NEVER, *barred, NEVER)):
        low, high = max(least, before + 1), min(most, after - 1)
        options.append(terms.then(op, plus, _digits_between(op, max(low, 0), high)))
        options.append(terms.then(op, minus, _digits_between(op, max(-high, 0), -low)))
    return terms.either(op, options)


def _magnitude(number: Number) -> int:
    """The floor of the decimal logarithm."""
    guess = len(str(number.numerator)) - len(str(number.denominator))
    return guess - (Fraction(10) ** guess > number)


def _digits_between(op: Operation, low: int, high: int) -> Term:
    """The term for a range of numbers of up to three digits, leading zeros allowed."""
    return terms.either(op, [_padded(op, low, high, width) for width in (1, 2, 3)])


def _padded(op: Operation, low: int, high: int, width: int) -> Term:
    low, high = max(low, 0), min(high, 10**width - 1)
    return NOTHING if low > high else _in_range(op, low, high, width)


@shared(0)
def _in_range(op: Operation, low: int, high: int, width: int) -> Term:
    if high - low + 1 == 10**width:
        return terms.repeat(op, terms.chars(op, CharSet.of("0123456789")), width, width)
    size = 10 ** (width - 1)
    rests = [_padded(op, low - digit * size, high - digit * size, width - 1) for digit in range(10)]
    return terms.either(op, [terms.then(op, terms.literal(op, str(digit)), rest) for digit, rest in enumerate(rests)])


_STATES: Final = Table[tuple[Any, ...], Term](300, is_shared=True)  # by a side and a signature


@final
class _Spelling:
    def __init__(self, op: Operation, numbers: Numbers) -> None:
        low, high = _inner_bound(numbers.low, -1, numbers.whole), _inner_bound(numbers.high, 1, numbers.whole)
        self.sides = {False: _Side(op, numbers, low, high, 1), True: _Side(op, numbers, -high, -low, -1)}
        self.has_exponents = not (
            numbers.whole or numbers.step or numbers.off_steps or len(numbers.excluded) > _FEW_EXCLUDED
        )
        # A minus sign needs a negative member, or it could only lead to "-0".
        below_zero = self.sides[True]
        reaches_one = any(below_zero.distance(op, first, None) < NEVER for first in "123456789")
        self.has_negatives = reaches_one or below_zero.has_any(op, 1, below_zero.unit, below_zero.most_places(1))

    def start(self, op: Operation) -> Term:
        lengths = [self.sides[False].distance(op, "", None)]
        if self.has_negatives:
            lengths.append(1 + self.sides[True].distance(op, "", None))
        return NOTHING if min(lengths) >= NEVER else _Prefix(self, min(lengths), False, "", None)

    def state(self, op: Operation, negative: bool, whole: str, decimals: str | None) -> Term:
        side = self.sides[negative]
        if len(decimals or "") > side.places:
            return NOTHING
        key = (side, *side.signature(whole, decimals))
        found = _STATES.get(op, key)
        if found is None:
            length = side.distance(op, whole, decimals)
            state = NOTHING if length == NEVER else _Prefix(self, length, negative, whole, decimals)
            found = _STATES.keep(op, key, state)
        return found


@final
class _Prefix(Term):
    """A state of a number being written, held as the first prefix that reached it."""

    def __init__(self, spelling: _Spelling, length: int, negative: bool, whole: str, decimals: str | None) -> None:
        super().__init__(not length, length, _FIRSTS, True, False)
        self.spelling, self.negative, self.whole, self.decimals = spelling, negative, whole, decimals

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        spelling, negative, whole, decimals = self.spelling, self.negative, self.whole, self.decimals
        text = chr(character)
        if "0" <= text <= "9":
            if decimals is not None:
                return spelling.state(op, negative, whole, decimals + text)
            return NOTHING if whole == "0" else spelling.state(op, negative, whole + text, None)
        if text == "-" and not whole and not negative and spelling.has_negatives:
            return spelling.state(op, True, "", None)
        if text == "." and whole and decimals is None:
            return spelling.state(op, negative, whole, "")
        if text in "eE" and whole and decimals != "" and spelling.has_exponents:
            side = spelling.sides[negative]
            barred = side.barred_exponents(whole, decimals) if side.excluded else ()
            return NOTHING if barred is None else _exponents(op, side, len(whole), whole == "0", barred)
        return NOTHING


def least_count(term: Term) -> int:
    """A lower bound on the distinct doubles that a prefix can still become without an exponent."""
    if not isinstance(term, _Prefix) or (side := term.spelling.sides[term.negative]).off_steps:
        return 0
    whole, decimals, count = term.whole, term.decimals or "", 0
    for more in range(not whole, side.digits - len(whole) + 1) if term.decimals is None and whole != "0" else (0,):
        places = min(side.places, _DOUBLE_DIGITS - len(whole) - more) if side.places else 0
        if places >= len(decimals):
            width = 10 ** (more + side.places - len(decimals))
            low = int(whole + decimals) * width if whole else width // 10 if more > 1 else 0
            span = min(low + width if whole else width, side.high + 1) - max(low, side.low)
            count += max(span, 0) // math.lcm(side.step, 10 ** (side.places - places))
    return count - len(side.holes)
