"""A place in a constraint, with all that has been worked out about it, so that a warm step is a lookup."""

from typing import Any

from enforcer.automata.lexeme import Lexeme, Row
from enforcer.automata.rules import Frame
from enforcer.automata.text import ANY_STRING
from enforcer.native import Ints
from enforcer.vocabulary.trie import Trie

Threads = tuple[tuple[Lexeme, Frame], ...]
# A row, further ids, and the ids that only the text so far can decide.
Mask = tuple[Ints, bytes, tuple[int, ...]]
Fold = tuple[Row, bytes, bytes]


class State:
    __slots__ = ("is_in_string", "known", "mask", "needs_text", "reach", "threads", "trie")

    def __init__(self, threads: Threads, trie: Trie) -> None:
        self.threads = threads
        self.trie = trie  # the vocabulary's, or its variant for the first token
        self.mask: Mask | None = None
        # By token, the state that it leads to. By a trie of what is left of the tokens that run into it, its fold.
        self.known: dict[int | Trie, Any] = {}
        self.reach: int | None = None  # for the budget
        self.needs_text = False  # it came from a rule which wanted the text and did not get it
        # Free text has too many tokens to remember, and most of them change nothing.
        self.is_in_string = len(threads) == 1 and threads[0][0] is ANY_STRING
