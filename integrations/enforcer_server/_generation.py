"""The decoding loop. Streamed and whole responses are both made of its events."""

import contextlib
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import enforcer
from enforcer_server._backend import Backend, Logits
from enforcer_server._logprobs import Score, Scorer
from enforcer_server._passes import next_logits
from enforcer_server._planning import Plan

# Finite, so that a constraint can still choose among tokens that the model rules out.
_LOWEST_LOGIT = -1e30


class Text(NamedTuple):
    channel: str
    text: str
    scores: list[Score] | None


class Call(NamedTuple):
    name: str
    arguments: str


class End(NamedTuple):
    reason: str
    calls: list[Call]
    prompt_tokens: int
    completion_tokens: int


Event = Text | End


def generate(backend: Backend, plan: Plan) -> Iterator[list[Event]]:
    """The events of each step, even if it has none, so that the caller can give up between any two tokens."""
    vocabulary, stream, guide = plan.vocabulary, plan.stream, plan.guide
    scorer = None if plan.alternatives is None else Scorer(vocabulary, plan.alternatives)
    every_token = np.arange(len(vocabulary))
    call_pieces: list[enforcer.Piece] = []

    def texts(pieces: list[enforcer.Piece]) -> list[Event]:
        call_pieces.extend(piece for piece in pieces if piece.channel == "tool_call")
        return [
            Text(piece.channel, piece.text, [scorer.scores[index] for index in piece.positions] if scorer else None)
            for piece in pieces
            if piece.channel != "tool_call"
        ]

    tokens: list[int] = []
    steps, has_ended = next_logits(backend, plan, tokens), False
    while not has_ended and len(tokens) < plan.max_tokens:
        logits = _fitted(next(steps), len(vocabulary))
        token = guide.pick(plan.sampler, logits) if guide else plan.sampler.pick(logits, every_token)
        tokens.append(token)
        if token in vocabulary.eos_token_ids:
            has_ended = True
            break
        plan.sampler.record(token)
        if scorer:
            scorer.record(logits, token)
        yield texts(stream.push(token))
        has_ended = stream.stopped

    last = texts(stream.finish())
    if call_pieces and plan.calls_only and not all(map(plan.calls_only.advance, tokens)):
        # A formatted answer can open as a call does: Llama 3's marker is `{"name":`.
        last += texts([piece._replace(channel="content") for piece in call_pieces])
        call_pieces.clear()
    calls = _calls(plan.calls, "".join(piece.text for piece in call_pieces)) if plan.calls and call_pieces else []
    ran_out = not (has_ended or stream.stopped) or (guide is not None and guide.was_hurried)
    reason = "length" if ran_out else "tool_calls" if calls else "stop"
    yield [*last, End(reason, calls, len(plan.prompt), len(tokens))]


def _calls(constraint: enforcer.ToolCalls, text: str) -> list[Call]:
    """With the arguments as the model wrote them, since a round trip through floats would change long numbers."""
    calls, end = [], 0
    for call in constraint.parse(text):
        if span := _span(call.arguments, text, end):
            start, end = span
            calls.append(Call(call.name, text[start:end]))
        else:  # the model's style is not JSON
            calls.append(Call(call.name, json.dumps(call.arguments, ensure_ascii=False)))
    return calls


def _span(arguments: object, text: str, start: int) -> tuple[int, int] | None:
    """Of the first object from `start` on that reads as these arguments."""
    while (start := text.find("{", start)) >= 0:
        with contextlib.suppress(json.JSONDecodeError):
            value, end = json.JSONDecoder().raw_decode(text, start)
            if value == arguments:
                return start, end
        start += 1
    return None


def _fitted(logits: Logits, size: int) -> Logits:
    """One logit for each token: a model's head may be padded, or lack tokens that were added later."""
    if not np.isfinite(logits.max()):
        raise FloatingPointError("the model's logits are NaN or infinite")
    fitted = np.full(size, _LOWEST_LOGIT, np.float32)
    np.maximum(logits[:size], _LOWEST_LOGIT, out=fitted[: len(logits)])
    return fitted
