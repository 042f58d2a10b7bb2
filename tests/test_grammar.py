"""Grammars, against Lark's Earley parser."""

import cProfile
import itertools
import json
import re

import lark
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import enforcer
from strategies import examples
from support import (
    BYTES,
    SINGLE_BYTES,
    accepts,
    accepts_tokens,
    allowed,
    is_satisfiable,
    tokens_needed,
    vocabulary_of,
    walk,
)

NAMES = ["start", "x", "y"]
WORDS = [bytes(word) for size in (2, 3) for word in itertools.product(b"ab( ", repeat=size)]
VOCABULARY = vocabulary_of(SINGLE_BYTES + WORDS)
SHORT_TEXTS = ["".join(letters) for size in range(5) for letters in itertools.product("ab(", repeat=size)]
ARITHMETIC = """
    start: sum
    sum: sum ("+" | "-") product | product
    product: product ("*" | "/") atom | atom
    atom: NUMBER | ESCAPED_STRING | "(" sum ")" | "neg"i atom
    %import common (NUMBER, WS, ESCAPED_STRING, SH_COMMENT, C_COMMENT)
    %ignore WS
    %ignore SH_COMMENT
    %ignore C_COMMENT
"""

# Each symbol in Lark's syntax and in GBNF.
terminals = st.sampled_from(
    [('"a"',) * 2, ('"b"',) * 2, ('"("',) * 2, ('"ab"',) * 2, ("/[ab]/", "[ab]"), ("/b+/", "[b]+")]
)
symbols = terminals | st.sampled_from([(name, name) for name in NAMES])
suffixes = st.sampled_from([("", "")] * 6 + [("*", "*"), ("+", "+"), ("?", "?"), ("~2..3", "{2,3}")])
parts = st.builds(lambda symbol, suffix: [f"({a}){b}" for a, b in zip(symbol, suffix, strict=True)], symbols, suffixes)
grammars = st.lists(st.lists(st.lists(parts, max_size=3), min_size=1, max_size=3), min_size=3, max_size=3)


def written(rules, syntax):
    column, sign = (0, ":") if syntax == "lark" else (1, " ::=")
    bodies = (" | ".join(" ".join(part[column] for part in body) for body in rule) for rule in rules)
    text = "".join(f"{name}{sign} {body}\n" for name, body in zip(NAMES, bodies, strict=True))
    return text if syntax == "lark" else text.replace("start", "root")


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.LarkError:
        return False
    return True


@examples(120)
@given(grammars, st.sampled_from(["lark", "ignoring", "gbnf"]), st.integers(0, 1000))
def test_random_grammars_agree_with_earley_in_both_directions(rules, kind, seed):
    source = written(rules, "lark") + '%ignore " "\n' * (kind == "ignoring")
    try:
        parser = lark.Lark(source, lexer="dynamic_complete", ambiguity="forest")
    except lark.GrammarError:
        assume(False)
    constraint = enforcer.Grammar(written(rules, "gbnf"), syntax="gbnf") if kind == "gbnf" else enforcer.Grammar(source)
    satisfiable = is_satisfiable(constraint)
    for text in [*SHORT_TEXTS, " a", "a b ", "a  b(", " "]:
        assert (satisfiable and accepts(constraint, text)) == parses(parser, text), text
    if satisfiable:
        text = walk(constraint, VOCABULARY, seed, steps=6, check_masks=True)
        assert parses(parser, text)
        limit = tokens_needed(constraint, VOCABULARY) + seed % 4
        assert parses(parser, walk(constraint, VOCABULARY, seed, max_tokens=limit))


@pytest.mark.parametrize(
    "text",
    ["1 + 2*(3 - 4.5)", ' "a\\"b" /* c */ + NEG 1 # d\n', '"a"b"', "1 +", "# 1", "1 /* */ */", "(1", "1 2", ""],
)
def test_common_terminals_and_ignored_text(text, llama3_tokenizer, llama3):
    tokens = llama3_tokenizer.encode(text, add_special_tokens=False)
    assert accepts_tokens(enforcer.Grammar(ARITHMETIC), tokens, llama3) == parses(lark.Lark(ARITHMETIC), text)


@pytest.mark.parametrize(
    "ignored", ["WS | SH_COMMENT", r"/\s+|#[^\n]*/", "/#[a-z]*/ | WS", "C_COMMENT | SH_COMMENT | WS"]
)
@pytest.mark.parametrize("text", ["a#b", "a#x\n12", "a#x12", 'a"b"', "a 12", "a/**/12", "a#\n"])
def test_comments_swallow_what_they_can_and_a_lazy_branch_spares_the_others(ignored, text):
    source = f"""
        start: "a" VALUE
        VALUE: ESCAPED_STRING | INT | "b"
        SKIP: {ignored}
        %import common (WS, SH_COMMENT, C_COMMENT, ESCAPED_STRING, INT)
        %ignore SKIP
    """
    assert accepts(enforcer.Grammar(source), text) == parses(lark.Lark(source), text)


def test_a_template():
    assert accepts(enforcer.Grammar('start: list{"a"} list{"b"}\nlist{x}: x ("," x)*'), "a,ab")


def test_json_in_gbnf(llama3):
    grammar = r"""
        root   ::= "[" ( value ("," ws value){0,1000000} )? "]"  # a comment
        value  ::= root | "\"" ( [^"\\\x00-\x1F] | "\\" ["\\n] )* "\"" |
                   "-"? [1-9] [0-9]{0,3}
        ws     ::= | " " ws
    """
    for seed in range(5):
        assert isinstance(json.loads(walk(enforcer.Grammar(grammar, syntax="gbnf"), llama3, seed, max_tokens=25)), list)


def chain(size):
    links = "".join(f'r{i} ::= "a" r{i + 1} | "b"\n' for i in range(size))
    return f'root ::= r0\n{links}r{size} ::= "c"', "a" * size + "c"


def calls_to_read(grammar, text, following):
    """Function calls stand for time, since they are the same on every run. A new vocabulary has nothing cached."""
    vocabulary = vocabulary_of(SINGLE_BYTES)
    with cProfile.Profile() as profile:
        matcher = enforcer.compile(enforcer.Grammar(grammar, syntax="gbnf"), vocabulary).matcher()
        assert all(map(matcher.advance, text.encode()))
    assert allowed(matcher, vocabulary) == [*following, *vocabulary.eos_token_ids]
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    ("case", "size", "following", "degree"),
    [
        (lambda size: ('root ::= root root | "a" | ""', "a" * size), 30, b"a", 3),
        (lambda size: ('root ::= "a" root | "(" root ")" | ""', "a" * size), 1500, b"(a", 1),
        (lambda size: ('root ::= root "a" | "(" root ")" | ""', "(" * size + "a" + ")" * size), 500, b"a", 1),
        (chain, 1000, b"", 1),
    ],
    ids=["ambiguous", "right-recursive", "nested", "a long chain"],
)
def test_hard_grammars_stay_polynomial(case, size, following, degree):
    shorter, longer = (calls_to_read(*case(length), following) for length in (size, 2 * size))
    assert longer < 1.2 * 2**degree * shorter


@pytest.mark.parametrize(
    ("syntax", "grammar", "message"),
    [
        ("lark", 'start: "a"\n  | ) "b"', "line 2, column 5"),
        ("lark", 'start: "a"\nx: "b" gone', "line 2, column 8: `gone` is not defined"),
        ("lark", "start: /(a)\\1/", "line 1, column 8: backreferences"),
        ("lark", "start: X\n%import .secret.X", "'.secret' cannot be imported"),
        ("lark", "start: X\n%declare X", "line 1, column 8: the terminal 'X' has no pattern"),
        ("lark", 'start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x', "templates are used in more ways than the limit"),
        ("lark", 'x: "a"', "no rule named `start`"),
        ("lark", 'start: "a" start', "unsatisfiable"),
        ("gbnf", 'root ::= "a"\n  gone', "line 2, column 3: the rule `gone` is not defined"),
        ("gbnf", 'root ::= ("a" | [b', "line 1, column 17: this [ is never closed"),
        ("gbnf", r'root ::= "\q"', r"line 1, column 11: bad escape \q"),
        ("gbnf", 'root ::= "a"{3,2}', "line 1, column 13: bad repeat"),
        ("gbnf", "root ::= <think>", "line 1, column 10: <think> is not a token of this vocabulary"),
    ],
)
def test_errors_give_line_and_column(syntax, grammar, message):
    with pytest.raises(enforcer.ConstraintError, match=re.escape(message)):
        enforcer.compile(enforcer.Grammar(grammar, syntax=syntax), BYTES)
