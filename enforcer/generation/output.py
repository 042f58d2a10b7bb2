"""One output, as it is written token by token."""

import bisect
import dataclasses
import functools
import itertools
import time
from typing import Any, NamedTuple

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.errors import ConstraintError
from enforcer.generation.left_out import left_out_probabilities
from enforcer.generation.model import Prompt
from enforcer.generation.points import Point
from enforcer.generation.report import with_verdicts
from enforcer.generation.sampling import Sampler
from enforcer.generation.searcher import Searcher, Verdict
from enforcer.generation.steering import Alternative, Steering, alternatives_at
from enforcer.generation.values import Cursor
from enforcer.hosting import Answer, Follower, Logits
from enforcer.hosting.logits import Mask, allows, mask_of
from enforcer.hosting.steps import Step, probabilities, step_of


class _Attempt(NamedTuple):
    """An output that was refused, and can be gone back into."""

    tokens: list[int]
    steps: list[Step]
    forks: list[tuple[Cursor, list[Alternative]]]
    verdicts: dict[int, Verdict]
    follower: Follower


class Output:
    """Picks each token within a constraint and a budget, and keeps the record of its steps.

    Args:
        follower: At the start of the output, with the same budget. Without one, any text may come.
        alternatives: How many of the likeliest tokens each step lists. With None, no steps are recorded.
        searcher: Sees where the constraint overrules the model, and looks for a likelier value.
        steering: Checks the whole output, and has it changed until it passes. It needs a searcher.
    """

    def __init__(
        self,
        prompt: Prompt,
        vocabulary: Vocabulary,
        sampler: Sampler,
        max_tokens: int,
        follower: Follower | None = None,
        *,
        alternatives: int | None = None,
        searcher: Searcher | None = None,
        steering: Steering[Any] | None = None,
    ) -> None:
        self.prompt, self.vocabulary, self.sampler, self.max_tokens = prompt, vocabulary, sampler, max_tokens
        self.follower, self._alternatives = follower and follower.fork(), alternatives
        self._searcher, self._steering = searcher, steering
        self._scout = searcher.scout(follower) if searcher and follower else None
        self.tokens: list[int] = []
        self.steps: list[Step] = []
        self.forced: int | None = None  # the next token, if that is not for the sampler to pick
        self.is_done = False
        self.drafted, self.drafts_kept, self.masks, self.mask_seconds = 0, 0, 0, 0.0  # so far
        self.error: ValueError | None = None  # of a limit that it met, or of a check that it could not pass
        self._settled = 0  # tokens that the sampler has been told of
        self._verdicts: dict[int, Verdict] = {}  # by the length of the output at each value's end
        self._forks: list[tuple[Cursor, list[Alternative]]] = []  # for each token, under steering

    @property
    def held(self) -> int:
        """How many of the last tokens may yet be taken back, so that a stream must not show them."""
        longest = max((len(stop.encode()) for stop in self.sampler.stop), default=0)
        is_final = self.is_done and not self.error
        return 0 if is_final else len(self.tokens) - max(self._settled - longest, 0)

    def take(self, logits: Logits) -> bool:
        """Pick the next token. False if earlier ones have changed too.

        A limit that the constraint meets ends this output alone.
        """
        is_extended = True
        try:
            adjusted = self.sampler.adjust(self.tokens, logits)
            token, searcher = self._pick(adjusted), self._searcher
            if searcher and self._scout:
                is_extended = self._write(searcher, Point(self._scout.fork(), searcher.cursor, logits, adjusted), token)
            else:
                self._add(token, logits, adjusted, None)
            self.is_done = self.tokens[-1] in self.vocabulary.eos_token_ids or len(self.tokens) >= self.max_tokens
            if self.is_done and self._steering and not self._passes(self._steering):
                is_extended = False
            elif self.is_done or not self._steering:
                self._settle(len(self.tokens) - (0 if self.is_done or not searcher else searcher.held), adjusted)
        except ConstraintError as error:
            self.error, self.is_done = error, True
        if self.is_done:
            self.sampler.finish()
        return is_extended

    def _write(self, searcher: Searcher, point: Point, token: int) -> bool:
        """Add a token, and then any value that a search prefers, as far as it fits. False if that changes any token."""
        assert self.follower is not None
        self._add(token, point.raw, point.logits, point)
        noted = self.follower.noted
        is_overridden = bool(noted and noted[-1].position == len(self.tokens) - 1)
        if (outcome := searcher.see(point, self.tokens, is_fixed=is_overridden)) is None:
            return True
        start = len(self.tokens) - outcome.replaces
        is_same = self.tokens[start:] == [token for _, token in outcome.picks]
        if not is_same:
            earlier = self._verdicts.get(start + 1)  # the first token may also end the value before
            self._take_back(start)
            if earlier:
                self._verdicts[start + 1] = earlier
            for point, token in outcome.picks:
                if not self.follower.want(token):
                    searcher.go_to(point.cursor)
                    self._write(searcher, point, self._pick_from(point.logits, self.follower.mask(point.logits.words)))
                    return False
                self._add(token, point.raw, point.logits, point)
        if outcome.verdict:
            self._verdicts[len(self.tokens)] = outcome.verdict
        return is_same

    def _pick(self, logits: Logits) -> int:
        """The model first picks as if there were no budget, so an output is what a larger one gives, or says so."""
        follower, words, forced, self.forced = self.follower, logits.words, self.forced, None
        if follower is None:
            return self._pick_from(logits, _every_token(len(self.vocabulary), words))
        if forced is not None and follower.count_allowed([forced]):
            follower.watch(lambda: logits)
            return forced
        token = self._pick_from(logits, self._mask(follower, words, unhurried=True)) if forced is None else forced
        return token if follower.want(token) else self._pick_from(logits, self._mask(follower, words))

    def _mask(self, follower: Follower, words: int, *, unhurried: bool = False) -> Mask:
        began, mask = time.perf_counter(), follower.mask(words, unhurried=unhurried)
        self.masks, self.mask_seconds = self.masks + 1, self.mask_seconds + time.perf_counter() - began
        return mask

    def _pick_from(self, logits: Logits, mask: Mask) -> int:
        token = self.sampler.pick(self.tokens, logits, mask)
        if not allows(mask, token):
            logits.check()
            raise RuntimeError(f"the sampler picked token {token}, which the constraint had banned")
        return token

    def _add(self, token: int, logits: Logits, adjusted: Logits, point: Point | None) -> None:
        if self._alternatives is not None:
            self.steps.append(step_of(token, logits, self.follower, adjusted=adjusted, count=self._alternatives))
        if self._steering and point:
            self._forks.append((point.cursor, alternatives_at(point, token)))
        if self.follower and not self.follower.accept([token]):
            raise RuntimeError(f"the constraint refused token {token}, which its mask allowed")
        if self._scout:
            self._scout.follow([token])
        self.tokens.append(token)

    def _take_back(self, length: int) -> None:
        """Keep only the first tokens."""
        for follower in filter(None, (self.follower, self._scout)):
            follower.rollback(follower.length - length)
        self.tokens, self.steps, self._forks = self.tokens[:length], self.steps[:length], self._forks[:length]
        self._verdicts = {end: verdict for end, verdict in self._verdicts.items() if end <= length}

    def _passes(self, steering: Steering[_Attempt]) -> bool:
        """Check the output. If it is refused, go back to try another; or fail, if the attempts have run out."""
        assert self.follower is not None and self._searcher is not None and self._scout is not None
        for length in range(1, len(self.tokens) + 1) if self.sampler.stop else ():
            if self._cut_at_stop(length):
                break
        attempt = _Attempt(self.tokens, self.steps, self._forks, self._verdicts, self.follower)
        if steering.passes(self.follower, attempt, [others for _, others in self._forks]):
            return True
        if (turn := steering.next_turn(lambda attempt: attempt.tokens)) is None:
            self.error = steering.error()
            return False
        self.tokens, self.steps, self._forks, self._verdicts, follower = turn.state
        self._searcher.go_to(self._forks[turn.position][0], after_next=True)
        self.follower, self.forced, self.is_done = follower.fork(), turn.token, False
        self._scout.follow(self.tokens, start=0)
        self._take_back(turn.position)
        return False

    def _settle(self, length: int, logits: Logits) -> None:
        """Tell the sampler of the tokens that will stay. It may stop the output at any of them."""
        while self._settled < length:
            self._settled += 1
            if self.sampler.accept(self.tokens[: self._settled], logits):
                self._take_back(self._settled)
            elif not (self.sampler.stop and self._cut_at_stop(self._settled)):
                continue
            self.is_done = True
            break

    def _cut_at_stop(self, length: int) -> bool:
        """End before a stop string that the token at a length completes, if the output is complete there."""
        if self.follower is None:
            return False
        stops = [stop.encode() for stop in self.sampler.stop]
        first = max(length - max(map(len, stops)), 0)
        recent = [self.vocabulary.token_bytes(token) or b"\xff" for token in self.tokens[first:length]]
        text, offsets = b"".join(recent), [0, *itertools.accumulate(map(len, recent))]
        starts = (text.find(stop, max(offsets[-2] - len(stop) + 1, 0)) for stop in stops)
        for start in sorted(start for start in starts if start >= 0):
            whole = bisect.bisect_right(offsets, start) - 1
            rest, scout = self.vocabulary.spell(text[offsets[whole] : start]), self.follower.fork()
            scout.rollback(len(self.tokens) - first - whole)
            if scout.accept(rest) and scout.can_end:
                self._take_back(first + whole + 1)
                self.follower, self.tokens[first + whole :] = scout, rest
                return True
        return False

    def was_cut_short(self, count: int) -> bool:
        """Whether the budget overrode the model in any of the first `count` tokens."""
        noted = self.follower.noted if self.follower else None
        return any(override.cause == "budget" and override.position < count for override in noted or ())

    def answer(self) -> Answer[Any]:
        """The answer to a constrained output that is done. It holds its own error."""
        assert self.follower is not None
        answer, steering = self.follower.answer(raises=False), self._steering
        if self.error:
            return Answer(
                value=None, text=answer.text, is_complete=bool(steering and steering.refused), error=self.error
            )
        if answer.error:
            return answer
        if steering and steering.passed != answer.text:  # the sampler stopped it before or after its check
            if not steering.passes(self.follower, None, []):
                return dataclasses.replace(answer, value=None, error=steering.error())
        if not (self.steps or self._verdicts or (steering and steering.refused)):
            return answer
        transcript = self.follower.transcript()
        if self.steps:
            keys = self.follower.compiled.constraint.left_out(answer.text)
            absent = left_out_probabilities(keys, self.steps, transcript, self.vocabulary)
            answer = dataclasses.replace(answer, probabilities=probabilities(self.steps, transcript) | absent)
        return with_verdicts(answer, transcript, self._verdicts, steering.first_refused if steering else {})


@functools.lru_cache(maxsize=8)
def _every_token(size: int, words: int) -> Mask:
    """Make the mask of every real token, since a model's head may be padded."""
    return mask_of(range(size), words)
