"""XGrammar's macros in GBNF, such as `Regex("a+")`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.languages.grammar.dialects.draft import Draft
from enforcer.languages.grammar.dialects.patterns import xgrammar_match
from enforcer.languages.grammar.productions import Production, Symbol
from enforcer.languages.parts.free_text import free_text

_NOT_IN_JSON = CharSet.of_ranges([(0, 31), (34, 34), (92, 92)])


class MacroUse(NamedTuple):
    """A value is a string (bytes), a rule's name (str), a number, a truth value, or a tuple of values."""

    draft: Draft
    offset: int
    name: str
    values: list[Any]
    options: dict[str, Any]

    def error(self, wanted: str) -> ConstraintError:
        return self.draft.error(self.offset, f"{self.name} takes {wanted}")

    def all_of(self, kind: type, wanted: str, values: Any = None) -> list[Any]:
        values = self.values if values is None else values
        if any(type(value) is not kind for value in values):
            raise self.error(wanted)
        return list(values)

    def option(self, name: str, default: Any, wanted: str) -> Any:
        return self.all_of(type(default), f"{wanted} as `{name}`", [self.options.get(name, default)])[0]

    def dispatch(self, kind: type, wanted: str) -> tuple[list[tuple[Any, str]], list[Any]]:
        """Its pairs of a trigger and a rule, and what it excludes."""
        pairs = self.all_of(tuple, f"pairs of {wanted} and a rule")
        if any(tuple(map(type, pair)) != (kind, str) or pair[0] == b"" for pair in pairs):
            raise self.error(f"pairs of {wanted} and a rule")
        excluded = self.all_of(kind, f"{wanted} for each of `excludes`", self.option("excludes", (), "a tuple"))
        if b"" in excluded:
            raise self.error(f"{wanted} for each of `excludes`")
        return pairs, excluded

    def among_free(self, turns: list[Production], free: Symbol) -> Symbol:
        """Each turn is free output, a trigger and its rule."""
        draft = self.draft
        if not turns:
            return free
        if self.option("loop_after_dispatch", True, "true or false"):
            return draft.helper((draft.repeated(draft.helper(*turns), 0), free))
        return draft.helper(*turns, (free,))


def _regex(call: MacroUse) -> Symbol:
    draft = call.draft
    if len(call.all_of(bytes, "one string")) != 1:
        raise call.error("one string")
    alphabet = draft.around.alphabet
    alphabet = alphabet - _NOT_IN_JSON if call.option("json_string", False, "true or false") else alphabet
    flags = call.option("flags", b"s", "a string").decode()
    with draft.at(call.offset):
        return xgrammar_match(draft.op, call.values[0].decode(), flags, alphabet)


def _substring(call: MacroUse) -> Symbol:
    return call.draft.substrings(call.offset, map(bytes.decode, call.all_of(bytes, "strings")))


def _token(call: MacroUse) -> Symbol:
    if not call.all_of(int, "ids of tokens"):
        raise call.error("at least one id")
    return call.draft.one_token(call.offset, call.values, is_negated=call.name == "ExcludeToken")


def _tag_dispatch(call: MacroUse) -> Symbol:
    draft, op = call.draft, call.draft.op
    pairs, excluded = call.dispatch(bytes, "a string that is not empty")
    banned = {text.decode() for text in (*excluded, *(trigger for trigger, _ in pairs))}
    size = sum(map(len, banned))
    op.spend(sum(len(text) ** 2 for text in banned) // 100 + size * len(pairs))

    def text(*before: str) -> Symbol:
        return terms.both(op, [free_text(op, banned, before), draft.any_text()])

    # A trigger with another inside it, or something excluded, is never completed.
    pairs = [pair for pair in pairs if not any(other in pair[0][:-1] for other, _ in pairs)]
    pairs = [pair for pair in pairs if not any(other in pair[0] for other in excluded)]
    return call.among_free([(text(trigger.decode()), trigger, rule) for trigger, rule in pairs], text())


def _token_tag_dispatch(call: MacroUse) -> Symbol:
    draft = call.draft
    pairs, excluded = call.dispatch(int, "a token's id")
    others = draft.one_token(call.offset, [*excluded, *(trigger for trigger, _ in pairs)], is_negated=True)
    free = draft.repeated(others, 0)
    return call.among_free([(free, draft.one_token(call.offset, [token]), rule) for token, rule in pairs], free)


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
