"""Large constraints work, those past a limit are refused, and so it goes in any process."""

import contextlib
import itertools
import multiprocessing
import pickle
import sys

import pytest

import enforcer
from support import BYTES, SINGLE_BYTES, SMALL, accepts_tokens, allowed, is_valid, vocabulary_of, walk

BILLION = 10**9
WIDE = {"properties": {f"key{i}": {"type": "integer"} for i in range(5000)}}
MIXED = {
    "type": "array",
    "uniqueItems": True,
    "minItems": 3,
    "items": {
        "anyOf": [{"type": "string", "format": "email"}, {"multipleOf": 7, "type": "integer"}, {"type": "object"}]
    },
}


def nested(depth, wrap):
    schema = {}
    for _ in range(depth):
        schema = wrap(schema)
    return schema


def chain(length, link):
    return {"$ref": "#/$defs/0", "$defs": {str(i): link(f"#/$defs/{i + 1}") for i in range(length)} | {str(length): {}}}


def required_member(schema):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"]}


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        ({"type": "string", "maxLength": BILLION}, '"some text"'),
        ({"type": "string", "pattern": f"^[a-z ]{{1,{BILLION}}}$"}, '"some text"'),
        ({"type": "array", "maxItems": BILLION, "contains": {"const": 2}}, "[1, 2, 3]"),
        ({"enum": [f"value {i}" for i in range(50_000)]}, '"value 49999"'),
        (enforcer.JsonSchema(WIDE, key_order="any"), '{"key4999": 1, "key0": 2, "key77": 3}'),
        (enforcer.Regex("[ab]*a[ab]{40}"), "ab" * 50 + "a"),
        (enforcer.Regex(f"a{{1,{BILLION}}}"), "a" * 100),
        ({}, "[" * 1000 + "]" * 1000),
        ({"anyOf": [{"items": {"$ref": "#"}, "maxItems": n} for n in (1, 2, 3)]}, "[" * 1000 + "]" * 1000),
        (nested(120, required_member), '{"a":' * 120 + "1" + "}" * 120),
        (chain(1000, lambda to: required_member({"$ref": to})), '{"a":' * 1000 + "1" + "}" * 1000),
    ],
    ids=range(11),
)
@pytest.mark.filterwarnings("ignore:a constraint keeps outgrowing")
def test_large_constraints_work(constraint, text, llama3_tokenizer, llama3):
    tokens = llama3_tokenizer.encode(text, add_special_tokens=False)
    assert accepts_tokens(constraint, tokens, llama3)
    matcher = enforcer.compile(constraint, llama3).matcher(max_tokens=len(tokens) + 2)
    assert all(map(matcher.advance, tokens))
    assert matcher.can_end


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nested(200, lambda inner: {"items": inner}), "nests deeper than the limit"),
        (lambda: nested(5000, lambda inner: {"items": inner}), "nested too deeply|nests deeper"),
        (lambda: '{"const":' + "[" * 100_000, "nested too deeply"),
        (lambda: chain(500, lambda to: {"$ref": to}), "references chain deeper"),
        (lambda: {"description": "x" * (17 << 20)}, "the limit is 16,777,216"),
        (lambda: enforcer.Regex("(" * 150 + "a" + ")" * 150), "nest deeper than the limit"),
        (lambda: enforcer.Regex("(" * 5000 + "a" + ")" * 5000), "nested too deeply"),
        (lambda: enforcer.Regex("a" * 300_000), "the limit is 200,000"),
        (lambda: enforcer.Regex("(?=[ab]*a[ab]{30}$)[ab]*b[ab]{30}"), "too complex"),
        (lambda: chain(60, lambda to: {"allOf": [{"$ref": to}, {"$ref": to}]}), "too complex"),
        (lambda: nested(129, lambda inner: enforcer.Concat("a", inner)), "Concat nests deeper than the limit of 128"),
        (lambda: nested(10**5, lambda inner: enforcer.AnyOf("a", enforcer.Concat(inner))), "nests deeper"),
        (lambda: nested(10**5, lambda inner: enforcer.Reasoning(inner, block="required")), "Reasoning nests deeper"),
        (lambda: nested(60, lambda inner: enforcer.Concat(inner, inner)), "the limit is 100,000"),
    ],
    ids=range(14),
)
def test_past_a_limit_is_a_clear_error(build, message):
    with pytest.raises(enforcer.ConstraintError, match=message):
        enforcer.compile(build(), BYTES)


def test_joins_work_up_to_their_limit():
    constraint = nested(64, lambda inner: enforcer.Concat("a", enforcer.AnyOf("b", inner)))
    assert pickle.loads(pickle.dumps(constraint)) == constraint
    assert repr(constraint).count("AnyOf") == 64
    assert constraint.describe().startswith("Answer with these")
    matcher = enforcer.compile(constraint, BYTES).matcher(max_tokens=67)
    assert all(map(matcher.advance, b"a" * 64 + b"[]"))
    assert matcher.can_end


ITSELF, UNIQUE = {"$ref": "#"}, {"type": "array", "uniqueItems": True}
DEEP_ITEMS = {
    "any items": (UNIQUE, "["),
    "objects": (UNIQUE, '[{"a":'),
    "itself": ({**UNIQUE, "items": ITSELF}, "["),
    "itself as a member": ({"type": "object", "properties": {"a": {**UNIQUE, "items": ITSELF}}}, '{"a":['),
    "one or more": ({"anyOf": [{**UNIQUE, "items": ITSELF, "minItems": 1}, {"type": "boolean"}]}, "["),
    "two or more": ({"anyOf": [{**UNIQUE, "items": ITSELF, "minItems": 2}, {"type": "boolean"}]}, "["),
    "prefixItems": ({**UNIQUE, "prefixItems": [ITSELF], "items": ITSELF}, "["),
    "contains": ({"uniqueItems": True, "contains": ITSELF}, "["),
    "a union": ({"anyOf": [{**UNIQUE, "items": ITSELF, "prefixItems": [ITSELF] * n} for n in range(1, 4)]}, "["),
}
BRACKETS = vocabulary_of([*SINGLE_BYTES, b"[[[", b"]]]", b":[[[", b"[]", b"],["])


@contextlib.contextmanager
def deep_recursion():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5 * limit)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.filterwarnings("ignore:a constraint keeps outgrowing")
@pytest.mark.parametrize(
    ("name", "budget"),
    [*((name, None) for name in DEEP_ITEMS), ("any items", 300), ("itself as a member", 2000), ("contains", 300)],
)
def test_the_depth_of_a_unique_item_is_masked_and_it_can_be_closed(name, budget):
    schema, opening = DEEP_ITEMS[name]
    matcher, text = enforcer.compile(schema, BRACKETS).matcher(max_tokens=budget), bytearray()
    longer = range(256, len(BRACKETS) - 1)
    for byte in itertools.islice(itertools.cycle(opening.encode()), 1000):
        tokens = allowed(matcher, BRACKETS)
        assert all((token in tokens) == matcher.fork().advance(token) for token in [byte, *longer])
        if not matcher.advance(byte):
            break
        text.append(byte)
    assert 100 <= text.count(b"[") + text.count(b"{") <= 104
    while not matcher.can_end:
        tokens = allowed(matcher, BRACKETS)
        text.append(next(byte for byte in b"]},0tf" + bytes(range(33, 127)) if byte in tokens))
        assert matcher.advance(text[-1])
    with deep_recursion():
        assert is_valid(schema, text.decode())


def test_many_patterns_under_a_fixed_length_stay_within_the_limit_on_work():
    patterns = ["ab1", "b12", "bc1", "c12", "ca1", "a12", "ac", "a2", "1.*2", "[aA][12].*[zZ]", r"^\w{60}$"]
    schema = {"type": "string", "allOf": [{"pattern": pattern} for pattern in patterns]}
    matcher = enforcer.compile(schema, BYTES).matcher()
    assert all(map(matcher.advance, b'"' + b"x" * 44))
    assert ord("x") not in allowed(matcher, BYTES)
    assert all(map(matcher.advance, b'ab12bc12aca12za2"'))
    assert is_valid(schema, walk(schema, SMALL, 0))


def walk_compiled(compiled):
    return walk(compiled.constraint, compiled.vocabulary, 5, max_tokens=40)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("method", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()])
def test_it_works_in_a_child_process(method):
    compiled = enforcer.compile(MIXED, SMALL)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(walk_compiled, [compiled]) == walk_compiled(compiled)
