"""Any argument that a format can tell from its markup may be written as its template writes it, and reads back."""

import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from chat_formats import FORMATS
from enforcer import ToolCalls, ToolStyle
from strategies import examples
from support import BYTES, accepts, is_valid, least_budget, walk
from test_call_stream import streamed
from test_learned_styles import each_format, said

TEXT = {"type": "string"}
ESCAPES = [r"\x61", r"\141", r"\u0061", r"\U00000061", r"\0", r"\33", r"\a", r"\'", r"\"", r"\\", r"\xE9", r"\x6"]


def calls_to(form, schema):
    tool = {"name": "f", "parameters": {"properties": {"a": schema, "z": {"type": "integer"}}, "required": ["a", "z"]}}
    return ToolCalls([tool], style=ToolStyle.from_template(form.template), choice="required")


def check(form, schema, value):
    constraint, text = calls_to(form, schema), said(form, calls := [("f", {"a": value, "z": 1})])
    assert accepts(constraint, text), text
    assert constraint.parse(text) == calls
    assert [(name, json.loads(arguments)) for name, arguments in streamed(constraint, text)] == calls


@examples(60)
@given(
    st.lists(st.sampled_from(["</with>", "\n", " ", "5", "</do>", "<with=z>"]), max_size=5).map("".join),
    st.sampled_from([TEXT, {"type": ["string", "boolean", "array"]}]),
)
def test_a_closing_tag_ends_a_value_only_on_a_line_of_its_own(value, schema):
    form = FORMATS["parameters on lines"]
    if "\n</with>\n" not in value:
        check(form, schema, value)


def test_a_number_is_closed_as_a_string_is():
    check(FORMATS["parameters on lines"], {"type": ["string", "integer"]}, "5</with>\n<with=z>\n2")


@pytest.mark.parametrize("value", ["a</a>b", "<![CDATA[", "]]>", "plain"])
def test_cdata_holds_what_a_plain_string_cannot(value):
    for schema in (TEXT, {"const": value}):
        check(FORMATS["CDATA where it is needed"], schema, value)


@pytest.mark.parametrize("name", ["parameters on lines", "printed values", "typed parameters", "every value in quotes"])
def test_a_nested_string_may_hold_the_marker_that_closes_a_raw_one(name):
    check(FORMATS[name], {"type": "array", "items": TEXT}, ["\n</with>\n", "</v>", 'say("a", "b")'])


@each_format
def test_a_free_key_may_hold_punctuation(form):
    keys = [
        "$gt",
        "src/main.py",
        "@id",
        "#1",
        "a[0]",
        "*.py",
        "it's",
        "a\\b",
        "a|b",
        "50%",
        "é\xa0e",
        "a+b?",
        "long/" * 20,
    ]
    check(form, {"type": "object", "additionalProperties": {"type": "integer"}}, dict.fromkeys(sorted(keys), 1))


@pytest.mark.parametrize("name", ["a printed dict", "python literals"])
@examples(25)
@given(text=st.text("a7'\"\\\n\0\x7f\xa0é\u200b\U000e0001", max_size=5))
def test_any_text_is_written_as_python_prints_it(name, text):
    for schema in (TEXT, {"const": text}, {**TEXT, "minLength": len(text), "maxLength": len(text)}):
        check(FORMATS[name], schema, text)
    for schema in ({"type": "object"}, {"properties": {text: {}}, "required": [text]}):
        check(FORMATS[name], schema, {text: 1})


@examples(150)
@given(
    st.lists(st.sampled_from(["a", "1", "8", *ESCAPES]), max_size=3),
    st.sampled_from("'\""),
    st.sampled_from([TEXT, {**TEXT, "maxLength": 2}, {**TEXT, "pattern": "^[a\\u001b]+1?$"}]),
)
def test_escapes_mean_what_they_do_to_python(pieces, quote, schema):
    literal, constraint = quote + "".join(pieces) + quote, calls_to(FORMATS["python literals"], schema)
    try:
        value = ast.literal_eval(literal)
    except SyntaxError:
        value = None
    assert accepts(constraint, text := f"[f(a={literal}, z=1)]") == is_valid(schema, json.dumps(value))
    assert value is None or constraint.parse(text)[0].arguments["a"] == value


def test_a_key_comes_once_however_it_is_escaped():
    constraint = calls_to(FORMATS["python literals"], {"type": "object"})
    for first, second in [("'a'", r"'\x61'"), (r"'\''", '"\'"'), (r"'\\'", r'"\134"'), ("''", '""')]:
        assert accepts(constraint, f"[f(a={{{first}: 1, 'b': 2}}, z=1)]")
        assert accepts(constraint, f"[f(a={{{second}: 1, 'b': 2}}, z=1)]")
        assert not accepts(constraint, f"[f(a={{{first}: 1, {second}: 2}}, z=1)]")


@each_format
def test_any_output_with_free_keys_is_valid(form):
    schema = {"type": "object", "minProperties": 2, "additionalProperties": {"type": "array", "items": TEXT}}
    constraint = calls_to(form, schema)
    least = least_budget(enforcer.compile(constraint, BYTES))
    for seed, spare in enumerate((0, 15, 60)):
        calls = constraint.parse(text := walk(constraint, BYTES, seed, max_tokens=least + spare))
        assert calls and all(is_valid(schema, json.dumps(call.arguments["a"])) for call in calls), text
