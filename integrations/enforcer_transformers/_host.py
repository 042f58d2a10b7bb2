"""What a logits processor must know of `generate`: the call that runs it, where it is dropped, and what is returned.

transformers gives a logits processor only ids and scores, and ids cannot say where a call begins: a
new prompt made of the last prompt and some of its output looks exactly like a next step, or like
assisted decoding taking back a draft. A wrong guess would give invalid output in silence. So we read
the answer from `generate`'s own stack frame, along with the settings that bear on the constraint.

This file holds all that we know of `generate`'s insides. If they change, no call is found, and the
processor goes by the ids, as it does in a hand-written loop.
"""

import functools
import inspect
import operator
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from transformers import GenerationConfig, GenerationMixin

import enforcer
from enforcer.hosting import Follower, Report, diagnostics, step_of
from enforcer_torch import TorchLogits

T = TypeVar("T")

_GENERATE = inspect.unwrap(GenerationMixin.generate).__code__
_UNSET = GenerationConfig()  # type: ignore[no-untyped-call]  # all None, except in transformers 4
_read_locals = operator.itemgetter(
    "prepared_logits_processor", "generation_config", "generation_mode", "generation_mode_kwargs", "custom_generate"
)


class GenerateCall(NamedTuple):
    identity: object
    """An object that is made for this call and dies with it."""
    config: Any
    """The call's `GenerationConfig`, with the model's defaults and the caller's arguments merged in."""
    keeps_every_token: bool
    """False if the call also tries tokens that it will throw away: dead beams, unchecked drafts."""
    foreign_ids: bool
    """Whether this step is a draft by an assistant model that has another tokenizer."""
    stopping_criteria: list[Any] | None
    """The list that this call made for itself, and asks after each step."""

    def keep(self, running: dict[int, T], state: T) -> None:
        """Store `state` under the id of `identity`, for as long as the call runs."""
        running[id(self.identity)] = state
        weakref.finalize(self.identity, running.pop, id(self.identity))

    def span(self, length: int, vocabulary: enforcer.Vocabulary, max_tokens: int | None) -> tuple[int, int | None]:
        """The column at which outputs begin, and their budget, given the `length` of the first step's ids."""
        # BART's <s> and mBART's language code are forced after the decoder's start token, and are not text.
        forced = self.config.forced_bos_token_id
        start = length + (length == 1 and forced is not None and vocabulary.token_bytes(forced) is None)
        return start, None if max_tokens is None else min(self.config.max_length, length + max_tokens) - start

    def check_nothing_refused(self, followers: Iterable[Follower], first_row: int = 0) -> None:
        for row, follower in enumerate(followers if self.keeps_every_token else (), first_row):
            # A row that a stopping criterion has closed is padded, with an end token if there is no pad token.
            token = follower.refused
            if token is not None and token not in (self.config.pad_token_id, *end_tokens(self.config.eos_token_id)):
                raise RuntimeError(
                    f"row {row} was given token {token}, which the constraint had banned. Either a later logits "
                    "processor lifted the ban (put ConstraintProcessor last), or the model's scores are NaN."
                )


def current_call() -> GenerateCall | None:
    """The innermost `generate` on the stack, passing over those that an assistant model drafts with."""
    drafting = False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is _GENERATE:
            names = frame.f_locals
            try:
                identity, config, mode, mode_options, custom_loop = _read_locals(names)
            except KeyError:
                pass  # it has not begun its own loop
            else:
                if not getattr(config, "is_assistant", False):
                    keeps_every_token = custom_loop is None and mode in ("greedy_search", "sample")
                    foreign_ids = drafting and "assistant_tokenizer" in mode_options
                    criteria = names.get("prepared_stopping_criteria")
                    return GenerateCall(identity, config, keeps_every_token, foreign_ids, criteria)
                drafting = True
        frame = frame.f_back
    return None


def setting_of(model: Any, options: dict[str, Any], name: str) -> Any:
    """Read a setting as `generate` will: an argument, or else that of the given config, or else the model's own."""
    given = getattr(options.get("generation_config") or _UNSET, name, None)
    is_unset = given is None or given == getattr(_UNSET, name, None)
    return options.get(name, getattr(model.generation_config, name, None) if is_unset else given)


def end_tokens(tokens: Any) -> tuple[int, ...]:
    """Read a `GenerationConfig`'s `eos_token_id`, which may be None, an int, a list or a tensor."""
    if hasattr(tokens, "tolist"):
        tokens = tokens.tolist()
    if tokens is None:
        return ()
    return (tokens,) if isinstance(tokens, int) else tuple(tokens)


@functools.cache
def refuse_dropped_processors() -> None:
    """Make `generate_batch` refuse any processor, since one of the caller's own may hold ours.

    Continuous batching never touches `logits_processor`, so a processor cannot notice that it was left out.
    """
    generate_batch = GenerationMixin.generate_batch

    @functools.wraps(generate_batch)
    def checked(*arguments: Any, **options: Any) -> Any:
        given = _arguments_of_generate() | options
        for name in ("logits_processor", "prefix_allowed_tokens_fn"):
            if given.get(name):
                raise ValueError(
                    f'continuous batching (`generate_batch`, cache_implementation="paged") ignores `{name}`, so the '
                    "output would be unconstrained: leave it out, and use enforcer_transformers.constrained_batching"
                )
        return generate_batch(*arguments, **options)

    GenerationMixin.generate_batch = checked  # type: ignore[method-assign]


def _arguments_of_generate() -> dict[str, Any]:
    """Find the arguments that a `generate` on the stack dropped as it switched to continuous batching."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _GENERATE:
        frame = frame.f_back
    is_paged = frame is not None and frame.f_locals["kwargs"].get("cache_implementation") == "paged"
    return dict(frame.f_locals) if frame and is_paged else {}


def diagnostics_of(output: Any, vocabulary: enforcer.Vocabulary) -> list[Report]:
    """Report on each sequence that `generate` returned with its logits, up to its end token."""
    reports = []
    for picks in _picks(output):
        ends = (count for count, (token, _) in enumerate(picks, 1) if token in vocabulary.eos_token_ids)
        steps = [step_of(token, TorchLogits(logits)) for token, logits in picks[: next(ends, None)]]
        reports.append(diagnostics(steps, vocabulary))
    return reports


def _picks(output: Any) -> Iterator[list[tuple[int, Any]]]:
    logits = getattr(output, "logits", None)
    if not logits:
        raise ValueError("diagnostics need what `generate` returns with return_dict_in_generate and output_logits set")
    # Beam search says which row each token came from, with -1 past a sequence's end.
    beams = getattr(output, "beam_indices", None)
    length = len(logits) if beams is None else beams.shape[1]
    for index, sequence in enumerate(output.sequences[:, -length:].tolist()):
        rows = [index] * length if beams is None else beams[index].tolist()
        yield [(token, scores[row]) for token, row, scores in zip(sequence, rows, logits, strict=False) if row >= 0]
