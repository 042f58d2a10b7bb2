"""Small vocabularies, and the oracles that the engine is compared with."""

import json
import math
import random
import re
from decimal import Decimal
from fractions import Fraction

import jsonschema
import numpy as np
import referencing

import enforcer

SINGLE_BYTES = [bytes([byte]) for byte in range(256)]
# Tokens that cross the borders of lexemes, escapes and characters, as real ones do and worse.
AWKWARD = [
    *b'{" ": ":" "," ", "} "] "}, "}] "]} },{ ],[ [] {} [{" [" ":[ ":{" "" ""} ":"","a ":1,"a":2} ":0,"'.split(),
    *b'a" b" ab" a": a":1 a","a" ","a" ,"a ,"b" "a" "a", "ab c": 1, 1,1 1,2] 0] 1} 10 00 25 .5 0.0 e+ e-1 -1'.split(),
    *rb'true false null true, null} rue ull ab ba aa abc \" \\ \n \u \u00 \u0061 \u0061" 61" \ud83e \udd8a'.split(),
    *[b" ", b"  ", b' "', b", ", b": ", b'": ', b'",\n', b"\n}", b" 1", b" a", b" true", b" {", b"a b"],
    *[
        "é".encode(),
        "🦊".encode(),
        "\ufffd".encode(),
        b"\xf0\x9f",
        b"\xa6\x8a",
        b'\xa9"',
        b"a\xc3",
        b"\xed\xa0",
        b"\xe0\x80",
    ],
]


def vocabulary_of(tokens, **options):
    return enforcer.Vocabulary([*tokens, None], eos_token_ids=[len(tokens)], **options)


BYTES = vocabulary_of(SINGLE_BYTES)
SMALL = vocabulary_of(SINGLE_BYTES + AWKWARD)
PREFIXED = vocabulary_of(SINGLE_BYTES + AWKWARD, dummy_prefix=True)


def allowed(matcher, vocabulary):
    row = np.full(vocabulary.mask_words, -1, np.int32)
    matcher.fill_mask(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def after(constraint, text, vocabulary=BYTES, **options):
    """A matcher that has read `text` one byte at a time, or None if it would not."""
    matcher = enforcer.compile(constraint, vocabulary).matcher(**options)
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return matcher if all(map(matcher.advance, data)) else None


def accepts(constraint, text):
    matcher = after(constraint, text)
    return matcher is not None and matcher.can_end


def accepts_tokens(constraint, tokens, vocabulary):
    """Whether the masks allow each token, and then the end."""
    matcher = enforcer.compile(constraint, vocabulary).matcher()
    row = np.empty(vocabulary.mask_words, np.int32)
    for token in [*tokens, vocabulary.eos_token_ids[0]]:
        matcher.fill_mask(row)
        if not row[token >> 5] >> (token & 31) & 1:
            return False
        assert matcher.advance(token)
    return True


def mask_by_trial(bytewise, vocabulary, *, is_first=False):
    """The tokens whose bytes a matcher over single bytes takes one at a time."""
    found = []
    for token in range(len(vocabulary)):
        data = vocabulary.token_bytes(token)
        if data is None:
            is_allowed = token in vocabulary.eos_token_ids and bytewise.can_end
        else:
            data = data.removeprefix(b" ") if is_first and vocabulary.dummy_prefix else data
            is_allowed = all(map(bytewise.fork().advance, data))
        if is_allowed:
            found.append(token)
    return found


def walk(constraint, vocabulary, seed, *, steps=80, max_tokens=None, check_masks=False):
    """The text that a random model writes under the masks. After `steps`, a budget steers it to an end."""
    chance, compiled = random.Random(seed), enforcer.compile(constraint, vocabulary)
    matcher, written = compiled.matcher(max_tokens=max_tokens), []
    bytewise = enforcer.compile(constraint, BYTES).matcher() if check_masks else None
    for step in range(max_tokens or steps):
        tokens = allowed(matcher, vocabulary)
        assert tokens, f"dead end after {_spelled(written, vocabulary)!r}"
        if check_masks:
            assert tokens == mask_by_trial(bytewise, vocabulary, is_first=not step), _spelled(written, vocabulary)
        written.append(_pick(tokens, vocabulary, chance, hurry=0 if max_tokens else 0.15 + step / 60))
        assert matcher.advance(written[-1]), _spelled(written, vocabulary)
        if matcher.is_finished:
            break
        assert not check_masks or all(map(bytewise.advance, _spelled(written[-1:], vocabulary, is_first=not step)))
    if max_tokens is None and not matcher.is_finished:
        ending = _ending_after(written, compiled, chance)
        written += ending
        assert all(map(matcher.advance, ending)), _spelled(written, vocabulary)
    assert matcher.is_finished, f"over budget: {_spelled(written, vocabulary)!r}"
    return _spelled(written, vocabulary).decode()


def _spelled(tokens, vocabulary, *, is_first=True):
    pieces = (
        vocabulary.token_bytes(token) or vocabulary.decode([token], keep_special=True).encode() for token in tokens
    )
    return b"".join(pieces).removeprefix(b" " if is_first and vocabulary.dummy_prefix else b"")


def _ending_after(written, compiled, chance):
    """Tokens that finish an output, from a matcher with little more budget than that takes."""
    least = max(least_budget(compiled), len(written))
    guides = (compiled.matcher(max_tokens=least + 2**power) for power in range(14))
    guide = next((guide for guide in guides if all(map(guide.advance, written))), None)
    assert guide, f"no way to finish after {_spelled(written, compiled.vocabulary)!r}"
    ending = []
    while not guide.is_finished:
        ending.append(_pick(allowed(guide, compiled.vocabulary), compiled.vocabulary, chance, hurry=1))
        assert guide.advance(ending[-1])
    return ending


def _pick(tokens, vocabulary, chance, hurry):
    if chance.random() < hurry:
        liked = [token for token in tokens if vocabulary.token_bytes(token) in (None, b'"', b"}", b"]", b",", b":")]
    elif len(tokens) < 1000 and chance.random() < 0.7:
        liked = [token for token in tokens if token > 255 or token in b'abc012"[{,']
    else:
        liked = []
    return chance.choice(liked or tokens)


def _exact(text):
    assert math.isfinite(float(text))
    number = Fraction(Decimal(text))
    return int(number) if number.denominator == 1 else number


def _without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), "a key is repeated"
    return dict(pairs)


def is_valid(schema, text):
    """By `jsonschema`, in exact arithmetic."""
    value = json.loads(text, parse_float=_exact, object_pairs_hook=_without_repeats)
    json.dumps(value, ensure_ascii=False, default=str).encode()
    schema = json.loads(json.dumps(schema), parse_float=_exact)
    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    formats = jsonschema.Draft202012Validator.FORMAT_CHECKER
    return validator(schema, format_checker=formats, registry=referencing.Registry()).is_valid(value)  # never downloads


def is_satisfiable(constraint, vocabulary=BYTES):
    try:
        enforcer.compile(constraint, vocabulary)
    except enforcer.ConstraintError as error:
        if "unsatisfiable" not in str(error):
            raise
        return False
    return True


def tokens_needed(constraint, vocabulary):
    return least_budget(enforcer.compile(constraint, vocabulary))


def least_budget(compiled):
    try:
        compiled.matcher(max_tokens=0)
    except enforcer.ConstraintError as error:
        return int(re.search(r"needs (\d+) tokens", str(error))[1])
    raise AssertionError("an output needs at least its end token")
