"""The record of an output's steps, from which come its probabilities, its logprobs and its diagnostics."""

import bisect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.hosting.follower import Follower
from enforcer.hosting.logits import Candidate, Logits, Mask, allows, mask_of
from enforcer.hosting.punctuation import opening_with
from enforcer.hosting.transcript import AFTER_NUMBER, NUMBER_ENDS, Place, Transcript, written

Report = dict[str, list[Any]]


class Chance(NamedTuple):
    """How likely a token was among those that the constraint allows."""

    of_token: float  # an end token counts with all the others
    # Of the tokens that would end a value in the same place, whatever they put after it.
    of_closing: dict[int, float]  # by the length of the token's text up to each of its quotes and closing brackets
    of_ending_number: float


class Step(NamedTuple):
    """One token of an output. Logprobs are the model's own, before any processor, mask or temperature."""

    token: int
    logprob: float
    likeliest: list[Candidate]  # at least one
    is_overruled: bool = False  # the mask banned the likeliest
    chance: Chance | None = None  # under a constraint


def step_of(
    token: int, logits: Logits, follower: Follower | None = None, *, adjusted: Logits | None = None, count: int = 1
) -> Step:
    """Record a token before the follower takes it. `adjusted` is the logits after any penalties and biases."""
    likeliest = logits.likeliest(max(count, 1))
    step = Step(token, logits.logprobs([token])[0], likeliest)
    if follower is None:
        return step
    is_overruled = not allows(follower.mask(logits.words), likeliest[0].token)
    return step._replace(is_overruled=is_overruled, chance=_chance(token, adjusted or logits, follower))


def _chance(token: int, logits: Logits, follower: Follower) -> Chance:
    vocabulary, words = follower.vocabulary, logits.words
    allowed, text = follower.mask(words, unhurried=True), written(vocabulary, token, follower.length)
    total, own = logits.mass(allowed), mask_of(follower.end_tokens if token in follower.end_tokens else [token], words)

    def share(alike: Mask) -> float:
        return min(math.exp(logits.mass((alike | own) & allowed) - total), 1.0)

    of_token = share(own)
    heads = [text[:size] for size, byte in enumerate(text, 1) if byte in b'"]}']
    closing = {len(head): share(opening_with(vocabulary, (head,), words)) for head in heads}
    if text[:1] not in AFTER_NUMBER:
        return Chance(of_token, closing, of_token)
    return Chance(of_token, closing, share(opening_with(vocabulary, NUMBER_ENDS, words)))


def probabilities(steps: Sequence[Step], transcript: Transcript) -> dict[str, float]:
    """Give the chance of each value that holds no others, by JSON Pointer."""
    chances = [step.chance for step in steps if step.chance]
    return {place.pointer: _probability(place, chances, transcript) for place in transcript.leaves()} if chances else {}


def _probability(place: Place, chances: list[Chance], transcript: Transcript) -> float:
    offsets = transcript.offsets
    first = bisect.bisect_right(offsets, place.start, hi=len(chances)) - 1
    if first and offsets[first] == place.start and transcript.texts[first - 1] in (b" ", b""):
        first -= 1  # many tokenizers keep a space apart from a digit alone, so it decides against " null"
    if place.end == offsets[-1] and (place.is_bare or not place.pointer):  # only an end token ends it
        return math.prod(chance.of_token for chance in chances[first:])
    last = bisect.bisect_right(offsets, place.end - (not place.is_bare), hi=len(chances)) - 1
    own, size = chances[last], place.end - offsets[last]
    ending = own.of_ending_number if place.is_bare else own.of_closing.get(size, own.of_token)
    return math.prod(chance.of_token for chance in chances[first:last]) * ending


def diagnostics(steps: Sequence[Step], vocabulary: Vocabulary) -> Report:
    """List each token beside the model's likeliest, in lm-format-enforcer's columns."""
    names = {token: name for name, token in vocabulary.special_tokens.items()}
    kinds = {
        "generated": [Candidate(step.token, step.logprob) for step in steps],
        "leading": [step.likeliest[0] for step in steps],
    }
    columns: Report = {}
    for kind, picks in kinds.items():
        columns[f"{kind}_token"] = [
            names.get(token) or (vocabulary.token_bytes(token) or b"").decode(errors="backslashreplace")
            for token, _ in picks
        ]
        columns[f"{kind}_token_idx"] = [token for token, _ in picks]
        columns[f"{kind}_score"] = [math.exp(logprob) for _, logprob in picks]
    return columns
