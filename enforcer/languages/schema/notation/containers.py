"""Objects and arrays in a notation, after their opening bracket. Each follows the places of its rule for JSON."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from enforcer.engine.budget.endings import UNKNOWN_BYTE, Finishable, joined
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Tag
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.punctuation import Doubt
from enforcer.engine.lexemes.text import Text
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.regular.search import distance
from enforcer.engine.regular.terms import EMPTY_TEXT, NEVER, UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered
from enforcer.languages.notations import KEY, Notation, Wrap
from enforcer.languages.parts.markers import Markers
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.notation.python_strings import escaped, read_string
from enforcer.languages.schema.notation.reading import Mismatch, Reader, pattern_of
from enforcer.languages.schema.notation.scalars import term_of
from enforcer.languages.schema.notation.spelling import SHORT_REPEATED_KEY, Speller, key_spellings
from enforcer.languages.schema.read.values import EXACT_JSON, freeze
from enforcer.languages.schema.rules import array_rule
from enforcer.languages.schema.rules.array_rule import ArrayRule
from enforcer.languages.schema.rules.object_endings import FinishableObjectRule
from enforcer.languages.schema.rules.object_rule import Place

_DEEPEST = 48  # values are read back by recursion, at a dozen calls a level


class Writer(Protocol):
    notation: Notation
    markers: Markers

    def marker(self, op: Operation, layout: str) -> Finishable: ...

    def wrapped(self, op: Operation, node: Node, wraps: tuple[Wrap, ...], key: str) -> Finishable: ...


class _Following(Finishable):
    def __init__(self, writer: Writer, rule: Any) -> None:
        self.counts_depth = True
        self.writer, self.rule, self.notation, self.is_shared = writer, rule, writer.notation, rule.is_shared

    def speller(self, op: Operation) -> Speller:
        return Speller(op, self.writer.markers, self.notation)

    def through(self, op: Operation, layout: str, after: Frame) -> Thread:
        """The thread for a marker."""
        return None, push(op, self.writer.marker(op, layout), None, after)

    def at_depth_limit(self, op: Operation, frame: Frame) -> list[Thread]:
        """The thread for its shortest value alone, if it opens too deep."""
        if frame.position is None and frame.parent.depth > _DEEPEST:
            if 0 < len(text := self.ending(op, None, None)) <= LONGEST_ENDING:
                return [(Literals.of([text]), frame.parent)]
        return []


class Members(_Following):
    """Writes an object's members. A position is a place between them."""

    rule: FinishableObjectRule

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if shortest := self.at_depth_limit(op, frame):
            return shortest
        place: Place = frame.position or self.rule.start(op)
        _, separator, closing = self.notation.object_brackets
        threads = [self.through(op, closing, frame.parent)] if self.rule.can_close(place) else []
        if place.is_unsure:  # which keys can come depends on the last one
            threads.append((self.writer.markers.doubt([separator + text for text, _ in self.notation.keys]), frame))
        elif any(self.rule.next_keys(op, place)):
            for form, (opening, _) in enumerate(self.notation.keys):
                key = push(op, _KEY, (self, place, form), frame.parent)
                threads.append(self.through(op, separator + opening if place.size else opening, key))
        return threads

    @remembered(lambda _, found: 200 + 150 * len(found))
    def named(self, op: Operation, form: int) -> dict[bytes, int]:
        """The index of each named key, by its text."""
        closing = self.notation.keys[form][1]
        found = {}
        for index, name in enumerate(self.rule.names):
            plainest, *others = key_spellings(self.notation, name, closing)
            for text in (plainest, *itertools.filterfalse(self.writer.markers.missing, others)):
                found[text.encode(errors="surrogatepass")] = index
        return found

    def value(self, op: Operation, schemas: Any, key: str) -> Finishable:
        return self.writer.wrapped(op, self.rule.nodes.node(op, schemas), self.notation.members, key)

    def after_key(self, op: Operation, form: int, value: Finishable, after: Place, parent: Frame) -> list[Thread]:
        return [self.through(op, self.notation.keys[form][1], push(op, value, None, push(op, self, after, parent)))]

    def ending_after_key(self, op: Operation, form: int, value: Finishable, after: Place) -> bytes:
        closing = self.speller(op).marker(self.notation.keys[form][1])
        return joined((closing, value.ending(op, None, None), self.ending(op, after, None)))

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        place: Place = position or self.rule.start(op)
        speller, brackets = self.speller(op), self.notation.object_brackets
        members = speller.members(self.rule.members(op, place, 0))
        if place.is_unsure and self.rule.needs_unnamed(place):
            others = speller.members(self.rule.stand_ins(op, place, len(members)))
            members = [UNKNOWN_BYTE * len(member) for member in (*members, max(others, key=len))]
        return speller.closed(brackets, members, is_first=not place.size)


class _Key(Finishable):
    """Writes a key, after the text that opens it. A position is an object's rule, a place, and the key's form."""

    def _named(self, op: Operation, members: Members, place: Place, form: int) -> list[bytes]:
        names = members.rule.next_keys(op, place)[0]
        return [text for text, index in members.named(op, form).items() if names >> index & 1]

    def _after(self, op: Operation, members: Members, place: Place, form: int, tag: bytes) -> tuple[Finishable, Place]:
        rule, index = members.rule, members.named(op, form)[tag]
        value = members.value(op, rule.shape.schemas_for(op, rule.names[index]), tag.decode())
        return value, rule.after_name(place, index)

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        members, place, form = frame.position
        if tag is not None:
            found: list[Thread] = members.after_key(op, form, *self._after(op, members, place, form, tag), frame.parent)
            return found
        texts = self._named(op, members, place, form)
        threads: list[Thread] = [*self.resume(op, frame, b"")] if b"" in texts else []
        if any(texts):
            threads.append((Literals.of(filter(None, texts), tagged=True), frame))
        for number, lexeme in members.rule.next_keys(op, place)[1]:
            mode = Markers.before([members.notation.keys[form][1] + wrap.head for wrap in members.notation.members])
            term, most = term_of(op, lexeme)
            if members.notation.key_spelling == "python":
                quote, alphabet = members.notation.keys[form][1], members.rule.nodes.alphabet
                term, most = escaped(op, term, most, quote, alphabet), UNBOUNDED
                if distance(op, term) == NEVER:
                    continue
            is_long = KEY in members.notation.members[0].tail and distance(op, term) <= SHORT_REPEATED_KEY < most
            for longest in (SHORT_REPEATED_KEY, most) if is_long else (most,):
                after = push(op, _FREE_KEY, (*frame.position, number, longest), frame.parent)
                if term is not EMPTY_TEXT:
                    threads.append((Text(term, mode, 0, longest), after))
                if term.nullable:
                    threads.append((None, after))
        return threads

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        members, place, form = position
        if tag is not None:
            found: bytes = members.ending_after_key(op, form, *self._after(op, members, place, form, tag))
            return found
        speller: Speller = members.speller(op)
        rest = speller.members(members.rule.members(op, place, 1), form)
        text = speller.closed(members.notation.object_brackets, rest, is_first=True)
        return text.removeprefix(speller.marker(members.notation.keys[form][0]))

    def reach(self, op: Operation, position: Any) -> int:
        return max(len(self.ending(op, position, tag)) for tag in (None, *self._named(op, *position)))


class _FreeKey(Finishable):
    """Goes on from a key that the schema does not name, and remembers it. A position adds its class and limit."""

    def __init__(self) -> None:
        self.reads_text = True

    def read(self, op: Operation, frame: Frame, backwards: Iterator[bytes]) -> Tag:
        members, _, form, _, _ = frame.position
        notation: Notation = members.notation
        quote = notation.keys[form][1] if notation.key_spelling == "python" else ""
        # Backwards, an escaped quote has an odd number of backslashes after it.
        character = rf"(?:[^{quote}]|{quote}\\(?:\\\\)*+(?!\\))" if quote else notation.key_characters
        for text, is_all in members.writer.markers.endings(backwards):
            key = re.match(character + "*", text[::-1])
            if key and (is_all or key.end() + len(quote) < len(text.lstrip("\\"))):
                spelled = key[0][::-1]
                return read_string(quote + spelled + quote, 0)[0] if quote else spelled.lstrip(" ")
        raise AssertionError("the output has a start")

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        members, place, form, number, _ = frame.position
        if tag is None and KEY in members.notation.members[0].tail:
            return ((Doubt(), frame),)
        key_class = members.rule.classes(op)[number]
        after = members.rule.after_unnamed(op, place, key_class, tag)
        value = members.value(op, key_class.schemas, tag or "")
        found: list[Thread] = members.after_key(op, form, value, after, frame.parent)
        return found

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        members, place, form, number, longest = position
        key_class, notation = members.rule.classes(op)[number], members.notation
        after = members.rule.after_unnamed(op, place, key_class, None)
        text: bytes = members.ending_after_key(op, form, members.value(op, key_class.schemas, ""), after)
        if KEY not in notation.members[0].tail:
            return text
        widest = 4 if re.match(notation.key_characters, "é") else 1
        return UNKNOWN_BYTE * min(len(text) + widest * longest, LONGEST_ENDING + 1)


class Items(_Following):
    """Writes an array's items. A position is a place between them."""

    rule: ArrayRule

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if shortest := self.at_depth_limit(op, frame):
            return shortest
        rule = self.rule
        place: array_rule.Place = frame.position or rule.start(op)
        _, separator, closing = self.notation.array_brackets
        threads = [self.through(op, closing, frame.parent)] if rule.can_close(place) else []
        if place.is_unsure:  # whether another item can come depends on the last one
            doubt = self.writer.markers.doubt([separator + wrap.head for wrap in self.notation.items])
            return [*threads, (doubt, frame)]
        for node, after in rule.next_items(op, place):
            following, position = (_UNIQUE_ITEM, (self, after, node)) if rule.shape.unique else (self, after)
            item = self.writer.wrapped(op, node, self.notation.items, "")
            rest = push(op, item, None, push(op, following, position, frame.parent))
            threads.append(self.through(op, separator if place.size else "", rest))
        return threads

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        place: array_rule.Place = position or self.rule.start(op)
        speller = self.speller(op)
        if place.is_unsure and not self.rule.can_close(place):
            count, others = self.rule.stand_ins(op, place)
            items = [UNKNOWN_BYTE * max(map(len, speller.items(others)))] * min(count, LONGEST_ENDING)
        else:
            items = speller.items(self.rule.rest(op, place))
        return speller.closed(self.notation.array_brackets, items, is_first=not place.size)


class _UniqueItem(Finishable):
    """Goes on from an item that must not come again. A position is an array's rule, a place, and the item's node."""

    def __init__(self) -> None:
        self.reads_text = self.counts_depth = True

    def read(self, op: Operation, frame: Frame, backwards: Iterator[bytes]) -> Tag:
        """The last item, which is the shortest end of the text that reads as one."""
        items, _, node = frame.position
        notation: Notation = items.notation
        heads = "|".join(pattern_of(wrap.head) for wrap in notation.items)
        leads = "|".join(pattern_of(text) for text in notation.array_brackets[:2])
        for text, is_all in items.writer.markers.endings(backwards):
            reader = Reader(op, text, EXACT_JSON)
            for lead in reversed([*re.finditer(f"(?:{leads})(?={heads})", text)]):
                with contextlib.suppress(Mismatch):
                    value, end = reader.item(notation, node, lead.end())
                    if end == len(text):
                        return freeze(value)
            if is_all:
                break
        raise AssertionError("an item that was allowed can be read")

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        items, place, _ = frame.position
        after = place._replace(is_unsure=True) if tag is None else place._replace(taken=place.taken.plus(tag))
        return ((None, push(op, items, after, frame.parent)),)

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        found: bytes = position[0].ending(op, position[1]._replace(is_unsure=True), None)
        return found


_KEY, _FREE_KEY, _UNIQUE_ITEM = _Key(), _FreeKey(), _UniqueItem()
