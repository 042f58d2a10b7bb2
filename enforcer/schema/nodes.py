"""A node is the rule for one JSON value that must meet some schemas. Nodes are made when they are first needed."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from enforcer.automata import terms
from enforcer.automata.charsets import CharSet
from enforcer.automata.lexeme import TOO_LONG, Lexeme, joined
from enforcer.automata.literals import Literals, Strings
from enforcer.automata.rules import Frame, Push, Rule, Thread
from enforcer.automata.text import RAW, Text
from enforcer.caches import SHARED, Pool
from enforcer.schema.algebra import Algebra, Conjunction, conjunction, possible_kinds
from enforcer.schema.array_rule import ArrayRule
from enforcer.schema.examples import Examples, distinct_scalars, obviously_has_value
from enforcer.schema.joints import BARE, OPENERS, Joint, joint
from enforcer.schema.object_rule import ObjectRule
from enforcer.schema.scalar_shapes import StringShape
from enforcer.schema.spelling import Alphabet, bare_spellings
from enforcer.schema.subschema import NO_VALUE, Subschema
from enforcer.schema.values import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING, Value

# A schema with only these keywords has no subschemas, and its values are hashable.
_LEAF_KEYWORDS = frozenset(
    {"type", "format", "pattern", "minLength", "maxLength", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
)


class Style(NamedTuple):
    key_order: str
    extra_keys: str
    whitespace: str


class Nodes:
    """All the nodes of one compiled schema. It takes those of leaf schemas from `shared`, if that is given."""

    def __init__(self, style: Style, alphabet: Alphabet, pool: Pool, shared: "Nodes | None" = None) -> None:
        self.style, self.alphabet, self.pool, self._shared = style, alphabet, pool, shared
        self.algebra = Algebra(pool)
        self.examples = Examples(pool)
        self._nodes: dict[Hashable, Node] = {}
        self.writable_kinds = alphabet.writable_kinds(style.whitespace == "spaced")

    def node(self, schemas: Sequence[Subschema]) -> "Node":
        shared = self._shared
        if shared and len(schemas) == 1 and _LEAF_KEYWORDS.issuperset(schemas[0].keywords):
            return shared._leaf(schemas[0].keywords)  # the usual case, taken quickly
        key = conjunction(schemas)
        if shared and len(key) <= 1:
            keywords = key[0].keywords if key else {}
            if _LEAF_KEYWORDS.issuperset(keywords):
                return shared._leaf(keywords)
        return self._nodes.get(key) or self.pool.keep(self._nodes, key, Node(self, key), 1500)

    def _leaf(self, keywords: dict[str, Any]) -> "Node":
        key = tuple(keywords.items())
        found = self._nodes.get(key)
        if found is None:
            node = Node(self, conjunction([Subschema(keywords)]))
            found = self.pool.keep(self._nodes, key, node, 3000 + len(keywords.get("pattern", "")))
        return found

    def has_value(self, schemas: Sequence[Subschema]) -> bool:
        if len(schemas) <= 1 and self.alphabet.can_write_any_json:
            if not schemas or schemas[0].obvious or obviously_has_value(schemas[0]):
                return True
            if schemas[0] is NO_VALUE:
                return False
        node = self.node(schemas)
        if node.kinds & STRING and node.lexemes(STRING):  # spares finding a pattern's shortest word
            return True
        return node.example() is not None

    def string_lexeme(self, shape: StringShape) -> Any:
        if not self.alphabet.can_escape:
            ordinary = self.alphabet.spellable - CharSet.of_ranges([(0, 31), (34, 34), (92, 92)])
            shape = shape.but(term=terms.both([shape.term, terms.repeat(terms.chars(ordinary), 0)]))
        return shape.lexeme()


_SHARED_NODES: dict[tuple[Style, Alphabet], Nodes] = {}


def shared_nodes(style: Style, alphabet: Alphabet) -> Nodes:
    """Most values are leaves such as `{"type": "string"}`, and the same few come up in every schema."""
    key = (style, alphabet)
    return _SHARED_NODES.get(key) or SHARED.keep(_SHARED_NODES, key, Nodes(style, alphabet, SHARED), 2000)


class Node(Rule):
    __slots__ = (
        "_colon",
        "_containers",
        "_lexemes",
        "_openings",
        "_scalars",
        "best",
        "is_shared",
        "is_solved",
        "kinds",
        "nodes",
        "schemas",
    )

    def __init__(self, nodes: Nodes, schemas: Conjunction) -> None:
        self.nodes, self.schemas = nodes, schemas
        self.kinds = possible_kinds(schemas) & nodes.writable_kinds
        self.best: bytes | None = None  # the shortest value known
        self.is_solved = False
        self.is_shared = nodes.pool is SHARED
        self._lexemes: dict[int, list[Lexeme]] = {}
        self._containers: dict[int, list[Any]] = {}
        self._scalars: tuple[list[tuple[bytes, Value]], Iterator[tuple[bytes, Value]]] | None = None
        self._openings: dict[int, list[Any]] | None = None
        self._colon: Joint | None = None

    def example(self) -> bytes | None:
        """The shortest value, or None if there is none."""
        return self.best if self.is_solved else self.nodes.examples.of(self)

    def shapes(self, kind: int) -> list[Any]:
        if not self.kinds & kind:
            return []
        if kind < ARRAY:
            return self.nodes.algebra.shapes(self.schemas, kind)
        if kind not in self._containers:
            self._containers[kind] = self.nodes.algebra.shapes(self.schemas, kind)
            self.nodes.pool.used += 1500 * len(self._containers[kind])
        return self._containers[kind]

    def lexemes(self, tag: int) -> list[Lexeme]:
        """For a string after its opening quote, or for a number or a word."""
        if tag in self._lexemes:
            return self._lexemes[tag]
        found: list[Any] = []
        listed: list[bytes] = []
        for kind in (STRING,) if tag == STRING else (NULL, BOOLEAN, NUMBER):
            for shape in self.shapes(kind):
                if shape.only is None and kind == STRING:
                    found.append(self.nodes.string_lexeme(shape))
                elif shape.only is None:
                    term = shape.numbers.term()
                    found.append(None if term is terms.NOTHING else Text(term, RAW))
                elif kind == STRING:
                    listed += [form for text in shape.listed() for form in self.nodes.alphabet.spellings(text)]
                else:
                    whole = kind == NUMBER and shape.numbers.whole
                    listed += [form for payload in shape.listed() for form in bare_spellings(kind, payload, whole)]
        if listed:
            found.append((Strings if tag == STRING else Literals).of(set(listed)))
            self.nodes.pool.used += len(found[-1].blob)
        self._lexemes[tag] = list(dict.fromkeys(filter(None, found)))
        return self._lexemes[tag]

    def scalars(self) -> Iterator[tuple[bytes, Value]]:
        """Its distinct strings, numbers and words, shortest first."""
        if self._scalars is None:
            self._scalars = [], distinct_scalars(self.lexemes(STRING), self.lexemes(BARE))
        known, more = self._scalars
        for index in itertools.count():
            if index == len(known):
                self._scalars = None  # a generator that an error has stopped must not pass for a finished one
                known += itertools.islice(more, 1)
                self._scalars = known, more
                if index == len(known):
                    return
                self.nodes.pool.used += 300 + 2 * len(known[index][0])
            yield known[index]

    def has_plenty(self) -> bool:
        """Whether it has more scalar values than any output could use up."""
        return any(shape.is_plentiful() for kind in (NUMBER, STRING) for shape in self.shapes(kind))

    def rules(self, kind: int) -> list[ArrayRule | ObjectRule]:
        """New rules each time: one that is made while examples are being found may hold a guess."""
        return [(ArrayRule if kind == ARRAY else ObjectRule)(shape, self.nodes) for shape in self.shapes(kind)]

    def shortest(self) -> bytes | None:
        """Given the examples of other nodes."""
        found: list[bytes] = []
        for tag, opener in reversed(OPENERS.items()):
            if self.kinds & tag and not (found and min(map(len, found)) <= 2):
                ways = self.rules(tag) if tag >= ARRAY else self.lexemes(tag)
                found += [joined((opener, text)) for text in _texts(tag, ways)]
        return min(found, key=len, default=None)

    def openings(self) -> dict[int, list[Any]]:
        """By the tag of the joint before it, the lexemes or rules that can give a value."""
        if self._openings is None:
            found = {}
            for tag in OPENERS:
                if self.kinds & tag:
                    ways = [rule for rule in self.rules(tag) if rule.has_value()] if tag >= ARRAY else self.lexemes(tag)
                    if ways:
                        found[tag] = ways
            self._openings = found
        return self._openings

    def after_key(self, parent: Frame, push: Push) -> tuple[Thread]:
        """The thread for a colon and then a value."""
        if self._colon is None:
            self._colon = joint(self.nodes.style.whitespace, b":", sum(self.openings()), b"")
        return ((self._colon, push(self, None, parent)),)

    def open(self, tag: int, parent: Frame, push: Push) -> list[Thread]:
        """The threads for a value that a joint has opened."""
        threads: list[Thread] = []
        for way in (self._openings or self.openings()).get(tag, ()):
            threads += ((way, parent),) if tag < ARRAY else way.resume(push(way, way.start, parent), None, push)
        return threads

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        if tag is not None:
            return self.open(tag, frame.parent, push)
        first = joint("compact", b"", sum(self.openings()), b"")  # the root has no whitespace around it
        return [*[(first, frame)] * bool(first.moves), *self.open(BARE, frame.parent, push)]

    def ending(self, position: Any, tag: Any) -> bytes:
        if tag is None:
            return self.example() or TOO_LONG
        return min(_texts(tag, self.openings().get(tag, [])), key=len, default=TOO_LONG)

    def reach(self, position: Any) -> int:
        return max(len(self.ending(None, tag)) for tag in self.openings())

    def is_plentiful(self) -> bool:
        """Whether each kind of value that it opens has more values than any output could use up."""
        for tag in self.openings():
            if tag == OBJECT:
                plentiful = self.nodes.algebra.plentiful_keys
                if not any(rule.frees_any_of(plentiful(rule.shape)[:1]) for rule in self.openings()[tag]):
                    return False
            elif tag == ARRAY or not any(shape.is_plentiful() for shape in self.shapes(tag & ~(NULL | BOOLEAN))):
                return False
        return True


def _texts(tag: int, ways: list[Any]) -> list[bytes]:
    """The shortest text of each way that has one, after the opening byte."""
    if tag >= ARRAY:
        return [text for rule in ways if (text := rule.shortest()) is not None]
    return [ends[0][0] if (ends := lexeme.endings()) else TOO_LONG for lexeme in ways]
