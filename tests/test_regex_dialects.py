"""Each place reads a regex in its own dialect, and reads nothing of another dialect as something else."""

import functools
import itertools
import json
import re
import string

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import enforcer
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.rust import rust_match
from enforcer.engine.regular.search import matches
from enforcer.engine.regular.translate import full_match
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from support import BYTES, accepts

pytestmark = pytest.mark.filterwarnings("ignore:Possible .*set:FutureWarning")

STORE = ConstraintStore(enforcer.Limits(), Store())
CHARACTERS = "abekzAK5_ -&[]^\néΩ"
TEXTS = ["", *CHARACTERS, *map("".join, itertools.product("abK5é]", repeat=2)), "aba", "a5K", "abab"]
spaced = str.split


def in_python(pattern, flags=0):
    op = Operation(STORE)
    return functools.partial(matches, op, full_match(op, pattern, flags))


def in_rust(pattern, flags=""):
    op = Operation(STORE)
    return functools.partial(matches, op, rust_match(op, pattern, flags))


def reader(constraint, spell=str):
    enforcer.compile(constraint, BYTES)
    return lambda text: accepts(constraint, spell(text))


def in_regex(pattern):
    return reader(enforcer.Regex(pattern))


def in_schema(pattern):
    return reader(enforcer.JsonSchema({"type": "string", "pattern": f"^(?:{pattern})$"}), json.dumps)


def in_tag(pattern):
    return reader(enforcer.StructuralTag({"type": "structural_tag", "format": {"type": "regex", "pattern": pattern}}))


def in_lark(pattern):
    return reader(enforcer.Grammar(f"start: /{pattern}/"))


def in_gbnf(pattern):
    return reader(enforcer.Grammar(f"root ::= Regex({json.dumps(pattern)})", syntax="gbnf"))


def check(read, valid, invalid):
    assert [text for text in [*valid, *invalid] if read(text)] == valid


ESCAPES = [
    (r"\p{Lu}\p{Ll}+", ["Émile", "Ωμέγα"], ["émile", "E1", "p{Lu}p{Ll}"]),
    (r"\pL\PL", ["é1"], ["éa", "pLPL"]),
    (r"[\p{Script=Greek}\p{Nd}_]+", ["α_٣"], ["a", "p"]),
    (r"[^\P{Han}]\P{Any}?", ["字"], ["a", "字a"]),
    (r"\p{IDC}", ["a", "5"], ["⿰"]),
    (r"\x{41}[\x{3b1}-\u{3c9}]+", ["Aαβ"], ["Aa", "x" * 41 + "α"]),
    (r"(?<year>[0-9]{4})-(?<month>[0-9]{2})", ["2031-07"], ["31-07"]),
    (r"\A[a-z]+\z", ["word"], ["word\n", "word1z"]),
]
QUOTES = [
    (r"\Qa.b[\E+", ["a.b[", "a.b[["], ["axb[", "a.b[a.b[", "Qa.b[E"]),
    (r"[\Q^a-c]\E]+", ["^a-c]"], ["b", "Q"]),
    (r"\\Qa", ["\\Qa"], ["\\a"]),
]
SETS = [
    ("[[:alpha:]]+", ["aZ"], ["a]", ":]", "é"]),
    ("[^[:^digit:]0][_[:upper:][:space:]]", ["1_", "9A", "2\t"], ["0_", "a_", "1a"]),
    ("[a-z&&[^aeiou]]+", ["xyz"], ["a", "&", "x]"]),
    ("[[a-f]&&[d-z]][[a-c][:digit:]]", ["d5", "fa"], ["a5", "dd"]),
    ("[a-f&&d-z]", ["d", "f"], ["a", "z", "&"]),
    (r"[\w--\d]", ["a", "_"], ["5", "-"]),
    (r"[\p{L}--[a-z]]", ["É", "A"], ["a", "-", "A]"]),
    ("[a-c~~b-d]", ["a", "d"], ["b", "~"]),
]


@pytest.mark.parametrize("place", [in_regex, in_schema, in_tag, in_gbnf, in_rust])
@pytest.mark.parametrize(("pattern", "valid", "invalid"), ESCAPES)
def test_escapes_work_everywhere(place, pattern, valid, invalid):
    check(place(pattern), valid, invalid)


@pytest.mark.parametrize("place", [in_regex, in_schema, in_tag, in_gbnf, in_lark])
@pytest.mark.parametrize(("pattern", "valid", "invalid"), QUOTES)
def test_quoted_text_is_literal(place, pattern, valid, invalid):
    check(place(pattern), valid, invalid)


@pytest.mark.parametrize("place", [in_regex, in_lark, in_rust])
@pytest.mark.parametrize(("pattern", "valid", "invalid"), [*SETS, ("[[a-c][x-z]]", ["a", "z"], ["ax]", "["])])
def test_set_notation_means_what_it_does_in_rust(place, pattern, valid, invalid):
    check(place(pattern), valid, invalid)


@pytest.mark.parametrize("place", [in_schema, in_tag, in_gbnf])
@pytest.mark.parametrize("pattern", [pattern for pattern, _, _ in SETS])
def test_a_dialect_without_set_notation_refuses_it_by_name(place, pattern):
    with pytest.raises(enforcer.ConstraintError, match=r"(/pattern|line 1).*no POSIX classes and no set operators"):
        place(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        *spaced(r"[[] [[\]] [][] [^][] \[[^[\]]*] \[[^[,]+] \[([^[,])] [[(]a[])] [&&] [a&&] [^&&] [a&b] [a||b] [+--/]"),
        *spaced(r"[--/] [*&&[] [~~] [a~~b] [a\&&b] [:alpha:] [\[:a:]] \\p{2} [(?<a] \(?<a> (?#\p{x}[)a (?<=a)|a \\z"),
        "(?x) a # [[:no:]] \\p{no} \\Q\n b",
        "(?x: a # \\Q \n)#?",
    ],
)
def test_what_python_users_write_keeps_its_meaning(pattern):
    read = in_python(pattern)
    texts = [*TEXTS, *"|+,./~*:", "[a]", "[]", "(a)", ":]", "\\pp", "<a>", "\\z", "a#"]
    valid = [text for text in texts if re.fullmatch(pattern, text)]
    assert valid
    assert list(filter(read, texts)) == valid


@pytest.mark.parametrize(
    ("pattern", "flags", "valid", "invalid"),
    [
        (r"[[:upper:]&&[^K]]", re.IGNORECASE, ["a", "A"], ["k", "K"]),
        (r"(?i:\P{Lu})\P{Lu}", 0, ["5a"], ["aa", "Aa", "5A"]),
        (r"(?-i:[a-c&&b])[a-c&&b]", re.IGNORECASE, ["bB"], ["Bb"]),
        (r"[\w&&\D]", 0, ["é"], ["5"]),
        (r"(?a)[\w&&\D](?u:[\w&&\D])", 0, ["aé"], ["éa"]),
        (r"\Qa #\E [ a&&[^a]]", re.VERBOSE, ["a # "], ["a"]),
        (r"[ -\p{Lu}]\Q(a", 0, ["-(a", "É(a"], ["5(a"]),
        (r"\p{^L}\p{L&}", 0, ["5a"], ["aa", "5字"]),
    ],
)
def test_other_dialects_follow_pythons_flags(pattern, flags, valid, invalid):
    check(in_python(pattern, flags), valid, invalid)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"ab\p{Nope}", "unknown Unicode property 'Nope' at position 2"),
        (r"\p{a=b=c}", "unknown Unicode property"),
        ("a[[:letter:]]", r"unknown POSIX class \[:letter:\] at position 2"),
        ("[[:alpha:]", "unterminated character set at position 0"),
        (r"a\x{110000}", "hexadecimal code of a character at position 1"),
        (r"[a&&b]", "two sides of && have nothing in common.* at position 0"),
        (r"\p{L}\Qab\E**", "multiple repeat at position 12"),
        (r"(?<n>a)\y", r"bad escape \\y at position 7"),
        (r"\pL(?<", "at position 6"),
        ("[[:alpha:]" + "[" * 200, "nest deeper"),
    ],
)
def test_an_error_names_its_place_in_the_pattern_as_written(pattern, message):
    with pytest.raises(enforcer.ConstraintError, match=message):
        in_regex(pattern)


@pytest.mark.parametrize(
    ("pattern", "valid", "invalid"),
    [
        (r"\s\S", ["\xa0\x85", " é"], [" \xa0", "\x85a"]),
        (r"[^\s]\w\d.", ["éa5\n"], ["\xa0a5.", "aé5.", "aa٣."]),
        (r"\e\cA[^][\d-a]", ["\x1b\x01\n-"], ["ecA\n-"]),
    ],
)
def test_a_tag_has_xgrammars_classes(pattern, valid, invalid):
    check(in_tag(pattern), valid, invalid)


@pytest.mark.parametrize(
    ("pattern", "flags", "valid", "invalid"),
    [
        (r"\w\s", "", ["\u0301\x85"], ["a\x1c", "² "]),
        ("ki", "i", ["\u212aI"], ["kİ", "k\u0131"]),
        (r"(?-u:\wk)", "i", ["aK"], ["éK", "a\u212a"]),
        ("a(?i)b|c", "", ["aB", "C"], ["Ab"]),
        ("(a(?i))b", "", ["ab"], ["aB"]),
        ("a [b c] # d\n e", "x", ["abe"], ["a e"]),
        (".(?-s).(?R).", "s", ["\n\ra"], ["a\na", "aa\r"]),
        ("a{2}{1, 2}?b*+", "", ["aa", "aaaabb"], ["aaa"]),
        ("(^a|b)(c$|d)", "", ["ac", "bd"], ["ac\n"]),
        ("[]a-][--b][a-c-e]", "", ["]--", "-be"], ["aad", "a.a"]),
    ],
)
def test_rust_differs_from_python(pattern, flags, valid, invalid):
    check(in_rust(pattern, flags), valid, invalid)


def test_rust_keeps_to_an_alphabet():
    op = Operation(STORE)
    term = rust_match(op, r"\w+", "", CharSet.of("ab-"))
    check(lambda text: matches(op, term, text), ["ab"], ["ac", "a-"])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("a(?=b)", "lookaround .* position 1"),
        ("(?<!a)b", "lookaround"),
        (r"a\b", "word boundaries .* position 1"),
        (r"(a)\1", "backreferences"),
        ("(?>a)", "atomic groups"),
        (r"\Qa\E", "quoting"),
        ("a?^b", "anchors .* position 2"),
        ("(a$)+", "anchors .* position 2"),
        ("(?m)^a", "anchors of lines"),
        ("(?-u).", "only ASCII"),
        ("a{,2}", "a repeat is"),
        ("a{2,1}", "bad counts"),
        (r"[\d-a]", "bad character range"),
        (r"a\Z", r"bad escape \\Z"),
        ("a\\", "bad escape"),
        ("(?l)a", "unknown flag"),
        ("(a", "missing"),
        ("a)", "unbalanced"),
        ("*", "nothing to repeat"),
        ("(" * 200, "nest deeper"),
    ],
)
def test_rust_refuses_by_name(pattern, message):
    with pytest.raises(enforcer.ConstraintError, match=message):
        in_rust(pattern)


def test_rust_refuses_a_flag_by_name():
    with pytest.raises(enforcer.ConstraintError, match="flag 'l'"):
        in_rust("a", "il")


@pytest.mark.parametrize(
    "name",
    spaced("alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"),
)
def test_posix_classes_are_those_of_ascii(name):
    read, texts = in_python(f"[[:{name}:]]"), [*map(chr, range(256)), "Ω"]
    expected = [text for text in texts if text.isascii() and regex.fullmatch(f"[[:{name}:]]", text)]
    assert list(filter(read, texts)) == expected
    assert name != "punct" or "".join(expected) == string.punctuation


# `regex` ranks its operators and Rust does not, so each class has one.
members = st.sampled_from(spaced(r"a b-k A-Z 5 é \- \& \] \d \w \S \p{Ll} \P{L} \p{Greek} [:xdigit:]"))
classes = st.recursive(
    st.builds("[{}{}{}]".format, st.sampled_from(["", "^"]), members, members),
    lambda inner: st.builds(
        "[{}{}{}{}]".format, st.sampled_from(["", "^"]), members | inner, st.sampled_from(["&&", "--", "~~"]), inner
    ),
    max_leaves=3,
)
patterns = st.recursive(
    classes | st.sampled_from(spaced(r"a b K . \d \W \pL \P{Ll} \x35 \u00e9 \]")),
    lambda inner: st.one_of(
        st.builds(str.__add__, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("({}){}".format, inner, st.sampled_from(["*", "+?", "?", "{2}", "{1,2}", "{2,}"])),
        st.builds("(?s:{})".format, inner),
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(patterns)
def test_python_and_rust_agree_with_the_regex_package(pattern):
    expected = list(filter(regex.compile("(?V1)" + pattern).fullmatch, TEXTS))
    assert list(filter(in_rust(pattern), TEXTS)) == expected
    assert list(filter(in_python(rf"(?<all>{pattern})\z"), TEXTS)) == expected


@settings(max_examples=100)
@given(st.text("ab.*[]()\\^$#{ Q1", max_size=5), st.sampled_from([0, re.VERBOSE]))
def test_any_quoted_text_is_itself(text, flags):
    check(in_python(rf"\Q{text}\E", flags), [text], [text + "a", f"Q{text}E"])


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*spaced(r"a b [ ] [^ ( ) (?x: (?i: (?# # \\ \[ \] - & * ? | < z Q"), "\n"]), max_size=8)
)
def test_a_pattern_without_set_notation_is_read_as_re_reads_it(parts):
    pattern = "".join(parts)
    assume(not re.search(r"&&|--|(?<!\\)\[.*\[.*\].*\]|\(\?<|\\\\\\", pattern, re.DOTALL))
    try:
        expected = list(filter(re.compile(pattern).fullmatch, TEXTS))
    except re.error as error:
        with pytest.raises(enforcer.ConstraintError, match=re.escape(str(error))):
            in_python(pattern)
    else:
        assert list(filter(in_python(pattern), TEXTS)) == expected
