"""Advances a set of threads over bytes. One machine serves every matcher of a compiled constraint."""

# mypyc: machine

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from sys import getsizeof
from typing import Any, Final, final

from enforcer.engine.lexemes.lexeme import End, Lexeme, Split, Stops, Tag
from enforcer.engine.lexemes.text import ANY_PLAIN_STRING, ANY_STRING
from enforcer.engine.matching.rules import Frame, Rule, Thread, push
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import TokenIndex

Threads = tuple[tuple[Lexeme, Frame], ...]
# Gives the output before the bytes in hand, as pieces from last to first, if it is given each token's bytes.
Past = Callable[[Sequence[bytes]], Iterator[bytes]]

_FEW_THREADS: Final = 4  # up to here, merging costs more than it saves
_SERIALS: Final = itertools.count()


_NO_LEXEME: Final = End(b"", ())  # in the state that has no thread


@final
@mypyc_attr(acyclic=True)
class State:
    """A place in a constraint. It keeps its own mask; its moves and folds are in tables.

    Most have one thread, which then needs no tuple. The garbage collector does not see a state, so no rule may lead to
    the store that holds it.
    """

    def __init__(self, lexeme: Lexeme, frame: Frame, others: Threads) -> None:
        self.lexeme, self.frame, self.others = lexeme, frame, others
        self.visits = 0  # by folds, until there have been enough to be worth remembering
        self.mask: Split | None = None
        self.needs_text = False  # it came from a rule which wanted the text and did not get it
        self.serial: int = next(_SERIALS)

    @property
    def threads(self) -> Threads:
        first: Threads = () if self.is_dead else ((self.lexeme, self.frame),)
        return first + self.others

    @property
    def is_dead(self) -> bool:
        return self.lexeme is _NO_LEXEME

    @property
    def is_free_text(self) -> bool:
        """Whether it is in a string that may hold anything."""
        return (self.lexeme is ANY_STRING or self.lexeme is ANY_PLAIN_STRING) and not self.others

    @property
    def nbytes(self) -> int:
        return 200 + 80 * len(self.others)


STATES: Final = Table[tuple[Lexeme, int, Threads], State](0, is_shared=False)
# After a lexeme's tag, whatever its text; and after the text that a rule has read. Both are keyed by `_tagged`.
RESUMED: Final = Table[Hashable, State](0, is_shared=False)
_READ: Final = Table[Hashable, State](100, is_shared=False)
_FORKS: Final = Table[frozenset[Frame], Frame](lambda parents, _: getsizeof(parents) + 280, is_shared=False)


def _tagged(frame: Frame, tag: Tag) -> Hashable:
    if tag is None:
        return frame.serial
    return (frame.serial, tag)


class Bottom(Rule):
    """What the outermost rule returns to."""

    def __init__(self, end: End) -> None:
        self.end = end

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        return ((self.end, frame),)


class Fork(Rule):
    """Returns to several frames at once, so that an ambiguous language needs few threads."""

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        return [(None, parent) for parent in frame.position]


FORK: Final = Fork()


@final
class Machine:
    def __init__(self, op: Operation, root: Rule, index: TokenIndex, depth: int = 0) -> None:
        """Start a rule. `depth` is that of the frame around it, if it runs inside another machine's lexeme."""
        self.index, self.end = index, End(index.end_ids, (index.trie, index.opening_trie))
        self._trie, self._opening_trie = index.trie, index.opening_trie
        self.bottom = Frame(Bottom(self.end), None, None, depth)
        # The start is like the end of a token, to a rule that counts them.
        self.start = self._new_state(_counted(op, self.resume(op, push(op, root, None, self.bottom), None).threads))

    def _new_state(self, threads: Threads) -> State:
        lexeme, frame = threads[0] if threads else (_NO_LEXEME, self.bottom)
        return State(lexeme, frame, threads[1:])

    def state(self, op: Operation, threads: Threads) -> State:
        return _interned(op, self._new_state(threads))

    def trie_at(self, state: State) -> Trie:
        """The vocabulary's trie, or its variant for the first token."""
        return self._opening_trie if state is self.start else self._trie

    def finished(self, op: Operation) -> State:
        return self.resume(op, self.bottom, None)

    def count_token(self, op: Operation, state: State) -> State:
        return self.state(op, _counted(op, state.threads))

    def can_end(self, state: State) -> bool:
        return state.lexeme is self.end or any(lexeme is self.end for lexeme, _ in state.others)

    def resume(self, op: Operation, frame: Frame, tag: Tag) -> State:
        """The state after a lexeme, for any text that it may have had."""
        key = _tagged(frame, tag)
        found = RESUMED.get(op, key)
        if found is None:
            op.spend(10)
            found = self._resumed(op, frame, tag)
            found = RESUMED.keep_sized(op, key, found, found.nbytes)
        return found

    def _resumed(self, op: Operation, frame: Frame, tag: Tag) -> State:
        needs_text = frame.rule.reads_text
        opened = frame.rule.resume(op, frame, None if needs_text else tag)
        state = None
        if len(opened) == 1:
            lexeme, after = opened[0]
            if lexeme is not None:
                state = State(lexeme, after, ())
            elif tag is not None and not needs_text:
                # A closing bracket: every way to the outer frame shares its state, and so its masks.
                return self.resume(op, after, None)
        if state is None:
            threads, has_reader = self._close(op, opened, None)
            state, needs_text = self._new_state(threads), needs_text or has_reader
        state.needs_text = needs_text
        return state

    def _resume_at(self, op: Operation, frame: Frame, tag: Tag, data: bytes, stop: int, past: Past) -> State:
        """The state after a lexeme, for the text that it did have: `past` and then `data[:stop]`."""
        unread = self.resume(op, frame, tag)
        if not unread.needs_text:
            return unread
        past = extended(past, data[:stop])
        op.has_read_text = True
        rule = frame.rule
        if rule.reads_text:  # the tokens that a mask tries one by one mostly end the same text
            tag = rule.read(op, frame, past(self.index.texts))
            if known := _READ.get(op, _tagged(frame, tag)):
                return known
        threads, has_reader = self._close(op, rule.resume(op, frame, tag), past)
        found = self.state(op, threads)
        return found if has_reader else _READ.keep(op, _tagged(frame, tag), found)

    def _close(self, op: Operation, opened: Sequence[Thread], past: Past | None) -> tuple[Threads, bool]:
        """Resume every frame that is returned to. Also says whether one of them wants the text."""
        threads: list[tuple[Lexeme, Frame]] = []
        returns: list[Frame] = []
        seen: set[int] = set()
        has_reader = False
        while True:
            for lexeme, frame in opened:
                if lexeme is not None:
                    threads.append((lexeme, frame))
                elif frame.serial not in seen:
                    seen.add(frame.serial)
                    returns.append(frame)
            if not returns:
                return self._merged_if_many(op, threads), has_reader
            op.spend(10)
            frame = returns.pop()
            rule = frame.rule
            has_reader = has_reader or rule.reads_text
            tag = rule.read(op, frame, past(self.index.texts)) if past and rule.reads_text else None
            opened = rule.resume(op, frame, tag)

    def _merged_if_many(self, op: Operation, threads: list[tuple[Lexeme, Frame]]) -> Threads:
        return self.merge(op, threads) if len(threads) > _FEW_THREADS else tuple(threads)

    def merge(self, op: Operation, threads: Sequence[tuple[Lexeme, Frame]]) -> Threads:
        """Make one thread of those that differ only in where they return to."""
        op.spend(10 * len(threads))
        alike: dict[tuple[Lexeme, Rule, Hashable, int], set[Frame]] = {}
        for lexeme, frame in threads:
            alike.setdefault((lexeme, frame.rule, frame.position, frame.depth), set()).add(frame)
        merged = []
        for (lexeme, rule, position, _), frames in alike.items():
            if len(frames) > 1:
                parents: set[Frame] = set()
                for frame in frames:
                    parents.update(frame.parent.position if frame.parent.rule is FORK else (frame.parent,))
                fork = self._fork(op, frozenset(parents)) if len(parents) > 1 else parents.pop()
                frames = {push(op, rule, position, fork)}
            merged.append((lexeme, frames.pop()))
        return tuple(merged)

    def _fork(self, op: Operation, parents: frozenset[Frame]) -> Frame:
        """Join parents, which all have one depth, into one frame."""
        found = _FORKS.get(op, parents)
        if found is None:
            found = _FORKS.keep(op, parents, Frame(FORK, parents, self.bottom, next(iter(parents)).depth))
        return found

    def advance(self, op: Operation, state: State, data: bytes, past: Past) -> State | None:
        """The state after `data`, which is not empty, or None if it is not allowed."""
        offset = 0
        stops: Stops = []
        while not state.others:  # the usual case, with nothing to merge
            lexeme, frame = state.lexeme, state.frame
            after = lexeme.consume(op, data, offset, stops)
            if not stops:
                return None if after is None else state if after is lexeme else _interned(op, State(after, frame, ()))
            if after is not None or len(stops) > 1:
                break
            offset, tag = stops.pop()
            state = self._resume_at(op, frame, tag, data, offset, past)
            if offset == len(data):
                return None if state.is_dead else state
        return self._advance_all(op, state.threads, data, offset, past)

    def _advance_all(self, op: Operation, threads: Threads, data: bytes, offset: int, past: Past) -> State | None:
        survivors: list[tuple[Lexeme, Frame]] = []
        stops: Stops = []
        waiting: list[tuple[int, Tag, Frame]] = []
        while True:
            for lexeme, frame in threads:
                after = lexeme.consume(op, data, offset, stops)
                if after is not None:
                    survivors.append((after, frame))
                while stops:
                    stop, tag = stops.pop()
                    waiting.append((stop, tag, frame))
            if not waiting:
                break
            if len(waiting) == 1:
                offset, tag, frame = waiting.pop()
                resumed = self._resume_at(op, frame, tag, data, offset, past)
                threads = resumed.threads
                if offset == len(data) and threads and not survivors:
                    return resumed
            else:
                offset, threads = self._resume_earliest(op, waiting, data, past)
            if offset == len(data):
                survivors += threads
                break
        return self.state(op, self._merged_if_many(op, survivors)) if survivors else None

    def _resume_earliest(
        self, op: Operation, waiting: list[tuple[int, Tag, Frame]], data: bytes, past: Past
    ) -> tuple[int, Threads]:
        """Take the lexemes that end first off the list. Going on from them together keeps ambiguity polynomial."""
        offset = min([stop for stop, _, _ in waiting])
        ended = [(tag, frame) for stop, tag, frame in waiting if stop == offset]
        waiting[:] = [entry for entry in waiting if entry[0] != offset]
        threads: list[tuple[Lexeme, Frame]] = []
        for tag, frame in ended:
            threads += self._resume_at(op, frame, tag, data, offset, past).threads
        return offset, self.merge(op, threads) if len(ended) > 1 and offset < len(data) else tuple(threads)


def _interned(op: Operation, made: State) -> State:
    """The first state that had these threads."""
    size = made.nbytes + made.lexeme.nbytes
    for lexeme, _ in made.others:
        size += lexeme.nbytes
    state = STATES.keep_sized(op, (made.lexeme, made.frame.serial, made.others), made, size)
    if state is made:
        op.spend(10)
    return state


def _counted(op: Operation, threads: Threads) -> Threads:
    counted: list[tuple[Lexeme, Frame]] = []
    for lexeme, frame in threads:
        counted += frame.rule.count_token(op, lexeme, frame) if frame.rule.counts_tokens else [(lexeme, frame)]
    return tuple(counted)


@final
class _Extended:
    """A past with one more piece. It is read in a loop, since there may be any number of these in a row."""

    def __init__(self, before: Past, data: bytes) -> None:
        self.before, self.data = before, data

    def __call__(self, texts: Sequence[bytes]) -> Iterator[bytes]:
        past: Past = self
        while isinstance(past, _Extended):
            yield past.data
            past = past.before
        yield from past(texts)


def extended(past: Past, data: bytes) -> Past:
    return _Extended(past, data)
