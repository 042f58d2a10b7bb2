"""A node is the rule for one JSON value that must meet some schemas. Nodes are made when they are first needed."""

# mypyc: machine

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple, final

from enforcer.engine.budget.endings import TOO_LONG, Finishable, Outlined, first_ending, joined
from enforcer.engine.kinds import ARRAY, BARE, BOOLEAN, CONTAINERS, NULL, NUMBER, STRING
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Lexeme
from enforcer.engine.lexemes.literals import Literals, Strings
from enforcer.engine.lexemes.punctuation import OPENERS, Punctuation, punctuation
from enforcer.engine.lexemes.text import ANY_PLAIN_STRING, ANY_STRING, RAW, Text
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.regular import terms
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import OwnedTable, remembered
from enforcer.languages.schema.algebra.numbers import term_of
from enforcer.languages.schema.algebra.reduction import Algebra, Conjunction, Cuts, conjunction, possible_kinds
from enforcer.languages.schema.algebra.scalar_shapes import StringShape
from enforcer.languages.schema.nodes.examples import distinct_scalars, example, obviously_has_value
from enforcer.languages.schema.nodes.spelling import Alphabet, bare_spellings
from enforcer.languages.schema.read.subschema import NO_VALUE, Subschema
from enforcer.languages.schema.read.values import Value

# A schema with only these keywords has no subschemas, and its values are hashable.
_LEAF_KEYWORDS: Final = frozenset(
    {"type", "format", "pattern", "minLength", "maxLength", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
)
# Unique items are compared, and matched, by recursion. A container this deep in one can only be its shortest value.
DEEPEST_ITEM: Final = 100
_DEEPEST_LEAF: Final = 16  # a leaf's part of a mask is shared, so it must be out of a token's reach of that limit


class Style(NamedTuple):
    key_order: str
    extra_keys: str
    whitespace: str
    plain_ascii: bool = False  # in all strings and keys

    @property
    def space(self) -> bytes:
        """The whitespace that must follow a comma or a colon."""
        return b" " if self.whitespace == "spaced" else b""


class Container(Outlined):
    """The rule for the arrays or the objects of one shape, from just after the opening bracket."""

    def start(self, op: Operation) -> Hashable:
        raise NotImplementedError

    def has_value(self, op: Operation) -> bool:
        raise NotImplementedError

    def shortest(self, op: Operation) -> bytes | None:
        raise NotImplementedError

    def is_plentiful(self, op: Operation) -> bool:
        """Whether it surely has more values than any output could use up."""
        return False


@final
class Nodes:
    """Makes the nodes of one schema, or the leaves that all of a vocabulary's schemas share.

    It is given the rule for each kind of container, since those rules are built on nodes.
    """

    def __init__(
        self,
        style: Style,
        alphabet: Alphabet,
        containers: Mapping[int, Callable[[Operation, Any, "Nodes"], Container]],
        *,
        leaves: "Nodes | None" = None,
        is_shared: bool = False,
    ) -> None:
        self.style, self.alphabet, self.containers = style, alphabet, containers
        self.is_shared, self._leaves = is_shared, leaves
        self.cuts: Cuts = set()
        self.any_string = ANY_PLAIN_STRING if style.plain_ascii and alphabet.can_write_any_json else ANY_STRING
        self.writable_kinds = alphabet.writable_kinds(style.whitespace == "spaced")

    def algebra(self, op: Operation) -> Algebra:
        return Algebra(op, self.cuts, self.is_shared)

    def node(self, op: Operation, schemas: Sequence[Subschema]) -> "Node":
        leaves = self._leaves
        if leaves and len(schemas) == 1 and _LEAF_KEYWORDS.issuperset(schemas[0].keywords):
            return leaves._leaf(op, schemas[0].keywords)  # the usual case, taken quickly
        key = conjunction(schemas)
        if leaves and len(key) <= 1:
            keywords = key[0].keywords if key else {}
            if _LEAF_KEYWORDS.issuperset(keywords):
                return leaves._leaf(op, keywords)
        return self._node(op, key)

    def _node(self, op: Operation, schemas: Conjunction) -> "Node":
        table = _NODES.of(self.is_shared)
        return table.get(op, (self, schemas)) or table.keep(op, (self, schemas), Node(self, schemas))

    def _leaf(self, op: Operation, keywords: dict[str, Any]) -> "Node":
        table, key = _LEAVES.of(self.is_shared), (self, tuple(keywords.items()))
        return table.get(op, key) or table.keep(op, key, Node(self, conjunction([Subschema(dict(keywords))])))

    def has_value(self, op: Operation, schemas: Sequence[Subschema]) -> bool:
        if len(schemas) <= 1 and self.alphabet.is_unlimited:
            if not schemas or schemas[0].obvious or obviously_has_value(schemas[0]):
                return True
            if schemas[0] is NO_VALUE:
                return False
        node = self.node(op, schemas)
        if node.kinds & STRING and node.lexemes(op, STRING):  # spares finding a pattern's shortest word
            return True
        return node.example(op) is not None

    def string_lexeme(self, op: Operation, shape: StringShape) -> Any:
        if not self.alphabet.is_unlimited:
            shape = shape.but(term=terms.both(op, [shape.term, self.alphabet.strings(op)]))
        # A vocabulary that lacks some printable character needs its escape.
        is_plain = (shape.is_plain or self.style.plain_ascii) and self.alphabet.can_write_any_json
        return (shape if is_plain == shape.is_plain else shape.but(is_plain=is_plain)).lexeme(op)


@final
class Openings:
    def __init__(self, ways: dict[int, list[Any]], kinds: int, colon: Punctuation) -> None:
        self.ways = ways  # by the tag of the punctuation before a value, the lexemes or rules that can give one
        self.kinds = kinds  # all those tags
        self.colon = colon  # from a key to the value


_NODES: Final = OwnedTable[tuple[Nodes, Conjunction], "Node"](200)
_LEAVES: Final = OwnedTable[tuple[Nodes, tuple[tuple[str, Any], ...]], "Node"]()
_OPENINGS: Final = OwnedTable["Node", Openings](0)
_SCALARS: Final = OwnedTable[tuple["Node", int], list[tuple[bytes, Value]]]()


@final
class Node(Finishable):
    def __init__(self, nodes: Nodes, schemas: Conjunction) -> None:
        self.nodes, self.schemas = nodes, schemas
        self.kinds = possible_kinds(schemas) & nodes.writable_kinds
        self.is_leaf = self.is_shared = nodes.is_shared

    def example(self, op: Operation) -> bytes | None:
        return example(op, self)

    def shapes(self, op: Operation, kind: int) -> list[Any]:
        if not self.kinds & kind:
            return []
        return self.nodes.algebra(op).shapes(self.schemas, kind) if kind < ARRAY else self._containers(op, kind)

    @remembered(lambda _, shapes: sum([600 + 100 * len(shape.layers) for shape in shapes]))
    def _containers(self, op: Operation, kind: int) -> list[Any]:
        return self.nodes.algebra(op).shapes(self.schemas, kind)

    @remembered(lambda _, found: 80 + sum([lexeme.nbytes for lexeme in found]))
    def lexemes(self, op: Operation, tag: int) -> list[Lexeme]:
        """The lexemes for a string after its opening quote, or for a number or a word."""
        found: list[Any] = []
        listed: list[bytes] = []
        for kind in (STRING,) if tag == STRING else (NULL, BOOLEAN, NUMBER):
            for shape in self.shapes(op, kind):
                if shape.only is None and kind == STRING:
                    found.append(self.nodes.string_lexeme(op, shape))
                elif shape.only is None:
                    term = term_of(op, shape.numbers)
                    found.append(None if term is terms.NOTHING else Text(term, RAW))
                elif kind == STRING:
                    listed += [form for text in shape.listed(op) for form in self.nodes.alphabet.spellings(text)]
                else:
                    whole = kind == NUMBER and shape.numbers.whole
                    listed += [form for payload in shape.listed(op) for form in bare_spellings(kind, payload, whole)]
        if listed:
            found.append((Strings if tag == STRING else Literals).of(set(listed)))
        return list(dict.fromkeys(filter(None, found)))

    def scalars(self, op: Operation) -> Iterator[tuple[bytes, Value]]:
        """Its distinct strings, numbers and words, shortest first."""
        table, count = _SCALARS.of(self.is_shared), 0  # in batches, by the count before each
        rest: Iterator[tuple[bytes, Value]] | None = None
        while True:
            batch = table.entries(op).get((self, count))
            if batch is None:
                if rest is None:
                    every = distinct_scalars(op, self.lexemes(op, STRING), self.lexemes(op, BARE))
                    rest = itertools.islice(every, count, None)
                batch = table.keep(op, (self, count), list(itertools.islice(rest, count // 2 + 2)))
            else:
                rest = None
            yield from batch
            if len(batch) < count // 2 + 2:
                return
            count += len(batch)

    def has_plenty(self, op: Operation) -> bool:
        """Whether it has more scalar values than any output could use up."""
        return any(shape.is_plentiful(op) for kind in (NUMBER, STRING) for shape in self.shapes(op, kind))

    def rules(self, op: Operation, kind: int) -> list[Container]:
        """Make its containers' rules, afresh: one that is made while examples are being found may hold a guess."""
        return [self.nodes.containers[kind](op, shape, self.nodes) for shape in self.shapes(op, kind)]

    def shortest(self, op: Operation) -> bytes | None:
        """Its shortest value, given the examples of other nodes."""
        found: list[bytes] = []
        for tag, opener in reversed(OPENERS.items()):
            if self.kinds & tag and not (found and min(map(len, found)) <= 2):
                ways: list[Any] = self.rules(op, tag) if tag >= ARRAY else self.lexemes(op, tag)
                found += [joined((opener, text)) for text in _texts(op, tag, ways)]
        return min(found, key=len, default=None)

    def openings(self, op: Operation) -> Openings:
        table = _OPENINGS.of(self.is_shared)
        found = table.get(op, self)
        if found is None:
            op.descend()
            try:
                found = self._find_openings(op)
            finally:
                op.ascend()
            found = table.keep_sized(op, self, found, 500 * sum([len(ways) for ways in found.ways.values()]))
        return found

    def _find_openings(self, op: Operation) -> Openings:
        found: dict[int, list[Any]] = {}
        kinds = 0
        for tag in OPENERS:
            if self.kinds & tag:
                ways: list[Any] = (
                    [rule for rule in self.rules(op, tag) if rule.has_value(op)]
                    if tag >= ARRAY
                    else self.lexemes(op, tag)
                )
                if ways:
                    found[tag] = ways
                    kinds |= tag
        return Openings(found, kinds, punctuation(self.nodes.style.whitespace, b":", kinds, b""))

    def after_key(self, op: Operation, parent: Frame) -> Sequence[Thread]:
        """The thread for a colon and then a value."""
        node = self._as_inner_node(op) if parent.depth > _DEEPEST_LEAF and self.is_leaf else self
        return ((node.openings(op).colon, push(op, node, None, parent)),)

    @remembered(200)
    def _as_inner_node(self, op: Operation) -> "Node":
        twin = Node(self.nodes, self.schemas)
        twin.is_leaf = False
        return twin

    def open(self, op: Operation, tag: int, parent: Frame) -> list[Thread]:
        """The threads for a value that a punctuation lexeme has opened."""
        threads: list[Thread] = []
        for way in self.openings(op).ways.get(tag, ()):
            if not tag & CONTAINERS:
                threads.append((way, parent))
                continue
            rule: Container = way
            if parent.depth > DEEPEST_ITEM and len(text := rule.shortest(op) or TOO_LONG) <= LONGEST_ENDING:
                threads.append((Literals.of([text]), parent))
            else:
                threads += rule.resume(op, push(op, rule, rule.start(op), parent), None)
        return threads

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if tag is not None:
            return self.open(op, tag, frame.parent)
        first = punctuation("compact", b"", self.openings(op).kinds, b"")  # the root has no whitespace around it
        bare = self.open(op, BARE, frame.parent)
        return [(first, frame), *bare] if first.moves else bare

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        if tag is None:
            return self.example(op) or TOO_LONG
        return min(_texts(op, tag, self.openings(op).ways.get(tag, [])), key=len, default=TOO_LONG)

    def reach(self, op: Operation, position: Any) -> int:
        return max(len(self.ending(op, None, tag)) for tag in self.openings(op).ways)

    def is_plentiful(self, op: Operation) -> bool:
        """Whether each kind of value that it opens has more values than any output could use up."""
        return all(
            any(way.is_plentiful(op) for way in (ways if tag >= ARRAY else self.shapes(op, tag & ~(NULL | BOOLEAN))))
            for tag, ways in self.openings(op).ways.items()
        )


def _texts(op: Operation, tag: int, ways: list[Any]) -> list[bytes]:
    """The shortest text of each way that has one, after the opening byte."""
    if tag >= ARRAY:
        return [text for rule in ways if (text := rule.shortest(op)) is not None]
    return [first_ending(op, lexeme) for lexeme in ways]
