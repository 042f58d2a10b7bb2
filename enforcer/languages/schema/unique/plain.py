"""The array with any count of items, and repeats allowed. Its states recur from item to item, and so do their masks."""

import functools
import heapq
import itertools
import re
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from enforcer.engine.budget.endings import UNKNOWN_BYTE, endings_of
from enforcer.engine.budget.finisher import Finisher
from enforcer.engine.budget.outlines import in_full, length_of
from enforcer.engine.kinds import CONTAINERS
from enforcer.engine.lexemes.lexeme import Lexeme, Tag
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.punctuation import CLOSE, Doubt, Punctuation
from enforcer.engine.matching.machine import Machine, Past, State
from enforcer.engine.matching.masks import split_leaf
from enforcer.engine.matching.rules import Frame, Rule, Thread, push
from enforcer.engine.regular.charsets import rank
from enforcer.engine.regular.terms import NEVER, UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import SINGLE_BYTES, Trie
from enforcer.engine.vocabulary.vocabulary import TokenIndex
from enforcer.languages.schema.nodes.node import Container, Node
from enforcer.languages.schema.unique.room import room_in
from enforcer.languages.schema.unique.taken import Taken
from enforcer.languages.schema.unique.words import Piece, first_value, pieces_of, word_of

_MOST_LOOKED_AT = 60  # states, in search of an atom with room
_FEW_ITEMS = 8
_LAST_ATOM = re.compile(rb"[-+.\w]*")
_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class Borders(NamedTuple):
    ids: bytes  # of the tokens that may reach the space between items
    rests: tuple[Trie, ...]  # what is left of those that run past the array


# The state after some bytes, if they are allowed; how many reach the array's end, if any do; and their pieces.
Move = tuple[State | None, int, tuple[Piece, ...]]
MOVES = Table[tuple[State, bytes, bool], Move](lambda key, move: 150 + len(key[1]) + 80 * len(move[2]), is_shared=False)


def only(text: bytes) -> Past:
    return lambda _: iter([text])


class _Start(Rule):
    def __init__(self, rule: Container) -> None:
        self._rule = rule

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        return ((None, push(op, self._rule, self._rule.start(op), frame.parent)),)


@functools.cache
def _no_tokens() -> TokenIndex:
    """An empty index, for the inner machine, which is given its tries and never ends an output."""
    return TokenIndex((b" ",), (), {}, False)


class PlainArray:
    is_shared = False

    def __init__(self, op: Operation, rule: Container, item: Node, least: int, most: int, depth: int) -> None:
        """Wrap `rule`, which writes the plain array. The counts are kept for the unique one to check."""
        self.rule, self.item, self.least, self.most = rule, item, least, NEVER if most == UNBOUNDED else most
        self.is_spaced = item.nodes.style.whitespace == "spaced"
        self.comma = b"," + item.nodes.style.space
        self.machine = Machine(op, _Start(rule), _no_tokens(), depth)
        self.finisher = Finisher(self.machine)
        self.usual_count = 0  # `sure_count`, once known. Finding it here would go on for ever in a recursive schema.
        self._shortest: dict[bytes, bytes] = {}  # some items by their words, known without a search

    def start_with(self, items: list[bytes]) -> None:
        """Take the shortest items as known. In a recursive schema, a search for them needs those of the next level."""
        self._shortest = {first_value(text)[0]: text for text in items}
        self.usual_count = len(items)

    def find_move(self, op: Operation, state: State, atom: bytes, data: bytes, past: Past) -> Move:
        """Work out a move. `past` is only the item so far, so an outer move that asks for it holds for any output."""
        machine, had_read, op.has_read_text = self.machine, op.has_read_text, False
        after, size = machine.advance(op, state, data, past), len(data)
        while after is None and (size := data.rfind(b"]", 0, size - 1) + 1):
            after = machine.advance(op, state, data[:size], past)
        end = size if after is not None and machine.can_end(after) else 0
        move = (after, end, pieces_of(atom, data[:size])) if end or size == len(data) else (None, 0, ())
        has_read, op.has_read_text = op.has_read_text, had_read
        return move if has_read else MOVES.keep(op, (state, data, not atom), move)

    def after(self, op: Operation, state: State, data: bytes, past: Past) -> State | None:
        had_read, found = op.has_read_text, self.machine.advance(op, state, data, past)
        op.has_read_text = had_read
        return found

    @remembered(lambda _, found: 200 + len(found.ids))
    def borders(self, op: Operation, state: State, trie: Trie) -> Borders:
        ids: list[bytes] = []
        rests: list[Trie] = []
        for lexeme, frame in state.threads:
            if lexeme is self.machine.end:
                rests.append(trie)
                continue
            if frame.rule.is_leaf:
                split, frame = split_leaf(op, self.machine, lexeme, frame.rule, trie), frame.parent
            else:
                split = lexeme.split(op, trie)
            if frame.rule is self.rule and isinstance(lexeme, Punctuation):
                ids += packed(split), *[one.rest.ids.tobytes() for one in split.exits]
            for one in split.exits:
                further = self.borders(op, self.machine.resume(op, frame, one.tag), one.rest)
                ids.append(further.ids)
                rests += further.rests
        return Borders(b"".join(dict.fromkeys(ids)), tuple(dict.fromkeys(rests)))

    @remembered(0)
    def room(self, op: Operation, state: State) -> int:
        """A lower bound on how many values the open atom can still become."""
        return max([room_in(op, lexeme) for lexeme, _ in state.threads])

    @remembered(0)
    def is_roomy(self, op: Operation, start: State, plenty: int) -> bool:
        """Whether the open item can surely still become `plenty` values."""
        stack = [iter([start])]
        seen: set[State] = set()
        while stack and len(seen) < _MOST_LOOKED_AT:
            if (state := next(stack[-1], None)) is None:
                stack.pop()
            elif state not in seen and not state.is_dead:
                if self.room(op, state) >= plenty:
                    return True
                seen.add(state)
                stack.append(self._following(op, state))
        return False

    def _following(self, op: Operation, state: State) -> Iterator[State]:
        for lexeme, frame in state.threads:
            if frame.rule is not self.rule and lexeme is not self.machine.end:
                yield from (self.machine.resume(op, frame, tag) for tag in _tags(op, lexeme))

    def stays_roomy(self, op: Operation, lexeme: Lexeme, frame: Frame, plenty: int) -> bool:
        """Whether the open item is roomy however the lexeme ends."""
        states = (self.machine.resume(op, frame, tag) for tag in _tags(op, lexeme))
        return frame.rule is not self.rule and all(self.is_roomy(op, state, plenty) for state in states)

    @remembered(0)
    def sure_count(self, op: Operation, plenty: int) -> int:
        """A number of items that the array can surely have."""
        lexeme, frame = self.machine.start.threads[0]
        states = [self.machine.resume(op, frame, tag) for tag in _tags(op, lexeme) if tag != CLOSE]
        rooms = [plenty if self.is_roomy(op, state, plenty) else self.room(op, state) for state in states]
        return min(max(rooms), self.most)

    def has_item_left(self, op: Operation, taken: Taken, more: int = 0) -> bool:
        """Whether another item can follow those taken and `more` besides."""
        size = taken.size + more
        if size >= self.most:
            return False
        self.usual_count = max(self.sure_count(op, taken.plenty), len(self._shortest))
        # In a recursive schema the search asks this of the next level, and ends only if it asks for fewer there.
        count = size + 1 if size < _FEW_ITEMS else 1 << size.bit_length()
        return size < self.usual_count or size < len(self._examples(op, count))

    def examples(self, op: Operation) -> Iterator[tuple[bytes, bytes]]:
        """Distinct items and their words, shortest first."""
        yield from ((text, word) for word, text in self._shortest.items())
        done, count = 0, 2
        while done < len(found := self._examples(op, count)):
            yield from (one for one in itertools.islice(found, done, None) if one[1] not in self._shortest)
            done, count = len(found), count * (1 + (len(found) == count))

    @remembered()
    def _examples(self, op: Operation, count: int) -> list[tuple[bytes, bytes]]:
        every = (
            self.completions(op, self.machine.start, b"")
            if self.item.kinds & CONTAINERS
            else ((text, word_of(text)) for text, _ in self.item.scalars(op))
        )
        found: dict[bytes, bytes] = {}
        for text, word in every:
            found.setdefault(word, text)
            if len(found) == count:
                break
        return [(text, word) for word, text in found.items()]

    @remembered(0)
    def longest_owed(self, op: Operation) -> int:
        """The longest item that making up `minItems` can need, however the array has begun."""
        return max([len(text) for text, _ in itertools.islice(self.examples(op), self.least)], default=0)

    @remembered()
    def _rough_ending(self, op: Operation, state: State) -> bytes | None:
        found = (self.finisher.finish(op, endings_of(op, lexeme), frame) for lexeme, frame in state.threads)
        texts = [in_full(outline) for outline in found if outline and not outline[0].startswith(UNKNOWN_BYTE)]
        return min(texts, key=lambda text: (len(text), text), default=None)

    def ending(self, op: Operation, state: State, text: bytes) -> bytes | None:
        """The shortest ending after the item so far, `text`, without the closing bracket. None if it is too long."""
        written = b""
        while (ending := self._rough_ending(op, state)) is not None:
            head, unknown, _ = ending.partition(UNKNOWN_BYTE)
            if not unknown:
                return written + head[:-1]
            after = self.after(op, state, head, only(text + written))
            assert after is not None
            state, written = after, written + head
        return None

    @remembered(lambda _, found: 100 + 70 * len(found))
    def _next_bytes(self, op: Operation, state: State) -> list[tuple[int, int]]:
        """The allowed bytes, each after the length of the ending that it leaves, the best first."""
        groups = self.finisher.groups(op, state, SINGLE_BYTES).items()
        found = [(length_of(outline), byte) for outline, tokens in groups for byte in tokens.listed()]
        return sorted(found, key=lambda pair: (pair[0], rank(pair[1])))

    def completions(self, op: Operation, start: State, text: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The ways to complete an item, shortest first, each with its word. A word may come more than once.

        Every text is tried with its shortest ending, and is extended only if it is not a respelling of an earlier one.
        """
        listed = [one for one, frame in start.threads if isinstance(one, Literals) and frame.rule is self.rule]
        if len(listed) == len(start.threads):  # an enum needs no search
            rests = sorted([rest for one in listed for rest in one.texts()], key=len)
            yield from ((rest, first_value(text + rest)[0]) for rest in rests)
            return
        queue: list[tuple[int, int, int, int, Iterator[tuple[int, int]], State, bytes]] = []
        order, seen, size = itertools.count(), set(), len(text)

        def offer(options: Iterator[tuple[int, int]], state: State, text: bytes) -> None:
            if option := next(options, None):
                entry = (len(text) + option[0], -len(text), next(order), option[1], options, state, text)
                heapq.heappush(queue, entry)

        state: State | None = start
        while True:
            op.spend(200 + len(text))
            ending = None if state is None else self.ending(op, state, text)
            if state is not None and ending is not None and not self.machine.can_end(state):
                word, stop = first_value(text + ending) if text + ending else (b"", 0)
                outline = _LAST_ATOM.match(text[:-64:-1])[0].translate(_AS_ZERO)  # type: ignore[index]
                if stop >= len(text) and (word, ending, outline) not in seen:
                    seen.add((word, ending, outline))
                    if word:
                        yield (text + ending)[size:], word
                    if ending or outline or not text:
                        offer(iter(self._next_bytes(op, state)), state, text)
            if not queue:
                return
            _, _, _, byte, options, before, text = heapq.heappop(queue)
            offer(options, before, text)
            data = bytes([byte])
            state = self.after(op, before, data, only(text)) if text or not data.isspace() else None
            text += data


def _tags(op: Operation, lexeme: Lexeme) -> list[Tag]:
    if isinstance(lexeme, Punctuation | Literals | Doubt):
        return [ending.tag for ending in endings_of(op, lexeme)]
    return [None]


def packed(tokens: TokenSet) -> bytes:
    return array("i", tokens.listed()).tobytes() if len(tokens.row) else tokens.ids
