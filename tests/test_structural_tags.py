"""Structural tags: random ones against the reference matcher, and what they do with tokens."""

import json
import random
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given
from hypothesis import strategies as st

import enforcer
from enforcer.hosting import Follower
from languages import either, free_text, in_turn, literal, one_of, repeated
from outputs import exercise, start
from reference import Rule, start_of
from strategies import examples
from support import BYTES, SINGLE_BYTES, accepts, accepts_tokens, after, allowed, least_budget, vocabulary_of, walk

PIECES = b"<f <f> <g> a< >a ></ </> a</> aa aab ba b< 1</ <f>1 ><f".split()
PLAIN, PREFIXED = (vocabulary_of(SINGLE_BYTES + PIECES, dummy_prefix=flag) for flag in (False, True))
OPEN, CLOSE, OTHER, WORD, EOS = range(256, 261)
SPECIAL = enforcer.Vocabulary(
    [*SINGLE_BYTES, None, None, None, b"ab", None],
    eos_token_ids=[EOS],
    special_tokens={"<open>": OPEN, "<close>": CLOSE, "<other>": OTHER, "<eos>": EOS},
)


def form(kind, **fields):
    return {"type": kind, **fields}


def const(value):
    return form("const_string", value=value)


def tag(begin, content, end):
    return form("tag", begin=begin, content=content, end=end)


def token(name):
    return form("token", token=name)


def sequence(*elements):
    return form("sequence", elements=list(elements))


def tagged(format):
    return enforcer.StructuralTag({"type": "structural_tag", "format": format})


ANY_TEXT, DIGITS = form("any_text"), form("regex", pattern=r"\d{1,2}")


def _dispatch(rules, banned, loops):
    text, through = free_text(*rules, *banned)
    turn = either(*(in_turn(through[trigger], rule) for trigger, rule in rules.items()))
    return in_turn(repeated(turn), text) if loops else either(text, turn)


def language(format, ends=()):
    """As XGrammar's grammar for it, in the reference's rules."""

    def tags(skip=0, opening=""):
        chosen = (one for one in format["tags"] if one["begin"].startswith(opening))
        return either(*(language({**one, "begin": one["begin"][skip:]}) for one in chosen))

    match format["type"]:
        case "const_string":
            return literal(format["value"])
        case "regex":
            return repeated(one_of("0123456789"), 1, 2)
        case "any_text":
            return free_text(*format.get("excludes", ()), *ends)[0]
        case "sequence" | "or":
            return (either if format["type"] == "or" else in_turn)(*(language(e, ends) for e in format["elements"]))
        case "optional" | "star" | "plus" | "repeat":
            counts = {"optional": (0, 1), "star": (0, None), "plus": (1, None)}.get(format["type"])
            least, most = counts or (format["min"], None if format["max"] < 0 else format["max"])
            return repeated(language(format["content"], ends), least, most)
        case "tag":
            content = language(format["content"], [*filter(None, format["end"])])
            return in_turn(literal(format["begin"]), content, either(*map(literal, format["end"])))
        case "tags_with_separator":
            more = repeated(in_turn(literal(format["separator"]), tags()), 0, 0 if format["stop_after_first"] else None)
            return repeated(in_turn(tags(), more), int(format["at_least_one"]), 1)
        case "triggered_tags":
            rules = {trigger: tags(len(trigger), trigger) for trigger in format["triggers"]}
            text = _dispatch(rules, [*format["excludes"], *ends], not format["stop_after_first"])
            if not format["at_least_one"]:
                return text
            return in_turn(tags(), Rule([]) if format["stop_after_first"] else text)
        case "dispatch":
            rules = {pattern: language(content) for pattern, content in format["rules"]}
            return _dispatch(rules, format["excludes"], format["loop"])


def _forms(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields})


def _nesting(inner):
    ends = st.sampled_from([["</>"], ["</>", "é"], ["cc"]])
    flags = {"at_least_one": st.booleans(), "stop_after_first": st.booleans()}

    def tags(begins):
        return st.tuples(*(_forms("tag", begin=st.just(begin), content=inner, end=ends) for begin in begins)).map(list)

    def triggered(triggers, begins):
        return _forms("triggered_tags", triggers=st.just(triggers), tags=tags(begins), excludes=_excludes, **flags)

    patterns = st.lists(st.sampled_from(["<f", "aa", "aab", "ba"]), min_size=1, max_size=2, unique=True)
    return st.one_of(
        *(_forms(kind, elements=st.lists(inner, min_size=1, max_size=3)) for kind in ("sequence", "or")),
        *(_forms(kind, content=inner) for kind in ("optional", "star", "plus")),
        _forms("repeat", content=inner, min=st.integers(0, 2), max=st.sampled_from([-1, 2, 3])),
        _forms("tag", begin=st.sampled_from(["", "<f>"]), content=inner, end=ends),
        _forms("tags_with_separator", tags=tags(["<f>", "<f"]), separator=st.sampled_from(["", ","]), **flags),
        triggered(["<f"], ["<f>", "<fa>"]),
        triggered(["<g", "aa"], ["<g>", "aab"]),
        _forms(
            "dispatch",
            rules=patterns.flatmap(lambda chosen: st.tuples(*(st.tuples(st.just(one), inner) for one in chosen))),
            loop=st.booleans(),
            excludes=_excludes,
        ),
    )


_excludes = st.lists(st.sampled_from(["1", "b1", "bb"]), max_size=2)
_leaves = st.sampled_from([*map(const, ["", "a", "é<"]), DIGITS, ANY_TEXT]) | _forms("any_text", excludes=_excludes)
formats = _nesting(_leaves | _nesting(_leaves))


@examples(60, suppress_health_check=list(HealthCheck))
@given(format=formats, seed=st.integers(0, 10**6), spare=st.sampled_from([None, None, 0, 2, 9, 30]))
def test_against_a_language_written_without_the_engine(format, seed, spare):
    compiled = enforcer.compile(tagged(format), [PLAIN, PREFIXED][seed % 2])
    output = start(compiled, start_of(language(format)), None if spare is None else least_budget(compiled) + spare, 5)
    exercise(output, random.Random(seed), lambda text: True, rounds=8)


def test_the_older_form_and_json_text():
    schema = {"properties": {"n": {"type": "integer", "maximum": 3}}, "required": ["n"]}
    older = {"structures": [{"begin": "<f=a>", "schema": schema, "end": "</f>"}], "triggers": ["<f="]}
    as_text = {**older, "structures": [{**older["structures"][0], "schema": json.dumps(schema)}]}
    for constraint in map(enforcer.StructuralTag, (older, json.dumps(older), as_text)):
        assert accepts(constraint, 'so <f=a>{"n": 3}</f> and <f')
        assert not any(accepts(constraint, f"<f=a>{text}</f>") for text in ('{"n": 4}', '{"n": 1, "m": 1}', "3"))


def test_the_options_of_a_schema():
    schema = {"properties": {"a": {"type": "string"}, "b": {"enum": ["ok", "a bad one"]}}, "required": ["a"]}
    plain = tagged(form("json_schema", json_schema=schema))
    other = tagged(form("json_schema", json_schema=schema, any_order=True, max_whitespace_cnt=1, excludes=["bad"]))
    for text in ('{  "a": ""}', '{"a": "bad"}', '{"a": "", "b": "a bad one"}'):
        assert accepts(plain, text) and not accepts(other, text)
    assert accepts(other, '{"b": "ok", "a": "ba"}') and not accepts(plain, '{"b": "ok", "a": "ba"}')
    assert not accepts(other, '{"b": "ok"}') and not accepts(other, '{"a": "", "a": ""}')


def test_a_root_that_is_not_an_object():
    assert accepts(tagged(form("json_schema", json_schema={"enum": ["a b"]}, style="qwen_xml")), "a b")
    assert accepts(tagged(form("json_schema", json_schema={"type": "string"}, style="gemma")), '<|"|>a<|"|>')
    assert accepts(tagged(form("qwen_xml_parameter", json_schema=True)), "<parameter=x>1</parameter>")


def test_grammars_and_fields_without_a_type():
    ebnf = form("grammar", grammar=r'root ::= "(" root{0, -1} ")" | Regex("\\d") (=([^\0]))')
    constraint = tagged(sequence(ebnf, {"value": "-"}, form("grammar", grammar='start: "x"+', syntax="lark")))
    assert accepts(constraint, "(1())-xx") and not accepts(constraint, "(1()-x")


def test_a_marker_is_a_special_token_or_its_name():
    constraint = tagged(form("triggered_tags", triggers=["<op"], tags=[tag("<open>a", DIGITS, "b<close>")]))
    for opening in ([OPEN], b"<open>"):
        for closing in ([CLOSE], b"<close>"):
            assert accepts_tokens(constraint, [*b"so ", OTHER, *opening, *b"a1b", *closing, CLOSE], SPECIAL)
        assert not accepts_tokens(constraint, [*opening, *b"x"], SPECIAL)


def test_a_special_token_counts_as_its_name_in_free_text_and_patterns():
    text = tagged(form("any_text", excludes=["a<open>b", "ose"]))
    assert accepts_tokens(text, [OPEN, *b"ba", OPEN], SPECIAL)
    assert not accepts_tokens(text, [*b"a", OPEN, *b"b"], SPECIAL) and not accepts_tokens(text, [CLOSE], SPECIAL)
    pattern = tagged(form("regex", pattern="a+<close>"))
    assert accepts_tokens(pattern, [*b"aa", CLOSE], SPECIAL) and not accepts_tokens(pattern, [*b"a", OPEN], SPECIAL)


def test_a_marker_may_close_with_an_end_token_where_the_output_may_end():
    last = tag("a", DIGITS, ".<eos>")
    assert accepts_tokens(tagged(form("plus", content=last)), b"a1.", SPECIAL)
    assert not accepts_tokens(tagged(last), b"a1", SPECIAL)
    assert not accepts_tokens(tagged(sequence(last, const("b"))), b"a1.", SPECIAL)
    assert accepts_tokens(tagged(tag("a", DIGITS, token("<eos>"))), b"a1", SPECIAL)


def test_a_hosts_stop_token_may_complete_the_output():
    compiled = enforcer.compile(tagged(tag("<open>", DIGITS, "<close>")), SPECIAL)
    follower = Follower(compiled, stop_tokens=[OPEN, CLOSE])
    assert not follower.allowed()[OPEN]
    assert follower.accept(b"<open>1")
    assert follower.allowed()[CLOSE] and not follower.allowed()[EOS]
    assert follower.accept([CLOSE]) and follower.is_finished
    assert follower.answer().text == "<open>1<close>"
    follower.rollback(1)
    assert not follower.can_end


def test_a_token_is_that_token_and_not_its_text():
    constraint = tagged(sequence(const("a"), token("ab"), token(OPEN)))
    assert accepts_tokens(constraint, [*b"a", WORD, OPEN], SPECIAL)
    assert not accepts_tokens(constraint, [*b"aab", OPEN], SPECIAL)
    assert not accepts_tokens(constraint, [*b"a", WORD, *b"<open>"], SPECIAL)
    assert after(constraint, "", SPECIAL).forced_bytes() == b"a"


def test_any_tokens_leave_the_end_to_the_tag():
    constraint = tagged(tag(token(OPEN), form("any_tokens", exclude_tokens=["ab"], max_tokens=2), token("<close>")))
    matcher = enforcer.compile(constraint, SPECIAL).matcher()
    assert matcher.advance(OPEN)
    texts = [byte for byte in range(256) if byte < 0xF5 and byte not in (0xC0, 0xC1)]
    assert allowed(matcher, SPECIAL) == [*texts, OPEN, CLOSE, OTHER]
    assert matcher.advance(OTHER) and matcher.advance(0x80)
    assert allowed(matcher, SPECIAL) == [CLOSE]


TOKEN_FORMATS = [
    form(
        "token_triggered_tags",
        trigger_tokens=["ab"],
        tags=[tag(token("ab"), DIGITS, token(CLOSE))],
        exclude_tokens=[OTHER],
    ),
    form("token_dispatch", rules=[["ab", sequence(DIGITS, token(CLOSE))]], exclude_tokens=["<other>"]),
]


@pytest.mark.parametrize("format", TOKEN_FORMATS)
def test_a_token_triggers(format):
    constraint = tagged(format)
    assert accepts_tokens(constraint, [*b"ab", OPEN, WORD, *b"12", CLOSE, WORD, *b"3", CLOSE, *b"x"], SPECIAL)
    assert not accepts_tokens(constraint, [WORD, *b"x"], SPECIAL) and not accepts_tokens(constraint, [OTHER], SPECIAL)


@pytest.mark.parametrize("spare", [0, 1, 5])
def test_a_budget_ends_in_whole_tokens(spare):
    constraint = tagged(sequence(const("a"), token(ord("b")), form("regex", pattern="a+"), token("ab"), token(CLOSE)))
    assert least_budget(enforcer.compile(constraint, SPECIAL)) == 6
    for seed in range(10):
        assert re.fullmatch("aba+ab<close>", walk(constraint, SPECIAL, seed, max_tokens=6 + spare))


@pytest.mark.parametrize("lead", [form("optional", content=const("x")), const("xy")])
def test_the_limits_of_any_text(lead):
    opening = b"xy" if lead["type"] == "const_string" else b""
    by_tokens = tagged(sequence(lead, tag("", form("any_text", max_tokens=2), ".")))
    assert accepts_tokens(by_tokens, [*opening, WORD, OPEN, *b"."], SPECIAL)
    assert not accepts_tokens(by_tokens, [*opening, *b"aba."], SPECIAL)
    by_characters = tagged(sequence(lead, tag("", form("any_text", max_chars=3), ".")))
    assert accepts_tokens(by_characters, [*opening, WORD, *"é.".encode()], SPECIAL)
    assert not accepts_tokens(by_characters, [*opening, WORD, WORD, *b"."], SPECIAL)


def test_a_budget_closes_an_open_call_with_its_special_tokens():
    arguments = form("json_schema", json_schema={"required": ["a"], "type": "object"}, style="glm_xml")
    compiled = enforcer.compile(tagged(tag("<open>", arguments, "<close>")), SPECIAL)
    assert least_budget(compiled) == len("<arg_key>a</arg_key><arg_value></arg_value>") + 3
    matcher, row = compiled.matcher(max_tokens=least_budget(compiled)), np.empty(SPECIAL.mask_words, np.int32)
    matcher.fill_mask(row)
    assert allowed(matcher, SPECIAL) == [OPEN]


@pytest.mark.parametrize(
    ("format", "message"),
    [
        (form("tags"), "#/format/type: 'tags' is not one of const_string"),
        (sequence(), "#/format/elements: must not be empty"),
        (sequence(const("a"), const(1)), "#/format/elements/1/value: must be a string, not 1"),
        (form("tag", begin="a", end="b"), "#/format: `content` is missing"),
        (form("any_text", exclude=["a"]), "#/format/exclude: unknown field; did you mean `excludes`"),
        (form("any_text", excludes=[""]), "#/format/excludes/0: must not be empty"),
        (form("repeat", min=2, max=1, content=DIGITS), "#/format: `min` is 2"),
        (form("regex", pattern="("), "#/format/pattern: "),
        (form("grammar", grammar="root ::= a"), "#/format/grammar: line 1, column 10"),
        (form("json_schema", json_schema={}, style="xml"), "#/format/style: 'xml' is not one of json"),
        (form("json_schema", json_schema={"items": {"type": "text"}}), "#/format/json_schema/items/type: 'text'"),
        (form("json_schema", json_schema=False), "#/format/json_schema: unsatisfiable"),
        (form("triggered_tags", triggers=["<g"], tags=[tag("<f>", DIGITS, "")]), "#/format/tags/0/begin: exactly one"),
        (form("triggered_tags", triggers=["<", "g"], tags=[tag("<", DIGITS, "")]), "#/format/triggers/1: it opens no"),
        (form("dispatch", rules=[["a"]]), "#/format/rules/0: must be a pair"),
        (token("<nothing>"), "#/format/token: '<nothing>' is not a token"),
        (sequence(token(256), DIGITS), "#/format/elements/0/token: the token 256 ends the output"),
        (const("\ud800"), "#/format/value: the tokenizer cannot spell"),
        ([], "#/format: must be an object"),
    ],
)
def test_a_malformed_format_is_refused_with_its_pointer(format, message):
    with pytest.raises(enforcer.ConstraintError, match="^" + re.escape(message)):
        enforcer.compile(tagged(format), BYTES)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{", "the tag is not JSON: .* line 1, column 2"),
        ({"type": "json_schema"}, "#/type: 'json_schema' is not one of structural_tag"),
        ({}, "#: `format` is missing"),
        (
            {"structures": [{"begin": "a", "schema": {"type": 1}, "end": ""}], "triggers": ["a"]},
            "#/structures/0/schema/type",
        ),
        ({"structures": [{"begin": "a", "schema": {}, "end": ""}], "triggers": ["b"]}, "#/structures/0/begin: "),
    ],
)
def test_a_malformed_tag_is_refused(source, message):
    with pytest.raises(enforcer.ConstraintError, match="^" + message):
        enforcer.compile(enforcer.StructuralTag(source), BYTES)


def test_an_explanation_points_into_the_tag():
    compiled = enforcer.compile(tagged(tag("a", form("json_schema", json_schema={"maxLength": 1}), "b")), BYTES)
    assert [row.pointer for row in compiled.explain()] == ["#/format/content/json_schema/maxLength"]
