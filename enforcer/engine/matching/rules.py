"""How lexemes are joined into a language that may nest.

A thread is a lexeme and the frame to resume when it ends. A frame is a position in a rule, and the
frame to return to after that. Rules are asked only about the positions that the output or a token
reaches, so compiling builds almost nothing and recursion is free.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from enforcer.engine.lexemes.lexeme import Lexeme, Tag
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import StepTable

# With no lexeme, a thread returns to its frame at once.
Thread = tuple[Lexeme | None, "Frame"]


class Rule:
    __slots__ = ()

    # Whether it wants the text of what has just ended. A mask is made for many tokens at once, so there
    # it gets None instead, and must leave whatever depends on that text to be tried token by token.
    reads_text = False
    counts_tokens = False
    counts_depth = False  # its frames, and all that nest in them, have a `depth`
    is_shared = False  # the vocabulary owns it, and what it remembers
    is_leaf = False  # it is shared and its only position is None, so its part of a mask suits every constraint

    def resume(self, op: Operation, frame: "Frame", tag: Any) -> Sequence[Thread]:
        """The threads that go on after a lexeme ended with `tag`, or a nested rule returned (None)."""
        raise NotImplementedError

    def count_token(self, op: Operation, lexeme: Lexeme, frame: "Frame") -> Sequence[tuple[Lexeme, "Frame"]]:
        """What a thread of a rule that counts tokens becomes at the end of one."""
        raise NotImplementedError

    def read(self, op: Operation, frame: "Frame", backwards: Iterator[bytes]) -> Tag:
        """The tag for a rule that reads text, given the pieces of the output from last to first."""
        raise NotImplementedError


class Frame:
    """Get one from `push`, so that equal frames are usually the same object. Parents never form a cycle."""

    __slots__ = ("depth", "parent", "position", "rule")
    nbytes = 280

    rule: Rule
    position: Any
    parent: "Frame"  # the bottom frame has none
    depth: int  # 1 for the outermost frame of a rule that counts depth, and 0 outside it


_FRAMES = StepTable[tuple[Rule, Hashable, Frame], Frame]()


def push(op: Operation, rule: Rule, position: Hashable, parent: Frame) -> Frame:
    key = (rule, position, parent)
    frame: Frame | None = op.own[_FRAMES].get(key)
    if frame is None:
        frame = Frame()
        frame.rule, frame.position, frame.parent = key
        frame.depth = parent.depth + 1 if parent.depth or rule.counts_depth else 0
        return _FRAMES.keep(op, key, frame)
    return frame
