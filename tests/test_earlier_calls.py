"""A conversation's calls and results reach the prompt, whatever its chat template supports."""

import copy
import functools

import pytest

from chat_formats import FORMATS, template_with
from enforcer import Reasoning, ToolCall, ToolCalls, ToolStyle
from enforcer.hosting import render_chat, show_calls

CHAT = [
    {"role": "user", "content": "Go."},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "call_a", "type": "function", "function": {"name": "first", "arguments": '{"city": "Évora"}'}},
            {"id": "call_b", "type": "function", "function": {"name": "second", "arguments": {"city": "Oslo"}}},
        ],
    },
    {"role": "tool", "tool_call_id": "call_b", "content": "Snow"},
    {"role": "tool", "tool_call_id": "call_a", "content": "Sun"},
    {"role": "user", "content": "And?"},
]
CALLS = [ToolCall("first", {"city": "Évora"}), ToolCall("second", {"city": "Oslo"})]
TOOLS = [{"name": name, "parameters": {"type": "object"}} for name, _ in CALLS]


def prompt(template, chat=CHAT, **options):
    render, before = functools.partial(render_chat, template), copy.deepcopy(chat)
    text = render(show_calls(chat, render, **options))
    assert chat == before
    return text


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_a_template_that_shows_calls_writes_them_itself(form):
    text = prompt(form.template)
    assert [text.count(word) for word in ("first", "second", "Évora", "Oslo", "<|tool|>")] == [1, 1, 1, 1, 2]
    assert "<tool_call>" not in text
    assert '\\"' not in text


def test_a_template_for_single_calls_gets_each_with_its_result():
    text = prompt(FORMATS["a second call refused"].template)
    assert sorted(["Snow", "Oslo", "Sun", "Évora"], key=text.index) == ["Évora", "Sun", "Oslo", "Snow"]


@pytest.mark.parametrize("style", ["hermes", "llama3", "mistral", "numbered calls"])
def test_a_template_that_ignores_calls_gets_them_as_text_in_the_style(style):
    style = ToolStyle.from_template(FORMATS[style].template) if style in FORMATS else style
    constraint = ToolCalls(TOOLS, style=style)
    text = prompt(template_with(""), style=style)
    assert constraint.parse(text.partition("<|assistant|>\n")[2].partition("<|stop|>")[0]) == CALLS
    assert prompt(template_with(""), style=Reasoning(constraint)) == text


def test_a_template_of_alternating_roles_gets_results_from_the_user():
    template = (
        "{% for m in messages %}{{ raise_exception('alternate') if m.role != loop.cycle('user', 'assistant') }}"
        "{{ m.role }}: {{ m.content }};{% endfor %}"
    )
    results = "".join(f"<tool_response>\n{word}\n</tool_response>\n" for word in ("Snow", "Sun"))
    assert prompt(template).endswith(f"</tool_call>;user: {results}And?;")


def test_a_chat_that_cannot_be_rendered_comes_back_as_it_is():
    assert show_calls(CHAT, functools.partial(render_chat, "{{ raise_exception('no') }}")) == CHAT


def test_a_call_without_a_name_is_refused():
    with pytest.raises(ValueError, match="earlier tool call needs a function with a name"):
        show_calls([{"role": "assistant", "tool_calls": [{"id": "a"}]}], str)
