"""The mask agrees with a type's own validator, whatever its annotations and their order."""

import dataclasses
import enum
import json
import random
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

import annotated_types
import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints, WrapValidator
from typing_extensions import TypeAliasType

import enforcer
from enforcer import ConstraintError, JsonSchema
from enforcer.languages.schema.read import clock
from support import BYTES, SMALL, accepts, walk

INDIA = timezone(timedelta(hours=5, minutes=30))
VALIDATORS = [BeforeValidator(lambda v: v), AfterValidator(lambda v: v), WrapValidator(lambda v, inner: inner(v))]


def bounds(*values):
    return [Field(**{name: value}) for name in ("gt", "ge", "lt", "le") for value in values]


def lengths(*sizes):
    return [Field(**{name: size}) for name in ("min_length", "max_length") for size in sizes]


PATTERNS = [
    Field(pattern=p)
    for p in (
        "^[a-c]+$",
        "b",
        r"^\w+$",
        r"^[^\W\d]{3}",
        re.compile(r"^[\w-]+$"),
        re.compile("^A", re.I),
        re.compile("a . c", re.X | re.S),
    )
]
TEXTS = ["", "a", "ab", "abc", "Abc", "a\nc", "bbbb", "José", "a-b"]
LISTS = [[], [1], [1, 2], [1, 2, 3], [1, 2, 3, 4]]
MOMENTS = ["11:59:59.999999", "12:00:00", "12:00:00.25", "12:00:00.250001", "06:30:00", "17:30:00", "23:00:00"]
TIMES = [moment + offset for moment in MOMENTS for offset in ("", "Z", "+05:30", "-08:00")]
DURATIONS = ["PT0S", "PT0.5S", "PT89M59.9S", "PT90M", "PT1H30M", "PT5401S", "PT36H", "P1DT12H", "P1DT12H0.1S", "P1W"]
DURATIONS += ["P1M", "P1Y35D", "P1Y1M5DT1S", "P400D", "P2Y", "-PT1H", "-PT1H1S", "-P3D", "PT05M"]
URLS = ["http://example.org", "https://example.org", "http://example.org/", "http://example.org/a", "http://a.io?q=12"]

# The types of one family, their limits, and values in the spellings that the mask has.
FAMILIES = {
    "text": ([str, TypeAliasType("Name", str), Literal["a", "abc", "bbbb"]], PATTERNS + lengths(1, 3), TEXTS),
    "sized": (
        [list[int], set[int], frozenset[int], tuple[int, ...], tuple[int, int], dict[str, int], str | list[int], Any],
        lengths(1, 2, 3),
        [*LISTS, "", "ab", "abcd", {}, {"a": 1}, {"a": 1, "b": 2}],
    ),
    "secret": ([pydantic.SecretStr, bytes], lengths(1, 3), ["", "a", "abc", "abcd"]),
    "base64": ([pydantic.Base64Bytes], lengths(2, 4), ["", "YQ==", "YWI=", "YWJj", "YWJjZA==", "YWJjZGU="]),
    "whole": ([int, int | float], [*bounds(0, 6), Field(multiple_of=2), Field(multiple_of=3)], [-6, 0, 1, 3, 4, 6, 12]),
    "real": ([float], [*bounds(0.1, 2), Field(multiple_of=0.5)], [-1.5, 0.1, 0.25, 0.5, 2, 2.5]),
    "decimal": (
        [Decimal],
        [*bounds(0.1, Decimal("2.5")), Field(max_digits=3), Field(decimal_places=1)],
        ["0.1", "0.25", "2.5", "2.51", "-3", "12.25", 0.1, 2.5, 7],
    ),
    "date": (
        [date, TypeAliasType("Day", date)],
        bounds(date(2020, 2, 29), date(2021, 1, 1)),
        ["1999-05-06", "2020-02-28", "2020-02-29", "2020-03-01", "2021-01-01", "2024-05-06"],
    ),
    "datetime": (
        [datetime, pydantic.AwareDatetime, pydantic.NaiveDatetime],
        bounds(
            datetime(2020, 1, 1, 12), datetime(2020, 1, 1, 12, 0, 0, 250000, UTC), datetime(2020, 1, 2, tzinfo=INDIA)
        ),
        [f"{day}T{moment}" for day in ("2019-12-31", "2020-01-01", "2020-01-02") for moment in TIMES],
    ),
    "time": ([time], bounds(time(12), time(12, 0, 0, 250000, UTC), time(1, tzinfo=INDIA)), TIMES),
    "timedelta": (
        [timedelta],
        bounds(*(timedelta(hours=hours) for hours in (-1, 0, 1.5, 36, 9600))),
        DURATIONS,
    ),
    "url": ([pydantic.HttpUrl, pydantic.AnyUrl], [*lengths(17, 19, 20)], URLS),
}


def is_valid(adapter, text):
    try:
        adapter.validate_json(text)
    except (pydantic.ValidationError, TypeError):  # the second, for a limit on a value that has no such measure
        return False
    return True


def drawn(family, seed):
    """A type, whose annotations stand inside and outside an optional one, in any order."""
    chance, (kinds, limits, _) = random.Random(f"{family} {seed}"), FAMILIES[family]
    annotations = [*chance.sample(limits, chance.randint(1, 2)), *chance.sample(VALIDATORS, chance.randint(0, 2))]
    chance.shuffle(annotations)
    kind, optional_at = chance.choice(kinds), chance.randrange(2 * len(annotations) + 1)
    for index, annotation in enumerate(annotations):
        kind = Annotated[kind | None if index == optional_at else kind, annotation]
    return pydantic.create_model("Model", x=(kind, ...))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", FAMILIES)
def test_a_drawn_type(family, seed):
    model = drawn(family, seed)
    adapter, constraint = pydantic.TypeAdapter(model), JsonSchema(model, whitespace="spaced")
    texts = [json.dumps({"x": value}, ensure_ascii=False) for value in [*FAMILIES[family][2], None]]
    valid = [text for text in texts if is_valid(adapter, text)]
    try:
        enforcer.compile(constraint, BYTES)
    except ConstraintError as error:
        assert "unsatisfiable" in str(error)
        assert not valid
        return
    assert [text for text in texts if accepts(constraint, text)] == valid
    constraint.parse(walk(constraint, SMALL, seed, steps=30))


@pytest.mark.parametrize("validators", [[], VALIDATORS[:1]])
def test_limits_apply_to_a_string_as_it_was_changed(validators):
    kind = Annotated[
        str, *validators, StringConstraints(strip_whitespace=True, to_lower=True, pattern="^[a-zA-C ]{2}$")
    ]
    kind = Annotated[kind, VALIDATORS[1], Field(pattern="[A-C]|^b")]
    for text in ['"ba"', '"Aa"', '"b "', '"ab"']:
        assert accepts(JsonSchema(kind), text) == is_valid(pydantic.TypeAdapter(kind), text) == (text == '"ba"')


@pytest.mark.parametrize(
    ("kind", "is_past"),
    [
        (pydantic.PastDate, True),
        (pydantic.FutureDate, False),
        (pydantic.PastDatetime, True),
        (pydantic.FutureDatetime, False),
    ],
)
def test_a_constraint_that_is_kept_follows_the_clock(kind, is_past, monkeypatch):
    def set_clock(day):
        monkeypatch.setattr(clock, "minute", lambda: int(datetime(2020, 6, day, 12, tzinfo=UTC).timestamp()) // 60)

    def text(day):
        return f'"2020-06-{day}"' if kind.__name__.endswith("Date") else f'"2020-06-{day}T12:00:00+02:00"'

    set_clock(13)
    constraint = JsonSchema(kind)
    assert enforcer.compile(constraint, BYTES) is enforcer.compile(kind, BYTES)
    assert [accepts(constraint, text(day)) for day in (11, 15, 19)] == [is_past, not is_past, not is_past]
    set_clock(17)
    assert [accepts(constraint, text(day)) for day in (11, 15, 19)] == [is_past, is_past, not is_past]


class Mode(enum.Enum):
    BUS = "bus"
    TRAM = 2


class Bus(BaseModel):
    mode: Literal[Mode.BUS]
    fare: float


class Tram(BaseModel):
    mode: Literal[Mode.TRAM]
    fare: Decimal


def test_a_literal_of_an_enums_member_parses_at_any_depth():
    trips = list[Annotated[Bus | Tram, Field(discriminator="mode")]]
    constraint, text = JsonSchema(trips), '[{"mode": "bus", "fare": 1.50}, {"mode": 2, "fare": 1.50}]'
    assert accepts(constraint, text)
    assert [(trip.mode, str(trip.fare)) for trip in constraint.parse(text)] == [(Mode.BUS, "1.5"), (Mode.TRAM, "1.50")]
    assert JsonSchema(dict[Literal[Mode.BUS], Literal[Mode.TRAM, "x"]]).parse('{"bus": 2}') == {Mode.BUS: Mode.TRAM}


@dataclasses.dataclass
class Line:
    price: Decimal


class Pair(NamedTuple):
    rate: float
    price: Decimal


class Bill(BaseModel):
    total: Decimal = Field(validation_alias=pydantic.AliasPath("a/b", 0), strict=True)


@pytest.mark.parametrize("digits", ["12345678901234567.89", "19.90", "0.10", "1.5E+3", "123456789012345678901234"])
@pytest.mark.parametrize(
    ("kind", "layout", "get"),
    [
        (Decimal, "N", lambda value: value),
        (Decimal | int | None, "N", lambda value: value),
        (Decimal | str, "N", lambda value: value),
        (Annotated[Decimal, VALIDATORS[0], Field(gt=0)], "N", lambda value: value),
        (dict[str, list[Line]], '{"é": [{"price": 19.9}, {"price": N}]}', lambda value: value["é"][1].price),
        (Pair, "[N, N]", lambda value: value.price),
        (Bill, '{"a/b": [N]}', lambda value: value.total),
    ],
)
def test_a_decimal_keeps_its_digits(kind, layout, get, digits):
    found = get(JsonSchema(kind).parse(layout.replace("N", digits)))
    assert str(found) == str(Decimal(digits))
    assert not isinstance(found, str | float)


def test_other_numbers_stay_floats():
    found = JsonSchema(tuple[Decimal, Any, Decimal | float, float]).parse("[1.50, 1.50, 1.50, 1.50]")
    assert [*map(repr, found)] == ["Decimal('1.50')", "1.5", "1.5", "1.5"]


class Checked(BaseModel):
    plain: Annotated[pydantic.HttpUrl, Field(max_length=30)]
    even: Annotated[int, annotated_types.Predicate(lambda number: number % 2 == 0)]
    name: str = "a"
    file: pydantic.FilePath
    after: Annotated[str, Field(gt="m")]

    @pydantic.field_validator("name")
    @classmethod
    def is_known(cls, name):
        return name

    @pydantic.model_validator(mode="after")
    def adds_up(self):
        return self


def test_explain_lists_what_the_mask_cannot_enforce():
    rows = enforcer.compile(Checked, BYTES).explain()
    assert {row.pointer: row.detail.partition(": ")[2] for row in rows if "not enforced" in row.detail} == {
        "#/x-unenforced": "the validator `Checked.adds_up`",
        "#/properties/even/x-unenforced": "a predicate",
        "#/properties/name/x-unenforced": "the validator `Checked.is_known`",
        "#/properties/file/x-unenforced": "the validator `PathType.validate_file`",
        "#/properties/after/x-unenforced": "gt='m'",
    }


def test_a_tool_names_its_positional_parameters():
    def stock(item: str, at: Pair, /, depot: str = "north", *others: int, count: int): ...

    calls = enforcer.ToolCalls([stock], style="hermes", choice="required")
    call = '<tool_call>\n{"name": "stock", "arguments": {%s"at": [1, 2], "count": 1}}\n</tool_call>'
    assert accepts(calls, call % '"item": "nails", ')
    assert not accepts(calls, call % "")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pydantic.HttpUrl, "https://de.wikipedia.org/wiki/Köln?tags[]=l'eau"),
        (pydantic.HttpUrl, "https://my_app--next.example.org"),
        (pydantic.AnyUrl, "https://münchen.de/"),
        (Annotated[bytes, Field(max_length=8)], "José"),
        (timedelta, "PT1.5H"),
    ],
)
def test_values_that_a_model_would_have_to_change_are_allowed(kind, value):
    text = json.dumps(value, ensure_ascii=False)
    assert is_valid(pydantic.TypeAdapter(kind), text)
    assert accepts(JsonSchema(kind), text)


def test_a_urls_own_limit_counts_bytes():
    kind = Annotated[pydantic.AnyUrl, pydantic.UrlConstraints(max_length=12)]
    for text in ('"http://a.b/c"', '"http://a.b/é"', '"http://a.b/cd"', '"http://a.bcd"'):
        assert accepts(JsonSchema(kind), text) == is_valid(pydantic.TypeAdapter(kind), text), text


def test_a_limit_after_a_validator_leaves_the_configs_in_force():
    class Short(BaseModel, str_max_length=2):
        x: Annotated[str, VALIDATORS[1], Field(max_length=5)]

    for text in ('{"x": "ab"}', '{"x": "abc"}'):
        assert accepts(JsonSchema(Short), text) == is_valid(pydantic.TypeAdapter(Short), text) == ("c" not in text)
