"""The rule that writes the objects of one shape.

A key waits for the leading keys before it, and undeclared keys stand after all the declared ones. Under the
schema's order a key also shuts out those before it. A key is offered only if the object can still be completed
after it.
"""

# mypyc: machine

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Final, cast, final

from enforcer.engine.budget.endings import TOO_LONG, Outlined
from enforcer.engine.budget.outlines import Outline, chained
from enforcer.engine.kinds import STRING
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import Tag
from enforcer.engine.lexemes.literals import Strings, blob_of
from enforcer.engine.lexemes.punctuation import CLOSE, Doubt, Punctuation, punctuation
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import Text
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.regular.search import matches
from enforcer.engine.regular.terms import EVERYTHING, UNBOUNDED, Term
from enforcer.engine.regular.wordsets import WordSet, with_word, word_set
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.languages.schema.algebra.object_shapes import ObjectShape
from enforcer.languages.schema.nodes.node import Container, Node, Nodes
from enforcer.languages.schema.nodes.spelling import FreeKeys
from enforcer.languages.schema.read.values import last_value
from enforcer.languages.schema.rules.keys import KeyClass, Keys

_PRIME: Final = 1_000_000_007  # Python's own modulus is one less than a power of two, so runs of bits would collide


@final
@mypyc_attr(acyclic=True)
class Place:
    """A position between members. Named keys are bits, in order."""

    def __init__(
        self, names: int, size: int = 0, wanted: int = 0, taken: WordSet | None = None, is_unsure: bool = False
    ) -> None:
        self.open = names  # the named keys that may still come
        self.size = size  # members so far, counted only as far as it matters
        self.wanted = wanted  # a bit for each wanted member still owed
        self.taken = taken  # the names and the unnamed keys so far, once there is one of those
        self.is_unsure = is_unsure  # in a mask: the last key is not known, and is missing from `taken`

    def __hash__(self) -> int:
        taken = 0 if self.taken is None else hash(self.taken) % _PRIME
        return (self.open % _PRIME << 1) + int(self.is_unsure) + (self.size << 20) + self.wanted % _PRIME + taken

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Place) or self.open != other.open or self.size != other.size:
            return False
        is_alike = self.wanted == other.wanted and self.is_unsure == other.is_unsure
        return is_alike and (self.taken is other.taken or self.taken == other.taken)


def bits(mask: int) -> list[int]:
    digits = _digits(mask)
    return [index for index in range(len(digits)) if digits[index] == 0x31]


def _digits(mask: int) -> bytes:
    """The bits as ASCII digits, the lowest first. Shifting a long mask for each would take quadratic time."""
    return bin(mask)[:1:-1].encode()


def _mask(flags: list[bool]) -> int:
    if len(flags) > 60:
        return int("".join(["1" if flag else "0" for flag in reversed(flags)]), 2)
    mask = 0
    for flag in reversed(flags):
        mask = 2 * mask + int(flag)
    return mask


@final
class _Layout:
    """What a rule knows once it has looked at each named key's value."""

    def __init__(self, spellings: list[list[bytes]], start: Place) -> None:
        self.spellings = spellings  # for each named key; none if it cannot be used
        self.index_of = {form: index for index, forms in enumerate(spellings) for form in forms}
        self.start = start
        self.values: list[Node | None] = [None] * len(spellings)  # each key's, once it has been needed
        self._sorted: list[tuple[bytes, int]] = []  # `index_of`, once a set of several keys has been needed

    def keys(self, names: int) -> Strings:
        """The lexeme for some named keys."""
        if names & names - 1:
            self._sorted = self._sorted or sorted(self.index_of.items())
            digits = _digits(names)
            forms = [form for form, index in self._sorted if index < len(digits) and digits[index] == 0x31]
        else:
            forms = self.spellings[names.bit_length() - 1]
            forms = forms if len(forms) == 1 else sorted(forms)
        return Strings(blob_of(forms), b"")


_TAKEN: Final = Table[tuple[WordSet, str], WordSet](lambda key, _: 3000 + len(key[1]), is_shared=False)


def _with_key(op: Operation, taken: WordSet, key: str) -> WordSet:
    return _TAKEN.entries(op).get((taken, key)) or _TAKEN.keep(op, (taken, key), with_word(taken, key))


class ObjectRule(Container):
    def __init__(self, op: Operation, shape: ObjectShape, nodes: Nodes, free_keys: FreeKeys | None = None) -> None:
        op.spend(300)
        self.shape, self.nodes, self.is_shared = shape, nodes, nodes.is_shared
        self.keys = Keys(op, shape, nodes, free_keys)
        self.names = list(self.keys.names)
        self.declared = len(shape.declared[0]) if len(shape.declared) == 1 else len(set().union(*shape.declared))
        self.required = self._among(shape.required)
        order, declared = nodes.style.key_order, (1 << self.declared) - 1
        self.ordered = declared if order == "schema" else 0  # the keys that a later one shuts out
        self.leading = 0 if order == "any" else self.required & declared  # the keys that later ones wait for
        if order == "required" and shape.leading != shape.required:
            self.leading &= self._among(shape.leading)
        self.comma, self.colon = b"," + nodes.style.space, b":" + nodes.style.space
        self._whitespace = nodes.style.whitespace
        # What it has worked out so far. These lead to no other rule, so they go when it does.
        self._known_layout: _Layout | None = None
        self._classes: list[KeyClass] | None = None
        self._all_names: WordSet | None = None

    def _among(self, names: tuple[str, ...]) -> int:
        listed = set(names)
        return _mask([name in listed for name in self.names]) if listed else 0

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

    def _layout(self, op: Operation) -> _Layout:
        if self._known_layout is None:
            self._known_layout = layout = self._find_layout(op)
            op.hold(400 + sum([300 + len(form) for form in layout.index_of]), self.is_shared)
        return self._known_layout

    def _find_layout(self, op: Operation) -> _Layout:
        op.spend(20 * len(self.names))
        found = self.keys.each_spelled(op)
        for index, name in enumerate(self.names):
            if not self.nodes.has_value(op, self.shape.schemas_for(op, name)):
                found[index] = []
        if self._avoids_extras(op):
            for index in range(self.declared, len(found)):
                if not self.required >> index & 1:
                    found[index] = []
        usable = _mask([len(forms) > 0 for forms in found])
        return _Layout(found, Place(usable | self.required, 0, (1 << len(self.shape.wanted)) - 1))

    def classes(self, op: Operation) -> list[KeyClass]:
        if self._classes is None:
            self._classes = self.keys.classes(op, patterns_only=self._avoids_extras(op))
            op.hold(250 * len(self._classes), self.is_shared)
        return self._classes

    def _names_within(self, op: Operation, term: Term) -> WordSet:
        """The names that match a pattern. Only those few can be in the way of its keys."""
        if term is not EVERYTHING:
            return self._names_matching(op, term)
        if self._all_names is None:
            self._all_names = word_set(self.names)
            op.hold(200 + 100 * len(self.names), self.is_shared)
        return self._all_names

    @remembered(lambda _, found: 200 + 100 * len(found))
    def _names_matching(self, op: Operation, term: Term) -> WordSet:
        return word_set([name for name in self.names if matches(op, term, name)])

    def _value(self, op: Operation, index: int) -> Node:
        values = self._layout(op).values
        node = values[index]
        if node is None:
            node = values[index] = self.nodes.node(op, self.shape.schemas_for(op, self.names[index]))
        return node

    def start(self, op: Operation) -> Place:
        return self._layout(op).start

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
        return place.size + int(self.shape.most != UNBOUNDED or place.size < self.shape.least or not place.size)

    def after_name(self, place: Place, index: int) -> Place:
        bit = 1 << index
        passed = 2 * bit - 1 if bit & self.ordered else bit | self.ordered
        return Place(place.open & ~passed, self._grown(place), place.wanted, place.taken, place.is_unsure)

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
        classes: list[tuple[int, Text | Distinct | Span]] = []
        for number, key_class in enumerate([] if blocking else self.classes(op)):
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
        if isinstance(tag, bytes):
            index = self._layout(op).index_of[tag]
            return self._value(op, index).after_key(op, push(op, self, self.after_name(place, index), frame.parent))
        if tag == CLOSE:
            return ((None, frame.parent),)
        if place.is_unsure:
            return ((Doubt(), frame),)
        names, classes = self.next_keys(op, place)
        threads: list[Thread] = []
        if names:
            keys = self._layout(op).keys(names)
            op.hold(keys.nbytes, False)
            threads.append((keys, frame))
        for number, lexeme in classes:
            unordered = Place(place.open & ~self.ordered, place.size, place.wanted, place.taken)
            threads.append((lexeme, push(op, _UNNAMED_KEY, (self, unordered, number), frame.parent)))
        return threads

    def _punctuation(self, op: Operation, place: Place) -> Punctuation | Doubt:
        lead, style = b"," if place.size else b"", self._whitespace
        if place.is_unsure and not self._is_roomy(op, place):
            return Doubt(punctuation(style, lead, STRING, b"}"))
        if not self.can_close(place):
            return punctuation(style, lead, STRING, b"")
        can_go_on = self.shape.most == UNBOUNDED and (place.open != 0 or self._takes_any_key(op))
        if not can_go_on:
            names, classes = self.next_keys(op, place)
            can_go_on = names != 0 or len(classes) > 0
        return punctuation(style, lead, STRING if can_go_on else 0, b"}")

    def _takes_any_key(self, op: Operation) -> bool:
        classes = self.classes(op)
        return len(classes) == 1 and classes[0].text is self.nodes.any_string and not classes[0].serves

    def keys_ahead(self, place: Place) -> int:
        """The open keys that the schema names after all those written so far."""
        assert self._known_layout is not None  # every place comes from it
        furthest = (self._known_layout.start.open & ~place.open).bit_length()
        return place.open >> furthest << furthest

    def texts_of(self, keys: Strings, names: int) -> list[bytes]:
        """What is left of those of `keys` that are among `names`, in the schema's order."""
        assert self._known_layout is not None
        indexed = [(self._known_layout.index_of[(keys.read or b"") + text], text) for text in keys.texts()]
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
        rule, place, number = cast("tuple[ObjectRule, Place, int]", frame.position)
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
