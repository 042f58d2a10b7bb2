"""Follows one output: sees where the mask overrules the model inside a value, and has such a value searched for."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from enforcer.constraints.base import Constraint
from enforcer.generation.model import Model, Prompt, Read
from enforcer.generation.points import Point
from enforcer.generation.sampling import Sampler
from enforcer.generation.search import Effort, Found, Pick, Search, scout_for
from enforcer.generation.values import Cursor, Phase
from enforcer.hosting import Follower
from enforcer.hosting.logits import mask_of

_LONGEST = 48  # tokens of a key and its value
_SURE = 0.3  # the share of all that was found, below which a value is a guess
_SAMPLED = Effort(margin=4)  # values that are a fiftieth as likely as the best may still be drawn


class Verdict(NamedTuple):
    """On a value in which the model was overruled."""

    probability: float
    wanted: bytes | None  # how the model would have begun it, unless the search has shown that it means the same


class Outcome(NamedTuple):
    """What takes the place of the last tokens."""

    replaces: int
    picks: list[Pick]
    verdict: Verdict | None


def check_search(model: Model, search: bool | Effort | None) -> None:
    """Raise ValueError if a search is demanded of a model that cannot do one."""
    if search and model.cannot_drop:
        raise ValueError(f"search=True needs a model that can take tokens back, and {model.cannot_drop}")


class Searcher:
    """For one output. If `search` is False, or the model cannot take tokens back, it only gives verdicts."""

    def __init__(
        self, model: Model, prompt: Prompt, sampler: Sampler, constraint: Constraint, search: bool | Effort | None
    ) -> None:
        self._model, self._prompt, self._sampler = model, prompt, sampler
        effort = search if isinstance(search, Effort) else Effort() if sampler.is_greedy else _SAMPLED
        self._effort = None if search is False or model.cannot_drop else effort
        self._start = Cursor(Phase.TEXT if constraint.is_text else Phase.DUE)  # of the output, and after any prose
        self.searches = 0  # so far
        self.go_to(self._start)

    def scout(self, follower: Follower) -> Follower:
        """A follower for the points that it is shown. The budget acts only on what it has found."""
        return scout_for(self._model, self._prompt, follower)

    def go_to(self, cursor: Cursor, *, after_next: bool = False) -> None:
        """Go on from a place before which nothing can be replaced; with `after_next`, nor can the token there."""
        self.cursor, self._is_next_fixed = cursor, after_next
        self._picks: list[Pick] = []  # from the end of the last value
        self._first = 0  # the value's first token among those, or the one with its colon
        self._number: int | None = None  # the same for a number that the last token has ended with a comma
        self._forced: Verdict | None = None  # on the start of a value that is too free or too long to search for

    @property
    def held(self) -> int:
        """How many of the last tokens may yet be replaced."""
        return len(self._picks) if self._effort else 0

    def see(self, point: Point, output: Sequence[int], *, is_fixed: bool = False) -> Outcome | None:
        """Take the output's last token, which was picked at `point`. A value that it ends may give way to another.

        Args:
            is_fixed: The budget or the loop guard forced the token, so it must stay in the report as it is.
        """
        is_fixed, self._is_next_fixed = is_fixed or self._is_next_fixed, False
        token, before, number, self._number = output[-1], point.cursor, self._number, None
        # As in 66,037.
        if number is not None and not is_fixed and (digits := point.overruled(token) or b"")[:1].isdigit():
            meant, discount = self._picks[-1][0].cursor.text + b"," + digits, point.logits.mass(point.allowed)
            return self._judge(output, number, meant, discount, after=(point, token))
        if number is not None:
            self._let_go(keeps_last=True)
        self.cursor, ending = before.after(point.text_of(token))
        if point.is_open and before.phase not in (Phase.STRING, Phase.KEY, Phase.BARE):
            self.cursor, ending = self._start, None
        self._picks.append((point, token))
        if not before.is_at_value:
            self._first = len(self._picks) - 1
        is_over = ending is not None or (before.is_in_value and token in point.follower.end_tokens)
        is_beyond = is_fixed or point.is_open or len(self._picks) > _LONGEST or point.follower.is_hurried()
        if is_beyond and not self._forced:
            judged = self._picks[self._first : -1 if is_fixed or point.is_open else None]
            if wanted := self._wanted(output, judged):
                self._forced = Verdict(self._probability(judged), wanted)
        if is_over and self._forced:
            outcome, self._forced = Outcome(0, [], self._forced), None
            self._let_go(keeps_last=not is_fixed)
            return outcome
        if is_over and not is_beyond and (wanted := self._wanted(output, self._picks[self._first :])):
            return self._judge(output, self._first, wanted)
        if ending and not is_beyond and ending.text[-1:].isdigit() and point.text_of(token).endswith(b","):
            self._number = self._first
        elif is_over or is_beyond:
            self._let_go(keeps_last=is_over and not is_fixed)
        return None

    def _let_go(self, *, keeps_last: bool) -> None:
        """The token that ends a value is kept, since it also decides whether another member comes."""
        self._picks = self._picks[-1:] if keeps_last else []
        self._first = len(self._picks)

    def _wanted(self, output: Sequence[int], picks: Sequence[Pick]) -> bytes | None:
        """The value as far as the model's own pick, at the first point where that was overruled."""
        for point, token in picks:
            cursor = point.cursor
            opens_answer = not (cursor.brackets or cursor.text.strip())
            if opens_answer or not cursor.is_at_value:
                continue
            if (wanted := point.overruled(token)) is not None:
                ends_too = cursor.phase is Phase.BARE and point.move(token).ending and cursor.after(wanted)[1]
                if not ends_too or (wanted == b"," and self._is_in_number(point, output)):
                    return (cursor.text + wanted).strip() or b" "
        return None

    def _is_in_number(self, point: Point, output: Sequence[int]) -> bool:
        """Whether the comma that the model wanted leads to more digits, and not to another member."""
        if not self._effort:
            return False
        root = Read(self._prompt, output[: point.follower.length])
        ((_, logits),) = self._model.read_tree(root, [(point.logits.best(~point.allowed),)])
        return (point.follower.vocabulary.token_bytes(logits.best()) or b"")[:1].isdigit()

    @staticmethod
    def _probability(picks: Sequence[Pick]) -> float:
        return math.exp(sum(point.move(token).logprob for point, token in picks))

    def _judge(
        self, output: Sequence[int], first: int, wanted: bytes, discount: float = 0, after: Pick | None = None
    ) -> Outcome:
        """Give the verdict on the value that has just ended, or on the one that a search finds in its place."""
        picks = self._picks
        if not self._effort:
            self._go_past(after or picks[-1])
            return Outcome(0, [], Verdict(self._probability(picks[first:]) * math.exp(discount), wanted))
        self.searches += 1
        replaces = len(picks) + (after is not None)
        before = list(output[: len(output) - replaces])
        search = Search(self._model, self._prompt, before, picks, self._sampler.adjust, self._effort)
        value = self._choose(picks[0][0], before, search.run(first, discount))
        picks, share = search.picks_of(value), search.share_of(value)
        self._go_past(picks[-1])
        if value.text is None:
            return Outcome(replaces, picks, None)
        if share >= _SURE and (value.is_respelled or _only_respells(picks, value.text)):
            return Outcome(replaces, picks, Verdict(share, None))
        return Outcome(replaces, picks, Verdict(math.exp(value.logprob), wanted))

    def _go_past(self, pick: Pick) -> None:
        point, token = pick
        self.go_to(point.cursor.after(point.text_of(token))[0])

    def _choose(self, point: Point, before: list[int], found: list[Found]) -> Found:
        """The sampler picks among the values as it does among tokens, so its temperature holds."""
        scores = dict(enumerate(one.logprob for one in found[: len(point.logits.values)]))
        return found[self._sampler.pick(before, point.logits.with_scores(scores), mask_of(scores, point.logits.words))]


def _only_respells(picks: list[Pick], value: bytes) -> bool:
    """Whether all that the model was refused in a value is punctuation, spaces or another letter case."""
    for point, token in picks:
        if point.cursor.is_in_value and (wanted := point.overruled(token)) is not None:
            would_end = not wanted or point.cursor.after(wanted)[1]
            rest = value[len(point.cursor.text) :]
            if (would_end and point.cursor.phase is not Phase.BARE) or _letters(wanted) not in _letters(rest):
                return False
    return True


def _letters(text: bytes) -> bytes:
    return re.sub(rb"[^0-9a-z\x80-\xff]", b"", text.lower())
