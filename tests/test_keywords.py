"""Keywords and names do not run into each other, in a grammar that ignores spaces."""

import re

import lark
import pytest

from enforcer import Grammar
from support import SINGLE_BYTES, accepts, vocabulary_of, walk

both_lexers = pytest.mark.parametrize("lexer", [None, "longest"])
PIECES = ["select", "selecta", " select", "from", "afrom", "froma", " from", "and", "a and", "b1", " b", "é", "sum("]
VOCABULARY = vocabulary_of([*SINGLE_BYTES, *map(str.encode, PIECES)])


def grammar(rules, lexer, name=r"/[a-zA-Z_]\w*/"):
    return Grammar(f'{rules}\nNAME: {name}\nINT: /[0-9]+/\n%ignore " "', lexer=lexer)


@both_lexers
@pytest.mark.parametrize(
    ("rules", "name", "apart", "glued"),
    [
        ('start: "class" NAME "{}"', "/[a-z]+/", "class tar{}", "classtar {}"),
        ('start: "SELECT" NAME', "/[a-z]+/", "SELECT a", "SELECTa"),
        ('start: NAME "FROM"', "/[a-z]+/", "a FROM", "aFROM"),
        ('start: NAME "from"', "/[a-z][a-z0-9]*/", "a1 from", "a1from"),
        ('start: "select"i NAME', "/[a-z]{1,8}/", "SeLect a", "SeLecta"),
        ('start: "order" "by" NAME', "/[a-z]+/", "order by a", "orderby a"),
        ('start: "limit" INT NAME', r"/[a-z]\w*/", "limit 1 a", "limit1 a"),
        ('start: "%import" NAME', "/[a-z_]+/", "%import _a", "%import_a"),
        ('start: TYPE NAME\nTYPE: "int32" | "bool"', "/[a-z]+/", "int32 a", "int32a"),
        ("start: /let|var/i NAME", "/[a-z]+/", "VAR a", "VARa"),
        ('start: ("int" | NAME) NAME ";"', "/[a-z]+/", "int x;", "intx;"),
        ('start: "let" NAME', r"/\w+/", "let é", "leté"),
        ('start: "если" NAME', "/[а-я]+/", "если да", "еслида"),
    ],
)
def test_a_keyword_and_a_name_need_a_space(lexer, rules, name, apart, glued):
    assert accepts(grammar(rules, lexer, name), apart)
    assert not accepts(grammar(rules, lexer, name), glued)


@both_lexers
@pytest.mark.parametrize(
    ("rules", "text"),
    [
        ('start: "if" "(" NAME ")" "then" /"[^"]*"/', 'if(a)then"b"'),
        ('start: NAME OP NAME\nOP: "and" | "+" | "∧"', "a+b"),
        ('start: NAME OP NAME\nOP: "and" | "+" | "∧"', "a∧b"),
        ('start: SUM NAME ")"\nSUM: "sum(" | "count(distinct"', "sum(a)"),
        ('start: "weigh" NAME INT "kg"', "weigh a 12kg"),
        ('start: "use" NAME "v" INT "x" INT', "use a v3x4"),
        ('start: "set" NAME "0x" /[0-9a-f]+/', "set a 0xff"),
        ('start: "move" NAME /[a-h][1-8]/+', "move a e2e4"),
        ('start: "sum" NAME "!" /[A-Z]+/ INT', "sum a!B12"),
        ('start: "select" NAME', "select selection"),
        ('start: "select" ALL? NAME\nALL.9: "all" | "distinct"', "select allowance"),
    ],
)
def test_nothing_else_needs_a_space(lexer, rules, text):
    assert accepts(grammar(rules, lexer), text)


@both_lexers
def test_they_may_touch_where_no_space_is_ignored_or_there_is_no_name(lexer):
    assert accepts(Grammar('start: "id" /[a-z]+/', lexer=lexer), "idea")
    assert accepts(Grammar('start: "on" "ward" /[0-9]+/\n%ignore " "', lexer=lexer), "onward1")


@both_lexers
@pytest.mark.parametrize("max_tokens", [None, 9, 16])
def test_random_output_is_cut_into_the_words_that_were_meant(lexer, max_tokens):
    rules = 'start: "select" value ("and" value)* "from" NAME NAME?\nvalue: NAME | "sum(" value ")"'
    query = grammar(rules, lexer, "/[a-zé][a-z0-9é]*/")
    parser = lark.Lark(query._text, parser="lalr")
    for seed in range(8):
        text = walk(query, VOCABULARY, seed, steps=12, max_tokens=max_tokens, check_masks=not max_tokens and seed < 2)
        parser.parse(text)
        assert re.match(r" *select\b.*\bfrom\b", text), text
