"""The rule that writes the arrays of one shape. An item is offered only if the array can be completed after it."""

# mypyc: machine

import itertools
import math
from collections.abc import Iterator, Sequence
from sys import getsizeof
from typing import Any, Final, NamedTuple, final

from enforcer.engine.budget.endings import TOO_LONG, UNKNOWN_BYTE, Finishable, joined
from enforcer.engine.budget.outlines import LONGEST_SPELLED, Outline, Owed, Pieces, chained, length_of
from enforcer.engine.kinds import ALL_KINDS, BARE, CONTAINERS, STRING
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Stops, Tag
from enforcer.engine.lexemes.punctuation import CLOSE, Doubt, punctuation
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import OwnedTable, footprint, remembered
from enforcer.languages.schema.algebra.array_shapes import ArrayShape
from enforcer.languages.schema.algebra.shapes import Derived, negation
from enforcer.languages.schema.nodes.node import Container, Node, Nodes
from enforcer.languages.schema.read.subschema import Subschema
from enforcer.languages.schema.read.values import Taken, Value, last_value, parse
from enforcer.languages.schema.unique.endings import FinishableItems
from enforcer.languages.schema.unique.plain import PlainArray
from enforcer.languages.schema.unique.taken import NONE_TAKEN

_NONE_TAKEN = Taken()


class Place(NamedTuple):
    """A position between items. Counts go only as far as they matter."""

    size: int
    matches: tuple[int, ...]  # for each `contains`
    taken: Taken = _NONE_TAKEN  # if items are unique
    is_unsure: bool = False  # in a mask: the last item is not known, and is missing from `taken`


_NEXT_ITEMS: Final = OwnedTable[tuple[Container, Place], list[tuple[Node, Place]]](80)


@final
class ArrayRule(Container):
    def __init__(self, op: Operation, shape: ArrayShape, nodes: Nodes) -> None:
        op.spend(200)
        self.shape, self.nodes, self.is_shared = shape, nodes, nodes.is_shared
        # From here on, every index has the same schemas.
        self.uniform_from = max([shape.prefix_length(), *[c.start for c in shape.contains]])
        self.is_simple = not shape.contains and not shape.unique
        self.comma = b"," + nodes.style.space

    def start(self, op: Operation) -> Place:
        return Place(0, (0,) * len(self.shape.contains))

    def has_value(self, op: Operation) -> bool:
        return (self.is_simple and not self.shape.least) or self.shortest(op) is not None

    def shortest(self, op: Operation) -> bytes | None:
        items = self.rest(op, self.start(op))
        return None if items is None else joined((joined(items, self.comma), b"]"))

    def _owed_matches(self, place: Place) -> int:
        return sum(max(rule.least - count, 0) for count, rule in zip(place.matches, self.shape.contains, strict=True))

    def can_close(self, place: Place) -> bool:
        return place.size >= self.shape.least and not (place.matches and self._owed_matches(place))

    def _choices(self, op: Operation, place: Place) -> Iterator[tuple[list[Subschema], Place]]:
        """The schemas for the next item and the place after it, for each set of `contains` that it may match."""
        shape = self.shape
        if 0 <= shape.most <= place.size:
            return
        size = place.size + (shape.most != UNBOUNDED or place.size < max(shape.least, self.uniform_from, 1))
        if not shape.contains:
            yield shape.schemas_at(place.size), Place(size, (), place.taken)
            return
        answers: list[list[tuple[list[Subschema], int]]] = []
        for count, (schema, least, most, start) in zip(place.matches, shape.contains, strict=True):
            if place.size < start or (most == UNBOUNDED and count >= least):
                answers.append([([], count)])
                continue
            # An item that matches must be counted if there is a maximum, or if it cannot come again.
            miss = [negation(schema)] if most != UNBOUNDED or shape.unique else []
            answers.append([(miss, count)] if count == most else [([schema], count + 1), (miss, count)])
        for chosen in itertools.product(*answers):
            op.spend(50)
            schemas = shape.schemas_at(place.size) + [schema for some, _ in chosen for schema in some]
            yield schemas, Place(size, tuple([count for _, count in chosen]), place.taken)

    def _node(self, op: Operation, schemas: list[Subschema], taken: Taken) -> Node:
        return self.nodes.node(op, schemas if taken == _NONE_TAKEN else [*schemas, Derived("not taken", taken)])

    def _examples(self, op: Operation, schemas: list[Subschema], taken: Taken) -> Iterator[tuple[bytes, Value]]:
        """Distinct values, shortest first."""
        node = self.nodes.node(op, schemas)
        if not node.kinds & CONTAINERS:
            for example in node.scalars(op):
                if not taken.has(example[1]):
                    yield example
            return
        while (text := self._node(op, schemas, taken).example(op)) and len(text) <= LONGEST_ENDING:
            value = parse(text)
            yield text, value
            taken = taken.plus(value)

    def _steps(self, op: Operation, place: Place) -> Iterator[tuple[bytes, Place]]:
        """Items worth trying on the way to a complete array."""
        must_match = place.matches and place.size >= self.uniform_from and self._owed_matches(place)
        for schemas, after in self._choices(op, place):
            if must_match and not self._gains(place, after):
                continue
            if not self.shape.unique:
                if text := self.nodes.node(op, schemas).example(op):
                    yield text, after
                continue
            # Where the schemas differ by index, a later item may need this one's first choice.
            tries = 1 if place.size >= self.uniform_from else max(self.shape.least - place.size, 1) + len(place.matches)
            for text, value in itertools.islice(self._examples(op, schemas, place.taken), tries):
                yield text, after._replace(taken=place.taken.plus(value))

    def _gains(self, place: Place, after: Place) -> bool:
        rules = zip(place.matches, after.matches, self.shape.contains, strict=True)
        return any(before < now and before < rule.least for before, now, rule in rules)

    def rest(self, op: Operation, place: Place) -> list[bytes] | None:
        """Short items that complete the array, by depth-first search."""
        items: list[bytes] = []
        stack: list[Iterator[tuple[bytes, Place]]] = []
        tried = {place}
        if any(0 <= rule.most < rule.least for rule in self.shape.contains):
            return None
        while not self.can_close(place):
            if padding := self._padding(op, place):
                return items + padding
            op.spend(300)
            stack.append(self._steps(op, place))
            while (step := next((step for step in stack[-1] if step[1] not in tried), None)) is None:
                stack.pop()
                if not stack:
                    return None
                items.pop()
            items.append(step[0])
            place = step[1]
            tried.add(place)
        return items

    def _padding(self, op: Operation, place: Place) -> list[bytes] | None:
        """The rest, if it is one item again and again: that takes no search, however large `minItems` is."""
        if place.size < self.uniform_from or (place.matches and self._owed_matches(place)):
            return None
        if self.shape.unique:
            return None if self.shape.contains else self._distinct_padding(op, place)
        for text, after in self._steps(op, place):
            if after.matches == place.matches:
                count = self.shape.least - place.size
                return [text] * count if count * len(text) <= LONGEST_ENDING else [TOO_LONG]
        return None

    def _distinct_padding(self, op: Operation, place: Place) -> list[bytes] | None:
        count = self.shape.least - place.size
        if count > LONGEST_ENDING // 128 and self.nodes.node(op, self.shape.schemas_at(place.size)).has_plenty(op):
            return [TOO_LONG]
        examples = self._examples(op, self.shape.schemas_at(place.size), place.taken)
        items = [text for text, _ in itertools.islice(examples, min(count, LONGEST_ENDING))]
        return items if len(items) == count else None

    def next_items(self, op: Operation, place: Place) -> list[tuple[Node, Place]]:
        table = _NEXT_ITEMS.of(self.is_shared)
        found = table.get(op, (self, place))
        if found is None:
            found = self._find_next_items(op, place)
            found = table.keep_sized(op, (self, place), found, 150 * len(found))
        return found

    def _find_next_items(self, op: Operation, place: Place) -> list[tuple[Node, Place]]:
        found = []
        for schemas, after in self._choices(op, place):
            node = self._node(op, schemas, place.taken)
            left = self._leaving_enough(op, node, schemas, after) if node.openings(op).kinds else None
            if left is not None and left.openings(op).kinds:
                found.append((left, after))
        return found

    def _leaving_enough(self, op: Operation, node: Node, schemas: list[Subschema], after: Place) -> Node | None:
        """The node for those values of `node` after which the array can be completed, or None."""
        if self.is_simple or self.can_close(after) or (not self.shape.contains and after.size > self.uniform_from):
            return node
        rest = self.rest(op, after)
        if rest is None or not self.shape.unique:
            return None if rest is None else node
        taken = after.taken
        for value in map(parse, rest):  # any other value leaves this way to complete it open
            if self.rest(op, after._replace(taken=after.taken.plus(value))) is None:
                taken = taken.plus(value)
        return self._node(op, schemas, taken)

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        place: Place = frame.position
        if tag == CLOSE:
            return ((None, frame.parent),)
        if tag is not None:
            if place.is_unsure:
                return ((Doubt(), frame),)
            threads: list[Thread] = []
            for node, after in self.next_items(op, place):
                rule, position = (_UNIQUE_ITEM, (self, after)) if self.shape.unique else (self, after)
                threads += node.open(op, tag, push(op, rule, position, frame.parent))
            return threads
        if self.shape.unique and not place.size and (items := self._unique_items(op, frame.parent.depth)):
            return ((items, frame.parent),)
        lead, style = b"," if place.size else b"", self.nodes.style.whitespace
        if place.is_unsure:
            if not self._is_roomy(op, place):
                return ((Doubt(punctuation(style, lead, ALL_KINDS, b"]")), frame),)
            place = Place(place.size, place.matches)
        kinds = 0
        for node, _ in self.next_items(op, place):
            kinds |= node.openings(op).kinds
        lexeme = punctuation(style, lead, kinds, b"]" if self.can_close(place) else b"")
        return [(lexeme, frame), *self.resume(op, frame, BARE)] if lexeme.is_bare else [(lexeme, frame)]

    @remembered(2000)
    def _unique_items(self, op: Operation, depth: int) -> FinishableItems | None:
        """One lexeme for the whole array, if any new item will do at any index. Otherwise the algebra decides."""
        shape = self.shape
        item = self.nodes.node(op, shape.schemas_at(0))
        if shape.contains or self.uniform_from or 0 <= shape.most <= 1 or not item.openings(op).kinds:
            return None
        rule = ArrayRule(op, shape.but(unique=False, least=0, most=UNBOUNDED), self.nodes)
        rule.counts_depth = True
        plain = PlainArray(op, rule, item, shape.least, shape.most, depth)
        items = FinishableItems(plain, plain.machine.start, NONE_TAKEN)
        if not shape.least or not item.kinds & CONTAINERS:
            return items
        owed = self.rest(op, self.start(op)) or []
        if len(text := joined((joined(owed, self.comma), b"]"))) > LONGEST_ENDING:
            return items
        plain.start_with(owed)
        stops: Stops = []
        if shape.least > 1:  # to make up the count, the algebra may add keys that are otherwise avoided
            items.consume(op, text, 0, stops)
        return items if stops or shape.least == 1 else None

    def _is_roomy(self, op: Operation, place: Place) -> bool:
        """Whether the same kinds of item are left, whichever the last one was."""
        if self.shape.contains or place.size < self.uniform_from:
            return False
        return self._item_count(op) > len(place.taken.strings) + 1

    @remembered(0)
    def _item_count(self, op: Operation) -> float:
        """How many items there are to choose from, if they are plentiful or are listed strings."""
        node = self.nodes.node(op, self.shape.schemas_at(self.uniform_from))
        if node.is_plentiful(op):
            return math.inf
        strings = node.shapes(op, STRING) if node.kinds == STRING else ()
        return len({text for shape in strings for text in shape.listed(op) if self.nodes.alphabet.spellings(text)})

    def _after_item(self, op: Operation, place: Place) -> Outline:
        """The ending from a place that is not the start."""
        count = self.shape.least - place.size
        if count > 1 and self.is_simple and place.size >= self.uniform_from and (runs := self._runs(op)):
            item, size, pieces = runs
            if count > size + 1:  # the runs are cut after a comma, which a token seldom straddles
                whole, left = divmod(count - 1, size)
                return (self.comma + item * left, Owed(pieces, (1 << whole) - 1), item.removesuffix(self.comma) + b"]")
        return (self._written_out(op, place),)

    @remembered(lambda _, found: 100 + found[2].nbytes if found else 0)
    def _runs(self, op: Operation) -> tuple[bytes, int, Pieces] | None:
        """The shortest item with its comma, how many of it make a run, and enough runs for `minItems`."""
        item = (self.nodes.node(op, self.shape.schemas_at(self.uniform_from)).example(op) or TOO_LONG) + self.comma
        size = LONGEST_SPELLED // len(item) + 1
        if len(item) * self.shape.least > LONGEST_ENDING:
            return None
        return item, size, Pieces([item * size] * (self.shape.least // size + 1))

    def _written_out(self, op: Operation, place: Place) -> bytes:
        if place.is_unsure and not self.can_close(place):
            return self._unsure_ending(op, place)
        items = self.rest(op, place)
        return TOO_LONG if items is None else joined((joined([b"", *items], self.comma), b"]"))

    def _unsure_ending(self, op: Operation, place: Place) -> bytes:
        count, items = self.stand_ins(op, place)
        longest = max(map(len, items), default=0)
        return UNKNOWN_BYTE * min(count * (len(self.comma) + longest) + 1, LONGEST_ENDING + 1)

    def stand_ins(self, op: Operation, place: Place) -> tuple[int, list[bytes]]:
        """How many items are owed, and all that they could be, as the unknown one may be any of the shortest."""
        owed = self._owed_matches(place)
        count = max(self.shape.least, max(self.uniform_from, place.size) + owed if owed else 0) - place.size
        items: list[bytes] = []
        for size in range(place.size, max(place.size, self.uniform_from) + 1):
            for schemas, _ in self._choices(op, place._replace(size=size)):
                items += [text for text, _ in itertools.islice(self._examples(op, schemas, place.taken), count + 1)]
        return count, items

    def outline(self, op: Operation, position: Any, tag: Any) -> Outline:
        if tag == CLOSE:
            return (b"",)
        if tag is None:
            return self._after_item(op, position) if position.size else (self.shortest(op) or TOO_LONG,)
        if position.is_unsure:
            return (TOO_LONG,)  # only a token that opens an item gets here, and it is tried by itself
        options = []
        for node, after in self.next_items(op, position):
            if tag in node.openings(op).ways:
                rest = self._after_item(op, after._replace(is_unsure=self.shape.unique))
                options.append(chained((node.ending(op, None, tag),), rest))
        return min(options, key=length_of, default=(TOO_LONG,))

    def reach(self, op: Operation, position: Any) -> int:
        items = [] if position.is_unsure else self.next_items(op, position)
        tags = {tag for node, _ in items for tag in node.openings(op).ways}
        return max(length_of(self.outline(op, position, tag)) for tag in [None, *tags])


class UniqueItem(Finishable):
    """Goes on from an item of an array whose items are unique, and remembers it. A position is a rule and a place."""

    reads_text = True
    counts_depth = True

    @remembered(lambda key, taken: 3000 + footprint(key[2]) + getsizeof(taken.others))
    def _plus(self, op: Operation, taken: Taken, value: Value) -> Taken:
        return taken.plus(value)

    def read(self, op: Operation, frame: Frame, backwards: Iterator[bytes]) -> Tag:
        return last_value(backwards)

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        rule, place = frame.position
        taken = place.taken if tag is None else self._plus(op, place.taken, tag)
        return ((None, push(op, rule, Place(place.size, place.matches, taken, tag is None), frame.parent)),)

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        rule, place = position
        found: bytes = rule.ending(op, place._replace(is_unsure=True), None)
        return found


_UNIQUE_ITEM = UniqueItem()
