"""Advances a set of threads over bytes. One machine serves every matcher of a compiled constraint."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from enforcer.automata.lexeme import Endings, Group, Lexeme, Split, Tag
from enforcer.automata.rules import Frame, Push, Rule, Thread
from enforcer.caches import Pool, spend
from enforcer.vocabulary.trie import Trie
from enforcer.vocabulary.vocabulary import TokenIndex

Threads = tuple[tuple[Lexeme, Frame], ...]
# Gives the output before the bytes in hand, as pieces from last to first.
Past = Callable[[], Iterator[bytes]]

_FEW_THREADS = 4  # up to here, merging costs more than it saves


class End:
    """The lexeme of a complete output: it takes the end tokens, and no text."""

    def __init__(self, index: TokenIndex) -> None:
        self.ids = np.array(index.end_tokens, np.int32).tobytes()
        self.tries = (index.trie, index.opening_trie)

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> None:
        return None

    def split(self, trie: Trie) -> Split:
        return None, self.ids if trie in self.tries else b"", (), b""

    def endings(self) -> Endings:
        return ((b"", None),)

    def groups(self, trie: Trie) -> list[Group]:
        return []

    def reach(self, trie: Trie) -> int:
        return 0


class _Textless(Rule):
    def ending(self, position: Any, tag: Any) -> bytes:
        return b""


class Bottom(_Textless):
    """What the outermost rule returns to."""

    def __init__(self, end: End) -> None:
        self.end = end

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        return ((self.end, frame),)


class Fork(_Textless):
    """Returns to several frames at once, so that an ambiguous language needs few threads."""

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        return [(None, parent) for parent in frame.position]


FORK = Fork()


class _Unread(tuple[tuple[Lexeme, Frame], ...]):
    """Threads that came from a rule which wanted the text and did not get it."""

    __slots__ = ()


class Machine:
    def __init__(self, root: Rule, index: TokenIndex, pool: Pool) -> None:
        self.index, self.pool = index, pool
        self._frames: dict[tuple[Rule, Hashable, Frame], Frame] = {}
        self._resumed: dict[tuple[Frame, Tag], Threads] = {}
        self.reads = 0  # how often the text so far has been read
        self.end = End(index)
        self.bottom = Frame()
        self.bottom.rule, self.bottom.position = Bottom(self.end), None
        self.finished: Threads = ((self.end, self.bottom),)
        self.start = self.resume(self.push(root, None, self.bottom), None)

    def push(self, rule: Rule, position: Hashable, parent: Frame) -> Frame:
        key = (rule, position, parent)
        frame = self._frames.get(key)
        if frame is None:
            frame = self.pool.keep(self._frames, key, Frame(), 400)
            frame.rule, frame.position, frame.parent = key
        return frame

    def count_token(self, threads: Threads) -> Threads:
        counted: list[tuple[Lexeme, Frame]] = []
        for lexeme, frame in threads:
            rule = frame.rule
            counted += rule.count_token(lexeme, frame, self.push) if rule.counts_tokens else [(lexeme, frame)]
        return tuple(counted)

    def can_end(self, current: Threads) -> bool:
        return any(lexeme is self.end for lexeme, _ in current)

    def resume(self, frame: Frame, tag: Tag) -> Threads:
        """The threads after a lexeme, for any text that it may have had."""
        key = (frame, tag)
        found = self._resumed.get(key)
        if found is None:
            found = self._close(frame, tag, None)
            self.pool.keep(self._resumed, key, found, 250 + 200 * len(found))
        return found

    def _close(self, frame: Frame, tag: Tag, past: Past | None) -> Threads:
        """Resume `frame`, and every frame that is returned to from there."""
        threads: list[tuple[Lexeme, Frame]] = []
        returns: list[Frame] = []
        seen: set[Frame] | None = None
        unread = False
        while True:
            rule = frame.rule
            if rule.reads_text:
                unread = past is None
                tag = None if past is None else rule.read(past())
            for thread in rule.resume(frame, tag, self.push):
                if thread[0] is not None:
                    threads.append(thread)  # type: ignore[arg-type]
                elif seen is None or thread[1] not in seen:
                    seen = seen or set()
                    seen.add(thread[1])
                    returns.append(thread[1])
            if not returns:
                break
            frame, tag = returns.pop(), None
            spend(100)
        current = self.merge(threads) if len(threads) > _FEW_THREADS else tuple(threads)
        return _Unread(current) if unread else current

    def merge(self, threads: Sequence[tuple[Lexeme, Frame]]) -> Threads:
        """Make one thread of those that differ only in where they return to."""
        spend(100 * len(threads))
        alike: dict[tuple[Lexeme, Rule, Hashable], set[Frame]] = {}
        for lexeme, frame in threads:
            alike.setdefault((lexeme, frame.rule, frame.position), set()).add(frame)
        merged = []
        for (lexeme, rule, position), frames in alike.items():
            if len(frames) > 1:
                parents: set[Frame] = set()
                for frame in frames:
                    parents.update(frame.parent.position if frame.parent.rule is FORK else (frame.parent,))
                self.pool.used += 60 * len(parents)
                fork = self.push(FORK, frozenset(parents), self.bottom) if len(parents) > 1 else parents.pop()
                frames = {self.push(rule, position, fork)}
            merged.append((lexeme, frames.pop()))
        return tuple(merged)

    def advance(self, current: Threads, data: bytes, past: Past) -> Threads:
        """The threads that survive `data`, which is not empty. None survive if it is not allowed."""
        survivors: list[tuple[Lexeme, Frame]] = []
        exits: list[tuple[int, Tag]] = []
        waiting: dict[int, list[tuple[Frame, Tag]]] = {}
        offset = 0
        while True:
            for lexeme, frame in current:
                after = lexeme.consume(data, offset, exits)
                if after is not None:
                    survivors.append((after, frame))
                while exits:
                    stop, tag = exits.pop()
                    waiting.setdefault(stop, []).append((frame, tag))
            if not waiting:
                break
            offset = min(waiting)
            current = ()
            ended = waiting.pop(offset)
            for frame, tag in ended:
                resumed = self.resume(frame, tag)
                if type(resumed) is _Unread:
                    self.reads += 1
                    resumed = self._close(frame, tag, extended(past, data[:offset]))
                current += resumed
            if offset == len(data):
                survivors += current
                break
            if len(ended) > 1:
                current = self.merge(current)
        return self.merge(survivors) if len(survivors) > _FEW_THREADS else tuple(survivors)


def extended(past: Past, data: bytes) -> Past:
    def backwards() -> Iterator[bytes]:
        yield data
        yield from past()

    return backwards
