"""What a run of calls may be: equal calls, whitespace, the other openings of bare JSON, and the model's own style."""

import pickle

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import enforcer
from chat_formats import FORMATS, template_with
from enforcer import ConstraintError, ToolCalls, ToolStyle
from enforcer.hosting import CallStream, in_model_style
from support import BYTES, SINGLE_BYTES, SMALL, accepts, walk
from test_learned_styles import each_format, said

SWITCH = {"name": "switch", "parameters": {"properties": {"on": {"type": "boolean"}, "note": {"const": "x"}}}}
SEARCH = {"name": "search", "parameters": {"properties": {"text": {"type": "string"}, "n": {"type": "number"}}}}
TOOLS = [SWITCH, SEARCH, {"name": "now", "parameters": {"type": "object", "properties": {}}}]


def mistral(*calls):
    return "[TOOL_CALLS][" + ", ".join(f'{{"name": "{name}", "arguments": {text}}}' for name, text in calls) + "]"


@each_format
def test_a_call_may_be_made_again(form):
    calls = [("switch", {"on": True})] * (1 if form.is_single else 3)
    constraint = ToolCalls(TOOLS, style=ToolStyle.from_template(form.template))
    assert accepts(constraint, said(form, calls))
    assert constraint.parse(said(form, calls)) == calls


def check_whitespace(style, one, two):
    """`two` is `one` with a second call put in. Any whitespace that may stand there leaves both ways open."""
    constraint = ToolCalls(TOOLS, style=style, choice="required")
    at = len(one.rstrip().removesuffix(style.after.strip()).rstrip())
    for space in (" ", "\n", "\r\n\t", "\n" * 5, " " * 8, " " * 41):
        ended, continued = (text[:at] + space + text[at:].strip() for text in (one, two))
        matcher = enforcer.compile(constraint, BYTES).matcher()
        is_taken = all(map(matcher.advance, (one[:at] + space).encode()))
        assert is_taken or len(space) > 4
        assert accepts(constraint, ended) == accepts(constraint, continued) == is_taken
        assert not is_taken or constraint.parse(ended) == constraint.parse(one)
    assert accepts(constraint, one.rstrip() + "\n")


@each_format
def test_whitespace_after_a_learned_call_commits_to_nothing(form):
    one, two = (said(form, [("switch", {"on": True})] * count) for count in (1, 1 if form.is_single else 2))
    check_whitespace(ToolStyle.from_template(form.template), one, two)


@pytest.mark.parametrize("name", ["hermes", "llama3", "mistral"])
def test_whitespace_after_a_named_call_commits_to_nothing(name):
    style = enforcer.languages.styles.TOOL_STYLES[name]
    call = style.call.replace("NAME", '"now"').replace("ARGUMENTS", "{}")
    one, two = (style.start + style.before + style.between.join([call] * count) + style.after for count in (1, 2))
    check_whitespace(style, one, two)


@pytest.mark.parametrize("style", ["hermes", "llama3", "mistral"])
@pytest.mark.parametrize("max_tokens", [None, 150])
def test_a_model_that_calls_at_random_meets_no_dead_end(style, max_tokens):
    constraint = ToolCalls([SWITCH, TOOLS[2]], style=style, choice="required")
    for seed in range(4):
        text = walk(constraint, SMALL, seed, steps=200, max_tokens=max_tokens, check_masks=max_tokens is None)
        assert constraint.parse(text)


@pytest.mark.parametrize(
    "opening", ['{"name":', '{\n  "name":', '{"type": "function", "name":', '{"type":"function","name":']
)
def test_each_opening_of_a_bare_call_is_checked_and_read(opening):
    constraint, text = ToolCalls(TOOLS, style="llama3"), f'Sure. {opening} "switch", "parameters": {{"on": true}}}}'
    assert accepts(constraint, text)
    assert not accepts(constraint, text.replace("switch", "other")) and not accepts(
        constraint, text.replace("true", "1")
    )
    assert constraint.parse(text) == [("switch", {"on": True})]
    stream = enforcer.TextStream(BYTES, tools="llama3")
    pieces = [piece for byte in text.encode() for piece in stream.push(byte)] + stream.finish()
    assert "".join(piece.text for piece in pieces if piece.channel == "content") == "Sure. "
    assert accepts(constraint, '{"type": "object"}')


def test_a_host_styles_only_the_calls_that_were_given_no_style():
    style, text = enforcer.ToolStyle("<c>", "NAME ARGUMENTS", ";"), '<c>"now" {}'
    nested = enforcer.Reasoning(enforcer.AnyOf("no", ToolCalls(TOOLS, choice="required")))
    assert accepts(in_model_style(nested, style), text)
    assert in_model_style(ToolCalls(TOOLS), style) == ToolCalls(TOOLS, style=style)
    given = enforcer.Concat("a", ToolCalls(TOOLS, style="hermes"))
    assert in_model_style(given, style) is given


def tokenizer_with(template):
    pieces = {piece: index for index, piece in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    backend = Tokenizer(models.BPE(pieces, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|stop|>", chat_template=template)


def test_calls_with_no_style_are_compiled_in_that_of_the_tokenizers_template():
    tokenizer, constraint = tokenizer_with(None), enforcer.Reasoning(ToolCalls(TOOLS, choice="required"))
    for form in (FORMATS["parameters on lines"], FORMATS["python calls"]):
        tokenizer.chat_template = {"default": template_with(""), "tool_use": form.template}
        vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
        for each in (vocabulary, pickle.loads(pickle.dumps(vocabulary))):
            compiled, text = enforcer.compile(constraint, each), said(form, [("switch", {"on": True})])
            matcher = compiled.matcher()
            assert all(map(matcher.advance, tokenizer.encode(text))) and matcher.can_end
            assert compiled.constraint.parse(text) == [("switch", {"on": True})]


@pytest.mark.parametrize(("template", "reason"), [(None, "no chat template"), (template_with(""), "does not show")])
def test_with_nothing_to_learn_from_a_style_is_asked_for(template, reason):
    vocabulary = enforcer.Vocabulary([*SINGLE_BYTES, None], eos_token_ids=256, chat_template=template)
    with pytest.raises(ConstraintError, match=f"needs a style.*{reason}"):
        enforcer.compile(ToolCalls(TOOLS), vocabulary)


def test_calls_with_no_style_are_neither_read_nor_described_in_one():
    constraint = ToolCalls(TOOLS)
    for read in (lambda: constraint.parse("[now()]"), lambda: CallStream(constraint)):
        with pytest.raises(ConstraintError, match="no style"):
            read()
    assert "switch" in constraint.describe() and "Write a call as" not in constraint.describe()


def test_a_templates_own_words_are_no_placeholders():
    template = template_with("{% each %}<act>NAME: {{ f.name }} [ARGUMENTS]{{ f.arguments | tojson }}{% end %}")
    style = ToolStyle.from_template(template)
    assert style.call == r"\NAME: BARE_NAME [\ARGUMENTS]ARGUMENTS"
    for each in (style, style._replace(learned=None)):
        assert accepts(ToolCalls(TOOLS, style=each, choice="required"), "<act>NAME: now [ARGUMENTS]{}")
