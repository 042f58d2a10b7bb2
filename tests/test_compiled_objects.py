"""What compiling could break without a sign: memory, depth, class attributes and NumPy's integers."""

import copy
import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import enforcer
from enforcer.engine.matching.rules import Rule
from enforcer.engine.runtime.stores import ConstraintStore
from support import BYTES, SINGLE_BYTES, allowed, vocabulary_of

NESTED = {"type": "array", "items": {"$ref": "#"}}
TOOL = {"name": "f", "parameters": {"type": "object", "properties": {"a": NESTED | {"items": {}}}}}
XML = {"type": "json_schema", "style": "qwen_xml", "json_schema": TOOL["parameters"]}
WRITTEN = [
    (enforcer.JsonSchema(NESTED), b"[[[],[]]]"),
    (enforcer.JsonSchema({"type": "array", "uniqueItems": True}), b'[{"a":1},"b",[2]]'),
    (enforcer.JsonSchema({"patternProperties": {"^a": {"type": "integer"}}}), b'{"ab":1,"ac":2}'),
    (enforcer.Grammar('start: "(" start* ")"'), b"(()())"),
    (enforcer.Regex("[a-z]{1,40}"), b"abc"),
    (enforcer.Quote("one two three"), b"two"),
    (enforcer.Reasoning(enforcer.JsonSchema(NESTED)), b"<think>so</think>[]"),
    (enforcer.StructuralTag({"type": "structural_tag", "format": XML}), b"<parameter=a>\n[1]\n</parameter>"),
]


def stores():
    gc.collect()
    return sum(type(one) is ConstraintStore for one in gc.get_objects())


@pytest.mark.parametrize(("constraint", "text"), WRITTEN)
def test_the_tables_of_a_dropped_constraint_are_freed(constraint, text):
    def write():
        matcher = enforcer.CompiledConstraint(constraint, BYTES).matcher(max_tokens=len(text) + 30)
        for byte in text:
            assert byte in allowed(matcher, BYTES)
            assert matcher.advance(byte)

    write()
    before = stores()
    write()
    assert stores() == before


DEEP = """
import enforcer, numpy
tokens = [bytes([byte]) for byte in range(256)] + [b"]" * 1200, None]
vocabulary = enforcer.Vocabulary(tokens, eos_token_ids=[257])
compiled, row = enforcer.compile({"type": "array", "items": {"$ref": "#"}}, vocabulary), numpy.zeros(9, numpy.int32)
matcher = compiled.matcher()
assert all(matcher.advance(ord("[")) for _ in range(20_000))
try:
    for byte in b"[]," * 3 + b"[" * 8 + b"]" * 8:
        assert matcher.advance(byte)
        matcher.fill_mask(row)
        assert byte == ord(",") or row[8] & 1
except enforcer.ConstraintError as error:
    assert "nested too deeply" in str(error)
twin = matcher.fork()
compiled._store.empty()
del matcher, twin
print("freed")
"""


def test_a_deep_output_is_masked_or_refused_and_then_freed_without_harm():
    checking = os.environ | {"PYTHONMALLOC": "debug"}  # it notices a write outside an object
    run = subprocess.run([sys.executable, "-c", DEEP], capture_output=True, text=True, env=checking, check=False)
    assert (run.returncode, run.stdout) == (0, "freed\n"), run.stderr


def kinds_of(base):
    return [base, *(kind for child in base.__subclasses__() for kind in kinds_of(child))]


def test_no_interpreted_rule_sets_a_flag_on_its_class():
    enforcer.compile(WRITTEN[-1][0], BYTES)
    flags = {"reads_text", "counts_tokens", "counts_depth", "is_shared", "is_leaf"}
    for kind in kinds_of(Rule):
        source = Path(enforcer.__file__).parents[1].joinpath(*kind.__module__.split(".")).with_suffix(".py")
        assert "# mypyc: " in source.read_text("utf-8") or flags.isdisjoint(vars(kind)), kind


@pytest.mark.parametrize("max_tokens", [None, np.int64(9)])
@pytest.mark.parametrize("integer", [np.int32, np.int64, np.uint8])
def test_a_matcher_takes_numpys_integers(integer, max_tokens):
    matcher = enforcer.compile(enforcer.Choice(["ab"]), BYTES).matcher(max_tokens=max_tokens)
    assert [matcher.advance(integer(byte)) for byte in b"bab"] == [False, True, True]
    matcher.rollback(integer(1))
    assert matcher.forced_bytes() == b"b"
    assert matcher.allows_bytes(bytearray(b"b"))
    assert not any(map(matcher.advance, [-1, 1 << 40, 1 << 70]))
    with pytest.raises(TypeError):
        matcher.advance(98.0)


@pytest.mark.parametrize(("constraint", "text"), WRITTEN)
def test_what_has_been_used_can_be_pickled_and_copied(constraint, text):
    compiled = enforcer.compile(constraint, BYTES)
    matcher = compiled.matcher()
    assert all(map(matcher.advance, text[:-1]))
    for twin in (pickle.loads(pickle.dumps(compiled)), copy.deepcopy(compiled)):
        assert all(map(twin.matcher().advance, text))
    assert all(twin.advance(text[-1]) for twin in (copy.copy(matcher), copy.deepcopy(matcher)))


@pytest.mark.parametrize("end", ["</a>", "<é>x", "aab"])
def test_free_text_inside_a_marker_has_the_mask_that_its_moves_give(end):
    marker = (end * 2).encode()
    pieces = {marker[start:stop] + more for stop in range(len(marker)) for start in range(stop) for more in (b"", b"!")}
    vocabulary = vocabulary_of(SINGLE_BYTES + sorted(pieces) + [b"%d" % number for number in range(10, 900)])
    tag = {"type": "tag", "begin": "[", "content": {"type": "any_text"}, "end": end}
    form = {"type": "sequence", "elements": [tag, {"type": "const_string", "value": "!"}]}
    matcher = enforcer.compile(enforcer.StructuralTag({"type": "structural_tag", "format": form}), vocabulary).matcher()
    for byte in b"[" + end.encode()[:-1] + end.encode():
        assert matcher.advance(byte)
        assert set(allowed(matcher, vocabulary)) == {
            one for one in range(len(vocabulary)) if matcher.fork().advance(one)
        }
