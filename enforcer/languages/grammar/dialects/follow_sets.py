"""Follow sets: the terminals that may come after a rule."""

from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.productions import Production, Productions, Repeats, Symbol, names_in


class FollowSets:
    def __init__(self, op: Operation, rules: Productions, repeats: Repeats) -> None:
        self.op, self.rules, self.repeats = op, rules, repeats
        self.uses: dict[str, list[tuple[str, Production, int]]] = {}  # each with the offset after it
        queue = [(name, body) for name, bodies in rules.items() for body in bodies]
        for name, body in queue:
            for after, symbol in enumerate(body, 1):
                if isinstance(symbol, str):
                    self.uses.setdefault(symbol, []).append((name, body, after))
        self.nullable = {name for name, (low, _) in repeats.items() if not low}
        for name, body in queue:  # grows as it goes
            op.spend(2 + len(body))
            if name not in self.nullable and all(map(self._may_be_empty, body)):
                self.nullable.add(name)
                queue += [use[:2] for use in self.uses.get(name, ())]

    def _may_be_empty(self, symbol: Symbol) -> bool:
        return symbol.nullable if isinstance(symbol, Term) else symbol in self.nullable

    def _openers(self, body: Production) -> Production:
        """The symbols that may open a body: up to the first that must have some text."""
        self.op.spend(2 + len(body))
        return body[: next((end for end, symbol in enumerate(body, 1) if not self._may_be_empty(symbol)), len(body))]

    def of(self, name: str) -> set[Symbol]:
        found: set[Symbol] = set()
        closed, seen = [name], {name}
        for inner in closed:
            for outer, body, after in self.uses.get(inner, ()):
                found.update(rest := self._openers(body[after:]))
                if outer in self.repeats and self.repeats[outer][1] != 1:
                    found.add(inner)
                if outer not in seen and all(map(self._may_be_empty, rest)):
                    seen.add(outer)
                    closed.append(outer)
        opened = names_in([tuple(found)])
        for rule in opened:
            for body in self.rules[rule]:
                new = tuple({*self._openers(body)} - found)
                found.update(new)
                opened += names_in([new])
        return {symbol for symbol in found if not isinstance(symbol, str)}
