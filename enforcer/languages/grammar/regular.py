"""Turns the regular parts of a grammar into terms.

GBNF is written character by character. As one term, a string or a name is scanned in one pass over the
vocabulary, where a rule for each character would need a pass for each character of the longest token.
"""

import itertools
from collections.abc import Mapping
from sys import getsizeof

from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.terms import EMPTY_TEXT, NEVER, NOTHING, UNBOUNDED, Context, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.grammar.productions import Bnf, Production, Productions, Repeats, Symbol, components, names_in

_DEEPEST = 40  # rules are not inlined beyond this, since deriving a term recurses
_LONGEST = 10_000  # nor when their shortest text is this long, which doubling could make exponential
_FEW_REPEATS = 50


def simplify(op: Operation, bnf: Bnf) -> Bnf:
    if bnf.ignored or bnf.lexer != "anywhere":  # the terminals must then stay apart
        repeated = (_unrolled(name, bnf.rules[name][0], *counts) for name, counts in bnf.repeats.items())
        return bnf._replace(rules={**bnf.rules, **{k: v for rules in repeated for k, v in rules.items()}}, repeats={})
    rules: Productions = {}
    regular: dict[str, Term] = {}
    depths: dict[str, int] = {}
    edges = {name: names_in(productions) for name, productions in bnf.rules.items()}
    for group in components(bnf.start, edges):
        own = {name: [_merged(op, body, regular) for body in bnf.rules[name]] for name in group}
        depth = 1 + max([depths.get(used, 0) for name in group for used in edges[name]], default=0)
        found = _as_terms(op, own, bnf.repeats) if depth <= _DEEPEST else None
        if found is None or any(_LONGEST < term.least < NEVER for term in found.values()):
            for name, bodies in own.items():
                rules.update(_unrolled(name, bodies[0], *bnf.repeats[name]) if name in bnf.repeats else {name: bodies})
        else:
            regular.update(found)
            depths.update(dict.fromkeys(group, depth))
    if bnf.start in regular:
        rules[bnf.start] = [(regular[bnf.start],)]
    return Bnf(rules, bnf.start)


def _is_regular(symbol: Symbol) -> bool:
    return isinstance(symbol, bytes) or (isinstance(symbol, Term) and symbol.plain)


def _term(op: Operation, body: Production) -> Term:
    return terms.sequence(op, [terms.literal(op, part.decode()) if isinstance(part, bytes) else part for part in body])  # type: ignore[misc]


def _merged(op: Operation, body: Production, regular: Mapping[str, Term]) -> Production:
    """Inline the regular rules in a body, and merge each run of terminals into one."""
    merged: list[Symbol] = []
    inlined = [regular.get(symbol, symbol) if isinstance(symbol, str) else symbol for symbol in body]
    for is_run, group in itertools.groupby(inlined, _is_regular):
        run = tuple(group)
        merged += [_term(op, run)] if is_run and len(run) > 1 else run
    return tuple(merged)


def _as_terms(op: Operation, group: Productions, repeats: Repeats) -> dict[str, Term] | None:
    bodies = [body for productions in group.values() for body in productions]
    name = next(iter(group))
    if all(_is_regular(symbol) for body in bodies for symbol in body):
        term = terms.either(op, [_term(op, body) for body in bodies])
        return {name: terms.repeat(op, term, *repeats[name]) if name in repeats else term}
    if not repeats.keys().isdisjoint(group):
        return None
    if len(group) == 1 and all(all(map(_is_regular, body[body[:1] == (name,) :])) for body in bodies):
        loops = terms.either(op, [_term(op, body[1:]) for body in bodies if body[:1] == (name,)])
        firsts = terms.either(op, [_term(op, body) for body in bodies if body[:1] != (name,)])
        return {name: terms.then(op, firsts, terms.repeat(op, loops, 0))}
    if all(all(map(_is_regular, body[:-1] if body and body[-1] in group else body)) for body in bodies):
        return _automaton(op, tuple([(name, tuple(own)) for name, own in group.items()]))
    return None


def _unrolled(name: str, body: Production, low: int, high: int) -> Productions:
    """Write a repeat of something recursive as rules whose number grows with the logarithm of the counts."""
    if 0 <= high < _FEW_REPEATS:  # written out, it keeps fewer items in a parse
        return {name: [body * count for count in range(low, high + 1)]}
    rules: Productions = {}

    def exactly(count: int) -> Production:
        if count <= 1:
            return body * count
        rules[f"{name}={count}"] = [exactly(count // 2) * 2 + body * (count % 2)]
        return (f"{name}={count}",)

    def up_to(count: int) -> Production:
        key = f"{name}<={count}"
        if count and key not in rules:
            half = (count + 1) // 2
            rules[key] = [up_to(half - 1), exactly(half) + up_to(count - half)]
        return (key,) if count else ()

    rules[name] = [exactly(low), (name, *body)] if high == UNBOUNDED else [exactly(low) + up_to(high - low)]
    return rules


class _State(Term):
    """A rule among some that only call each other last, and so are a finite automaton."""

    __slots__ = ("moves",)
    moves: list[tuple[Term, Term]]

    def __sizeof__(self) -> int:
        return 120 + getsizeof(self.firsts) + 64 * len(self.moves)

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        op.spend(2 * len(self.moves))
        return terms.either(op, [terms.then(op, step.derive(op, character), target) for step, target in self.moves])


@shared()  # the vocabulary's derivatives keep the states alive, so they are its to count
def _automaton(op: Operation, rules: tuple[tuple[str, tuple[Production, ...]], ...]) -> dict[str, Term]:
    group = dict(rules)
    moves: dict[str, list[tuple[Term, Symbol]]] = {name: [] for name in group}
    least: dict[Symbol, int] = {"": 0}
    sources: dict[Symbol, list[tuple[Term, str]]] = {}
    for name, bodies in group.items():
        for body in bodies:
            step, target = (_term(op, body[:-1]), body[-1]) if body and body[-1] in group else (_term(op, body), "")
            moves[name].append((step, target))
            sources.setdefault(target, []).append((step, name))
    queue: list[Symbol] = [""]
    for known in queue:
        for step, name in sources.get(known, ()):
            op.spend(5)
            if step.least + least[known] < least.get(name, NEVER):
                least[name] = step.least + least[known]
                queue.append(name)
    states: dict[Symbol, Term] = {"": EMPTY_TEXT}
    for name in group:
        states[name] = _State(not least[name], least[name], frozenset(), True, False) if name in least else NOTHING
    for name in group:
        if isinstance(state := states[name], _State):
            reached, state.moves = [name], []
            for source in reached:  # and the moves of the states that no text is needed to reach
                op.spend(5 * len(moves[source]) + len(reached) // 10)
                state.moves += [(step, states[target]) for step, target in moves[source]]
                reached += {str(to) for step, to in moves[source] if step.nullable and to and to not in reached}
            state.firsts = frozenset[CharSet]().union(*(step.firsts for step, _ in state.moves))
    return {name: states[name] for name in group}
