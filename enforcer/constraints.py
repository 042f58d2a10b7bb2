"""What the user wrote: immutable descriptions of the allowed output, which need no vocabulary."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal

from enforcer.automata.charsets import ANY
from enforcer.automata.literals import Literals
from enforcer.automata.rules import OneLexeme, Rule
from enforcer.automata.search import distance
from enforcer.automata.terms import NEVER
from enforcer.automata.text import LAST, Text
from enforcer.caches import Pool
from enforcer.errors import ConstraintError
from enforcer.regex.translate import full_match
from enforcer.schema.build import root_rule
from enforcer.schema.document import Document
from enforcer.schema.explain import Explanation, explain
from enforcer.schema.joints import WHITESPACE_STYLES
from enforcer.schema.nodes import Node, Nodes, Style
from enforcer.schema.sources import as_json_text, schema_of_type
from enforcer.schema.spelling import Alphabet


class Constraint:
    """The base of all constraints. Equal constraints share one compiled form."""

    _key: Hashable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constraint) and type(other) is type(self) and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def parse(self, text: str) -> Any:
        """The value that a finished output stands for."""
        return text

    def _rule(self, alphabet: Alphabet, pool: Pool) -> Rule:
        raise NotImplementedError

    def _explain(self, rule: Rule) -> list[Explanation]:
        return []


class Choice(Constraint):
    """Exactly one of some texts.

    >>> Choice(["yes", "no"])
    Choice(['yes', 'no'])
    """

    def __init__(self, texts: Iterable[str]) -> None:
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise ConstraintError(f"Choice takes a list of texts, not {type(texts).__name__}")
        self._key = self._texts = tuple(texts)
        for index, text in enumerate(self._texts):
            if not isinstance(text, str):
                raise ConstraintError(f"choice {index} is {type(text).__name__}, not str")

    def __repr__(self) -> str:
        return f"Choice({list(self._texts)!r})"

    def _rule(self, alphabet: Alphabet, pool: Pool) -> Rule:
        if not self._texts:
            raise ConstraintError("unsatisfiable: there are no choices")
        for index, text in enumerate(self._texts):
            if missing := alphabet.missing(text):
                raise ConstraintError(f"choice {index}: the tokenizer cannot spell {missing!r}")
        words = {text.encode() for text in self._texts if text}
        pool.fixed += 2 * sum(map(len, words))
        return OneLexeme(Literals.of(words) if words else None, may_be_empty="" in self._texts)


class Regex(Constraint):
    r"""A text that `re.fullmatch` accepts.

    >>> Regex(r"\d{4}-\d\d", flags=re.ASCII)
    Regex('\\d{4}-\\d\\d', flags=re.ASCII)
    """

    def __init__(self, pattern: str | re.Pattern[str], *, flags: int = 0) -> None:
        if isinstance(pattern, re.Pattern):
            flags |= pattern.flags
            pattern = pattern.pattern
        if not isinstance(pattern, str):
            raise ConstraintError(f"Regex takes a text pattern, not {type(pattern).__name__}")
        self._key = self._pattern, self._flags = pattern, int(flags) & ~re.DEBUG.value

    def __repr__(self) -> str:
        return f"Regex({self._pattern!r}" + (f", flags={re.RegexFlag(self._flags)!r})" if self._flags else ")")

    def _rule(self, alphabet: Alphabet, pool: Pool) -> Rule:
        term = full_match(self._pattern, self._flags, alphabet.spellable if alphabet.is_partial else ANY)
        if distance(term) == NEVER:
            whole = full_match(self._pattern, self._flags)
            if distance(whole) == NEVER:
                raise ConstraintError(f"unsatisfiable: no text matches {self._pattern[:80]!r}")
            raise ConstraintError(
                f"the tokenizer cannot spell {alphabet.missing_from(whole)!r}, which the pattern needs"
            )
        return OneLexeme(Text(term, LAST), may_be_empty=term.nullable)


class JsonSchema(Constraint):
    """JSON that is valid under a schema.

    Args:
        schema: A dict, a bool, JSON text, or a type that pydantic can describe. `{}` is any JSON.
        key_order: "schema" for declared keys in their order and then the others, or "any".
        extra_keys: "avoid" for no undeclared keys where an object has `properties` and is silent on others,
            unless the schema needs them; "allow" to follow the specification.
        whitespace: "flexible" for bounded runs between tokens, "compact" for none, "spaced" as `json.dumps`.
        registry: The other documents that `$ref` may point to, by URI. Nothing is ever fetched.

    >>> JsonSchema({"type": "array", "items": {"type": "integer"}}).parse("[1, 2]")
    [1, 2]
    """

    def __init__(
        self,
        schema: Any,
        *,
        key_order: Literal["schema", "any"] = "schema",
        extra_keys: Literal["avoid", "allow"] = "avoid",
        whitespace: Literal["flexible", "compact", "spaced"] = "flexible",
        registry: Mapping[str, Any] | None = None,
    ) -> None:
        _check_option("key_order", key_order, ("schema", "any"))
        _check_option("extra_keys", extra_keys, ("avoid", "allow"))
        _check_option("whitespace", whitespace, WHITESPACE_STYLES)
        self._type = None if isinstance(schema, Mapping | bool | str | bytes) else schema
        # Kept as text: later changes to the caller's dict cannot reach it, and it is its own cache key.
        self._text = as_json_text(schema if self._type is None and schema is not None else schema_of_type(schema))
        self._documents = tuple((uri, as_json_text(getattr(d, "contents", d))) for uri, d in (registry or {}).items())
        self._style = Style(key_order, extra_keys, whitespace)
        self._key = (self._text, self._style, self._documents)

    def __repr__(self) -> str:
        return f"JsonSchema({self._text if len(self._text) < 200 else self._text[:197] + '...'})"

    def parse(self, text: str) -> Any:
        """An instance of the type, if the schema came from one, and otherwise plain JSON data."""
        if self._type is None:
            return json.loads(text)
        import pydantic

        return pydantic.TypeAdapter(self._type).validate_json(text)

    def _rule(self, alphabet: Alphabet, pool: Pool) -> Rule:
        document = Document(_load(self._text), {uri: _load(text) for uri, text in self._documents})
        pool.fixed += 8 * len(self._text) + 600 * len(document.subschemas)
        return root_rule(Nodes(document, self._style, alphabet, pool))

    def _explain(self, rule: Rule) -> list[Explanation]:
        assert isinstance(rule, Node)
        return explain(rule)


def as_constraint(source: Any) -> Constraint:
    """A constraint as it is, and anything else as `JsonSchema` takes it."""
    return source if isinstance(source, Constraint) else JsonSchema(source)


def _check_option(name: str, value: str, options: Sequence[str]) -> None:
    if value not in options:
        raise ConstraintError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")


def _load(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal)
    except json.JSONDecodeError as error:
        raise ConstraintError(
            f"the schema is not JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        ) from None
    except (ValueError, ArithmeticError):
        raise ConstraintError("the schema has a number that is too large to read") from None
