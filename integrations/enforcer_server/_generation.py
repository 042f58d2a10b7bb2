"""Turns the tokens of one choice into events, as the generation loop writes them."""

from collections.abc import Iterator
from typing import NamedTuple

import enforcer
from enforcer.generation import Model, Output, Searcher, write
from enforcer.hosting import Metrics
from enforcer_server._calls import CallEvents
from enforcer_server._events import End, Event, Text
from enforcer_server._logprobs import Scorer


class Plan(NamedTuple):
    """All that the generation of one choice needs. It can be run once."""

    output: Output
    searcher: Searcher | None
    stream: enforcer.TextStream
    alternatives: int | None  # how many for each token; None for no logprobs
    calls: CallEvents | None
    prompt_tokens: int  # that it adds to the usage: a prompt counts once, however many choices it has


def generate(model: Model, plan: Plan, metrics: Metrics, *, draft: bool | None) -> Iterator[list[Event]]:
    """Yield the events of each pass, even if it has none, so that the caller can give up between any two."""
    output, stream, calls = plan.output, plan.stream, plan.calls
    scorer = None if plan.alternatives is None else Scorer(output.vocabulary, plan.alternatives)
    count = reasoning_tokens = 0
    has_ended = False

    def events(pieces: list[enforcer.Piece], *, final: bool) -> list[Event]:
        nonlocal reasoning_tokens
        reasoning_tokens += sum(len(piece.positions) for piece in pieces if piece.channel == "reasoning")
        pieces, settled = calls.sort(pieces, final=final) if calls else (pieces, [])
        texts = [
            Text(piece.channel, piece.text, [scorer.scores[index] for index in piece.positions] if scorer else None)
            for piece in pieces
        ]
        return [*texts, *settled]

    for _ in _counted(write(model, [output], draft=draft), plan, metrics):
        found: list[Event] = []
        while not has_ended and count < len(output.tokens) - output.held:
            token, count = output.tokens[count], count + 1
            if calls:
                calls.follow(token)
            if not (has_ended := token in output.vocabulary.eos_token_ids):
                if scorer:
                    scorer.record(output.steps[count - 1])
                found += events(stream.push(token), final=False)
                has_ended = stream.stopped
        yield found
        if has_ended:
            break
        if output.error:
            raise output.error

    noted = output.follower.noted if output.follower else None
    for cause in {override.cause for override in noted or () if override.position < count}:
        metrics.closed("loop" if cause == "loop" else "budget")
    last = events(stream.finish(), final=True)
    # OpenAI's `parse()` throws away a reply whose reason is "length", so a budget that overrode nothing gives "stop".
    ran_out = not (has_ended or stream.stopped) or output.was_cut_short(count)
    reason = "length" if ran_out else "tool_calls" if calls and calls.has_calls else "stop"
    yield [*last, End(reason, plan.prompt_tokens, count, reasoning_tokens)]


def _counted(passes: Iterator[None], plan: Plan, metrics: Metrics) -> Iterator[None]:
    """Add the work of each pass to the metrics, so that a reply which is given up counts too."""
    output, masks, seconds, drafted, kept, searches = plan.output, 0, 0.0, 0, 0, 0
    for _ in passes:
        if output.masks > masks:
            metrics.masked(output.mask_seconds - seconds, output.masks - masks)
        metrics.drafted(output.drafted - drafted, output.drafts_kept - kept)
        masks, seconds, drafted, kept = output.masks, output.mask_seconds, output.drafted, output.drafts_kept
        if plan.searcher:
            metrics.searched(plan.searcher.searches - searches)
            searches = plan.searcher.searches
        yield
