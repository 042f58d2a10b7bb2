"""Advances a set of threads over bytes. One machine serves every matcher of a compiled constraint."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from sys import getsizeof
from typing import Any

from enforcer.engine.lexemes.lexeme import End, Lexeme, Split, Stops, Tag
from enforcer.engine.matching.rules import Frame, Rule, Thread, push
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import StepTable, Table
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import TokenIndex

Threads = tuple[tuple[Lexeme, Frame], ...]
# Gives the output before the bytes in hand, as pieces from last to first, if it is given each token's bytes.
Past = Callable[[Sequence[bytes]], Iterator[bytes]]

_FEW_THREADS = 4  # up to here, merging costs more than it saves
_SERIALS = itertools.count()


class State:
    """A place in a constraint. It keeps its own mask; its moves and folds are in tables, under its serial."""

    __slots__ = ("is_free_text", "mask", "nbytes", "needs_text", "serial", "threads", "visits")

    def __init__(self, threads: Threads, needs_text: bool = False, lexeme_bytes: int = 0) -> None:
        self.threads = threads
        self.visits = 0  # by folds, until there have been enough to be worth remembering
        self.mask: Split | None = None
        self.is_free_text = False  # in a string that may hold anything; known once the mask is
        self.needs_text = needs_text  # it came from a rule which wanted the text and did not get it
        self.nbytes = 250 + 80 * len(threads) + lexeme_bytes
        self.serial = next(_SERIALS)


STATES = StepTable[Threads, State]()
# After a lexeme's tag, whatever its text; and after the text that a rule has read.
RESUMED = StepTable[tuple[Frame, Tag], State]()
_READ = Table[tuple[Frame, Tag], State](100, is_shared=False)
_FORKS = Table[frozenset[Frame], Frame](lambda parents, fork: getsizeof(parents) + fork.nbytes, is_shared=False)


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


FORK = Fork()


class Machine:
    def __init__(self, op: Operation, root: Rule, index: TokenIndex, depth: int = 0) -> None:
        """Start a rule. `depth` is that of the frame around it, if it runs inside another machine's lexeme."""
        self.index, self.end = index, End(index.end_ids, (index.trie, index.opening_trie))
        self.bottom = Frame()
        self.bottom.rule, self.bottom.position, self.bottom.depth = Bottom(self.end), None, depth
        # The start is like the end of a token, to a rule that counts them.
        self.start = State(_counted(op, self.resume(op, push(op, root, None, self.bottom), None).threads))

    def state(self, op: Operation, threads: Threads) -> State:
        found: State | None = op.own[STATES].get(threads)
        if found is not None:
            return found
        size = 0
        for lexeme, _ in threads:
            size += lexeme.nbytes
        return STATES.keep(op, threads, State(threads, False, size))

    def trie_at(self, state: State) -> Trie:
        """The vocabulary's trie, or its variant for the first token."""
        return self.index.opening_trie if state is self.start else self.index.trie

    def finished(self, op: Operation) -> State:
        return self.resume(op, self.bottom, None)

    def count_token(self, op: Operation, state: State) -> State:
        return self.state(op, _counted(op, state.threads))

    def can_end(self, state: State) -> bool:
        return any(lexeme is self.end for lexeme, _ in state.threads)

    def resume(self, op: Operation, frame: Frame, tag: Tag) -> State:
        """The state after a lexeme, for any text that it may have had."""
        found: State | None = op.own[RESUMED].get((frame, tag))
        if found is not None:
            return found
        rule = frame.rule
        needs_text = rule.reads_text
        threads: Any = rule.resume(op, frame, None if needs_text else tag)
        if len(threads) != 1 or threads[0][0] is None:
            if len(threads) == 1 and tag is not None and not needs_text:
                # A closing bracket: every way to the outer frame shares its state, and so its masks.
                return RESUMED.keep(op, (frame, tag), self.resume(op, threads[0][1], None))
            threads, has_reader = self._close(op, threads, None)
            needs_text = needs_text or has_reader
        return RESUMED.keep(op, (frame, tag), State(tuple(threads), needs_text))

    def _resume_at(self, op: Operation, frame: Frame, tag: Tag, data: bytes, past: Past) -> State:
        """The state after a lexeme, for the text that it did have: `past` and then `data`."""
        unread = self.resume(op, frame, tag)
        if not unread.needs_text:
            return unread
        past = extended(past, data)
        op.has_read_text = True
        rule = frame.rule
        if rule.reads_text:  # the tokens that a mask tries one by one mostly end the same text
            tag = rule.read(op, frame, past(self.index.texts))
            if known := _READ.entries(op).get((frame, tag)):
                return known
        threads, has_reader = self._close(op, rule.resume(op, frame, tag), past)
        found = self.state(op, threads)
        return found if has_reader else _READ.keep(op, (frame, tag), found)

    def _close(self, op: Operation, opened: Sequence[Thread], past: Past | None) -> tuple[Threads, bool]:
        """Resume every frame that is returned to. Also says whether one of them wants the text."""
        threads: list[tuple[Lexeme, Frame]] = []
        returns: list[Frame] = []
        seen: set[Frame] = set()
        has_reader = False
        while True:
            for thread in opened:
                if thread[0] is not None:
                    threads.append(thread)  # type: ignore[arg-type]
                elif thread[1] not in seen:
                    seen.add(thread[1])
                    returns.append(thread[1])
            if not returns:
                return self.merge(op, threads) if len(threads) > _FEW_THREADS else tuple(threads), has_reader
            op.spend(10)
            frame = returns.pop()
            rule = frame.rule
            has_reader = has_reader or rule.reads_text
            tag = rule.read(op, frame, past(self.index.texts)) if past and rule.reads_text else None
            opened = rule.resume(op, frame, tag)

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
        found = _FORKS.entries(op).get(parents)
        if found is None:
            fork = Frame()
            fork.rule, fork.position, fork.parent, fork.depth = FORK, parents, self.bottom, next(iter(parents)).depth
            found = _FORKS.keep(op, parents, fork)
        return found

    def advance(self, op: Operation, state: State, data: bytes, past: Past) -> State | None:
        """The state after `data`, which is not empty, or None if it is not allowed."""
        offset = 0
        stops: Stops = []
        while len(state.threads) == 1:  # the usual case, with nothing to merge
            ((lexeme, frame),) = state.threads
            after = lexeme.consume(op, data, offset, stops)
            if not stops:
                return None if after is None else state if after is lexeme else self.state(op, ((after, frame),))
            if after is not None or len(stops) > 1:
                break
            offset, tag = stops.pop()
            state = op.own[RESUMED].get((frame, tag)) or self.resume(op, frame, tag)
            if state.needs_text:
                state = self._resume_at(op, frame, tag, data[:offset], past)
            if offset == len(data):
                return state if state.threads else None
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
                    waiting.append((*stops.pop(), frame))
            if not waiting:
                break
            if len(waiting) == 1:
                offset, tag, frame = waiting.pop()
                resumed = op.own[RESUMED].get((frame, tag)) or self.resume(op, frame, tag)
                if resumed.needs_text:
                    resumed = self._resume_at(op, frame, tag, data[:offset], past)
                threads = resumed.threads
                if offset == len(data) and threads and not survivors:
                    return resumed
            else:
                offset, threads = self._resume_earliest(op, waiting, data, past)
            if offset == len(data):
                survivors += threads
                break
        if not survivors:
            return None
        return self.state(op, self.merge(op, survivors) if len(survivors) > _FEW_THREADS else tuple(survivors))

    def _resume_earliest(
        self, op: Operation, waiting: list[tuple[int, Tag, Frame]], data: bytes, past: Past
    ) -> tuple[int, Threads]:
        """Take the lexemes that end first off the list. Going on from them together keeps ambiguity polynomial."""
        offset = min([stop for stop, _, _ in waiting])
        ended = [(tag, frame) for stop, tag, frame in waiting if stop == offset]
        waiting[:] = [entry for entry in waiting if entry[0] != offset]
        threads: list[tuple[Lexeme, Frame]] = []
        for tag, frame in ended:
            threads += self._resume_at(op, frame, tag, data[:offset], past).threads
        return offset, self.merge(op, threads) if len(ended) > 1 and offset < len(data) else tuple(threads)


def _counted(op: Operation, threads: Threads) -> Threads:
    counted: list[tuple[Lexeme, Frame]] = []
    for lexeme, frame in threads:
        counted += frame.rule.count_token(op, lexeme, frame) if frame.rule.counts_tokens else [(lexeme, frame)]
    return tuple(counted)


def extended(past: Past, data: bytes) -> Past:
    def backwards(texts: Sequence[bytes]) -> Iterator[bytes]:
        yield data
        yield from past(texts)

    return backwards
