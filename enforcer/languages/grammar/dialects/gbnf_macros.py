"""XGrammar's macros in GBNF, such as `Regex("a+")`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.languages.grammar.dialects.builder import Builder
from enforcer.languages.grammar.dialects.patterns import xgrammar_match
from enforcer.languages.grammar.productions import Production, Symbol
from enforcer.languages.parts.free_text import free_text

_NOT_IN_JSON = CharSet.of_ranges([(0, 31), (34, 34), (92, 92)])


class MacroUse(NamedTuple):
    """A macro and its arguments: strings (bytes), names of rules (str), numbers, booleans, or tuples of these."""

    builder: Builder
    offset: int
    name: str
    values: list[Any]
    options: dict[str, Any]

    def error(self, wanted: str) -> ConstraintError:
        return self.builder.error(self.offset, f"{self.name} takes {wanted}")

    def all_of(self, kind: type, wanted: str, values: Any = None) -> list[Any]:
        values = self.values if values is None else values
        if any(type(value) is not kind for value in values):
            raise self.error(wanted)
        return list(values)

    def option(self, name: str, default: Any, wanted: str) -> Any:
        return self.all_of(type(default), f"{wanted} as `{name}`", [self.options.get(name, default)])[0]

    def dispatch(self, kind: type, wanted: str) -> tuple[list[tuple[Any, str]], list[Any]]:
        """Check and return a dispatch's pairs of a trigger and a rule, and what it excludes."""
        pairs = self.all_of(tuple, f"pairs of {wanted} and a rule")
        if any(tuple(map(type, pair)) != (kind, str) or pair[0] == b"" for pair in pairs):
            raise self.error(f"pairs of {wanted} and a rule")
        excluded = self.all_of(kind, f"{wanted} for each of `excludes`", self.option("excludes", (), "a tuple"))
        if b"" in excluded:
            raise self.error(f"{wanted} for each of `excludes`")
        return pairs, excluded

    def among_free(self, turns: list[Production], free: Symbol) -> Symbol:
        """Make the symbol for turns and then free output. A turn is free output, a trigger and its rule."""
        builder = self.builder
        if not turns:
            return free
        if self.option("loop_after_dispatch", True, "true or false"):
            return builder.helper((builder.repeated(builder.helper(*turns), 0), free))
        return builder.helper(*turns, (free,))


def _regex(call: MacroUse) -> Symbol:
    builder = call.builder
    if len(call.all_of(bytes, "one string")) != 1:
        raise call.error("one string")
    alphabet = builder.context.alphabet
    alphabet = alphabet - _NOT_IN_JSON if call.option("json_string", False, "true or false") else alphabet
    flags = call.option("flags", b"s", "a string").decode()
    with builder.at(call.offset):
        return xgrammar_match(builder.op, call.values[0].decode(), flags, alphabet)


def _substring(call: MacroUse) -> Symbol:
    return call.builder.substrings(call.offset, map(bytes.decode, call.all_of(bytes, "strings")))


def _token(call: MacroUse) -> Symbol:
    if not call.all_of(int, "ids of tokens"):
        raise call.error("at least one id")
    return call.builder.one_token(call.offset, call.values, is_negated=call.name == "ExcludeToken")


def _tag_dispatch(call: MacroUse) -> Symbol:
    builder, op = call.builder, call.builder.op
    pairs, excluded = call.dispatch(bytes, "a string that is not empty")
    banned = {text.decode() for text in (*excluded, *(trigger for trigger, _ in pairs))}
    size = sum(map(len, banned))
    op.spend(sum(len(text) ** 2 for text in banned) // 100 + size * len(pairs))

    def text(*before: str) -> Symbol:
        return terms.both(op, [free_text(op, banned, before), builder.any_text()])

    # A trigger with another inside it, or something excluded, is never completed.
    pairs = [pair for pair in pairs if not any(other in pair[0][:-1] for other, _ in pairs)]
    pairs = [pair for pair in pairs if not any(other in pair[0] for other in excluded)]
    return call.among_free([(text(trigger.decode()), trigger, rule) for trigger, rule in pairs], text())


def _token_tag_dispatch(call: MacroUse) -> Symbol:
    builder = call.builder
    pairs, excluded = call.dispatch(int, "a token's id")
    others = builder.one_token(call.offset, [*excluded, *(trigger for trigger, _ in pairs)], is_negated=True)
    free = builder.repeated(others, 0)
    return call.among_free([(free, builder.one_token(call.offset, [token]), rule) for token, rule in pairs], free)


_DISPATCH_OPTIONS = ("loop_after_dispatch", "excludes")
# By name, the function that makes its symbol, and its options.
MACROS: dict[str, tuple[Callable[[MacroUse], Symbol], tuple[str, ...]]] = {
    "Regex": (_regex, ("json_string", "flags")),
    "Substring": (_substring, ()),
    "Token": (_token, ()),
    "ExcludeToken": (_token, ()),
    "TagDispatch": (_tag_dispatch, _DISPATCH_OPTIONS),
    "TokenTagDispatch": (_token_tag_dispatch, _DISPATCH_OPTIONS),
}
