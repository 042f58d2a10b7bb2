"""The shortest ways to complete an object, for its examples and for a token budget."""

# mypyc: machine

import itertools
from collections.abc import Iterator
from typing import Any

from enforcer.engine.budget.endings import TOO_LONG, UNKNOWN_BYTE, joined
from enforcer.engine.budget.outlines import LONGEST_SPELLED, Outline, Owed, Pieces, chained, length_of, lowest
from enforcer.engine.kinds import STRING
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING
from enforcer.engine.lexemes.punctuation import CLOSE
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import ANY_STRING
from enforcer.engine.regular.wordsets import with_word
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered
from enforcer.languages.schema.rules.keys import KeyClass
from enforcer.languages.schema.rules.object_rule import ObjectRule, Place, bits

_SPELLED_AHEAD = 48  # bytes: a token that opens the way to the next members sees their exact cost


class FinishableObjectRule(ObjectRule):
    def shortest(self, op: Operation) -> bytes | None:
        plain = not self.shape.wanted and self.shape.least <= self.required.bit_count()
        members = self.members(op, Place(self.required) if plain else self.start(op), 0)
        if members is None or 0 <= self.shape.most < len(members):
            return None
        return joined((joined(members, self.comma), b"}"))

    def _member(self, op: Operation, index: int) -> bytes | None:
        name = self.names[index]
        forms, value = self.keys.spellings(op, name), self.nodes.node(op, self.shape.schemas_for(op, name)).example(op)
        return joined((b'"', forms[0], self.colon, value)) if forms and value else None

    def _unnamed_members(self, op: Operation, place: Place, key_class: KeyClass) -> Iterator[tuple[bytes, str]]:
        value = self.nodes.node(op, key_class.schemas).example(op) or TOO_LONG
        if max(key_class.text.least, key_class.term.least) > LONGEST_ENDING:
            for number in itertools.count():
                yield TOO_LONG, str(number)
        for key in self._fresh(op, place, key_class):
            yield joined((b'"', ANY_STRING.spelled(key), self.colon, value)), key

    def members(self, op: Operation, place: Place, at_least: int) -> list[bytes] | None:
        """The shortest members that complete the object, in order."""
        end = len(self.names)
        owed = [(index, self._member(op, index)) for index in bits(place.open & self.required)]
        chosen = [(index, text) for index, text in owed if text]
        if len(chosen) < len(owed):
            return None
        for bit in bits(place.wanted):
            serving = [next(self._unnamed_members(op, place, c)) for c in self.classes(op) if c.serves == 1 << bit]
            best = min(serving, key=lambda member: len(member[0]), default=None)
            if best is None:
                return None
            chosen.append((end, best[0]))
            taken = with_word(self._taken(op, place), best[1])
            place = Place(place.open, place.size, place.wanted, taken, place.is_unsure)
        short = max(self.shape.least - place.size, at_least) - len(chosen)
        if short > 0:
            if short > LONGEST_ENDING // 128 and self._fresh_count(op, place, short) == short:
                return [TOO_LONG]
            spare = [(index, self._member(op, index) or TOO_LONG) for index in bits(place.open & ~self.required)]
            for key_class in self.classes(op):
                if not key_class.serves:
                    unnamed = itertools.islice(self._unnamed_members(op, place, key_class), short)
                    spare += [(end, text) for text, _ in unnamed]
            if len(spare) < short:
                return None
            chosen += sorted(spare, key=lambda member: len(member[1]))[:short]
        return [text for _, text in sorted(chosen, key=lambda member: member[0])]

    def outline(self, op: Operation, position: Any, tag: Any) -> Outline:
        if tag == CLOSE:
            return (b"",)
        if tag is None or tag == STRING:
            if outline := self._required_outline(op, position):
                opening = self.comma + b'"' if position.size else b'"'
                return chained((b"" if tag else opening,), outline)
            return (self._written_out(op, position, tag),)
        index = self._layout(op).index_of[tag]
        value = self._value(op, index).example(op) or TOO_LONG
        return chained((self.colon + value,), self.outline(op, self.after_name(position, index), None))

    def _written_out(self, op: Operation, place: Place, tag: int | None) -> bytes:
        members = self.members(op, place, tag == STRING)
        if members is None:
            return TOO_LONG
        text = joined((joined(members, self.comma), b"}"))
        if place.is_unsure and self.needs_unnamed(place):
            longest = max(map(len, self.stand_ins(op, place, len(members))))
            return joined((UNKNOWN_BYTE * (len(self.comma) + len(text)), UNKNOWN_BYTE * longest))
        return text[1:] if tag == STRING else joined((self.comma, text)) if members and place.size else text

    def _required_outline(self, op: Operation, place: Place) -> Outline | None:
        """The ending after a key's opening quote, if the required members are all that is owed."""
        owed = place.open & self.required
        if not owed or self.needs_unnamed(place) or not (pieces := self._required_pieces(op)):
            return None
        last, head = owed.bit_length() - 1, b""
        owed, tail = owed ^ 1 << last, pieces.texts[last].removesuffix(self.comma + b'"') + b"}"
        is_short = pieces.lengths.total(owed) <= LONGEST_SPELLED
        while owed and (is_short or len(head) + len(pieces.texts[lowest(owed)]) <= _SPELLED_AHEAD):
            head, owed = head + pieces.texts[lowest(owed)], owed & owed - 1
        return (head, Owed(pieces, owed), tail) if owed else (head + tail,)

    @remembered(lambda _, found: found.nbytes if found else 0)
    def _required_pieces(self, op: Operation) -> Pieces | None:
        """The required members, each up to the next key's first character, where a token nearly always starts."""
        texts = [b""] * self.required.bit_length()
        for index in bits(self.required):
            member = self._member(op, index) or TOO_LONG
            if len(member) > LONGEST_ENDING:
                return None
            texts[index] = member[1:] + self.comma + b'"'
        pieces = Pieces(texts)
        return pieces if pieces.lengths.total(self.required) < LONGEST_ENDING else None

    def is_on_the_way(self, op: Operation, position: Any, tag: Any) -> bool:
        if type(tag) is not bytes or self.needs_unnamed(position):
            return False
        layout = self._layout(op)
        index = layout.index_of[tag]
        return bool(self.required >> index & 1) and tag == layout.spellings[index][0]

    def stand_ins(self, op: Operation, place: Place, count: int) -> list[bytes]:
        """The shortest unnamed members: one more than `count`, since the unknown key may be among them."""
        others = [itertools.islice(self._unnamed_members(op, place, one), count + 1) for one in self.classes(op)]
        return [member for group in others for member, _ in group]

    def needs_unnamed(self, place: Place) -> bool:
        return bool(place.wanted) or place.size + (place.open & self.required).bit_count() < self.shape.least

    def reach(self, op: Operation, position: Any) -> int:
        length, longest = length_of(self.outline(op, position, None)), self._longest_member(op)
        for key_class in self.classes(op):
            if isinstance(span := key_class.text, Span):  # the spans that are left may be much longer than the first
                longest += span.with_rivals(self._taken(op, position)).most_characters() * span.spans.widest
        if self.shape.least > 1 or self.shape.wanted:  # a key that is skipped may be replaced by a longer one
            return length + (self.shape.least + 1) * longest
        return length + longest + 12 * len(self._taken(op, position)).bit_length()

    @remembered(0)
    def _longest_member(self, op: Operation) -> int:
        members = [self._member(op, index) or b"" for index in bits(self.start(op).open)]
        members += [next(self._unnamed_members(op, self.start(op), c), (b"", ""))[0] for c in self.classes(op)]
        return max(map(len, members), default=0) + len(self.comma)
