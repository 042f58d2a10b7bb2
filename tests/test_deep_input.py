"""Compiled code that overflows the stack ends the process, so deep input is tried in another one, on a small stack."""

import json
import subprocess
import sys
import threading

import numpy as np
import pytest

import enforcer

BYTES = enforcer.Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])
SMALL_STACK = 512 << 10  # a thread's on macOS


def nested(depth, wrap, inner):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def definitions(length, link, last):
    return {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)} | {str(length): last}


def chain(length, link, last):
    return {"$defs": definitions(length, link, last), **FIRST}


def terminals(length, link):
    rules = "".join(f"T{n + 1}: {link.format(f'T{n}')}\n" for n in range(length))
    return enforcer.Grammar(f'T0: "a"\n{rules}start: T{length}', syntax="llguidance")


def rules(length, link):
    lines = "".join(f"r{n + 1} ::= {link.format(f'r{n}')}\n" for n in range(length))
    return enforcer.Grammar(f'r0 ::= "a"\n{lines}root ::= r{length}', syntax="gbnf")


def union(inner):
    return {"anyOf": [inner, {"type": "null"}]}


def holding(item):
    return {"type": "array", "minItems": 1, "items": item}


def other_than(number):
    return {"not": {"additionalProperties": {"const": number}}}


FIRST = {"$ref": "#/$defs/0"}
ONE = {"const": 1}
# Each constraint with a text that it allows.
WORKING = {
    "anyOf": (lambda: nested(127, union, ONE), "1"),
    "both": (
        lambda: nested(127, union, FIRST) | {"$defs": definitions(60, union, ONE)},
        "1",
    ),
    "oneOf": (lambda: nested(60, lambda inner: {"oneOf": [inner, {"type": "null"}]}, ONE), "1"),
    "not": (lambda: nested(126, lambda inner: {"not": inner}, ONE), "1"),
    "references": (lambda: chain(120, lambda to: to, ONE), "1"),
    "items": (
        lambda: chain(1000, holding, ONE),
        "[" * 1000 + "1" + "]" * 1000,
    ),
    "const": (lambda: {"const": nested(300, lambda inner: [inner], 1)}, "[" * 300 + "1" + "]" * 300),
    "groups": (lambda: enforcer.Regex("(?:b|" * 49 + "a" + ")*c" * 49), "a" + "c" * 49),
    "lookaheads": (lambda: enforcer.Regex("(?=" * 99 + "a" + ")" * 99 + "a"), "a"),
    "a long literal": (lambda: enforcer.Regex("ab" * 50_000), "ab" * 50_000),
    "many optional parts": (lambda: enforcer.Regex("a?b?" * 300), "ab"),
    "rules": (lambda: rules(2000, '({} "b" | "c")*'), "c"),
}
TOO_DEEP = {
    "anyOf": lambda: nested(5000, union, ONE),
    "references": lambda: chain(5000, union, ONE),
    "text": lambda: '{"const":' + "[" * 100_000,
    "const": lambda: {"const": nested(5000, lambda inner: [inner], 1)},
    "groups": lambda: enforcer.Regex("(" * 5000 + "a" + ")" * 5000),
    "pattern": lambda: {"pattern": "(?=" * 5000 + "a" + ")" * 5000},
    "wanted members": lambda: {
        "type": "object",
        "maxProperties": 1,
        "allOf": [*map(other_than, range(1500))],
    },
    "terminals": lambda: terminals(5000, '({} "b" | "c")*'),
    "complements": lambda: terminals(5000, '(~{} "b")?'),
}


def outcome(build, text):
    try:
        matcher = enforcer.compile(build(), BYTES).matcher()
        matcher.fill_mask(np.empty(BYTES.mask_words, np.int32))
        return "accepted" if all(map(matcher.advance, text.encode())) and matcher.can_end else "rejected"
    except enforcer.ConstraintError as error:
        return f"refused: {error}"


def try_all():
    print(json.dumps({name: outcome(*case) for name, case in WORKING.items()}))
    print(json.dumps({name: outcome(build, "") for name, build in TOO_DEEP.items()}))


@pytest.mark.parametrize("stack", [0, SMALL_STACK], ids=["usual stack", "small stack"])
def test_deep_input_works_or_is_refused(stack):
    run = subprocess.run([sys.executable, __file__, str(stack)], capture_output=True, text=True, check=True)
    assert not run.stderr
    working, too_deep = map(json.loads, run.stdout.splitlines())
    assert working == dict.fromkeys(WORKING, "accepted")
    assert [name for name, result in too_deep.items() if not result.startswith("refused")] == []


@pytest.mark.parametrize("read", ["parse", "quotes"])
def test_an_output_too_deep_to_parse_is_a_clear_error(read):
    schema = enforcer.JsonSchema({"items": {"$ref": "#"}, "format": "quote"}, source="a")
    with pytest.raises(ValueError, match="nests deeper than Python's JSON parser"):
        getattr(schema, read)("[" * 100_000 + "]" * 100_000)


if __name__ == "__main__":
    threading.stack_size(int(sys.argv[1]))
    threading.Thread(target=try_all).start()
