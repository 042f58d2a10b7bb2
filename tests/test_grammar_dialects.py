"""llguidance's syntax, GBNF's extensions, and Lark in a request. Where they differ, GBNF is as llama.cpp has it."""

import itertools
import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import Concat, ConstraintError, Grammar, StructuralTag
from enforcer.hosting import read_constraint
from strategies import examples
from support import BYTES, SINGLE_BYTES, SMALL, accepts, accepts_tokens, after, allowed, walk

A, B, AB, TAG, OPEN, CLOSE, END = *b"ab", *range(256, 261)
TOKENS = enforcer.Vocabulary(
    [*SINGLE_BYTES, b"ab", b"<t>", None, None, None],
    eos_token_ids=[END],
    special_tokens={"<think>": OPEN, "</think>": CLOSE, "<eos>": END},
)
OBJECT = '{"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}, "required": ["n"]'
CALLS = 'start: call* rest\nrest: TEXT\nhead[lazy]: TEXT "<f>"\ncall: head /[0-9]/ ";"\nTEXT: /(.|\\n)*/'

# A grammar, texts that it has, and texts that it lacks.
LLGUIDANCE = [
    ('start: x{2,3} "b"{,1} "c"{1,} "d"~1..2 "e"{2}\nx: "a"', ["aacdee", "aaabccddee"], ["acdee", "aabbcdee", "aacde"]),
    ('# note\n?start: a-b | "" -> none // note\n  | B-1\n!a-b: ["x"] "y"\nB-1: "0".."2"', ["", "xy", "2"], ["3", "x"]),
    (r'start: "\x41\u00e9\/\ud83e\udd8a" "é.k"i', ["Aé/🦊É.K"], ["aé/🦊é.k", "Aé/🦊éxk"]),
    (r"start: /a\x2e\/b/i /./s", ["A./B\n"], ["ax/b\n"]),
    ("start: /[a-z]+/ /[a-z0-9]/", ["ab1"], ["abc"]),
    ('start: "a" "bc" | "ab" "d"', ["abd"], ["abc"]),
    ('start: "a" "b" "c"?\n%ignore " "', ["a  b", "ab ", "ab c"], [" ab", "abc "]),
    ('%llguidance {"allow_initial_skip": true}\nstart: "a"\n%ignore " "', [" a"], ["a "]),
    ('start: X\nX: (/[ab]+/ & ~/.*aa.*/) "-" (/../ & ~"xx")+', ["aba-xyyx"], ["aab-xy", "a-xyxx", "a-x"]),
    ('start: X "!"\nX: /[ab]*/ & ~("a"+) | "aaa"', ["!", "ab!", "aaa!"], ["a!", "aa!"]),
    ('start: %regex {"substring_words": "to be, or no"}', ["", "be, or", " no"], ["t", "to or", "e,"]),
    ('start: X\nX: "<" %regex {"substring_chars": "aébé"} ">"', ["<>", "<ébé>"], ["<ab>", "<éé>"]),
    ('start: %regex {"substring_chunks": ["ab", "", "a", "bc"]}', ["aba", "abc", "a"], ["b", "abab"]),
    (f'start: "=" %json {OBJECT}}} ";"', ['={"n": 7};', '={"n":7,"x":1};'], ['={"n":10};', '= {"n":7};', "={};"]),
    (
        f'start: %json {OBJECT}, "x-guidance": {{"whitespace_flexible": false}}}}',
        ['{"n":7}'],
        ['{"n": 7}'],
    ),
    ('start: "<" %lark {\nstart: W ("," W)*\nW: /[a-z]+/\n%ignore " "\n} ">"', ["<a , b>"], ["< a>", "<a b>"]),
    ('start: x %lark {\nstart: x\nx: /b+/\n} /b?c/\nx: "a"', ["abbc"], ["aac", "ac"]),
    ('start: "<" %lark {\nstart: "a" "b"\n} ">"\n%ignore " "', ["<ab >"], ["<a b>", "< ab>"]),
    ('start: "=" %json {"type": "null"} ";"\n%ignore "_"', ["=null_;"], ["=_null;"]),
    ('start: "a"* "b"? "=" %json {} "c"\n%ignore " "', ["a a b ={} c", "={}c"], [" a={}c", " ={}c", "= {}c"]),
    ('%llguidance {"ignore_once": true}\nstart: "a"{2,3}\n%ignore / {1,2}/', ["a  a a"], ["a   a", " aa", "a"]),
    (CALLS, ["", "a<f>1;b<f>2;<f"], ["<f>", "a<f>b", "<f>1;<f>x;"]),
    ('start: x "1"\nx[lazy]: /[a-z]*/', ["1", "a1"], ["ab1"]),
    ('start: /a+/ x "!"\nx[lazy]: /b+/', ["ab!"], ["abb!"]),
    ('start: x "z"\nx[capture="k", suffix=E]: /.*/\nE: /;;|!/', ["a;b;;z", "!z"], ["a!b!z", "az"]),
    ('start: x "b"\nx[stop="!", stop_capture="k"]: /[a-z]*/', ["a!b"], ["ab", "a!"]),
    ('start: x "!b"\nx[stop="!"]: /[a-z]*/', ["a!b"], ["a!!b", "ab"]),
    ('start: x "1"\nx[stop=""]: /[a-z]*/', ["ab1", "1"], ["a!1"]),
    ('start: x ";" x y\nx[max_tokens=2]: /[a-z]+/\ny[max_tokens=0]: "!"', ["aa;b"], ["aaa;b", "a;bbb", "a;b!"]),
    (
        "start: N S C\n%import common.SIGNED_NUMBER -> N\n%import common (ESCAPED_STRING, C_COMMENT)\n"
        "S: ESCAPED_STRING\nC: C_COMMENT",
        ['-1.e3"a\\"\n"/*/ * **/', '.5""/**/'],
        ['1e""/**/', '1"\\"/**/', '1""/**/*/'],
    ),
]
GBNF = [
    (r'root ::= "\a\b\e\f\v\0\?\'\/\x7" [\^\-\.\]]', ["\a\b\x1b\f\v\0?'/\x07]"], ["ab", "\a\b\x1b\f\v\0?'/\x07\\"]),
    (r'root ::= "\x41b"', ["Ab"], ["\u041b"]),
    ('root ::= a\na ::= "1"\na ::= "2"', ["2"], ["1"]),
    ('root ::= a.b{ 2, -1 } () "x"{0}\na.b ::= "a" (= "a")', ["aa", "aaa"], ["a", "aax"]),
    ('root ::= a.a.*\na ::= "a"', ["a-a", "aaaxy"], ["aa"]),
    ('root ::= Token ("b") Regex("c")\nToken ::= "a"\nRegex ::= "r"', ["abrc"], ["abc"]),
    (r'root ::= Regex ( "^\\d.$" ) Regex("a.", flags="i")', ["1\nAb"], ["١bab", "1ba\n"]),
    (r'root ::= Regex("\\S+", json_string=true)', ["aé"], ['a"', "a\\"]),
    ('root ::= Substring("ab", "c", "de") "!"', ["!", "cde!"], ["bc!", "abde!"]),
    ('root ::= TagDispatch(("<a>", n), ("<b>", n))\nn ::= [0-9]', ["", "x<a>1<b>2<a"], ["<a>", "<a>1<b>x"]),
    ('root ::= TagDispatch(("aa", n), loop_after_dispatch=false)\nn ::= "1"', ["baa1", "a"], ["aaa1", "aa1b"]),
    ('root ::= t ")"\nt ::= TagDispatch(("(", root), excludes=(")",))', ["a(b(c))d)"], ["a))", "(a)"]),
    ('root ::= TagDispatch(("aba", n), excludes=("b",))\nn ::= "1"', ["aa"], ["aba1"]),
    ('root ::= x [a-z]\nx[lazy, capture="k"] ::= y* ";"\ny ::= [a-z;]', ["a;b"], ["a;;b"]),
    ('root ::= x ";" y\nx[max_chars=2] ::= [aé]*\ny[max_tokens=2] ::= "b"+', ["éé;bb"], ["aaa;b", ";bbb"]),
]
XGRAMMARS_LARK = [
    ('start: /[a-z]+/ "s" /\\d/', ["cats1"], ["cat1", "cats١"]),
    ('start: "a" "b"\n%ignore " "', ["a b "], [" ab"]),
    ('%grammar_options {"allow_initial_skip": true}\nstart: "a"\n%ignore " "', [" a "], ["b"]),
    (f"start: %json {OBJECT}}}", ['{"n": 7}'], ['{"n": 7, "x": 1}']),
    ('start: x "!" "b"\nx[stop="!", max_chars=3]: /[a-z]*/', ["a!!b"], ["a!b", "aaaa!!b"]),
    (CALLS, ["a<f>1;b"], ["a<f>b"]),
]


def in_tag(text):
    return StructuralTag({"format": {"type": "grammar", "grammar": text, "syntax": "lark"}})


CASES = [
    *((Grammar(text, syntax="llguidance"), *texts) for text, *texts in LLGUIDANCE),
    *((Grammar(text, syntax="gbnf"), *texts) for text, *texts in GBNF),
    *((in_tag(text), *texts) for text, *texts in XGRAMMARS_LARK),
]


@pytest.mark.parametrize(("constraint", "valid", "invalid"), CASES)
def test_a_grammar_has_the_texts_of_its_dialect(constraint, valid, invalid):
    assert [text for text in (*valid, *invalid) if accepts(constraint, text)] == valid
    assert [text for text in (*valid, *invalid) if accepts_tokens(constraint, text.encode(), BYTES)] == valid


@pytest.mark.parametrize("constraint", [case[0] for case in CASES if "max_tokens" not in repr(case[0])])
def test_walks_finish_within_a_budget(constraint):
    for seed in range(3):
        assert accepts(constraint, walk(constraint, SMALL, seed, max_tokens=20))


@pytest.mark.parametrize(
    ("syntax", "text", "valid", "invalid"),
    [
        ("llguidance", "start: <think> /[ab]*/ </think>", [[OPEN, AB, A, CLOSE]], [[*b"<think>", CLOSE], [OPEN] * 2]),
        ("llguidance", f'start: <[{AB}]> "a"', [[AB, A]], [[A, B, A]]),
        ("llguidance", f"start: <[{A}-{B},{OPEN}-{END}]>+", [[A, CLOSE, B]], [[AB], []]),
        ("llguidance", f"start: <[^{A},{OPEN}]> <[*]>", [[AB, OPEN], [CLOSE, A]], [[A, A], [OPEN, A], [AB]]),
        ("llguidance", f"start: <[1-{OPEN}]>", [[1], [OPEN]], [[0], [CLOSE]]),
        ("llguidance", 'start: "a" <think> "b"\n%ignore " "', [[A, 32, OPEN, 32, B]], [[A, B]]),
        ("llguidance", 'start: "a" <eos> | "ab"', [[A], [AB]], [[B]]),
        ("gbnf", "root ::= <think> !</think>* </think>", [[OPEN, OPEN, AB, CLOSE]], [[OPEN, CLOSE, CLOSE]]),
        ("gbnf", f"root ::= <t> !<[{A}-{B},{AB}]>", [[TAG, TAG]], [[*b"<t>", TAG], [TAG, AB], [TAG, B]]),
        ("gbnf", f"root ::= Token({AB}, {OPEN}) ExcludeToken({A})", [[AB, AB], [OPEN, B]], [[A, B, B], [AB, A]]),
        (
            "gbnf",
            f'root ::= TokenTagDispatch(({OPEN}, x), excludes=({CLOSE},))\nx ::= "ab"',
            [[], [B, OPEN, A, B, TAG, OPEN, AB]],
            [[OPEN], [OPEN, B], [CLOSE]],
        ),
    ],
)
def test_rules_on_tokens(syntax, text, valid, invalid):
    grammar = Grammar(text, syntax=syntax)
    assert [tokens for tokens in (*valid, *invalid) if accepts_tokens(grammar, tokens, TOKENS)] == valid
    matcher = enforcer.compile(grammar, TOKENS).matcher(max_tokens=4)
    for _ in range(4):
        assert matcher.is_finished or matcher.advance(allowed(matcher, TOKENS)[0])
    assert matcher.is_finished


# Each terminal as it is written, and as the set of its texts of up to four letters.
SHORT = frozenset("".join(letters) for size in range(5) for letters in itertools.product("ab", repeat=size))


def followed(firsts, seconds):
    return {first + second for first in firsts for second in seconds} & SHORT


def starred(texts):
    found = {""}
    for _ in range(4):
        found |= followed(found, texts)
    return found


terminals = st.recursive(
    st.sampled_from([('"a"', {"a"}), ('"ab"', {"ab"}), ('""', {""}), ("/[ab]b?/", {"a", "b", "ab", "bb"})]),
    lambda inner: st.one_of(
        st.builds(lambda x, y: (f"({x[0]} {y[0]})", followed(x[1], y[1])), inner, inner),
        st.builds(lambda x, y: (f"({x[0]} | {y[0]})", x[1] | y[1]), inner, inner),
        st.builds(lambda x, y: (f"({x[0]} & {y[0]})", x[1] & y[1]), inner, inner),
        st.builds(lambda x: (f"(~{x[0]})", SHORT - x[1]), inner),
        st.builds(lambda x: (f"({x[0]}*)", starred(x[1])), inner),
        st.builds(lambda x: (f"({x[0]}{{2,3}})", followed(followed(x[1], x[1]), x[1] | {""})), inner),
    ),
    max_leaves=6,
)


@examples(150)
@given(terminals)
def test_intersections_and_complements_nest_in_a_terminal(terminal):
    grammar = Grammar(f'start: X\nX: {terminal[0]} | "c"', syntax="llguidance")
    assert {text for text in SHORT if accepts(grammar, text)} == terminal[1]


@examples(60)
@given(st.lists(st.text("ab", max_size=2), max_size=5))
def test_substrings_are_runs_of_whole_chunks(chunks):
    grammar = Grammar(f"start: %regex {json.dumps({'substring_chunks': chunks})}", syntax="llguidance")
    runs = {"".join(chunks[start:end]) for start in range(6) for end in range(6)}
    assert {text for text in SHORT if accepts(grammar, text)} == runs & SHORT


@pytest.mark.parametrize(
    ("text", "valid", "invalid"),
    [
        (r'start: /"([^\\"]|\\[n"])*"/', r'"a\""', r'"a\"'),
        (r"start: /a\x2eb/", "a.b", "axb"),
        ('start: "a"{2} "b"\n%ignore " "', "a ab", " aab"),
        (r'start: /[a-z]+/ "s" /\x2e/', "cats.", "cats!"),  # which the greedy lexer cannot finish
        ('start: A\nA.2: "a"', "a", "b"),
        ('start: pair{"a"}\npair{x}: x x', "aa", "a"),
        ("start: /(?!a)[a-z]/", "b", "a"),
        (r'start: "\d"', r"\d", "d"),
        ("start: WS\n%import unicode.WS", "\xa0", "a"),
    ],
)
def test_a_requests_lark_is_vllms_where_its_back_ends_can_read_it(text, valid, invalid):
    grammar = pickle.loads(pickle.dumps(read_constraint({"grammar": text})))
    assert accepts(grammar, valid) and not accepts(grammar, invalid)


@pytest.mark.parametrize(
    ("text", "message"), [("start: @other", "`@other`, a reference"), ('start.2: "a" gone', "`gone` is not defined")]
)
def test_a_request_is_refused_in_the_dialect_that_it_is_written_in(text, message):
    assert message in refusal(read_constraint({"grammar": text}))


def refusal(constraint):
    with pytest.raises(ConstraintError) as caught:
        enforcer.compile(constraint, TOKENS)
    return str(caught.value)


@pytest.mark.parametrize(
    ("syntax", "text", "message"),
    [
        ("llguidance", 'start: x::0\nx::_ : "a"', "column 9: parametric rules"),
        ("llguidance", 'start[temperature=0.5]: "a"', "column 7: the attribute `temperature` is not supported"),
        ("llguidance", 'start: %int_ranges {"min": 1}', "`%int_ranges` is not supported"),
        ("llguidance", '%llguidance {"allow_invalid_utf8": true}\nstart: "a"', "`allow_invalid_utf8` is not supported"),
        ("llguidance", "start[max_tokens=3]: %json {}", "`%json` is not supported in a rule with `max_tokens`"),
        ("llguidance", 'start: %json {"x-guidance": {"whitespace_pattern": " *"}}', "`whitespace_pattern`"),
        ("llguidance", 'start: %json {"minimum": "a"}', "column 8: #/minimum"),
        ("llguidance", 'start: %json {"a": }', "column 20: expected JSON"),
        ("llguidance", 'start: %regex {"type": "number"}', "`%regex` is supported only with"),
        ("llguidance", 'start: x y\nx[stop="!"]: /a*/\ny: /!+/', "line 2, column 8: `stop` is not supported"),
        ("llguidance", 'start: "a" & "b"', "`&` is supported only in terminals"),
        ("llguidance", "start: X\nX: <think>", "a token is not supported in a terminal"),
        ("llguidance", 'start: X\nX: "a" X?', "`X` is recursive"),
        ("llguidance", "start: X\nX: start", "the rule `start` is not supported in a terminal"),
        ("llguidance", 'start: "a"\nstart: "b"', "line 2, column 1: `start` is defined twice"),
        ("llguidance", "start: gone", "column 8: `gone` is not defined"),
        ("llguidance", "start: /a(?=b)/", "lookaround"),
        ("llguidance", r'start: "\ud800"', "lone surrogate"),
        ("llguidance", "start: <[5-999]>", "999 is not a token of this vocabulary"),
        ("llguidance", "start: <[5-1]>", "expected a token's id or a range"),
        ("llguidance", 'start: x "a"\nx: <eos>', "an end token is supported only where nothing can follow"),
        ("llguidance", 'start: ("a" <eos>)+', "an end token is supported only where nothing can follow"),
        ("llguidance", 'start: /[a-z]+/ "s"', "unsatisfiable"),
        ("llguidance", 'start: %lark {\nstart: "a"\n', "expected a rule"),
        ("llguidance", 'start: "a"{3,2}', "bad repeat"),
        ("gbnf", 'root[temperature=1] ::= "a"', "column 6: the attribute `temperature` is not supported"),
        ("gbnf", 'root[lazy] ::= "(" root? ")"', "`lazy` is supported only on a rule that a regex could stand for"),
        ("gbnf", 'root ::= Regex("a(?!b)")', "lookaround"),
        ("gbnf", 'root ::= Regex("a", flags="m")', "flag 'm' is not supported"),
        ("gbnf", "root ::= Regex(1)", "Regex takes one string"),
        ("gbnf", "root ::= Token()", "Token takes at least one id"),
        ("gbnf", 'root ::= TagDispatch(("a", gone))', "column 28: the rule `gone` is not defined"),
        ("gbnf", 'root ::= TagDispatch(("", root))', "pairs of a string that is not empty"),
        ("gbnf", "root ::= TagDispatch(stop_eos=true)", "the option `stop_eos` of TagDispatch is not supported"),
        ("gbnf", 'root ::= Substring("a" "b")', "expected `,` or `)`"),
        ("gbnf", 'root ::= "a"{1-1}', "expected a repeat"),
    ],
)
def test_what_is_not_served_is_refused_by_name(syntax, text, message):
    assert message in refusal(Grammar(text, syntax=syntax))


def test_an_end_token_cannot_stand_before_another_part():
    assert "nothing can follow" in refusal(Concat(Grammar("start: <eos>", syntax="llguidance"), "a"))


@pytest.mark.parametrize(
    ("syntax", "text", "reason"),
    [
        ("lark", 'start: x\nx: "東" )', "line 2, column 8: expected the end of the line, not ')'"),
        ("llguidance", 'start: x\nx: "東" )', "line 2, column 8: expected the end of the line, not ')'"),
        ("gbnf", 'root ::= x x ::=\nx\t"東" ;', "line 2, column 7: expected a name, a string,"),
    ],
)
def test_a_syntax_error_shows_its_line_and_a_caret(syntax, text, reason):
    first, line, caret = refusal(Grammar(text, syntax=syntax)).splitlines()
    assert first.startswith(reason)
    assert line.strip() == text.splitlines()[1].expandtabs(1)
    assert caret == " " * len(line) + "^"  # under the last character, after one that is two columns wide


def test_a_long_line_is_shown_around_the_error():
    _, line, caret = refusal(Grammar("root ::= " + '"a" ' * 999 + ";" + ' "a"' * 999, syntax="gbnf")).splitlines()
    assert len(line) < 120 and line[caret.index("^")] == ";"


VALID_ONLY_IN = {"lark": 'start: A\nA.2: "a"', "llguidance": 'start: "a"{2}', "gbnf": 'root ::= "a"'}


@pytest.mark.parametrize(("syntax", "other"), [*itertools.permutations(VALID_ONLY_IN, 2)])
def test_an_error_names_the_syntax_in_which_the_text_is_valid(syntax, other):
    assert refusal(Grammar(VALID_ONLY_IN[other], syntax=syntax)).endswith(f'valid with syntax="{other}".')


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        ("llguidance", "start: " + "(" * 5000),
        ("llguidance", "start: " + "%lark {\nstart: " * 5000),
        ("llguidance", "start: %json " + "[" * 50_000),
        ("llguidance", 'start: "a"{' + "9" * 5000 + "}"),
        ("llguidance", "start: <[" + "9" * 5000 + "]>"),
        ("llguidance", "start: T0\n" + "".join(f"T{i}: T{i + 1}\n" for i in range(5000))),
        ("llguidance", 'start: T60\nT0: "ab"\n' + "".join(f"T{i + 1}: T{i} T{i}\n" for i in range(60))),
        ("lark", 'start: T60\nT0: "ab"\n' + "".join(f"T{i + 1}: T{i} T{i}\n" for i in range(60))),
        ("gbnf", "root ::= Token" + "(" * 5000),
        ("gbnf", "root ::= " + "a." * 20_000),
    ],
    ids=range(10),
)
def test_hostile_sizes_are_refused(syntax, text):
    with pytest.raises(ConstraintError):
        enforcer.compile(Grammar(text, syntax=syntax), TOKENS, limits=enforcer.Limits(work=500_000))


@examples(300)
@given(st.sampled_from(LLGUIDANCE + GBNF), st.data())
def test_a_damaged_grammar_is_served_or_refused_with_a_place(case, data):
    start = data.draw(st.integers(0, len(case[0])))
    inserted = data.draw(st.text('"\\/(){}[]<>%,.:=~&|!-0aA \n\ud800', max_size=2))
    text = case[0][:start] + inserted + case[0][start + data.draw(st.integers(0, 3)) :]
    try:
        enforcer.compile(Grammar(text, syntax="gbnf" if case in GBNF else "llguidance"), TOKENS)
    except ConstraintError as error:
        assert re.match(r"line \d+, column \d+: |unsatisfiable", str(error))


@pytest.mark.parametrize("options", [{"lexer": "greedy"}, {"lexer": "longest", "syntax": "llguidance"}])
def test_only_lark_takes_a_lexer(options):
    with pytest.raises(ConstraintError, match="lexer"):
        Grammar('start: "a"', **options)


@pytest.mark.parametrize(("syntax", "head"), [("llguidance", "start:"), ("gbnf", "root ::=")])
def test_an_end_token_in_a_list_may_end_the_output(syntax, head):
    last, inner = (Grammar(f'{head} "a" <[98,256]>{more}', syntax=syntax) for more in ("", ' "c"'))
    assert allowed(after(last, "a"), BYTES) == [98, 256]
    assert allowed(after(inner, "a"), BYTES) == [98]
