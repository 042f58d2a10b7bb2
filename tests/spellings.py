"""JSON strings with no needless escapes as rules for the reference matcher, and random walks."""

import json

import enforcer
from reference import Reference, Rule, start_of
from support import PREFIXED, SMALL, allowed


def symbols(text):
    return [frozenset([byte]) for byte in text.encode()]


def spellings(character):
    ways = [symbols(json.dumps(character, ensure_ascii=False)[1:-1])]
    if not " " <= character <= "~":
        units = character.encode("utf-16-be").hex(" ", 2).split()
        digits = [[frozenset((digit + digit.upper()).encode()) for digit in unit] for unit in units]
        ways.append([symbol for unit in digits for symbol in (*symbols("\\u"), *unit)])
    return Rule(*ways)


def json_strings(texts):
    return Rule(*[[*symbols('"'), *map(spellings, text), *symbols('"')] for text in texts])


def follow_reference(constraint, rule, rng, walks=2):
    for vocabulary in [SMALL] * walks + [PREFIXED]:
        matcher = enforcer.compile(constraint, vocabulary).matcher()
        reference = Reference(vocabulary, start_of(rule))
        while not reference.is_finished:
            mask = allowed(matcher, vocabulary)
            assert mask == reference.mask(), (constraint, reference.tokens)
            assert mask == [token for token in range(len(vocabulary)) if matcher.fork().advance(token)]
            token = rng.choice(mask)
            assert matcher.advance(token)
            reference = reference.after(token)


def walk(constraint, rng, max_tokens, vocabulary=SMALL):
    matcher, tokens = enforcer.compile(constraint, vocabulary).matcher(max_tokens=max_tokens), []
    while (token := rng.choice(allowed(matcher, vocabulary))) not in vocabulary.eos_token_ids:
        assert matcher.advance(token)
        tokens.append(token)
    assert max_tokens is None or len(tokens) < max_tokens
    return b"".join(map(vocabulary.token_bytes, tokens)).decode()
