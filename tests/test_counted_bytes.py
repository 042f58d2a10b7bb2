"""What a constraint keeps alive is charged to some owner, so that `Limits.memory` bounds it."""

import gc
import json
import tracemalloc

import pytest

import enforcer
from enforcer import Grammar, JsonSchema
from support import SINGLE_BYTES, allowed, vocabulary_of

WORDS = [f"w{i}" for i in range(2000)]
AUTOMATON = "root ::= s0\n" + "".join(f's{i} ::= "a" s{(i + 1) % 200} | "b" s{i * 7 % 200} | "c"\n' for i in range(200))
DOUBLING = 'root ::= r16\nr0 ::= "aaaaaaaa" | "(" root ")"\n' + "".join(f"r{i + 1} ::= r{i} r{i}\n" for i in range(16))


def unique(items):
    return JsonSchema({"type": "array", "uniqueItems": True, "items": items})


CASES = {
    "listed numbers": (JsonSchema({"enum": [i / 8 for i in range(2000)]}), "1"),
    "registry": (JsonSchema({"$ref": "urn:words"}, registry={"urn:words": {"enum": WORDS}}), '"w1"'),
    "unique listed strings": (unique({"enum": WORDS}), json.dumps(WORDS[:12])),
    "unique fractions": (unique({"type": "number"}), json.dumps([i + 0.5 for i in range(20)])),
    "automaton": (Grammar(AUTOMATON, syntax="gbnf"), "ab"),
    "long shortest texts": (Grammar(DOUBLING, syntax="gbnf"), "aa"),
}


def followed(constraint, text, vocabulary):
    compiled = enforcer.compile(constraint, vocabulary)
    matcher = compiled.matcher()
    for byte in text.encode():
        assert byte in allowed(matcher, vocabulary)
        assert matcher.advance(byte)
    return compiled


@pytest.mark.parametrize(("constraint", "text"), CASES.values(), ids=CASES)
def test_the_bytes_that_are_held_are_counted(constraint, text):
    followed(constraint, text, vocabulary_of(SINGLE_BYTES))  # for what is imported on first use
    vocabulary = vocabulary_of(SINGLE_BYTES)
    # A thread's workspace and a vocabulary's heap are made once, at a fixed size.
    before = followed(Grammar('root ::= "(" root? [)x]+', syntax="gbnf"), "()", vocabulary)._store.shared.nbytes
    gc.collect()
    tracemalloc.start()
    try:
        store = followed(constraint, text, vocabulary)._store
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 1.6 * (store.fixed + store.nbytes + store.shared.nbytes - before)
