"""How lexemes are joined into a language that may nest.

A thread is a lexeme and the frame to resume when it ends. A frame is a position in a rule, and the
frame to return to after that. Rules are asked only about the positions that the output or a token
reaches, so compiling builds almost nothing and recursion is free.
"""

# mypyc: machine

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Final, final

from enforcer.engine.lexemes.lexeme import Lexeme, Tag
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table

# With no lexeme, a thread returns to its frame at once.
Thread = tuple[Lexeme | None, "Frame"]


@mypyc_attr(allow_interpreted_subclasses=True)
class Rule:
    """An interpreted subclass must set these flags on its instances, since compiled code sees no class attribute."""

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


_SERIALS: Final = itertools.count()


@final
class Frame:
    """Get one from `push`, so that equal frames are usually the same object. Parents never form a cycle."""

    def __init__(self, rule: Rule, position: Any, parent: "Frame | None", depth: int) -> None:
        self.rule, self.position = rule, position
        self.depth = depth  # 1 for the outermost frame of a rule that counts depth, and 0 outside it
        self.serial: int = next(_SERIALS)  # stands for it in keys, which the garbage collector then leaves alone
        self._outer = 0
        if parent is not None:  # the bottom frame has none
            self.parent: Frame = parent
            self._outer = parent.serial

    def __hash__(self) -> int:
        return hash(self.rule) + (hash(self.position) & 0xFFFFFFFFFF) + (self._outer << 16) + self._outer

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Frame) or self.rule is not other.rule or self._outer != other._outer:
            return False
        return self.position is other.position or bool(self.position == other.position)


_FRAMES: Final = Table[Frame, Frame](160, is_shared=False)


def push(op: Operation, rule: Rule, position: Hashable, parent: Frame) -> Frame:
    made = Frame(rule, position, parent, parent.depth + 1 if parent.depth or rule.counts_depth else 0)
    frame = _FRAMES.keep(op, made, made)
    if frame is made:
        op.spend(10)
    return frame
