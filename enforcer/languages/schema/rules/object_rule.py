"""The rule that writes the objects of one shape.

A key waits for the leading keys before it, and undeclared keys stand after all the declared ones. Under the
schema's order a key also shuts out those before it. A key is offered only if the object can still be completed
after it.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from enforcer.engine.budget.endings import TOO_LONG, Outlined
from enforcer.engine.budget.outlines import Outline, chained
from enforcer.engine.kinds import STRING
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import Tag
from enforcer.engine.lexemes.literals import Strings
from enforcer.engine.lexemes.punctuation import CLOSE, Doubt, Punctuation, punctuation
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import Text
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.regular.search import matches
from enforcer.engine.regular.terms import EVERYTHING, UNBOUNDED, Term
from enforcer.engine.regular.wordsets import WordSet, with_word, word_set
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.languages.schema.algebra.object_shapes import ObjectShape
from enforcer.languages.schema.nodes.node import Container, Nodes
from enforcer.languages.schema.nodes.spelling import FreeKeys
from enforcer.languages.schema.read.values import last_value
from enforcer.languages.schema.rules.keys import KeyClass, Keys

Item = TypeVar("Item")
_AS_DIGITS, _AS_FLAGS = bytes.maketrans(b"\0\1", b"01"), bytes.maketrans(b"01", b"\0\1")


class Place(NamedTuple):
    """A position between members. Named keys are bits, in order."""

    open: int  # the named keys that may still come
    size: int = 0  # members so far, counted only as far as it matters
    wanted: int = 0  # a bit for each wanted member still owed
    taken: WordSet | None = None  # the names and the unnamed keys so far, once there is one of those
    is_unsure: bool = False  # in a mask: the last key is not known, and is missing from `taken`


def bits(mask: int) -> list[int]:
    return list(_selected(itertools.count(), mask))


def _mask(flags: Iterable[bool]) -> int:
    return int(b"0" + bytes(flags).translate(_AS_DIGITS)[::-1], 2)


def _selected(items: Iterable[Item], mask: int) -> Iterator[Item]:
    return itertools.compress(items, bin(mask)[:1:-1].encode().translate(_AS_FLAGS))


class _Layout(NamedTuple):
    """What a rule knows once it has looked at each named key's value."""

    spellings: list[list[bytes]]  # for each named key; none if it cannot be used
    index_of: dict[bytes, int]  # by spelling
    start: Place


_TAKEN = Table[tuple[WordSet, str], WordSet](lambda key, _: 3000 + len(key[1]), is_shared=False)


def _with_key(op: Operation, taken: WordSet, key: str) -> WordSet:
    return _TAKEN.entries(op).get((taken, key)) or _TAKEN.keep(op, (taken, key), with_word(taken, key))


class ObjectRule(Container):
    def __init__(self, op: Operation, shape: ObjectShape, nodes: Nodes, free_keys: FreeKeys | None = None) -> None:
        op.spend(300)
        self.shape, self.nodes, self.is_shared = shape, nodes, nodes.is_shared
        self.keys = Keys(op, shape, nodes, free_keys)
        self.names = list(self.keys.names)
        self.declared = len(shape.declared[0]) if len(shape.declared) == 1 else len(set().union(*shape.declared))
        self.required = _mask(map(set(shape.required).__contains__, self.names))
        order, declared = nodes.style.key_order, (1 << self.declared) - 1
        self.ordered = declared if order == "schema" else 0  # the keys that a later one shuts out
        self.leading = 0 if order == "any" else self.required & declared  # the keys that later ones wait for
        if order == "required" and shape.leading != shape.required:
            self.leading &= _mask(map(set(shape.leading).__contains__, self.names))
        self.comma, self.colon = b"," + nodes.style.space, b":" + nodes.style.space

    def _avoids_extras(self, op: Operation) -> bool:
        shape = self.shape
        silent = not shape.key_schemas and all(layer.rest is None for layer in shape.layers)
        if self.nodes.style.extra_keys == "allow" or not silent or not shape.declared:
            return False
        if not shape.least:
            return True
        return shape.least <= sum(self._is_possible(op, name) for name in self.names[: self.declared])

    def _is_possible(self, op: Operation, name: str) -> bool:
        return bool(self.keys.spellings(op, name)) and self.nodes.has_value(op, self.shape.schemas_for(op, name))

    @remembered(lambda _, found: 400 + 250 * len(found.spellings) + sum(map(len, found.index_of)))
    def _layout(self, op: Operation) -> _Layout:
        op.spend(20 * len(self.names))
        has_value, schemas_for = self.nodes.has_value, self.shape.schemas_for
        pairs = zip(self.names, self.keys.each_spelled(op), strict=True)
        found = [forms if has_value(op, schemas_for(op, name)) else [] for name, forms in pairs]
        if self._avoids_extras(op):
            for index in range(self.declared, len(found)):
                if not self.required >> index & 1:
                    found[index] = []
        index_of = {form: index for index, forms in enumerate(found) for form in forms}
        start = Place(_mask(map(bool, found)) | self.required, 0, (1 << len(self.shape.wanted)) - 1)
        return _Layout(found, index_of, start)

    @remembered(lambda _, found: 80 + 250 * len(found))
    def classes(self, op: Operation) -> list[KeyClass]:
        return self.keys.classes(op, patterns_only=self._avoids_extras(op))

    @remembered(lambda _, found: 200 + 100 * len(found))
    def _names_within(self, op: Operation, term: Term) -> WordSet:
        """The names that match a pattern. Only those few can be in the way of its keys."""
        return word_set(self.names if term is EVERYTHING else [name for name in self.names if matches(op, term, name)])

    def _named_keys(self, op: Operation, names: int) -> Strings:
        if names & names - 1:
            return self._several_keys(op, names)
        return Strings.of(self._started.spellings[names.bit_length() - 1], tagged=True)

    @remembered(lambda _, found: found.nbytes)
    def _several_keys(self, op: Operation, names: int) -> Strings:
        return Strings.of(itertools.chain.from_iterable(_selected(self._started.spellings, names)), tagged=True)

    def start(self, op: Operation) -> Place:
        self._started = self._layout(op)  # every position comes from here, so a step need not look it up
        return self._started.start

    def has_value(self, op: Operation) -> bool:
        if self.shape.wanted or self.shape.least or self.shape.most != UNBOUNDED:
            return self.shortest(op) is not None
        return all(self._is_possible(op, name) for name in self.shape.required)

    def is_plentiful(self, op: Operation) -> bool:
        names = self.nodes.algebra(op).plentiful_keys(self.shape)[:1]
        return self.shape.most == UNBOUNDED and any(
            self._layout(op).spellings[self.names.index(name)] for name in names
        )

    def _grown(self, place: Place) -> int:
        return place.size + (self.shape.most != UNBOUNDED or place.size < self.shape.least or not place.size)

    def after_name(self, place: Place, index: int) -> Place:
        bit = 1 << index
        passed = 2 * bit - 1 if bit & self.ordered else bit | self.ordered
        names, _, wanted, taken, is_unsure = place
        return tuple.__new__(Place, (names & ~passed, self._grown(place), wanted, taken, is_unsure))

    def after_unnamed(self, op: Operation, place: Place, key_class: KeyClass, key: str | None) -> Place:
        taken = place.taken if key is None else _with_key(op, self._taken(op, place), key)
        wanted = place.wanted & ~key_class.serves
        return Place(place.open & ~self.ordered, self._grown(place), wanted, taken, key is None)

    def _taken(self, op: Operation, place: Place) -> WordSet:
        return self._names_within(op, EVERYTHING) if place.taken is None else place.taken

    def _fresh(self, op: Operation, place: Place, key_class: KeyClass) -> Iterator[str]:
        return key_class.fresh(op, self._taken(op, place))

    def _fresh_count(self, op: Operation, place: Place, enough: int) -> int:
        """How many more unnamed keys there are, if that is less than `enough`."""
        count = 0
        for key_class in self.classes(op):
            if isinstance(text := key_class.text, Text) and text.term is EVERYTHING and not 0 <= text.most < 3:
                return enough
            if not key_class.serves:
                if key_class.is_endless(op):
                    return enough
                fresh = itertools.islice(self._fresh(op, place, key_class), min(enough - count, 1 << 30))
                count += sum(1 for _ in fresh)
        return count

    def next_keys(self, op: Operation, place: Place) -> tuple[int, list[tuple[int, Text | Distinct | Span]]]:
        """The named keys that may come next, and the classes of unnamed ones with their lexemes."""
        shape, owed = self.shape, place.open & self.required
        names, blocking = place.open, owed & self.leading
        if blocking:
            names &= 2 * (blocking & -blocking) - 1
        if shape.most == UNBOUNDED and shape.least <= 1 and (blocking or not self.classes(op)):
            return names, []
        is_full = 0 <= shape.most <= place.size + owed.bit_count() + place.wanted.bit_count()
        if is_full:
            names &= owed
        classes = []
        for number, key_class in enumerate(() if blocking else self.classes(op)):
            if key_class.serves & place.wanted if key_class.serves else not is_full:
                rivals = self._names_within(op, key_class.term) if place.taken is None else place.taken
                if lexeme := key_class.other_than(op, rivals):
                    classes.append((number, lexeme))
        if (short := shape.least - place.size) > 1:  # do not skip keys that are needed to make up the count
            short -= self._fresh_count(op, place, short)
            for index in bits(names):
                if self.after_name(place, index).open.bit_count() + 1 < short:
                    names &= ~(1 << index)
            if (place.open & ~self.ordered).bit_count() < short:
                classes = []
        return names, classes

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        place: Place = frame.position
        if tag is None:
            return ((self._punctuation(op, place), frame),)
        if type(tag) is bytes:
            index = self._started.index_of[tag]
            value = self.nodes.node(op, self.shape.schemas_for(op, self.names[index]))
            return value.after_key(op, push(op, self, self.after_name(place, index), frame.parent))
        if tag == CLOSE:
            return ((None, frame.parent),)
        if place.is_unsure:
            return ((Doubt(), frame),)
        names, classes = self.next_keys(op, place)
        threads: list[Thread] = [(self._named_keys(op, names), frame)] if names else []
        for number, lexeme in classes:
            unordered = tuple.__new__(Place, (place.open & ~self.ordered, *place[1:]))
            threads.append((lexeme, push(op, _UNNAMED_KEY, (self, unordered, number), frame.parent)))
        return threads

    def _punctuation(self, op: Operation, place: Place) -> Punctuation | Doubt:
        names, size, _, _, is_unsure = place
        lead, style = b"," if size else b"", self.nodes.style.whitespace
        if is_unsure and not self._is_roomy(op, place):
            return Doubt(punctuation(style, lead, STRING, b"}"))
        if not self.can_close(place):
            return punctuation(style, lead, STRING, b"")
        can_go_on = self.shape.most == UNBOUNDED and (names or self._takes_any_key(op))
        can_go_on = can_go_on or any(self.next_keys(op, place))
        return punctuation(style, lead, STRING if can_go_on else 0, b"}")

    def _takes_any_key(self, op: Operation) -> bool:
        classes = self.classes(op)
        return len(classes) == 1 and classes[0].text is self.nodes.any_string and not classes[0].serves

    def keys_ahead(self, place: Place) -> int:
        """The open keys that the schema names after all those written so far."""
        furthest = (self._started.start.open & ~place.open).bit_length()
        return place.open >> furthest << furthest

    def texts_of(self, keys: Strings, names: int) -> list[bytes]:
        """What is left of those of `keys` that are among `names`, in the schema's order."""
        indexed = [(self._started.index_of[(keys.read or b"") + text], text) for text in keys.texts()]
        return [text for index, text in sorted(indexed) if names >> index & 1]

    def can_close(self, place: Place) -> bool:
        return not (place.open & self.required or place.wanted or place.size < self.shape.least)

    def _is_roomy(self, op: Operation, place: Place) -> bool:
        """Whether an unnamed key is left, whichever the last one was."""
        return self._fresh_count(op, place, 2) == 2


class UnnamedKey(Outlined):
    """Goes on from a key that the schema does not name, and remembers it. A position is a rule, place and class."""

    reads_text = True

    def read(self, op: Operation, frame: Frame, backwards: Iterator[bytes]) -> Tag:
        key: str = last_value(backwards)[1]
        return key

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        rule, place, number = cast("tuple[ObjectRule, Any, int]", frame.position)
        key_class = rule.classes(op)[number]
        after = push(op, rule, rule.after_unnamed(op, place, key_class, tag), frame.parent)
        return rule.nodes.node(op, key_class.schemas).after_key(op, after)

    def outline(self, op: Operation, position: Any, tag: Any) -> Outline:
        rule, place, number = position
        key_class = rule.classes(op)[number]
        value = rule.nodes.node(op, key_class.schemas).example(op) or TOO_LONG
        rest = rule.outline(op, rule.after_unnamed(op, place, key_class, None), None)
        return chained((rule.colon + value,), rest)


_UNNAMED_KEY = UnnamedKey()
