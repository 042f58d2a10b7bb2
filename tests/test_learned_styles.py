"""Styles learned from chat templates, against what transformers renders with the same templates."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers.utils.chat_template_utils import render_jinja_template

import enforcer
from chat_formats import COMMA, FORMATS, JSON_CALL, template_with
from enforcer import ConstraintError, ToolCall, ToolCalls, ToolStyle
from enforcer.hosting import render_chat
from strategies import examples

BYTES = enforcer.Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])
ASK = [{"role": "user", "content": "Go."}]
PLACE = {"type": "object", "properties": {"at": {"type": "number"}, "tag": {"type": "string"}}, "required": ["at"]}
BOOKING = {
    "type": "object",
    "properties": {
        "guests": {"type": "integer"},
        "late": {"type": "boolean"},
        "note": {"type": "string"},
        "places": {"type": "array", "items": PLACE},
    },
    "required": ["guests"],
}
TOOLS = [{"name": "hotel.book", "parameters": BOOKING}, {"name": "hotel", "parameters": {}}]

words = st.text("ab1 é好'\"\\\n<&{[=:", max_size=8) | st.sampled_from(["12", "true", "None", "[]"])
places = st.fixed_dictionaries({"at": st.integers(-99, 99).map(lambda n: n / 4)}, optional={"tag": words})
others = {"late": st.booleans(), "note": words, "places": st.lists(places, max_size=2)}
bookings = st.fixed_dictionaries({"guests": st.integers(-5, 500)}, optional=others).map(
    lambda booking: json.loads(json.dumps(booking, sort_keys=True))  # which is the schema's order
)


def said(form, calls):
    """What the model writes for these calls, by transformers."""
    encode = json.dumps if "+ f.arguments" in form.template else dict
    made = [
        {"id": f"id{number:07}", "type": "function", "function": {"name": name, "arguments": encode(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    chat = [*ASK, {"role": "assistant", "content": "", "tool_calls": made}]
    text = render_jinja_template([chat], chat_template=form.template)[0][0]
    return text.partition(form.prompt_end)[2].removesuffix(form.ending)


def accepts(constraint, text):
    matcher = enforcer.compile(constraint, BYTES).matcher()
    return all(map(matcher.advance, text.encode())) and matcher.can_end


def calls_in(form, choice="required"):
    return ToolCalls(TOOLS, style=ToolStyle.from_template(form.template), choice=choice)


each_format = pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)


@each_format
@examples(15)
@given(booking=bookings, has_second=st.booleans())
def test_every_rendering_is_accepted_and_read_back(form, booking, has_second):
    calls = [ToolCall("hotel.book", booking), *[ToolCall("hotel", {})] * (has_second and not form.is_single)]
    constraint, text = calls_in(form), said(form, calls)
    assert accepts(constraint, text)
    assert json.dumps(constraint.parse(text)) == json.dumps(calls)


@each_format
def test_no_invalid_call_is_accepted(form):
    for call in [("motel", {}), ("hotel.book", {"late": True}), ("hotel.book", {"guests": "two"}), ("hotel", {"a": 1})]:
        assert not accepts(calls_in(form), said(form, [call])), call


@each_format
def test_the_trigger_is_the_first_whole_marker_and_the_end_token_is_left_out(form):
    style = ToolStyle.from_template(form.template)
    assert style.start == form.start
    assert not accepts(calls_in(form), said(form, [("hotel", {})]) + (form.ending or "<|stop|>"))


@each_format
def test_a_plain_reply_is_no_call(form):
    text = render_chat(form.template, [*ASK, {"role": "assistant", "content": "Hello."}])
    reply = text.partition(form.prompt_end)[2].removesuffix("<|stop|>")
    assert accepts(calls_in(form, "auto"), reply)
    assert calls_in(form, "auto").parse(reply) == []
    assert not accepts(calls_in(form), reply)


def test_a_template_with_room_for_one_call_allows_one():
    form = FORMATS["a second call refused"]
    first, second = said(form, [("hotel", {})]), said(form, [("hotel.book", {"guests": 1})])
    assert not any(accepts(calls_in(form), first + between + second) for between in ("", "\n", "; ", ", "))


def test_keys_come_in_the_order_that_a_template_sorts_them_in():
    form = FORMATS["marked strings"]
    tool = {"name": "f", "parameters": {"properties": {"z": {"type": "integer"}, "a": {"type": "integer"}}}}
    constraint = ToolCalls([tool], style=ToolStyle.from_template(form.template), choice="required")
    assert accepts(constraint, said(form, [("f", {"z": 1, "a": 2})]))


@each_format
def test_a_free_form_object_may_have_phrases_as_keys(form):
    prices = {"type": "object", "additionalProperties": {"type": "integer"}}
    tool = {"name": "f", "parameters": {"properties": {"prices": prices}}}
    constraint = ToolCalls([tool], style=ToolStyle.from_template(form.template), choice="required")
    calls = [ToolCall("f", {"prices": {"São Paulo": 1, "x-1.5": 2}})]
    assert accepts(constraint, said(form, calls))
    assert constraint.parse(said(form, calls)) == calls


def test_a_raw_string_cannot_hold_its_own_end():
    form = FORMATS["printed values"]
    assert not accepts(calls_in(form), said(form, [("hotel.book", {"guests": 1, "note": "a</v>b"})]))


def test_an_empty_reasoning_block_is_no_part_of_the_style():
    block = "<think>\n\n</think>\n\n"
    calls = f"{block}{{% each %}}<act>{JSON_CALL}</act>{{% end %}}"
    style = ToolStyle.from_template(template_with(calls, reply=block + "{{ m.content }}<|stop|>", opened="<think>\n"))
    assert (style.lead, style.start) == ("", "<act>")


def test_calls_that_each_end_a_turn_are_single():
    calls = f"{{% each %}}<act>{JSON_CALL}{{{{ eos_token + '<|assistant|>' if not loop.last }}}}{{% end %}}"
    style = ToolStyle.from_template(template_with(calls), eos_token="<|stop|>")
    assert style.learned.is_single
    assert "<|stop|>" not in repr(style)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (template_with(""), "does not show the name and the arguments"),
        ("{% if %}", "line 1"),
        ("{{ raise_exception('No tools here') }}", "No tools here"),
        ("{{ messages.append(1) }}", "unsafe"),
        (template_with("{% each %}{{ f.name }} {{ f.arguments | tojson }}\n{% end %}"), "nothing tells a call from"),
        (template_with("{% each %}<a>{{ f.name }}({{ f.arguments.values() | join(',') }}){% end %}"), "neither JSON"),
        (
            template_with(
                f"{{% each %}}<a>{{{{ f.name }}}}({{% members %}}{{{{k}}}}={{{{v}}}}{COMMA}{{% end %}}){{% end %}}"
            ),
            "nothing marks the end of a string",
        ),
        (
            template_with("{% each %}<a>{{ f.name }}{% members %}<k>{{ k }}<v>{{ v | e }}</v>{% end %}</a>{% end %}"),
            "escapes strings in an unknown way",
        ),
        (
            template_with("{% each %}<a>{{ f.name | replace('.', '_') }} {{ f.arguments | tojson }}{% end %}"),
            "does not allow '_find",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_reason(template, reason):
    with pytest.raises(ConstraintError, match=f"cannot learn a tool style.*{reason}"):
        ToolStyle.from_template(template)


def test_a_tokenizers_template_for_tools_is_preferred():
    tagged, python = FORMATS["tagged JSON"].template, FORMATS["python calls"].template
    for templates, start in [(tagged, "<act>"), ({"default": tagged, "tool_use": python}, "<acts>")]:
        tokenizer = SimpleNamespace(chat_template=templates, bos_token=None, eos_token="<|stop|>")
        assert ToolStyle.from_tokenizer(tokenizer).start == start
    for templates in (None, {"rag": tagged}):
        with pytest.raises(ConstraintError, match="no chat template"):
            ToolStyle.from_tokenizer(SimpleNamespace(chat_template=templates))


def test_a_style_is_remembered():
    template = FORMATS["tagged JSON"].template
    assert ToolStyle.from_template(template) is ToolStyle.from_template(template[:9] + template[9:])


def test_templates_render_as_in_transformers():
    template = """{{ bos_token }}{% set seen = namespace(count=0) %}
        {% for m in messages %}
            {% if m.role == 'system' %}{% continue %}{% endif %}
            {% generation %}{% set seen.count = seen.count + 1 %}{{ m | tojson(indent=1) }}{% endgeneration %}
        {% endfor %}{{ seen.count }} {{ tools is none }} {{ dict(a=1) }} {{ strftime_now('%%') }}"""
    chat = [{"role": "system", "content": ""}, {"role": "user", "content": "<é>"}]
    expected = render_jinja_template([chat], chat_template=template, bos_token="<s>")[0][0]
    assert render_chat(template, chat, bos_token="<s>") == expected


@pytest.mark.parametrize(
    "template", ["{{ ''.__class__.__mro__ }}", "{{ dict.update(messages[0], a=1) }}", "{{ namespace(__html__=1) }}"]
)
def test_a_template_stays_in_its_sandbox(template):
    with pytest.raises(ValueError, match=r"unsafe|attribute"):
        render_chat(template, ASK)
