"""Writes ignored text into the productions, where the lexer's own rule for it is not the one that llguidance has."""

from collections.abc import Collection

from enforcer.engine.regular.terms import UNBOUNDED, Term
from enforcer.languages.grammar.dialects.builder import Builder
from enforcer.languages.grammar.dialects.follow_sets import FollowSets
from enforcer.languages.grammar.productions import Production, Symbol


def put_before_terminals(builder: Builder, gap: Symbol, nested: Collection[Symbol]) -> None:
    """Put the gap before each terminal, other than a nested grammar."""
    spaced: dict[Symbol, Symbol] = {}

    def after_gap(symbol: Symbol) -> Symbol:
        if isinstance(symbol, str) or symbol in nested:
            return symbol
        if symbol not in spaced:
            if isinstance(symbol, Term) and symbol.nullable:
                spaced[symbol] = builder.helper((), (gap, builder.within(symbol, 1)))
            else:
                spaced[symbol] = builder.helper((gap, symbol))
        return spaced[symbol]

    for name, bodies in [*builder.rules.items()]:
        if name != gap:
            bodies[:] = [tuple(map(after_gap, body)) for body in bodies]


def without_opening(builder: Builder, start: str, gap: Symbol) -> str:
    """Add a start rule whose texts open with no gap. A rule's twin has those of its texts that are not empty."""
    nullable = FollowSets(builder.op, builder.rules, builder.repeats).nullable
    twins, waiting = {start: builder.helper()}, [start]

    def opened(body: Production) -> list[Production]:
        found: list[Production] = []
        for after, symbol in enumerate(body, 1):
            builder.op.spend(5 + len(body))
            if not isinstance(symbol, str):
                return [*found, body[after - 1 :]]
            if symbol != gap:
                if symbol not in twins:
                    twins[symbol] = builder.helper()
                    waiting.append(symbol)
                found.append((twins[symbol], *body[after:]))
            if symbol not in nullable:
                break
        return found

    for name in waiting:  # grows as it goes
        bodies = [one for body in builder.rules[name] for one in opened(body)]
        if name in builder.repeats:
            low, high = builder.repeats[name]
            rest = builder.repeated(builder.rules[name][0][0], max(low - 1, 0), max(high - 1, UNBOUNDED))
            bodies = [builder.body((*body, rest)) for body in bodies]
        builder.rules[twins[name]] = bodies
    return builder.helper((twins[start],), ()) if start in nullable else builder.helper((twins[start],))
