"""The generation loop: runs a model for some outputs together, and checks a draft for each in every pass."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from enforcer.generation.model import Model, Prompt, Read, shared_length
from enforcer.generation.output import Output
from enforcer.hosting import Drafter
from enforcer.hosting.drafter import Guess, usual_cost, worthwhile

_MOST_DRAFTED = 24
_WORTH_A_PASS = 32  # tokens that a batch would otherwise read again


class Guesser(Protocol):
    """Guesses how one output goes on."""

    def guess(self, output: Sequence[int]) -> list[Guess]: ...


def check_drafts(model: Model, draft: bool | None) -> None:
    """Raise ValueError if drafts are demanded of a model that cannot check them."""
    if draft and model.cannot_drop:
        raise ValueError(f"draft=True needs a model that can take tokens back, and {model.cannot_drop}")
    if draft and model.max_keep < 2:
        raise ValueError("draft=True needs several tokens in a pass, and the model was loaded with n_batch=1")


def write(
    model: Model,
    outputs: Sequence[Output],
    *,
    draft: bool | None = None,
    guesser: Callable[[Output], Guesser] | None = None,
) -> Iterator[None]:
    """Write up to `model.max_rows` outputs. It yields after each pass, so that the caller can look, or give up.

    Args:
        draft: None drafts wherever the model's own pass times say that it pays, and True wherever it usually does.
        guesser: Makes each output's drafts, in place of a `Drafter`.
    """
    check_drafts(model, draft)
    may_draft = draft is not False and not model.cannot_drop and model.max_keep > 1
    guessers = {output: (guesser or _drafter)(output) for output in outputs} if may_draft else {}
    _read_opening(model, [output.prompt for output in outputs])
    while running := [output for output in outputs if not output.is_done]:
        drafts = _drafts(model, running, guessers, is_forced=bool(draft)) if guessers else [[] for _ in running]
        pairs = list(zip(running, drafts, strict=True))
        found = model.read([Read(output.prompt, output.tokens + tokens, len(tokens) + 1) for output, tokens in pairs])
        for (output, tokens), rows in zip(pairs, found, strict=True):
            output.drafted += len(tokens)
            # Each token is picked as it is without drafts, which only save passes for as long as they agree.
            for logits, drafted in zip(rows, [*tokens, None], strict=True):
                if not output.take(logits) or output.is_done or output.tokens[-1] != drafted:
                    break
                output.drafts_kept += 1
        yield


def _drafter(output: Output) -> Guesser:
    return Drafter(output.vocabulary, output.prompt.tokens, output.follower, most=_MOST_DRAFTED)


def _drafts(model: Model, outputs: list[Output], guessers: dict[Output, Guesser], is_forced: bool) -> list[list[int]]:
    """A pass is as wide as its longest draft, so all rows take the length that pays best for them together."""
    # An output's last token is never read, so a draft stays within the context.
    rooms = [min(output.max_tokens - len(output.tokens), model.max_keep) - 1 for output in outputs]
    guesses = [_guesses(guessers[output], output)[:room] for output, room in zip(outputs, rooms, strict=True)]
    columns = itertools.zip_longest(*([guess.chance for guess in row] for row in guesses), fillvalue=0.0)
    chances = [sum(column) / len(outputs) for column in columns]
    if is_forced:
        width = worthwhile(chances, usual_cost)
    else:
        width = model.experience.pass_times.width(chances, len(outputs)) if chances else 0
    return [[guess.token for guess in row[:width]] for row in guesses]


def _guesses(guesser: Guesser, output: Output) -> list[Guess]:
    if output.forced is None:
        return guesser.guess(output.tokens)
    is_end = output.forced in output.vocabulary.eos_token_ids
    return [] if is_end else [Guess(output.forced, 1.0), *guesser.guess([*output.tokens, output.forced])]


def _read_opening(model: Model, prompts: list[Prompt]) -> None:
    """Read once what all prompts of a batch open with, such as a system message."""
    opening = functools.reduce(lambda one, other: one[: shared_length(one, other)], (p.tokens[:-1] for p in prompts))
    if len(opening) * (len(prompts) - 1) >= _WORTH_A_PASS and not any(prompt.images for prompt in prompts):
        model.read([Read(Prompt(opening))])
