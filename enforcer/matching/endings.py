"""Short texts that finish an output from a thread, and cheap upper bounds on their length."""

from collections.abc import Hashable

from enforcer.automata.lexeme import LONGEST_ENDING, Endings, Lexeme, Tag
from enforcer.automata.rules import Frame, Rule
from enforcer.caches import SHARED
from enforcer.matching.machine import FORK, Machine
from enforcer.matching.masks import reached, split_whole
from enforcer.matching.state import State
from enforcer.vocabulary.trie import Trie


class Finisher:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._own: dict[tuple[Rule, Hashable, Tag], bytes] = {}
        self._own_reach: dict[tuple[Rule, Hashable], int] = {}
        self._lengths: dict[Frame, int] = {}
        self._texts: dict[Frame, bytes] = {}
        self._frame_reach: dict[Frame, int] = {}
        self._tail_reach: dict[tuple[State, Trie], int] = {}

    def _own_ending(self, frame: Frame, tag: Tag) -> bytes:
        key = (frame.rule, frame.position, tag)
        found = self._own.get(key)
        if found is None:
            found = frame.rule.ending(frame.position, tag)
            self.machine.pool.keep(self._own, key, found, 200 + len(found) % (LONGEST_ENDING + 1))
        return found

    def _length(self, start: Frame) -> int:
        """Of the text from a return to `start`. A loop, since the output may nest deeply."""
        lengths, bottom, stack = self._lengths, self.machine.bottom, [start]
        while stack and start not in lengths:
            frame = stack[-1]
            parents = () if frame is bottom else frame.position if frame.rule is FORK else (frame.parent,)
            if missing := [parent for parent in parents if parent not in lengths]:
                stack += missing
                continue
            own = len(self._own_ending(frame, None))
            self.machine.pool.keep(lengths, stack.pop(), own + min(map(lengths.__getitem__, parents), default=0), 100)
        return lengths[start]

    def _above(self, frame: Frame) -> int:
        outer = self._outer(frame)
        return self._lengths.get(outer) or self._length(outer)

    def _outer(self, frame: Frame) -> Frame:
        """Where the text goes on after the frame's own ending."""
        return frame if frame is self.machine.bottom or frame.rule is FORK else frame.parent

    def _text(self, start: Frame) -> bytes:
        """The text from a return to `start`."""
        if start not in self._texts:
            parts, frame = [], start
            while frame is not self.machine.bottom and frame not in self._texts:
                if frame.rule is FORK:
                    frame = min(
                        frame.position, key=lambda parent: (self._length(parent), self._own_ending(parent, None))
                    )
                else:
                    parts.append(self._own_ending(frame, None))
                    frame = frame.parent
            text = b"".join(parts) + self._texts.get(frame, b"")
            self.machine.pool.keep(self._texts, start, text, 150 + len(text))
        return self._texts[start]

    def finish(self, endings: Endings, frame: Frame) -> bytes | None:
        """The shortest text from a lexeme with these endings to the end of the output, unless it is too long."""
        if not endings:
            return None
        path, tag = endings[0]
        if len(endings) > 1:
            path, tag = min(endings, key=lambda ending: len(ending[0]) + len(self._own_ending(frame, ending[1])))
        own = self._own_ending(frame, tag)
        if len(path) + len(own) + self._above(frame) > LONGEST_ENDING:
            return None
        return path + own + self._text(self._outer(frame))

    def reach(self, state: State, trie: Trie) -> int:
        """After any token that the state surely allows, the output can be finished in this many bytes."""
        most = 0
        for lexeme, frame in state.threads:
            if frame.rule.is_shared:
                inside = self._shared_reach(lexeme, frame.rule, trie) + self._above(frame)
                exits, frame = split_whole(self.machine, lexeme, frame.rule, trie)[2], frame.parent
            else:
                inside = lexeme.reach(trie) + (self._frame_reach.get(frame) or self._reach_past(frame))
                exits = lexeme.split(trie)[2]
            most = max(most, inside)
            for tag, rest in exits:
                key = (self.machine.resume(frame, tag), rest)
                tail = self._tail_reach.get(key)
                if tail is None:
                    tail = self.machine.pool.keep(self._tail_reach, key, self.reach(*key), 200)
                most = max(most, tail)
        return most

    def _reach_past(self, frame: Frame) -> int:
        keep, key = self.machine.pool.keep, (frame.rule, frame.position)
        own = self._own_reach.get(key) or keep(self._own_reach, key, frame.rule.reach(frame.position), 150)
        return keep(self._frame_reach, frame, own + self._above(frame), 100)

    def _shared_reach(self, first: Lexeme, rule: Rule, trie: Trie) -> int:
        """Up to the rule's return. That holds for every constraint."""
        key = ("reach", first, rule)
        if key not in trie.memo:
            parts = reached(self.machine, first, rule, trie)
            most = max(lexeme.reach(part) + self._reach_past(frame) for lexeme, frame, part in parts)
            SHARED.keep(trie.memo, key, most, 200)
        return trie.memo[key]
