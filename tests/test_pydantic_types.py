"""What a type's constraint lets through must parse, and what pydantic dumps must get through."""

import collections
import enum
import ipaddress
import operator
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field, StringConstraints

from enforcer import ConstraintError, JsonSchema
from support import SMALL, accepts, walk

VERSION = tuple(map(int, pydantic.VERSION.split(".")[:2]))


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    meows: int


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    barks: int


class Left(BaseModel):
    kind: Literal["l"] = Field("l", alias="Kind")


class Right(BaseModel):
    kind: Literal["r"] = Field("r", alias="Kind")


class Aliased(BaseModel):
    a: int = Field(alias="A")
    b: bool = Field(validation_alias=AliasChoices("x", "y"))
    c: int = Field(validation_alias=AliasPath("deep", "c"))
    d: bool = Field(validation_alias=AliasPath("deep", "list", 1))


class Tree(BaseModel):
    children: dict[Level, "Tree"] = {}


class Encoded(BaseModel):
    model_config = ConfigDict(val_json_bytes="base64", ser_json_bytes="base64")
    data: bytes = Field(min_length=2, max_length=4)


def limited(kind, **limits):
    return Annotated[kind, Field(**limits)]


# Each type, with ordinary values of it.
CASES = {
    "tag": (limited(Cat | Dog, discriminator="kind"), [{"kind": "dog", "barks": 1}]),
    "aliased tag": (limited(Left | Right, discriminator="kind"), [{"Kind": "r"}]),
    "aliases": (Aliased, []),
    "recursion": (Tree, [{"children": {1: {}}}]),
    "decimal": (Decimal, ["1.50", "-3", "1E+3"]),
    "price": (limited(Decimal, gt=0, max_digits=5, decimal_places=2), ["999.99", "0.01"]),
    "digits": (limited(Decimal, max_digits=3), ["0.125", "-12.5", "0"]),
    "only places": (limited(Decimal, max_digits=2, decimal_places=2), ["0.25"]),
    "cents": (limited(Decimal, multiple_of=Decimal("0.01")), ["12.34"]),
    "quarters": (limited(Decimal, multiple_of=Decimal("0.25")), []),
    "float range": (limited(float, gt=0, lt=1), [0.5]),
    "float step": (limited(float, multiple_of=0.1, ge=None if VERSION >= (2, 14) else 0), [0.3]),
    "late limit": (Annotated[int, AfterValidator(int), Field(gt=100)], [101]),
    "uuid1": (pydantic.UUID1, ["c232ab00-9414-11ec-b3c8-9f6bdeced846"]),
    "uuid4": (pydantic.UUID4, [uuid.UUID(int=7, version=4)]),
    "uuid5": (pydantic.UUID5, [uuid.uuid5(uuid.NAMESPACE_DNS, "a")]),
    "address": (pydantic.IPvAnyAddress, ["10.0.0.1", "::1"]),
    "interface": (pydantic.IPvAnyInterface, ["10.0.0.1/8", "::1/64"]),
    "ipv4 network": (ipaddress.IPv4Network, ["172.16.0.0/12", "0.0.0.0/0"]),
    "ipv6 network": (ipaddress.IPv6Network, ["2001:db8::/32", "fe80::/10"]),
    "http": (pydantic.HttpUrl, ["https://example.com:8080/a%20b?q=1#top"]),
    "url": (pydantic.AnyUrl, ["s3://bucket/key", "mailto:a@example.com"]),
    "file": (pydantic.FileUrl, ["file:///a/b.txt"]),
    "dsn": (pydantic.PostgresDsn, ["postgresql+asyncpg://me:pw@db:5432/app"]),
    "datetime": (datetime, [datetime(2024, 2, 29, 1, 2, 3, 4), datetime(2024, 1, 1, tzinfo=UTC)]),
    "naive": (pydantic.NaiveDatetime, [datetime(2024, 1, 1)]),
    "aware": (pydantic.AwareDatetime, [datetime(2024, 1, 1, tzinfo=UTC)]),
    "dates": (limited(date, ge=date(2020, 2, 29), lt=date(2021, 1, 1)), [date(2020, 2, 29), date(2020, 12, 31)]),
    "time": (time, [time(1, 2), time(1, 2, 3, 4, UTC)]),
    "timedelta": (timedelta, [timedelta(0), timedelta(days=400, seconds=3605.5), -timedelta(hours=1)]),
    "bytes": (limited(bytes, min_length=1, max_length=3), [b"abc"]),
    "base64 bytes": (pydantic.Base64UrlBytes, [b"-_8="]),
    "base64 text": (pydantic.Base64Str, ["aGVsbG8="]),
    "stripped": (Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=3)], ["a b"]),
    "path": (Path, ["a/b.txt"]),
    "size": (pydantic.ByteSize, [1024]),
    "bare set": (set, [{1, "a"}]),
    "set": (limited(frozenset[Colour], min_length=2), [set(Colour)]),
    "tuple": (tuple[Level, Colour], [(1, "red")]),
    "int keys": (dict[int, bool], [{-1: True, 0: False}]),
    "bounded keys": (dict[limited(int, gt=5, le=120), bool], [{6: True, 120: True}]),
    "float keys": (dict[float, bool], [{1.5: True}]),
    "bool keys": (dict[bool, bool], [{True: True}]),
    "enum keys": (dict[Colour, bool], [{"red": True}]),
    "pattern keys": (dict[limited(str, pattern="^a+$"), bool], [{"aa": True}]),
    "decimal keys": (dict[limited(Decimal, max_digits=2), bool], [{"1.5": True}]),
    "counter": (collections.Counter[int], [{1: 2}]),
    "ordered": (collections.OrderedDict[int, bool], [{1: True}]),
}
if VERSION >= (2, 10):
    CASES["fraction"] = (Fraction, [Fraction(-1, 3), Fraction(2)])
    CASES["complex"] = (complex, [1 + 2j, -1.5j])
    CASES["encoded"] = (Encoded, [{"data": "YWI="}, {"data": "YWJjZA=="}])


@pytest.mark.parametrize("name", CASES)
def test_random_output_parses(name):
    kind = CASES[name][0]
    constraint, adapter = JsonSchema(kind, whitespace="compact"), pydantic.TypeAdapter(kind)
    for seed in range(8):
        text = walk(constraint, SMALL, seed, max_tokens=48)
        expected = adapter.validate_json(text)
        assert constraint.parse(text) == (Decimal(text.strip('"')) if isinstance(expected, Decimal) else expected)


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, case in CASES.items() for value in case[1]])
def test_dumped_values_are_accepted(name, value):
    kind = CASES[name][0]
    adapter = pydantic.TypeAdapter(kind)
    text = adapter.dump_json(adapter.validate_python(value), by_alias=True)
    assert accepts(JsonSchema(kind, whitespace="compact"), text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tag", '{"barks":1}'),
        ("aliased tag", "{}"),
        ("stripped", '" a"'),
        ("http", '"http://a.1"'),
        ("http", '"http://a:65536"'),
        ("ipv4 network", '"10.0.0.1/8"'),
        ("dates", '"2021-01-01"'),
        ("bounded keys", '{"121":true}'),
    ],
)
def test_near_misses_are_refused(name, text):
    constraint = JsonSchema(CASES[name][0], whitespace="compact")
    with pytest.raises(pydantic.ValidationError):
        constraint.parse(text)
    assert not accepts(constraint, text)


@pytest.mark.parametrize("comparison", ["gt", "ge", "lt", "le"])
@pytest.mark.parametrize("bound", ["0", "10", "-1.05"])
def test_decimal_strings_are_compared_exactly(comparison, bound):
    constraint = JsonSchema(limited(Decimal, **{comparison: Decimal(bound)}))
    for text in ["0", "0.00", "0.001", "9.99", "10", "10.0", "10.01", "2", "100", "-1", "-1.050", "-1.051", "-11"]:
        assert accepts(constraint, f'"{text}"') == getattr(operator, comparison)(Decimal(text), Decimal(bound)), text


def test_a_huge_decimal_in_a_schema_is_refused():
    with pytest.raises(ConstraintError, match="too large"):
        JsonSchema({"maximum": Decimal("1e1000000")})
