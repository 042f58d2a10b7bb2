"""Writes ignored text into the productions, where the lexer's own rule for it is not the one that llguidance has."""

from collections.abc import Collection

from enforcer.engine.regular.terms import UNBOUNDED, Term
from enforcer.languages.grammar.dialects.draft import Draft
from enforcer.languages.grammar.dialects.followers import Followers
from enforcer.languages.grammar.productions import Production, Symbol


def put_before_terminals(draft: Draft, gap: Symbol, nested: Collection[Symbol]) -> None:
    """Nested grammars get none."""
    spaced: dict[Symbol, Symbol] = {}

    def after_gap(symbol: Symbol) -> Symbol:
        if isinstance(symbol, str) or symbol in nested:
            return symbol
        if symbol not in spaced:
            if isinstance(symbol, Term) and symbol.nullable:
                spaced[symbol] = draft.helper((), (gap, draft.within(symbol, 1)))
            else:
                spaced[symbol] = draft.helper((gap, symbol))
        return spaced[symbol]

    for name, bodies in [*draft.rules.items()]:
        if name != gap:
            bodies[:] = [tuple(map(after_gap, body)) for body in bodies]


def without_opening(draft: Draft, start: str, gap: Symbol) -> str:
    """A new start, whose texts open with no gap. A rule's twin has those of its texts that are not empty."""
    nullable = Followers(draft.op, draft.rules, draft.repeats).nullable
    twins, waiting = {start: draft.helper()}, [start]

    def opened(body: Production) -> list[Production]:
        found: list[Production] = []
        for after, symbol in enumerate(body, 1):
            draft.op.spend(5 + len(body))
            if not isinstance(symbol, str):
                return [*found, body[after - 1 :]]
            if symbol != gap:
                if symbol not in twins:
                    twins[symbol] = draft.helper()
                    waiting.append(symbol)
                found.append((twins[symbol], *body[after:]))
            if symbol not in nullable:
                break
        return found

    for name in waiting:  # grows as it goes
        bodies = [one for body in draft.rules[name] for one in opened(body)]
        if name in draft.repeats:
            low, high = draft.repeats[name]
            rest = draft.repeated(draft.rules[name][0][0], max(low - 1, 0), max(high - 1, UNBOUNDED))
            bodies = [draft.body((*body, rest)) for body in bodies]
        draft.rules[twins[name]] = bodies
    return draft.helper((twins[start],), *[()] * (start in nullable))
