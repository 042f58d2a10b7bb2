"""Reads Lark's syntax, with the meaning that it has in Lark."""

import itertools
import math

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.terms import UNBOUNDED, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.dialects import lark_terminals
from enforcer.languages.grammar.dialects.lark_parser import Definition, LarkParser
from enforcer.languages.grammar.dialects.lark_patterns import Patterns
from enforcer.languages.grammar.dialects.parser import Node
from enforcer.languages.grammar.productions import Bnf, Productions, Symbol, Terminal, components, error_at

MOST_INSTANCES = 500  # of templates
# Up to here a sequence's choices are multiplied out, which shows a recursion that is regular. Past it, steps are
# quicker if each choice has a rule of its own.
_MOST_MULTIPLIED = 4
_INDENTERS = ("_INDENT", "_DEDENT")

Bodies = list[tuple[str, ...]]


class Rules:
    """Expands the definitions of rules into productions, with terminals by their names."""

    def __init__(self, op: Operation, text: str, definitions: dict[str, Definition], patterns: Patterns) -> None:
        self._op, self._text, self._definitions, self._patterns = op, text, definitions, patterns
        self.bodies: dict[str, Bodies] = {}
        self.repeats: dict[str, tuple[int, int]] = {}
        self.offsets: dict[str, int] = {}  # of the first use of each name
        self._helpers: dict[tuple[tuple[tuple[str, ...], ...], int, int], str] = {}
        self._instances: dict[tuple[str, ...], str] = {}
        self._waiting: list[tuple[str, Node, dict[str, str]]] = [
            (name, one.body, {})
            for name, one in definitions.items()
            if one.body and not (one.is_terminal or one.parameters)
        ]
        for name, body, arguments in self._waiting:  # grows as it goes
            self._names = self._resolved(body, arguments)
            self.bodies[name] = self._alternatives(body)

    def _resolved(self, body: Node, arguments: dict[str, str]) -> dict[int, str]:
        """Name each value in a body, by its offset. Lark numbers nameless terminals from the deepest up."""
        levels, names = [[body]], dict[int, str]()
        while below := [part for node in levels[-1] for part in node.parts]:
            levels.append(below)
        for node in itertools.chain.from_iterable(reversed(levels)):
            if node.kind in ("string", "regex", "range"):
                names[node.offset] = self._patterns.name_of(node)
            elif node.kind in ("name", "template"):
                name = arguments.get(node.value, node.value)
                if node.value not in arguments and name not in self._definitions:
                    raise error_at(self._text, node.offset, f"`{name}` is not defined")
                self.offsets.setdefault(name, node.offset)
                given = [names[part.offset] for part in node.parts]
                names[node.offset] = self._instance(name, given, node.offset) if given else name
        return names

    def _instance(self, template: str, given: list[str], offset: int) -> str:
        if (key := (template, *given)) not in self._instances:
            _, body, _, _, parameters = self._definitions.get(template, Definition(offset, None, False))
            if body is None or len(parameters) != len(given):
                raise error_at(self._text, offset, f"`{template}` takes {len(parameters)} arguments, not {len(given)}")
            if len(self._instances) == MOST_INSTANCES:
                reason = f"templates are used in more ways than the limit of {MOST_INSTANCES}"
                raise error_at(self._text, offset, reason)
            self._instances[key] = f"{template}{{{len(self._instances)}}}"
            self._waiting.append((self._instances[key], body, dict(zip(parameters, given, strict=True))))
        return self._instances[key]

    def _alternatives(self, node: Node) -> Bodies:
        if node.kind in ("|", "alias") or (node.kind == "sequence" and len(node.parts) == 1):
            return [*dict.fromkeys([body for part in node.parts for body in self._alternatives(part)])]
        if node.kind == "sequence":
            choices = [self._alternatives(part) for part in node.parts]
            if sum(map(math.log2, map(len, choices))) > math.log2(_MOST_MULTIPLIED):
                choices = [own if len(own) == 1 else [(self._helper(own),)] for own in choices]
            return [tuple(itertools.chain.from_iterable(parts)) for parts in itertools.product(*choices)]
        if node.kind != "repeat":
            return [(self._names[node.offset],)]
        (low, high, _), bodies = node.value, self._alternatives(node.parts[0])
        if not high:
            return [()]
        if high > 1:
            return [(self._helper(bodies, low, high),)]
        if high == UNBOUNDED:
            bodies = [(self._helper(bodies, 1, high),)]
        return bodies if low else [*bodies, ()]

    def _helper(self, bodies: Bodies, low: int = 1, high: int = 1) -> str:
        key = (tuple(bodies), low, high)
        if key not in self._helpers:
            if high > 1:
                bodies = [(self._helper(bodies),)]
            name = self._helpers[key] = f"({len(self._helpers)})"
            self.bodies[name] = bodies + [(name, *body) for body in bodies if body and high == UNBOUNDED]
            if high > 1:
                self.repeats[name] = (low, high)
        return self._helpers[key]

    def reached(self) -> dict[str, Bodies]:
        edges = {name: [one for body in own for one in body if one in self.bodies] for name, own in self.bodies.items()}
        found = {name for group in components("start", edges) for name in group}
        return {name: own for name, own in self.bodies.items() if name in found}


def read_lark(op: Operation, text: str, alphabet: CharSet, lexer: str | None = None) -> Bnf:
    source = LarkParser(op, text).source()
    definitions, ignored = source.definitions, dict(source.ignored)
    patterns = Patterns(op, text, definitions)
    rules = Rules(op, text, definitions, patterns)
    if "start" not in rules.bodies:
        raise error_at(text, 0, "there is no rule named `start`")
    reached = rules.reached()
    used = dict.fromkeys([name for bodies in reached.values() for body in bodies for name in body])
    symbols: dict[str, Symbol] = {name: Terminal(name, ()) for name in _INDENTERS if lexer}
    skipped: list[Term | Terminal] = []
    for name, terminal in patterns.named.items():
        try:
            if name in used and not lexer:
                symbols[name] = lark_terminals.unranked(op, terminal, alphabet, stays_apart=bool(ignored))
            elif name in used:
                symbols[name] = lark_terminals.ranked(op, terminal, alphabet)
            if name in ignored:
                as_ignored = lark_terminals.ranked if lexer else lark_terminals.unranked_ignored
                skipped.append(as_ignored(op, terminal, alphabet))
        except ConstraintError as error:
            raise error_at(text, terminal.offset, str(error)) from None
    for name in used:
        if name not in symbols and name not in reached:
            if definitions[name].parameters:
                raise error_at(text, rules.offsets[name], f"the template `{name}` needs arguments")
            hint = '; indentation needs lexer="longest"' if name in _INDENTERS else ""
            raise error_at(text, rules.offsets[name], f"the terminal '{name}' has no pattern{hint}")
    if (indenters := [name for name in _INDENTERS if name in used]) and not used.keys() >= {*_INDENTERS, "_NEWLINE"}:
        reason = "indentation needs all of '_INDENT', '_DEDENT' and '_NEWLINE' in the rules"
        raise error_at(text, rules.offsets.get(indenters[0], 0), reason)
    unseen = set(ignored if lexer else ())  # the parser never gets one
    productions: Productions = {
        name: [tuple(map(symbols.get, body, body)) for body in bodies if unseen.isdisjoint(body)]
        for name, bodies in reached.items()
    }
    repeats = {name: counts for name, counts in rules.repeats.items() if name in reached}
    return Bnf(productions, "start", tuple(skipped), repeats, "ranked" if lexer else "anywhere")
