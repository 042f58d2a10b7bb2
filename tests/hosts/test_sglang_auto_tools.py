"""The tags that SGLang writes only for a back end named XGrammar, under `tool_choice: "auto"`."""

import json
from types import SimpleNamespace

import openai
import pytest
from sglang.srt.entrypoints.openai.protocol import Tool
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.parser.inkling_tokenizer import INKLING_SPECIAL_TOKEN_IDS
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang_serving import MODEL, serving
from transformers import AutoTokenizer

import enforcer
from enforcer_sglang._fields import tag_constraint

DAYS = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
FUNCTION = {"name": "wait", "parameters": DAYS}
# Every byte, and then control tokens up to the ids that Inkling's tags name.
END, SIZE = 256, 201_000
SPECIAL = {**INKLING_SPECIAL_TOKEN_IDS, "<|open|>": 257, "<|close|>": 258, "<|sep|>": 259}  # the last are Kimi's
PARSERS = sorted(FunctionCallParser.ToolCallParserEnum.keys() - {"ergo", "response_template"})  # they need their models


def auto_tag(parser, backend):
    """As SGLang's chat route asks for it."""
    load_plugins()
    with get_context().override_server_args(grammar_backend=backend):
        found = FunctionCallParser([Tool(function=FUNCTION)], parser).get_structure_constraint(
            "auto", allow_auto_structural_tag=backend == "xgrammar"
        )
    return found[1].model_dump(by_alias=True) if found and found[0] == "structural_tag" else None


def test_auto_gets_the_tags_that_xgrammar_gets_and_they_are_served():
    tags = {parser: auto_tag(parser, "enforcer") for parser in PARSERS}
    assert tags == {parser: auto_tag(parser, "xgrammar") for parser in PARSERS}
    assert {parser for parser in PARSERS if tags[parser] and not auto_tag(parser, "llguidance")} >= {
        "inkling",
        "kimi_k3",
    }
    pieces = [bytes([byte]) for byte in range(END)] + [None] * (SIZE - END)
    vocabulary = enforcer.Vocabulary(pieces, eos_token_ids=[END], special_tokens=SPECIAL)
    compiled = {
        name: enforcer.compile(tag_constraint(json.dumps(tag)), vocabulary) for name, tag in tags.items() if tag
    }
    call = tags["inkling"]["format"]["tags"][0]
    for payload, is_valid in {b'{"name": "wait", "args": {"days": 2}}': True, b'{"name": 1}': False}.items():
        tokens = [*b"Well", call["begin"]["token"], *payload, call["end"]["token"], END]
        assert enforcer.hosting.Follower(compiled["inkling"]).accept(tokens) == is_valid


@pytest.mark.parametrize(("backend", "is_framed"), [("enforcer", True), ("xgrammar", True), ("llguidance", False)])
def test_every_turn_of_a_response_template_is_framed(backend, is_framed):
    load_plugins()
    manager = SimpleNamespace(config_value={"grammar_backend": backend}.get)
    for parser, expected in {"beam": is_framed, "qwen": False}.items():
        chat = SimpleNamespace(tool_call_parser=parser, tokenizer_manager=manager)
        assert OpenAIServingChat._template_turn_grammar(chat) == expected


@pytest.mark.parametrize("choice", ["auto", "none"])
@pytest.mark.parametrize("thinks", [False, True])
def test_the_frame_is_served(choice, thinks):
    parser = FunctionCallParser([Tool(function=FUNCTION)], "beam")
    tag = parser.detector.get_structural_tag(parser.structural_tag_tools(), choice, thinking_mode=thinks)
    vocabulary = enforcer.Vocabulary.from_tokenizer(AutoTokenizer.from_pretrained(MODEL))
    compiled = enforcer.compile(tag_constraint(json.dumps(tag.model_dump(by_alias=True))), vocabulary)
    assert 0 < enforcer.hosting.Follower(compiled).allowed().sum() < 100


def test_a_whole_server_hands_us_the_tag(tmp_path):
    """SmolLM2 lacks the control tokens of Kimi's calls, so the tag shows as a refusal."""
    chat = {"model": "default", "messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "max_tokens": 4}
    with serving(tmp_path / "log", "--tool-call-parser=kimi_k3") as client:
        assert client.chat.completions.create(**chat).choices[0].message.content
        with pytest.raises(openai.BadRequestError, match="is not a token of this vocabulary"):
            client.chat.completions.create(
                **chat, tools=[{"type": "function", "function": FUNCTION}], tool_choice="auto"
            )
