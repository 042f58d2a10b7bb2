"""The constraint for JSON."""

import contextlib
import copy
import functools
import itertools
import json
import logging
import re
import sys
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Literal

from enforcer.constraints.base import Build, Constraint, check_option
from enforcer.constraints.places import Places, json_places
from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ALL_KINDS
from enforcer.engine.lexemes.punctuation import WHITESPACE_STYLES
from enforcer.engine.regular.source import Source
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from enforcer.languages.describe.description import Description
from enforcer.languages.schema.build import root_rule
from enforcer.languages.schema.explain import Explanation, explain
from enforcer.languages.schema.nodes.node import Node, Style
from enforcer.languages.schema.nodes.spelling import Alphabet
from enforcer.languages.schema.read import clock, mistakes
from enforcer.languages.schema.read.document import CLOCK, DECIMAL, UNENFORCED, Document
from enforcer.languages.schema.read.sources import as_json_text, load_json, schema_of_type
from enforcer.languages.schema.read.wrappers import unwrap

_LOG = logging.getLogger("enforcer")
_MAY_QUOTE = re.compile(r'"quote"|\\u00[67]')  # its letters may be escaped
_MOST_WARNINGS = 5  # of one schema


class JsonSchema(Constraint):
    """JSON that is valid under a schema.

    Args:
        schema: A dict, a bool, JSON text, or a type that pydantic can describe. `{}` is any JSON.
        key_order: "required" lets a key come once the required keys before it in the schema have come. "schema" is
            the declared keys in their order and then the others, and "any" is any order.
        extra_keys: "avoid" for no undeclared keys where an object has `properties` and is silent on others,
            unless the schema needs them; "allow" to follow the specification.
        whitespace: "flexible" for bounded runs between tokens, "compact" for none, "spaced" as `json.dumps`.
        registry: The other documents that `$ref` may point to, by URI. Nothing is ever fetched.
        source: The text of which each string with `"format": "quote"` is a span.
        whole_words: Whether those spans open and close only at word boundaries.
        plain_ascii: Whether printable ASCII is written as itself in all strings and keys, as it always is in those
            with a format, pattern, enum or const.
        strict: Whether to unwrap a `response_format` or a tool's definition, and to refuse a schema that has no
            keyword or a quote that has no source. Otherwise they mean what the specification says, and are logged.

    >>> JsonSchema({"type": "array", "items": {"type": "integer"}}).parse("[1, 2]")
    [1, 2]
    """

    unwrap = staticmethod(unwrap)

    def __init__(
        self,
        schema: Any,
        *,
        key_order: Literal["required", "schema", "any"] = "required",
        extra_keys: Literal["avoid", "allow"] = "avoid",
        whitespace: Literal["flexible", "compact", "spaced"] = "flexible",
        registry: Mapping[str, Any] | None = None,
        source: str | None = None,
        whole_words: bool = True,
        plain_ascii: bool = False,
        strict: bool = True,
    ) -> None:
        check_option("key_order", key_order, ("required", "schema", "any"))
        check_option("extra_keys", extra_keys, ("avoid", "allow"))
        check_option("whitespace", whitespace, WHITESPACE_STYLES)
        if registry is not None and not isinstance(registry, Mapping):
            raise ConstraintError(f"registry must map URIs to schemas, not be {type(registry).__name__}")
        self._type = None if isinstance(schema, (dict, bool, str, bytes, Mapping)) else schema
        # Kept as text: later changes to the caller's dict cannot reach it, and it is its own cache key.
        self._text = as_json_text(schema if self._type is None and schema is not None else schema_of_type(schema))
        self._minute = clock.minute() if self._type is not None and f'"{CLOCK}"' in self._text else None
        self._strict = bool(strict)
        if self._type is None:
            self._check_root(mistakes.root_in_doubt(schema, self._text))
        self._documents = _as_texts(registry) if registry else ()
        self._style = Style(key_order, extra_keys, whitespace, bool(plain_ascii))
        self._source, self._whole_words = None if source is None else _checked_source(source), bool(whole_words)
        self._set_key()

    def _set_key(self) -> None:
        quoting = self._source, self._whole_words
        self._key = (self._text, self._style, self._documents, _identity(self._type), quoting, self._strict)

    def _check_root(self, root: Any) -> None:
        schema, is_arguments = unwrap(root) if self._strict else (root, False)
        if mistakes.has_no_keyword(schema):
            self._refuse(mistakes.constrains_nothing(schema))
        if is_arguments and isinstance(schema, Mapping) and schema.get("type", schema.get("type_")) is None:
            schema = {**schema, "type": "object"}
        if schema is not root:
            self._text = as_json_text(schema)

    def _check(self, document: Document) -> None:
        if self._type is None and mistakes.has_only_idle_keywords(document):
            self._refuse(mistakes.constrains_nothing(document.subschemas[0][1]))
        if document.unsourced:
            self._refuse(f"{document.unsourced.pointer('format')}: this string is a quote, and there is no `source`")
        if document.unknown:
            for message in itertools.islice(mistakes.misspellings(document), _MOST_WARNINGS):
                self._warn(message)

    def _refuse(self, message: str) -> None:
        if self._strict or self._type is not None:  # the specification has no say on what a type means
            raise ConstraintError(message)
        self._warn(message)

    def _warn(self, message: str) -> None:
        if self._strict:
            warnings.warn(message, UserWarning, stacklevel=_users_level())
        else:  # Python keeps each distinct warning for good, and a host's clients choose the keys
            _LOG.warning("In a JSON Schema, %.400r", message)

    def with_source(self, text: str) -> "JsonSchema":
        """A copy whose quotes are spans of `text`. The same object if it has a source, or has no quote."""
        texts = (self._text, *dict(self._documents).values())
        if self._source is not None or not any(_MAY_QUOTE.search(own) for own in texts):
            return self
        with _unlimited() as op:
            if self._document(op).unsourced is None:
                return self
        twin = copy.copy(self)
        twin._source = _checked_source(text)
        twin._set_key()
        return twin

    def __repr__(self) -> str:
        return f"JsonSchema({self._text if len(self._text) < 200 else self._text[:197] + '...'})"

    @property
    def has_validators(self) -> bool:  # type: ignore[override]
        return self._type is not None and f'"{UNENFORCED}"' in self._text

    def parse(self, text: str) -> Any:
        """An instance of the type, if the schema came from one, and otherwise plain JSON data.

        Raises:
            ValueError: The text is not valid, or nests deeper than Python's parser can follow.
        """
        if self._type is None:
            with _within_recursion_limit():
                return json.loads(text)
        from enforcer.languages.schema.read.pydantic_types.instances import instance

        return instance(self._type, self._with_exact_decimals(text) if f'"{DECIMAL}"' in self._text else text)

    def _with_exact_decimals(self, text: str) -> str:
        """Respells the numbers that are to be a `Decimal`."""
        from enforcer.languages.schema.locating import located_decimals
        from enforcer.languages.schema.read.pydantic_types.instances import exact_decimal

        try:
            decimals = [*located_decimals(self._document, text)]
        except (ValueError, ArithmeticError, RecursionError):  # pydantic says what is wrong with the text
            return text
        places = json_places(text) if decimals else {}
        pieces, at = list[str](), 0
        for pointer, may_be_other in decimals:
            start, end = places[pointer]
            pieces += text[at:start], exact_decimal(text[start:end], may_be_string=not may_be_other)
            at = end
        return "".join(pieces) + text[at:]

    def _as_of_now(self) -> "JsonSchema":
        """The same object, unless its type has bounds that were read from the clock in an earlier minute."""
        if self._minute is None or self._minute == clock.minute():
            return self
        twin = copy.copy(self)
        twin._minute, twin._text = clock.minute(), as_json_text(schema_of_type(self._type))
        twin._set_key()
        return twin

    def parse_partial(self, text: str) -> Any:
        return json_so_far(text)

    def places(self, text: str) -> Places:
        return json_places(text)

    def quotes(self, text: str) -> dict[str, tuple[int, int]]:
        """Map the JSON Pointer of each quote in a finished output to its offsets in `source`."""
        if self._source is None:
            return {}
        from enforcer.languages.schema.locating import located_quotes

        with _within_recursion_limit():
            return located_quotes(self._document, text)

    def left_out(self, text: str) -> dict[str, list[str]]:
        from enforcer.languages.schema.locating import left_out_keys

        try:
            return left_out_keys(self._document, text)
        except (ArithmeticError, RecursionError):  # Python cannot hold the value
            return {}

    def _description(self, room: int) -> Description:
        from enforcer.languages.describe.schemas import as_json

        return as_json(self._values_description(room))

    def _values_description(self, room: int, kinds: int = ALL_KINDS) -> Description:
        """Describe the values, whatever notation they are written in."""
        from enforcer.languages.describe.schemas import SchemaDescriber

        with _unlimited() as op:
            return SchemaDescriber(self._document(op), room).whole(kinds)

    def _written(self, **options: Any) -> "JsonSchema":
        """The same schema in another style, for a constraint that holds it. It is never a key in the cache."""
        twin = copy.copy(self)
        twin._style = self._style._replace(**options)
        return twin

    def _rule(self, build: Build, name: str = "", kinds: int = ALL_KINDS) -> Node:
        document = self._document(build.op)
        self._check(document)
        size = 400 * len(document.subschemas)
        for _, text in (("", self._text), *self._documents):
            size += 2 * len(text) + 80 * text.count(",")  # a comma stands for each listed value or name
        build.hold(size)
        if document.quoted:
            build.hold(document.quoted.prepare(build.op))
        build.explainers.append(functools.partial(self._explain, build.op.store, build.alphabet, name, kinds))
        return root_rule(build.op, document, self._style, build.alphabet, kinds)

    def _explain(self, own: ConstraintStore, alphabet: Alphabet, name: str, kinds: int) -> list[Explanation]:
        """Reads the schema again, so that a compiled constraint need not hold on to its annotations."""
        store = ConstraintStore(own.limits, own.shared)
        with Operation(store) as op:
            document = self._document(op)
            root = root_rule(op, document, self._style, alphabet, kinds, shares_leaves=False)
        return [
            row._replace(pointer=name + (row.pointer.removeprefix("#") if name.startswith("#") else row.pointer))
            for row in explain(store, document, root)
        ]

    def _document(self, op: Operation) -> Document:
        source = None if self._source is None else Source(self._source, self._whole_words)
        registry = {uri: load_json(text) for uri, text in self._documents} if self._documents else {}
        return Document(op, load_json(self._text), registry, source)


def json_so_far(text: str) -> Any:
    """An open string or number is there as far as it goes. A key whose value has not begun is not."""
    import jiter

    try:
        return jiter.from_json(text.encode(), partial_mode="trailing-strings")
    except ValueError:  # nothing yet, or half of a literal
        return None


def as_constraint(source: Any) -> Constraint:
    """A constraint as it is, and anything else as `JsonSchema` takes it."""
    if isinstance(source, JsonSchema):
        return source._as_of_now()
    return source if isinstance(source, Constraint) else JsonSchema(source)


def _as_texts(registry: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    return tuple((uri, as_json_text(getattr(document, "contents", document))) for uri, document in registry.items())


def _users_level() -> int:
    """The `stacklevel` of the user's line. The schema may have come through a helper, a tool or a tag."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if not re.match(r"_?enforcer(_|$)", package) and package not in ("contextlib", "functools"):
            break
        level, frame = level + 1, frame.f_back
    return level


def _checked_source(source: object) -> str:
    if not isinstance(source, str):
        raise ConstraintError(f"source must be a text, not {type(source).__name__}")
    return source


@contextlib.contextmanager
def _within_recursion_limit() -> Iterator[None]:
    """Explain the failure to read an output that is valid, and too deep for `json`."""
    try:
        yield
    except RecursionError:
        raise ValueError(
            "the output nests deeper than Python's JSON parser can follow: bound its depth in the schema"
        ) from None


def _unlimited() -> Operation:
    """Start an operation with no limit on work, to read a schema that may later compile under any limits."""
    return Operation(ConstraintStore(Limits(work=sys.maxsize), Store()))


def _identity(source: object) -> Hashable:
    """Make a cache key for a type: two may have one schema, and `parse` must still tell them apart."""
    try:
        hash(source)
    except TypeError:
        return id(source)
    return source
