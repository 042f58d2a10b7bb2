"""A place in a constraint, with all that has been worked out about it, so that a warm step is a lookup."""

from typing import Any

from enforcer.automata.lexeme import Lexeme
from enforcer.automata.rules import Frame
from enforcer.native import Ints
from enforcer.vocabulary.trie import Trie

Threads = tuple[tuple[Lexeme, Frame], ...]


class State:
    __slots__ = ("doubtful", "ids", "is_in_string", "known", "needs_text", "reach", "row", "threads")

    # The mask, once `row` is set: that row, further ids, and the ids that only the text so far can decide.
    ids: bytes
    doubtful: tuple[int, ...]

    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self.row: Ints | None = None
        # By token, the state that it leads to. By a trie of what is left of the tokens that run into it, its fold.
        self.known: dict[int | Trie, Any] = {}
        self.reach: int | None = None  # for the budget
        self.needs_text = False  # it came from a rule which wanted the text and did not get it
        self.is_in_string = False  # free text has too many tokens to remember, and most of them change nothing
