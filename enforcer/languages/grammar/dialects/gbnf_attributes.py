"""XGrammar's attributes on a rule of GBNF, as in `name[lazy, max_tokens=8] ::= ...`."""

import re
from typing import NamedTuple

from enforcer.engine.lexemes.text import RAW
from enforcer.engine.regular import terms
from enforcer.engine.regular.terms import Term
from enforcer.languages.grammar.dialects.draft import Draft
from enforcer.languages.grammar.productions import Bnf, Symbol, components, names_in
from enforcer.languages.grammar.rule import grammar_rule

_ATTRIBUTE = re.compile(
    r"""[ \t]*(?:
        (?P<lazy>lazy)
      | max_tokens[ \t]*=[ \t]*(?P<max_tokens>[0-9]{1,10})
      | max_chars[ \t]*=[ \t]*(?P<max_chars>[0-9]{1,10})
      | (?:stop_)?capture(?:[ \t]*=[ \t]*"[^"]+")?  # captures change no text
      | capture_hidden_\w+[ \t]*=[ \t]*[0-9]+
    )[ \t]*(?:,|\Z)""",
    re.VERBOSE,
)
_WORD = re.compile(r"[ \t]*([^ \t=,]*)")


class Attributes(NamedTuple):
    offset: int
    values: dict[str, str]


def read_attributes(draft: Draft, start: int, end: int) -> Attributes:
    found, offset = Attributes(start, {}), start
    while offset < end:
        attribute = _ATTRIBUTE.match(draft.text, offset, end)
        if attribute is None:
            word = _WORD.match(draft.text, offset, end)
            assert word
            raise draft.error(word.start(1), f"the attribute `{word[1]}` is not supported, or its value is wrong")
        found.values.update({name: value for name, value in attribute.groupdict().items() if value})
        offset = attribute.end()
    return found


def apply_attributes(draft: Draft, start: str, attributes: dict[str, Attributes]) -> None:
    """Each rule that has some becomes one terminal, the inner ones first."""
    edges = {name: names_in(bodies) for name, bodies in draft.rules.items()}
    for name in [name for group in components(start, edges) for name in group if name in attributes]:
        offset, values = attributes[name]
        rules = {inner: draft.rules[inner] for group in components(name, edges) for inner in group}
        with draft.at(offset):
            draft.op.spend(50 * len(rules))
            repeats = {inner: draft.repeats[inner] for inner in rules if inner in draft.repeats}
            term = grammar_rule(draft.op, Bnf(rules, name, repeats=repeats), RAW)
        if not isinstance(term, Term):
            raise draft.error(offset, f"`{min(values)}` is supported only on a rule that a regex could stand for")
        if "max_chars" in values:
            term = draft.within(term, 0, int(values["max_chars"]))
        if "lazy" in values:
            term = terms.first_match(draft.op, term)
        symbol: Symbol = draft.capped(term, int(values["max_tokens"])) if "max_tokens" in values else term
        draft.rules[name] = [(symbol,)]
