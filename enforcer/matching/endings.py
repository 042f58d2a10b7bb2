"""Short texts that finish an output from a thread, and cheap upper bounds on their length."""

from enforcer.automata.lexeme import LONGEST_ENDING, Endings, Tag
from enforcer.automata.rules import Frame
from enforcer.matching.machine import FORK, Machine
from enforcer.matching.state import Threads
from enforcer.vocabulary.trie import Trie


class Finisher:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._own: dict[tuple[Frame, Tag], bytes] = {}
        self._lengths: dict[Frame, int] = {}
        self._texts: dict[Frame, bytes] = {}
        self._frame_reach: dict[Frame, int] = {}
        self._tail_reach: dict[tuple[Frame, Tag, Trie], int] = {}

    def _own_ending(self, frame: Frame, tag: Tag) -> bytes:
        found = self._own.get((frame, tag))
        if found is None:
            found = frame.rule.ending(frame.position, tag)
            self.machine.pool.keep(self._own, (frame, tag), found, 200 + len(found) % (LONGEST_ENDING + 1))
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

    def reach(self, threads: Threads, trie: Trie) -> int:
        """After any token that the threads surely allows, the output can be finished in this many bytes."""
        most = 0
        for lexeme, frame in threads:
            beyond = self._frame_reach.get(frame)
            if beyond is None:
                beyond = frame.rule.reach(frame.position) + self._above(frame)
                self.machine.pool.keep(self._frame_reach, frame, beyond, 100)
            most = max(most, lexeme.reach(trie) + beyond)
            for tag, rest in lexeme.split(trie)[2]:
                key = (frame, tag, rest)
                tail = self._tail_reach.get(key)
                if tail is None:
                    tail = self.reach(self.machine.resume(frame, tag).threads, rest)
                    self.machine.pool.keep(self._tail_reach, key, tail, 200)
                most = max(most, tail)
        return most
