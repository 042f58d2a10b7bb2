"""A tool's arguments: a schema's values, in JSON or in another notation."""

import json
from typing import Any

from enforcer.constraints.base import Build
from enforcer.constraints.json_schema import JsonSchema
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.lexemes.punctuation import LONGEST_WHITESPACE
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.notations import Notation
from enforcer.languages.schema.build import nodes_for
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.nodes.spelling import restricted
from enforcer.languages.schema.notation.reading import Found, Reader
from enforcer.languages.schema.notation.rules import alphabet_for, scribe_for


def arguments_rule(
    build: Build,
    schema: JsonSchema,
    notation: Notation | None,
    *,
    name: str,
    kinds: int,
    banned: tuple[str, ...] = (),
    longest_gap: int = LONGEST_WHITESPACE,
    is_read_by_host: bool = False,
) -> Finishable:
    """The rule for a schema's values. No string or key may hold what is `banned`. `name` opens explained pointers.

    A host's parser ends a value at its closing marker, even inside the quotes of a nested string.
    """
    op = build.op
    if notation or banned:
        build = build.but(alphabet=alphabet_for(op, build.alphabet, notation, banned))
    node = schema._rule(build, name, kinds)
    unstopped = None if is_read_by_host or banned else _unstopped
    rule = scribe_for(op, notation, build.markers, longest_gap, unstopped).root(op, node) if notation else node
    if rule is None:
        raise ConstraintError("#: unsatisfiable: the keys that it needs cannot be written in this notation")
    return rule


def _unstopped(op: Operation, node: Node) -> Node:
    alphabet = restricted(op, node.nodes.alphabet, (), node.nodes.alphabet.free_keys, True)
    return nodes_for(op, node.nodes.style, alphabet).node(op, node.schemas)


def read_arguments(
    op: Operation, notation: Notation | None, node: Node | None, text: str, at: int, decoder: json.JSONDecoder
) -> Found:
    """Read the arguments at an offset, and say where they end. Only a notation needs the node."""
    if notation is None or node is None:
        found: tuple[Any, int] = decoder.raw_decode(text, at)
        return found
    return Reader(op, text, decoder).object(notation, node, at)
