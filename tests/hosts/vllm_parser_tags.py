"""The structural tags that vLLM 0.36's own parsers build, for each way in which a client can ask."""

import itertools
import json
from types import SimpleNamespace

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager
from vllm.parser.cohere_command import MODEL_TO_TAG_STYLE
from vllm.parser.inkling import CONTENT_AUDIO_INPUT, INKLING_CONTROL_TOKENS
from vllm.tokenizers.ergo import CONTROL_PIECES
from vllm.tool_parsers import ToolParserManager
from vllm_support import MODEL, tool

import real_tokenizers

# Parsers look their markers up in the vocabulary. Inkling's second version is the one that has no audio token.
MARKERS = [
    *(token for token in INKLING_CONTROL_TOKENS if token != CONTENT_AUDIO_INPUT),
    *(
        f"<{slash}{name}>"
        for name in ("think", "tool_call", "tool_calls", "arg_key", "arg_value")
        for slash in ("", "/")
    ),
    *(f"<|{name}|>" for name in ("channel", "message", "constrain", "start", "end")),
    *(f"<|{edge}_{name}|>" for name in ("THINKING", "ACTION", "RESPONSE", "TEXT") for edge in ("START", "END")),
    *(f"<｜tool▁{name}▁{edge}｜>" for name in ("call", "calls") for edge in ("begin", "end")),
    *sorted(CONTROL_PIECES),
    "<longcat_tool_call>",
    "</longcat_tool_call>",
]
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Its English name"},
        "unit": {"type": "string", "enum": ["celsius", "fahrenheit"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
        "code": {"type": "string", "minLength": 2, "maxLength": 3},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
BOOKING = {
    "type": "object",
    "properties": {
        "guests": {"type": "array", "items": {"$ref": "#/$defs/Guest"}, "minItems": 1},
        "day": {"type": "string", "format": "date"},
        "room": {"type": "string", "pattern": "^[A-C][0-9]{2}$"},
        "price": {"type": "number"},
        "is_paid": {"type": "boolean"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    },
    "required": ["guests", "day"],
    "$defs": {"Guest": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}},
}
TOOLS = {"get_weather": WEATHER, "book_room": BOOKING, "now": {"type": "object", "properties": {}}}
CHOICES = {"auto": "auto", "required": "required", "named": {"type": "function", "function": {"name": "get_weather"}}}
FORMATS = {
    "json_schema": {"response_format": {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER}}},
    "json_object": {"response_format": {"type": "json_object"}},
    "regex": {"structured_outputs": {"regex": "[a-z]+ [0-9]{2}"}},
    "choice": {"structured_outputs": {"choice": ["yes", "no"]}},
    "gbnf": {"structured_outputs": {"grammar": 'root ::= "(" root ")" | "x"'}},
    "lark": {"structured_outputs": {"grammar": 'start: "(" start ")" | "x"'}},
}
# Beam's parser derives its tags from a checkpoint's response template. These two are made up.
ARGUMENTS = {
    "json": {"content": "json"},
    "xml": {
        "content": "xml-inline",
        "content_args": {"tag_pattern": r"<arg=(?P<key>\w+)>(?P<value>.*?)</arg>", "value_parser": {"name": "json"}},
    },
}


def marked_tokenizer():
    tokenizer = real_tokenizers.from_hub(MODEL)
    tokenizer.add_tokens(MARKERS, special_tokens=True)
    return tokenizer


def parser_names():
    """Each tool parser that builds tags, by its name on the command line."""
    own_way = ("beam", "cohere_command3", "cohere_command4", "inkling")
    names = ToolParserManager.list_registered()
    return [name for name in names if name in own_way or ToolParserManager.get_tool_parser(name).structural_tag_model]


def tags_of(name, tokenizer):
    """Each distinct tag of a parser, as JSON text, with the first case that gave it."""
    tags = {}
    tokenizer.control_ids = tokenizer.get_added_vocab()  # as Ergo's own tokenizer has them
    for (variant, options), (case, fields) in itertools.product(_variants(name).items(), _requests()):
        request = ChatCompletionRequest(messages=[{"role": "user", "content": "Hello"}], **fields)
        parser_class = ParserManager.get_parser(name, enable_auto_tools=True, is_harmony=name == "openai")
        parser = parser_class(tokenizer, request.tools, **options)
        if name == "beam":
            parser.set_prompt_token_ids(tokenizer.encode("<|im_start|>assistant\n"))
        # vLLM's server never asks for the reasoning, but its parsers can put it in.
        if request.tools and parser.tool_parser.structural_tag_model:
            if tag := parser.tool_parser.get_structural_tag(request, reasoning=True):
                tags.setdefault(json.dumps(tag.model_dump()), f"{variant} {case} reasoning".strip())
        constraint = parser.adjust_request(request).structured_outputs
        if constraint and constraint.structural_tag:
            tags.setdefault(constraint.structural_tag, f"{variant} {case}".strip())
    return tags


def _requests():
    for choice, is_strict, is_parallel in itertools.product(CHOICES, (True, False), (True, False)):
        tools = [tool(name, parameters, strict=is_strict) for name, parameters in TOOLS.items()]
        fields = {"tools": tools, "tool_choice": CHOICES[choice], "parallel_tool_calls": is_parallel}
        yield f"{choice} strict={is_strict} parallel={is_parallel}", fields
    for kind, fields in FORMATS.items():
        yield kind, fields
        yield f"auto or {kind}", {**fields, "tools": [tool("get_weather", WEATHER, strict=True)], "tool_choice": "auto"}


def _variants(name):
    if name.startswith("cohere"):
        return {model: {"model_config": SimpleNamespace(architecture=model)} for model in MODEL_TO_TAG_STYLE}
    if name == "beam":
        return {kind: {"response_template": _response_template(content)} for kind, content in ARGUMENTS.items()}
    return {"": {}}


def _response_template(arguments):
    call = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
    fields = {
        "reasoning_content": {"open": "<think>", "close": "</think>"},
        "content": {"open": "<answer>", "close": "</answer>"},
        "tool_calls": {"open_pattern": r"<call=(?P<name>\w+)>", "close": "</call>", "repeats": True, "transform": call},
    }
    fields["tool_calls"] |= arguments
    return {"start_anchor": "<|im_start|>assistant\n", "fields": fields}
