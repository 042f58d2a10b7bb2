"""The decoding loop."""

from collections.abc import Iterator

import numpy as np

import enforcer
from enforcer_server._backend import Backend, Logits
from enforcer_server._events import End, Event, Text
from enforcer_server._logprobs import Scorer
from enforcer_server._passes import next_logits
from enforcer_server._planning import Plan

# Finite, so that a constraint can still choose among tokens that the model rules out.
_LOWEST_LOGIT = -1e30


def generate(backend: Backend, plan: Plan) -> Iterator[list[Event]]:
    """The events of each step, even if it has none, so that the caller can give up between any two tokens."""
    vocabulary, stream, guide = plan.vocabulary, plan.stream, plan.guide
    scorer = None if plan.alternatives is None else Scorer(vocabulary, plan.alternatives)
    every_token = np.arange(len(vocabulary))
    calls, reasoning_tokens = plan.calls, 0

    def events(pieces: list[enforcer.Piece], *, final: bool) -> list[Event]:
        nonlocal reasoning_tokens
        reasoning_tokens += sum(len(piece.positions) for piece in pieces if piece.channel == "reasoning")
        pieces, settled = calls.sort(pieces, final=final) if calls else (pieces, [])
        texts = [
            Text(piece.channel, piece.text, [scorer.scores[index] for index in piece.positions] if scorer else None)
            for piece in pieces
        ]
        return [*texts, *settled]

    tokens: list[int] = []
    steps, has_ended = next_logits(backend, plan, tokens), False
    while not has_ended and len(tokens) < plan.max_tokens:
        logits = _fitted(next(steps), len(vocabulary))
        token = guide.pick(plan.sampler, logits) if guide else plan.sampler.pick(logits, every_token)
        tokens.append(token)
        if calls:
            calls.follow(token)
        if token in vocabulary.eos_token_ids:
            has_ended = True
            break
        plan.sampler.record(token)
        if scorer:
            scorer.record(logits, token)
        yield events(stream.push(token), final=False)
        has_ended = stream.stopped

    last = events(stream.finish(), final=True)
    ran_out = not (has_ended or stream.stopped) or (guide is not None and guide.was_hurried)
    reason = "length" if ran_out else "tool_calls" if calls and calls.has_calls else "stop"
    yield [*last, End(reason, len(plan.prompt), len(tokens), reasoning_tokens)]


def _fitted(logits: Logits, size: int) -> Logits:
    """One logit for each token: a model's head may be padded, or lack tokens that were added later."""
    if not np.isfinite(logits.max()):
        raise FloatingPointError("the model's logits are NaN or infinite")
    fitted = np.full(size, _LOWEST_LOGIT, np.float32)
    np.maximum(logits[:size], _LOWEST_LOGIT, out=fitted[: len(logits)])
    return fitted
