"""How often each kind of guess is right. It starts from what is usual, and learns from this output."""

# mypyc: hosting

import enum


class Reason(enum.Enum):
    """Why some text is guessed, with how often the token that holds it is right if those before it were."""

    FORCED = 0.97, "the constraint allows nothing else"
    LAYOUT = 0.94, "whitespace as before"
    FIRST_LAYOUT = 0.6, "whitespace with nothing to go by"
    MORE = 0.8, "another member"
    MORE_ITEMS = 0.7, "another item"
    CLOSE = 0.6, "a closing bracket"
    NEXT_KEY = 0.75, "the next key in the schema"
    LAST_KEY = 0.94, "the only key that may come, but for those that were skipped"
    MENTIONED = 0.5, "the choice that was last mentioned"
    QUOTED = 0.75, "the value goes on as in the prompt"
    ENDED = 0.7, "the value ends where its source seems to"
    UNSOURCED = 0.2, "a value with no source ends"
    SHORT_COPY = 0.2, "a few bytes match"
    COPY = 0.5, "some words match"
    LONG_COPY = 0.75, "a line matches"

    __hash__ = object.__hash__  # an enum's own is written in Python


_USUAL: dict[Reason, float] = {reason: reason.value[0] for reason in Reason}
_WEIGHT = 4  # of what is usual, in guesses


class Odds:
    def __init__(self) -> None:
        self._right, self._all = dict.fromkeys(Reason, 0), dict.fromkeys(Reason, 0)
        self.chances: dict[Reason, float] = dict(_USUAL)

    def record(self, reason: Reason, was_right: bool) -> None:
        self._right[reason] += was_right
        self._all[reason] += 1
        self.chances[reason] = (self._right[reason] + _WEIGHT * _USUAL[reason]) / (self._all[reason] + _WEIGHT)
