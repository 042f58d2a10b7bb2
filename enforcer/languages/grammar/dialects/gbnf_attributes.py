"""XGrammar's attributes on a rule of GBNF, as in `name[lazy, max_tokens=8] ::= ...`."""

import re
from typing import NamedTuple

from enforcer.engine.lexemes.text import RAW
from enforcer.engine.regular import terms
from enforcer.engine.regular.terms import Term
from enforcer.languages.grammar.dialects.builder import Builder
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


def read_attributes(builder: Builder, start: int, end: int) -> Attributes:
    found, offset = Attributes(start, {}), start
    while offset < end:
        attribute = _ATTRIBUTE.match(builder.text, offset, end)
        if attribute is None:
            word = _WORD.match(builder.text, offset, end)
            assert word
            raise builder.error(word.start(1), f"the attribute `{word[1]}` is not supported, or its value is wrong")
        found.values.update({name: value for name, value in attribute.groupdict().items() if value})
        offset = attribute.end()
    return found


def apply_attributes(builder: Builder, start: str, attributes: dict[str, Attributes]) -> None:
    """Make each rule that has attributes one terminal, the inner ones first."""
    edges = {name: names_in(bodies) for name, bodies in builder.rules.items()}
    for name in [name for group in components(start, edges) for name in group if name in attributes]:
        offset, values = attributes[name]
        rules = {inner: builder.rules[inner] for group in components(name, edges) for inner in group}
        with builder.at(offset):
            builder.op.spend(50 * len(rules))
            repeats = {inner: builder.repeats[inner] for inner in rules if inner in builder.repeats}
            term = grammar_rule(builder.op, Bnf(rules, name, repeats=repeats), RAW)
        if not isinstance(term, Term):
            raise builder.error(offset, f"`{min(values)}` is supported only on a rule that a regex could stand for")
        if "max_chars" in values:
            term = builder.within(term, 0, int(values["max_chars"]))
        if "lazy" in values:
            term = terms.first_match(builder.op, term)
        symbol: Symbol = builder.capped(term, int(values["max_tokens"])) if "max_tokens" in values else term
        builder.rules[name] = [(symbol,)]
