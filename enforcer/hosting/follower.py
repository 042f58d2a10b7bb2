"""One output as a host sees it: with padding, drafts that are taken back, and tokens that should not have come."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enforcer.constraints.compiler import CompiledConstraint
from enforcer.engine.errors import ConstraintError
from enforcer.engine.matching.matcher import Matcher
from enforcer.hosting.answer import Answer, Cause
from enforcer.hosting.growing import GrowingOutput
from enforcer.hosting.logits import Logits, allows, mask_of
from enforcer.hosting.loops import RECENT_BYTES, Loop, find_loop, quiet_bytes
from enforcer.hosting.transcript import Override, Transcript

Row = NDArray[np.int32]

_KEPT_BYTES = 2 * RECENT_BYTES  # so that enough are left when a draft is taken back
# For the loop guard: the last bytes of the first tokens, how many tokens those are, and whether bytes came before.
_NOTHING_RECENT = b"", 0, False


class _Reading(NamedTuple):
    """What `so_far` has read."""

    output: GrowingOutput
    taken: int


class Follower:
    """Keeps a constraint in step with one output. Use it from one thread at a time.

    Args:
        max_tokens: The budget. Padding after the end does not count.
        stop_tokens: More tokens at which the host stops. Each may end a complete output, or be the special token
            that completes one. It is never text.
        end_loops: Close a string or an array that repeats itself.
        filler: The only token allowed after a refused token or a failure. By default, the end tokens are.
        on_error: For a host that must not see exceptions. It is given the first, and the output has then failed.

    Raises:
        ConstraintError: No valid output fits in `max_tokens`.
    """

    def __init__(
        self,
        compiled: CompiledConstraint,
        *,
        max_tokens: int | None = None,
        stop_tokens: Iterable[int] = (),
        end_loops: bool = False,
        filler: int | None = None,
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        self.vocabulary = compiled.vocabulary
        self.length = 0  # of the output, with any padding and all from a refused token on
        self.refused: int | None = None  # the token that broke the constraint, until it is rolled back
        self.is_finished = self.has_failed = False
        self.compiled, self._matcher, self._on_error = compiled, compiled.matcher(max_tokens=max_tokens), on_error
        # Stop tokens stand in for an end token: a vocabulary for each set of them would cost seconds.
        self._stops = frozenset(stop_tokens).difference(self.vocabulary.eos_token_ids)
        self.end_tokens = self._stops.union(self.vocabulary.eos_token_ids)
        self._fallback = self.end_tokens if filler is None else frozenset([filler])
        self._ends_loops, self._has_budget = end_loops, max_tokens is not None
        self._taken = 0  # by the matcher
        self._tokens: Any = None  # those, as a chain of (last, rest) that forks share
        self.noted: tuple[Override, ...] | None = None  # once it is told of the model's picks
        self._reading: _Reading | None = None
        self._recent = _NOTHING_RECENT
        self._quiet = 0  # no loop can show until this many more bytes have come

    @property
    def can_end(self) -> bool:
        """Whether the output so far is complete and valid."""
        return self.refused is None and not self.has_failed and (self.is_finished or self._matcher.can_end)

    @property
    def was_cut_short(self) -> bool:
        """Whether the budget has removed a choice."""
        return self._matcher.was_cut_short

    def follow(self, tokens: Sequence[int], *, start: int | None = None) -> None:
        """Add tokens that the host has written, allowed or not, after the first `start` or else after all."""
        if start is not None and start != self.length:
            self.rollback(self.length - start)
        count = self._advance(tokens)
        if count < len(tokens):
            if self.refused is None and not (self.is_finished or self.has_failed):
                self.refused = tokens[count]
            self.length += len(tokens) - count

    def accept(self, tokens: Sequence[int]) -> bool:
        """Add the tokens if all are allowed, and otherwise none."""
        count = self._advance(tokens)
        if count < len(tokens):
            self.rollback(count)
        return count == len(tokens)

    def count_allowed(self, tokens: Sequence[int]) -> int:
        """How many of the tokens could be added, in order. None is."""
        count = self._advance(tokens)
        self.rollback(count)
        return count

    def rollback(self, count: int) -> None:
        """Take back the last `count` tokens."""
        if not 0 <= count <= self.length:
            return self.fail(ValueError(f"cannot roll back {count} tokens: the output has {self.length}"))
        self.length -= count
        if self.length <= self._taken:
            self.refused = None
        while self.length < self._taken:
            self._matcher.rollback(1)
            if self._recent[1] == self._taken:
                self._take_back_recent()
            self._taken, self._tokens, self.is_finished = self._taken - 1, self._tokens[1], False
            self._quiet = 0
        if self._reading and self._reading.taken > self._taken:
            self._reading = None
        if self.noted:
            self.noted = tuple(one for one in self.noted if one.position <= self.length)

    def fork(self) -> "Follower":
        """An independent follower at the same place, in constant time."""
        twin = object.__new__(type(self))  # `copy.copy` would take longer than a beam's whole step
        twin.__dict__ = {**self.__dict__, "_matcher": self._matcher.fork(), "_reading": None}
        return twin

    def fail(self, error: Exception) -> None:
        """Raise `error`; or give it to `on_error`, and accept no token from then on."""
        if self._on_error is None:
            raise error
        if not self.has_failed:
            self.has_failed = True
            self._on_error(error)

    def fill_mask(self, row: Row, *, drafts: Sequence[int] = ()) -> None:
        """Fill a row of any length with the mask after any `drafts`, which are not kept."""
        count = self._advance(drafts) if len(drafts) else 0
        is_broken = self.has_failed or self.refused is not None or count < len(drafts)
        try:
            if is_broken or self.is_finished:
                row[:] = _mask_of(self._fallback if is_broken else self.end_tokens, len(row))
            elif self._stops or len(row) < self.vocabulary.mask_words:
                self._fill_adjusted(row, self._matcher.fill_mask)
            else:
                self._matcher.fill_mask(row)
            if self._ends_loops and self._quiet <= 0 and self._is_writing() and count == len(drafts):
                self._close_loop(row)
        except Exception as error:
            self.fail(error)
            row[:] = _mask_of(self._fallback, len(row))
        finally:
            if count:
                self.rollback(count)

    def _plain_matcher(self, words: int) -> Matcher | None:
        """The matcher, if its mask is the follower's in a row of this length."""
        is_adjusted = self._stops or (self._ends_loops and self._quiet <= 0) or words < self.vocabulary.mask_words
        return self._matcher if self._is_writing() and not is_adjusted else None

    def _close_loop(self, row: Row) -> None:
        if loop := self._loop():
            closing = row & _mask_of(loop.closers, len(row))
            row[:] = closing if closing.any() else row

    def _loop(self) -> Loop | None:
        if not self._ends_loops or self._quiet > 0:
            return None
        kept, taken, has_lost_start = self._recent
        new = self._last_tokens(min(self._taken - taken, _KEPT_BYTES))
        text_of = self.vocabulary.token_bytes
        kept = (kept + b"".join([text_of(token) or b"\xff" for token in new]))[-_KEPT_BYTES:]
        self._recent, recent = (kept, self._taken, has_lost_start or len(kept) == _KEPT_BYTES), kept[-RECENT_BYTES:]
        self._quiet = quiet_bytes(recent)
        return None if self._quiet else find_loop(recent, self._matcher, self.vocabulary)

    def _take_back_recent(self) -> None:
        kept, taken, has_lost_start = self._recent
        kept = kept[: -len(self.vocabulary.token_bytes(self._tokens[0]) or b"\xff")]
        is_too_short = has_lost_start and len(kept) < RECENT_BYTES
        self._recent = _NOTHING_RECENT if is_too_short else (kept, taken - 1, has_lost_start)

    def mask(self, words: int, *, unhurried: bool = False) -> Row:
        """A new mask of this length. If `unhurried`, it is the constraint's alone, without the budget or the guard."""
        row = np.empty(words, np.int32)
        if not (unhurried and self._is_writing()):
            self.fill_mask(row)
        elif self._stops or words < self.vocabulary.mask_words:
            self._fill_adjusted(row, self._matcher.fill_mask_without_budget)
        else:
            self._matcher.fill_mask_without_budget(row)
        return row

    def _is_writing(self) -> bool:
        return not (self.has_failed or self.refused is not None or self.is_finished)

    def is_hurried(self) -> bool:
        """Whether the budget or the guard removes a choice here."""
        may_bind = self._has_budget and not self._matcher.is_budget_slack()
        if not (self._is_writing() and (may_bind or self._loop())):
            return False
        words = self.vocabulary.mask_words
        return not np.array_equal(self.mask(words), self.mask(words, unhurried=True))

    def want(self, token: int | None) -> bool:
        """Note the model's own pick under the unhurried mask. False if the budget or the guard takes it away.

        None stands for a pick that is known to be allowed.
        """
        self.noted = tuple(one for one in self.noted or () if one.position < self.length)
        if token is None or not self.is_hurried() or allows(self.mask(self.vocabulary.mask_words), token):
            return True
        loop = self._loop() if self.count_allowed([token]) else None
        self.noted += (Override(self.length, token, "loop" if loop else "budget", loop.ahead if loop else 0),)
        return False

    def watch(self, logits: Callable[[], Logits]) -> int | None:
        """Note the likeliest token as `want` does, and return it if it is taken away. Logits are read lazily."""
        self.noted = self.noted or ()
        if not self.is_hurried():
            return None
        row = logits()
        token = row.best(self.mask(row.words, unhurried=True))
        return None if self.want(token) else token

    def overrides(self) -> dict[str, Cause] | None:
        """Say by JSON Pointer why the model's pick was taken away in a complete output. None if told of no pick."""
        if not self.noted:
            return None if self.noted is None else {}
        found: dict[str, Cause] = {}
        transcript = self.transcript()
        for override in self.noted:
            if found.get(pointer := transcript.pointer_of(override)) != "budget":
                found[pointer] = override.cause
        return found

    def transcript(self) -> Transcript:
        """A complete output's tokens, lined up with its values."""
        return Transcript(self.compiled.constraint, self.vocabulary, self.tokens())

    def allowed(self) -> NDArray[np.bool_]:
        """The mask as a flag for each token."""
        row = np.empty(self.vocabulary.mask_words, "<i4")
        self.fill_mask(row)
        return np.unpackbits(row.view(np.uint8), count=len(self.vocabulary), bitorder="little").view(np.bool_)

    def answer(self, *, raises: bool = True) -> Answer[Any]:
        """The output's text and value. Raises RuntimeError unless it `can_end`; or puts any error in the answer."""
        text = self.vocabulary.decode(self.tokens(), keep_special=True)  # a marker may be a special token
        answer = functools.partial(Answer, text=text, is_complete=self.can_end)
        try:
            if not self.can_end:
                raise RuntimeError(f"the output stopped before it satisfied the constraint: {text!r}")
            constraint = self.compiled.constraint
            return answer(value=constraint.parse(text), quotes=constraint.quotes(text), overrides=self.overrides())
        except Exception as error:
            if raises:
                raise
            return answer(value=None, error=error)

    def so_far(self) -> Answer[Any]:
        """The whole characters that have been written, and as plain data the value that they begin, or None.

        Later calls never change a value, but they share its finished parts: copy it before you change it.
        """
        output, taken = self._reading or (GrowingOutput(self.compiled.constraint, self.vocabulary), 0)
        self._reading = None  # an error may leave it half way
        text, value = output.add(self._last_tokens(self._taken - taken))
        self._reading = _Reading(output, self._taken)
        return Answer(value=value, text=text, is_complete=False)

    def tokens(self) -> list[int]:
        """The tokens that the constraint has taken."""
        return self._last_tokens(self._taken)

    def _last_tokens(self, count: int) -> list[int]:
        tokens, rest = [], self._tokens
        for _ in range(count):
            token, rest = rest
            tokens.append(token)
        return tokens[::-1]

    def _advance(self, tokens: Sequence[int]) -> int:
        """Add tokens up to the first that is not allowed, and count them."""
        if self.has_failed or self.refused is not None:
            return 0
        before = self.length
        try:
            for token in tokens:
                is_end = token in self.end_tokens
                if not self.is_finished:
                    token = self.vocabulary.eos_token_ids[0] if is_end and not self._completes(token) else token
                    if not self._matcher.advance(token):
                        break
                    self._taken, self._tokens, self.is_finished = self._taken + 1, (token, self._tokens), is_end
                    if self._quiet > 0:
                        self._quiet -= len(self.vocabulary.token_bytes(token) or b"\xff")
                elif not is_end:
                    break
                self.length += 1
        except Exception as error:
            self.rollback(self.length - before)  # they may be drafts, and the caller may never learn their count
            self.fail(error)
        return self.length - before

    def _completes(self, token: int) -> bool:
        """Whether a stop token is the marker that the output lacks, as `<|call|>` closes some models' calls."""
        if token not in self._stops or self.vocabulary.token_bytes(token) is not None or self._matcher.can_end:
            return False
        scout = self._matcher.fork()
        return scout.advance(token) and scout.can_end

    def _fill_adjusted(self, row: Row, fill: Callable[[Row], None]) -> None:
        """Fill a row with the stop tokens, and without tokens that the tokenizer has and the model lacks."""
        whole = np.empty(max(len(row), self.vocabulary.mask_words), np.int32)
        fill(whole)
        own, stops = whole[: len(row)], _mask_of(self._stops, len(row))
        if self._matcher.can_end:
            row[:] = own | stops
        else:
            taken = (token for token in self._stops if allows(own, token))
            row[:] = own & ~stops | _mask_of(frozenset(filter(self._completes, taken)), len(row))
        if not row.any():
            raise ConstraintError("the constraint needs a token that stops the request, or that the model lacks")


_mask_of = functools.lru_cache(maxsize=64)(mask_of)
