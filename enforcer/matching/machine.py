"""Advances a set of threads over bytes. One machine serves every matcher of a compiled constraint."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from enforcer.automata.lexeme import Endings, Group, Lexeme, Split, Tag
from enforcer.automata.rules import Frame, Push, Rule, Thread
from enforcer.caches import Pool, spend
from enforcer.matching.state import State, Threads
from enforcer.vocabulary.trie import Trie
from enforcer.vocabulary.vocabulary import TokenIndex

# Gives the output before the bytes in hand, as pieces from last to first.
Past = Callable[[], Iterator[bytes]]

_FEW_THREADS = 4  # up to here, merging costs more than it saves


class End:
    """The lexeme of a complete output: it takes the end tokens, and no text."""

    def __init__(self, index: TokenIndex) -> None:
        self.ids = index.end_ids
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


class Machine:
    def __init__(self, root: Rule, index: TokenIndex, pool: Pool) -> None:
        self.index, self.pool = index, pool
        self._frames: dict[tuple[Rule, Hashable, Frame], Frame] = {}
        self._states: dict[Threads, State] = {}
        pool.standing += (self._frames, self._states)
        self.reads = 0  # how often the text so far has been read
        self.end = End(index)
        self.bottom = Frame()
        self.bottom.rule, self.bottom.position, self.bottom.resumed = Bottom(self.end), None, {}
        self.start = State(self.resume(self.push(root, None, self.bottom), None).threads)

    def push(self, rule: Rule, position: Hashable, parent: Frame) -> Frame:
        key = (rule, position, parent)
        frame = self._frames.get(key)
        if frame is None:
            frame = self._frames[key] = Frame()
            frame.rule, frame.position, frame.parent = key
            frame.resumed = {}
            self.pool.used += 600
        return frame

    def state(self, threads: Threads) -> State:
        found = self._states.get(threads)
        if found is None:
            found = self._states[threads] = State(threads)
            self.pool.used += 450 + 250 * len(threads)
        return found

    def trie_at(self, state: State) -> Trie:
        """The vocabulary's trie, or its variant for the first token."""
        return self.index.opening_trie if state is self.start else self.index.trie

    def finished(self) -> State:
        return self.resume(self.bottom, None)

    def count_token(self, state: State) -> State:
        counted: list[tuple[Lexeme, Frame]] = []
        for lexeme, frame in state.threads:
            rule = frame.rule
            counted += rule.count_token(lexeme, frame, self.push) if rule.counts_tokens else [(lexeme, frame)]
        return self.state(tuple(counted))

    def can_end(self, state: State) -> bool:
        return any(lexeme is self.end for lexeme, _ in state.threads)

    def resume(self, frame: Frame, tag: Tag) -> State:
        """The state after a lexeme, for any text that it may have had."""
        found: State | None = frame.resumed.get(tag)
        if found is not None:
            return found
        rule = frame.rule
        needs_text = rule.reads_text
        threads: Any = rule.resume(frame, None if needs_text else tag, self.push)
        if len(threads) != 1 or threads[0][0] is None:
            if len(threads) == 1 and tag is not None and not needs_text:
                # A closing bracket: every way to the outer frame shares its state, and so its masks.
                return self.pool.keep(frame.resumed, tag, self.resume(threads[0][1], None), 50)
            threads, has_reader = self._close(threads, None)
            needs_text = needs_text or has_reader
        found = State(tuple(threads))
        found.needs_text = needs_text
        return self.pool.keep(frame.resumed, tag, found, 400 + 200 * len(threads))

    def _resume_at(self, frame: Frame, tag: Tag, data: bytes, past: Past) -> State:
        """The state after a lexeme, for the text that it did have: `past` and then `data`."""
        unread = self.resume(frame, tag)
        if not unread.needs_text:
            return unread
        past = extended(past, data)
        self.reads += 1
        rule = frame.rule
        if rule.reads_text:  # the tokens that a mask tries one by one mostly end the same text
            tag = rule.read(past())
            if (tag,) in frame.resumed:
                return frame.resumed[(tag,)]
        threads, has_reader = self._close(rule.resume(frame, tag, self.push), past)
        self.pool.used += 3000  # a rule that reads keeps a new set of keys or items
        found = self.state(threads)
        return found if has_reader else self.pool.keep(frame.resumed, (tag,), found, 200)

    def _close(self, opened: Sequence[Thread], past: Past | None) -> tuple[Threads, bool]:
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
                return self.merge(threads) if len(threads) > _FEW_THREADS else tuple(threads), has_reader
            spend(100)
            frame = returns.pop()
            rule = frame.rule
            has_reader = has_reader or rule.reads_text
            opened = rule.resume(frame, rule.read(past()) if past and rule.reads_text else None, self.push)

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

    def advance(self, state: State, data: bytes, past: Past) -> State | None:
        """The state after `data`, which is not empty, or None if it is not allowed."""
        offset = 0
        exits: list[tuple[int, Tag]] = []
        while len(state.threads) == 1:  # the usual case, with nothing to merge
            ((lexeme, frame),) = state.threads
            after = lexeme.consume(data, offset, exits)
            if not exits:
                return None if after is None else state if after is lexeme else self.state(((after, frame),))
            if after is not None or len(exits) > 1:
                break
            offset, tag = exits.pop()
            state = frame.resumed.get(tag) or self.resume(frame, tag)
            if state.needs_text:
                state = self._resume_at(frame, tag, data[:offset], past)
            if offset == len(data):
                return state if state.threads else None
        return self._advance_all(state.threads, data, offset, past)

    def _advance_all(self, threads: Threads, data: bytes, offset: int, past: Past) -> State | None:
        survivors: list[tuple[Lexeme, Frame]] = []
        exits: list[tuple[int, Tag]] = []
        waiting: list[tuple[int, Tag, Frame]] = []
        while True:
            for lexeme, frame in threads:
                after = lexeme.consume(data, offset, exits)
                if after is not None:
                    survivors.append((after, frame))
                while exits:
                    waiting.append((*exits.pop(), frame))
            if not waiting:
                break
            if len(waiting) == 1:
                offset, tag, frame = waiting.pop()
                resumed = self._resume_at(frame, tag, data[:offset], past)
                threads = resumed.threads
                if offset == len(data) and threads and not survivors:
                    return resumed
            else:
                offset, threads = self._resume_earliest(waiting, data, past)
            if offset == len(data):
                survivors += threads
                break
        if not survivors:
            return None
        return self.state(self.merge(survivors) if len(survivors) > _FEW_THREADS else tuple(survivors))

    def _resume_earliest(self, waiting: list[tuple[int, Tag, Frame]], data: bytes, past: Past) -> tuple[int, Threads]:
        """Take the lexemes that end first off the list. Going on from them together keeps ambiguity polynomial."""
        offset = min([stop for stop, _, _ in waiting])
        ended = [(tag, frame) for stop, tag, frame in waiting if stop == offset]
        waiting[:] = [entry for entry in waiting if entry[0] != offset]
        threads: list[tuple[Lexeme, Frame]] = []
        for tag, frame in ended:
            threads += self._resume_at(frame, tag, data[:offset], past).threads
        return offset, self.merge(threads) if len(ended) > 1 and offset < len(data) else tuple(threads)


def extended(past: Past, data: bytes) -> Past:
    def backwards() -> Iterator[bytes]:
        yield data
        yield from past()

    return backwards
