"""A tool's arguments: a schema's values, in JSON or in another notation."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.budget.endings import TOO_LONG, Finishable
from enforcer.constraints.base import Build
from enforcer.constraints.json_schema import JsonSchema
from enforcer.errors import ConstraintError
from enforcer.kinds import OBJECT
from enforcer.lexemes.joints import LONGEST_WHITESPACE
from enforcer.matching.rules import Frame, Thread, push
from enforcer.notations import Notation
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import Table, remembered
from enforcer.schema.algebra.shapes import Derived
from enforcer.schema.build import nodes_for
from enforcer.schema.nodes.node import Node, Nodes
from enforcer.schema.notation.reading import Found, Reader
from enforcer.schema.notation.rules import Scribe, alphabet_for, scribe_for
from enforcer.schema.read.subschema import Subschema
from enforcer.schema.read.values import Value


class Arguments(NamedTuple):
    rule: Finishable
    node: Node
    scribe: Scribe | None  # None for JSON

    @classmethod
    def of(
        cls,
        build: Build,
        schema: JsonSchema,
        notation: Notation | None,
        *,
        name: str,
        kinds: int,
        banned: tuple[str, ...] = (),
        longest_gap: int = LONGEST_WHITESPACE,
    ) -> "Arguments":
        """`banned` is what no string or key may hold, and `name` opens the pointers of an explanation."""
        op = build.op
        if notation or banned:
            build = build.but(alphabet=alphabet_for(op, build.alphabet, notation, banned))
        node = schema._rule(build, name, kinds)
        scribe = notation and scribe_for(op, notation, build.markers, longest_gap)
        rule = scribe.root(op, node) if scribe else node
        if rule is None:
            raise ConstraintError("#: unsatisfiable: the keys that it needs cannot be written in this notation")
        return cls(rule, node, scribe)

    def other_than(self, op: Operation, taken: frozenset[Value]) -> Finishable | None:
        """The rule for the objects that are left, if any is."""
        nodes = _NEVER.entries(op).get(self.node)
        if nodes is None:  # to differ is no reason to make up a key
            style, alphabet = self.node.nodes.style._replace(extra_keys="never"), self.node.nodes.alphabet
            nodes = _NEVER.keep(op, self.node, nodes_for(op, style, alphabet))
        every = nodes.node(op, [*self.node.schemas, Derived("type", OBJECT)])
        others = _Others(nodes, [*self.node.schemas, Derived("none of", taken)], self.scribe)
        return others if every.openings(op).kinds and every.is_plentiful(op) else others.rule(op)


_NEVER = Table[Node, Nodes](1000, is_shared=False)


class _Others(Finishable):
    """Most tools are not called twice, so the algebra waits until one is."""

    def __init__(self, nodes: Nodes, schemas: list[Subschema], scribe: Scribe | None) -> None:
        self._nodes, self._schemas, self._scribe = nodes, schemas, scribe

    @remembered(500)
    def rule(self, op: Operation) -> Finishable | None:
        node = self._nodes.node(op, self._schemas)
        if OBJECT not in node.openings(op).ways:
            return None
        return self._scribe.root(op, node) if self._scribe else node

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        rule = self.rule(op)
        return ((None, push(op, rule, None, frame.parent)),) if rule else ()

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        rule = self.rule(op)
        return rule.ending(op, None, None) if rule else TOO_LONG


def read_arguments(
    op: Operation, notation: Notation | None, node: Node | None, text: str, at: int, decoder: json.JSONDecoder
) -> Found:
    """Only a notation needs the node."""
    if notation is None or node is None:
        found: tuple[Any, int] = decoder.raw_decode(text, at)
        return found
    return Reader(op, text, decoder).object(notation, node, at)
