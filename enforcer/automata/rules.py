"""How lexemes are joined into a language that may nest.

A thread is a lexeme and the frame to resume when it ends. A frame is a position in a rule, and the
frame to return to after that. Rules are asked only about the positions that the output or a token
reaches, so compiling builds almost nothing and recursion is free.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from enforcer.automata.lexeme import Lexeme, Tag

# With no lexeme, a thread returns to its frame at once.
Thread = tuple[Lexeme | None, "Frame"]
Push = Callable[["Rule", Hashable, "Frame"], "Frame"]


class Rule:
    __slots__ = ()

    # Whether it wants the text of what has just ended. A mask is made for many tokens at once, so there
    # it gets None instead, and must leave whatever depends on that text to be tried token by token.
    reads_text = False
    counts_tokens = False
    is_shared = False  # it serves many constraints, and its only position is None

    def resume(self, frame: "Frame", tag: Any, push: Push) -> Sequence[Thread]:
        """The threads that go on after a lexeme ended with `tag`, or a nested rule returned (None)."""
        raise NotImplementedError

    def ending(self, position: Any, tag: Any) -> bytes:
        """Short bytes that take the rule from there to its return. More than LONGEST_ENDING stand for too many."""
        raise NotImplementedError

    def reach(self, position: Any) -> int:
        """No ending from this position, for any tag, has more bytes than this."""
        return len(self.ending(position, None))

    def count_token(self, lexeme: Lexeme, frame: "Frame", push: Push) -> Sequence[tuple[Lexeme, "Frame"]]:
        """What a thread of a rule that counts tokens becomes at the end of one."""
        raise NotImplementedError

    def read(self, backwards: Iterator[bytes]) -> Tag:
        """The tag for a rule that reads text, given the pieces of the output from last to first."""
        raise NotImplementedError


class Frame:
    """Interned, so that equal frames are usually the same object. Parents never form a cycle."""

    __slots__ = ("parent", "position", "resumed", "rule")

    rule: Rule
    position: Any
    parent: "Frame"
    resumed: dict[Tag, Any]  # the machine's state after each tag
