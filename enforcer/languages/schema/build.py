"""From a checked document to the rule for its root, or to the reason why there is none."""

# mypyc: schema

from collections.abc import Callable, Mapping
from typing import Final

from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ALL_KINDS, ARRAY, OBJECT, STRING
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.runtime.tables import shared
from enforcer.languages.schema.algebra.object_shapes import ObjectShape
from enforcer.languages.schema.explain import narrowed_negation
from enforcer.languages.schema.nodes.node import Container, Node, Nodes, Style
from enforcer.languages.schema.nodes.spelling import Alphabet
from enforcer.languages.schema.read.document import Document
from enforcer.languages.schema.read.subschema import ANYTHING, NO_VALUE, Subschema, kinds_of
from enforcer.languages.schema.rules.array_rule import ArrayRule
from enforcer.languages.schema.rules.object_endings import FinishableObjectRule

_CONTAINERS: Final[Mapping[int, Callable[..., Container]]] = {ARRAY: ArrayRule, OBJECT: FinishableObjectRule}


def root_rule(
    op: Operation, document: Document, style: Style, alphabet: Alphabet, kinds: int, *, shares_leaves: bool = True
) -> Node:
    nodes = nodes_for(op, style, alphabet, shares_leaves=shares_leaves)
    if not alphabet.can_write_any_json:
        _check_spelling(document, nodes)
    root = nodes.node(op, [document.root, ANYTHING if kinds == ALL_KINDS else Subschema({"type": kinds})])
    if root.openings(op).kinds:
        return root
    if not shares_leaves:
        raise ConstraintError(_why_unsatisfiable(op, document, root))
    with Operation(ConstraintStore(op.store.limits, op.store.shared)) as afresh:  # a shared node has no place to blame
        return root_rule(afresh, document, style, alphabet, kinds, shares_leaves=False)


def nodes_for(op: Operation, style: Style, alphabet: Alphabet, *, shares_leaves: bool = True) -> Nodes:
    return Nodes(style, alphabet, _CONTAINERS, leaves=_leaves(op, style, alphabet) if shares_leaves else None)


@shared()
def _leaves(op: Operation, style: Style, alphabet: Alphabet) -> Nodes:
    """The nodes that all schemas share, for common leaves such as `{"type": "string"}`."""
    return Nodes(style, alphabet, _CONTAINERS, is_shared=True)


def _check_spelling(document: Document, nodes: Nodes) -> None:
    """Refuse a schema that needs one of JSON's characters which the vocabulary lacks."""
    alphabet = nodes.alphabet
    for schema in dict.fromkeys([document.root, *[entry[0] for entry in document.subschemas]]):
        kinds, keywords = kinds_of(schema), schema.keywords
        if kinds == ALL_KINDS and schema is not document.root:
            continue
        missing = alphabet.missing_syntax(kinds, nodes.style.whitespace == "spaced")
        texts = [text for name in ("enum", "const") for text in keywords.get(name, {}).get(STRING, ())]
        for text in (*texts, *keywords.get("properties", ())):
            if not alphabet.spellings(text):
                missing = missing or alphabet.missing(text) or "\\"
        if missing:
            raise ConstraintError(f"{schema.pointer()}: the tokenizer cannot spell {missing!r}, which this needs")


def _why_unsatisfiable(op: Operation, document: Document, node: Node) -> str:
    """Follows required members and items down to the schema that is to blame."""
    cuts, place, reason = node.nodes.cuts, "#", ""
    visited: set[Node] = set()
    while not reason:
        visited.add(node)
        written = [schema for schema in node.schemas if schema.place and schema.place[1]]
        place = written[0].pointer() if written else place
        inner = _empty_parts(op, node)
        if NO_VALUE in node.schemas:
            reason = "the schema is `false`"
        elif not inner:
            reason = f"no value meets {_listed(node.schemas)}"
        elif inner[0][1] in visited:
            reason = f"{inner[0][0]} is required, and nests without end"
        elif NO_VALUE in inner[0][1].schemas:
            reason = f"{inner[0][0]} is both required and forbidden"
        else:
            node = inner[0][1]
    if banned := node.nodes.alphabet.banned:
        reason += f", given that no string or key may hold {' or '.join(map(repr, banned))}"
    elif cuts:
        reason += ", among the combinations of branches that fit the limit"
    elif hard := narrowed_negation(document):
        reason += f", given that a value cannot fail a subschema by `{hard}` alone"
    return f"{place}: unsatisfiable: {reason}"


def _empty_parts(op: Operation, node: Node) -> list[tuple[str, Node]]:
    shapes = node.shapes(op, OBJECT) + node.shapes(op, ARRAY)
    if len(shapes) != 1:
        return []
    shape, nodes = shapes[0], node.nodes
    if isinstance(shape, ObjectShape):
        parts = [(f"the key {key!r}", nodes.node(op, shape.schemas_for(op, key))) for key in shape.required]
    else:
        count = min(shape.least, 1 + shape.prefix_length())
        parts = [(f"item {index}", nodes.node(op, shape.schemas_at(index))) for index in range(count)]
    return [(name, part) for name, part in parts if part.example(op) is None]


def _listed(schemas: tuple[Subschema, ...]) -> str:
    names = list(dict.fromkeys([f"`{name}`" for schema in schemas for name in schema.keywords]))
    return f"{', '.join(names[:-1])} and {names[-1]} together" if len(names) > 1 else "".join(names)
