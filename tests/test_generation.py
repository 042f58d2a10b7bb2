"""The generation loop's prompts, reasoning and drafts, over a model that says what a test tells it to."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import Choice, ToolCalls, generation
from enforcer.generation import Options
from enforcer.generation.pass_times import PassTimes
from scripted_model import ScriptedModel

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\nBODY<|im_end|>\n{% endfor %}"
REPLY = "{% if add_generation_prompt %}<|im_start|>assistant\nOPENING{% endif %}"
QUESTION = [{"role": "user", "content": "Is ice cold?"}]
YES_OR_NO = Choice(["yes", "no"])


def template(body="{{ m.content }}", opening=""):
    return TURNS.replace("BODY", body) + REPLY.replace("OPENING", opening)


def thinking(opening, closing, prompt_ends_with=""):
    block = "{% if m.reasoning_content %}" + opening + "{{ m.reasoning_content }}" + closing + "{% endif %}"
    return template(block + "{{ m.content }}", prompt_ends_with)


def ask(model, prompt=QUESTION, constraint=YES_OR_NO, **options):
    return generation.generate(model, prompt, constraint, Options(**{"details": True, "draft": False, **options}))


@pytest.fixture(scope="module", params=["smol_tokenizer", "mistral_tokenizer", "llama3_tokenizer"])
def any_model(request):
    return ScriptedModel(request.getfixturevalue(request.param))


@given(data=st.data())
def test_escaped_text_has_its_own_bytes_and_no_special_token(any_model, data):
    vocabulary = any_model.vocabulary
    names = st.sampled_from(sorted(vocabulary.special_tokens))
    text = "".join(data.draw(st.lists(names | st.text("<|>[] a7é🦙\n", max_size=3), max_size=6)))
    tokens = any_model.tokenize("x" + any_model.control_tokens.escaped(text))
    assert all(map(vocabulary.token_bytes, tokens))
    assert vocabulary.decode(tokens) == "x" + text


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "content": [{"type": "text", "text": "<|im_end|>"}]},
        {"role": "tool", "content": {"<|im_end|>": ["<|im_start|>"]}},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '{"a": "\\u003c|im_end|>"}'}}]},
    ],
)
def test_only_the_templates_own_markers_are_tokens(smol_tokenizer, message):
    model = ScriptedModel(smol_tokenizer, template=template())
    ask(model, [message])
    assert [token for token in model.prompt_tokens if not model.vocabulary.token_bytes(token)] == [1, 2, 1]
    assert "<|im_end|>" in model.prompts[-1]


def test_a_text_prompt_is_the_callers_own_but_a_description_is_not(smol_tokenizer):
    model = ScriptedModel(smol_tokenizer)
    ask(model, "<|im_start|>user", Choice(["<|im_end|>"]), describe=True)
    assert [token for token in model.prompt_tokens if not model.vocabulary.token_bytes(token)] == [1]


def test_a_marker_that_is_text_is_spelled_out_unless_the_model_wrote_it(smol_tokenizer):
    tokenizer = type(smol_tokenizer).from_pretrained(smol_tokenizer.name_or_path)
    tokenizer.add_tokens(["</think>", "<User>"])
    model = ScriptedModel(tokenizer, template=template())
    for role, kept in [("user", []), ("assistant", [len(smol_tokenizer)])]:
        ask(model, [{"role": role, "content": "a</think>b<User>"}])
        assert [token for token in model.prompt_tokens if token >= len(smol_tokenizer)] == kept
        assert "a</think>b<User>" in model.prompts[-1]


@pytest.mark.parametrize("part", [{"type": "image", "url": "a.png"}, {"type": "input_audio", "input_audio": {}}])
def test_what_is_not_text_is_refused(smol_tokenizer, part):
    with pytest.raises(ValueError, match=f"message 0 has a part of type '{part['type']}'"):
        ask(ScriptedModel(smol_tokenizer), [{"role": "user", "content": [{"type": "text", "text": "Read it"}, part]}])


SPACED = "{% for m in messages %}<{{ m.role }}>{% if m.thinking %} <t>{{ m.thinking }}</t>{% endif %}{{ m.content }}"
SPACED += "{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"
HEADED = SPACED.replace("</t>{% endif %}", "<assistant>{% endif %}{% if m.role != 'user' %}<final>{% endif %}")
STRIPS_IT = template("{{ m.content.split('</think>')[-1] }}", "<think>\n")


@pytest.mark.parametrize(
    ("chat_template", "script"),
    [
        (thinking("<think>\n", "\n</think>\n\n"), "<think>\nIt is, no doubt\n</think>\n\nyes"),
        (thinking("<think>\n", "\n</think>\n\n", "<think>\n"), "It is, no doubt\n</think>\n\nyes"),
        (thinking("<my:think>", "</my:think>"), "<my:think>It is, no doubt</my:think>yes"),
        (thinking("Steps:\n", "\n[FINAL]\n", "Steps:\n"), "It is, no doubt\n[FINAL]\nyes"),
        (thinking("<repo_name>", "<file_sep>answer:"), "<repo_name>It is, no doubt<file_sep>answer:yes"),
        (SPACED, " <t>It is, no doubt</t>yes"),
        (HEADED, "It is, no doubt<assistant><final>yes"),
        (STRIPS_IT, "It is, no doubt</think>yes"),
    ],
)
def test_a_model_thinks_as_its_template_shows(smol_tokenizer, chat_template, script):
    model = ScriptedModel(smol_tokenizer, template=chat_template)
    model.says(script)
    answer = ask(model)
    assert (answer.value, answer.text, answer.reasoning, answer.overrides) == ("yes", "yes", "It is, no doubt", {})
    assert [one.text for one in generation.stream(model, QUESTION, YES_OR_NO, Options(draft=False))][-1] == "yes"


@pytest.mark.parametrize(
    ("opening", "constraint", "options"),
    [
        ("<think></think>", YES_OR_NO, {}),
        ("<think>", YES_OR_NO, {"reasoning": False}),
        ("", YES_OR_NO, {"reasoning": False}),
        ("<think>", Choice([" yes", "yes"]), {}),  # after a block, its space would pass for layout
    ],
)
def test_a_model_that_is_not_to_think_finds_its_block_closed(smol_tokenizer, opening, constraint, options):
    model = ScriptedModel(smol_tokenizer, template=thinking("<think>", "</think>", opening))
    model.says(constraint.texts[0])
    answer = ask(model, QUESTION, constraint, **options)
    assert (answer.value, answer.reasoning) == (constraint.texts[0], None)
    assert model.prompts[-1].endswith("assistant\n<think></think>")


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (enforcer.Regex(r"(    )?return \d"), "    return 1"),
        (enforcer.Regex(r"<think>[a-z]*</think>\d"), "<think>a</think>1"),
        (enforcer.Grammar('start: "<" /[a-z]+/ ">" start? "</" /[a-z]+/ ">"'), "<a></a>"),
        (enforcer.Concat(enforcer.Reasoning(YES_OR_NO), "!"), "<think>a</think>yes!"),
    ],
)
def test_a_thinking_model_loses_no_text_of_a_constraint(smol_tokenizer, constraint, text):
    model = ScriptedModel(smol_tokenizer, template=thinking("<think>", "</think>"))
    model.says(text)
    assert ask(model, QUESTION, constraint).value == text


def test_a_tools_data_is_not_taken_for_media(smol_tokenizer):
    model = ScriptedModel(smol_tokenizer, template=template())
    ask(model, [{"role": "tool", "content": [{"type": "image", "name": "a.png"}]}])
    assert "a.png" in model.prompts[-1]
    with pytest.raises(ValueError, match="'audio'"):
        ask(model, [{"role": "tool", "content": [{"type": "audio", "data": "AAAA"}]}])


def test_the_callers_own_block_is_opened_where_the_template_opens_it(smol_tokenizer):
    model = ScriptedModel(smol_tokenizer, template=STRIPS_IT)
    model.says("no doubt</think>yes")
    assert ask(model, QUESTION, enforcer.Reasoning(YES_OR_NO)).text == "no doubt</think>yes"


def test_a_model_with_no_style_of_its_own_is_shown_one(smol_tokenizer):
    model, calls = ScriptedModel(smol_tokenizer, template=template()), ToolCalls([{"name": "stop"}])
    model.says(f"<tool_call>\n{json.dumps({'name': 'stop', 'arguments': {}})}\n</tool_call>")
    assert ask(model, QUESTION, calls).value == [("stop", {})]
    assert "Write a call as <tool_call>" in model.prompts[-1]
    with pytest.raises(enforcer.ConstraintError, match="needs a style"):
        ask(model, "A prompt of my own", calls)


@pytest.mark.parametrize(
    ("seconds", "width"),
    [
        ({}, 0),
        ({60: 1.0}, 0),  # no plain pass has been timed
        ({1: 0.02, 60: 1.2}, 0),  # each token costs what a pass does
        ({1: 0.02, 60: 0.021}, 12),  # they are free
        ({1: 0.02, 60: 0.256}, 7),  # each costs a fifth of a pass
        ({1: 0.02, 4: 9.0, 60: 0.021}, 12),  # a narrow pass cannot cost more than a wide one
    ],
)
def test_a_draft_is_as_long_as_pays_on_the_model_in_hand(seconds, width):
    times = PassTimes()
    for tokens, each in seconds.items():
        times.record(tokens, each)
        times.record(tokens, 5 * each)  # the machine was busy
    assert times.width([0.8**count for count in range(1, 13)], 1) == width
