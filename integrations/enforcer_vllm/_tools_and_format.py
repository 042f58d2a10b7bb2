"""Give a request that has both tools and a format either valid calls or a valid answer.

vLLM joins the two only if a tool is strict, its parser writes tags and XGrammar takes the format. Otherwise the calls
are shut out, or under Mistral's grammar the format is.
"""

import functools
import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.exceptions import VLLMValidationError
from vllm.parser import ParserManager
from vllm.tool_parsers.structural_tag_registry import resolve_tool_strictness
from vllm.tool_parsers.tool_strict_level import ToolStrictLevel

import enforcer
from enforcer.hosting import Follower
from enforcer_vllm._fields import CALLS
from enforcer_vllm._tags import without_prose
from enforcer_vllm._vocabulary import vocabulary_for

_LOG = logging.getLogger("vllm.enforcer")
_SAMPLE_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up",
        "parameters": {"type": "object", "properties": {"word": {"enum": ["oak"]}}, "required": ["word"]},
    },
}


@functools.cache
def join_tools_and_formats() -> None:
    """Wrap the `adjust_request` of each parser that vLLM composes from here on."""
    get_parser = ParserManager.get_parser

    @functools.wraps(get_parser)
    def get_joining_parser(*arguments: Any, **options: Any) -> Any:
        kind = get_parser(*arguments, **options)
        if kind is not None and not isinstance(vars(kind).get("adjust_request"), functools.partialmethod):
            kind.adjust_request = functools.partialmethod(_adjust, kind.adjust_request)
        return kind

    ParserManager.get_parser = staticmethod(get_joining_parser)


def _adjust(parser: Any, adjust: Callable[..., Any], request: Any) -> Any:
    choice, tools = _choice(request.tool_choice), request.tools
    functions = [tool for tool in tools or () if tool.type == "function"]
    if not (choice and functions and parser.tool_parser and request.extract_structured_outputs()):
        return adjust(parser, request)

    def constraint_with(**changes: Any) -> Any:
        return adjust(parser, request.model_copy(update=changes)).extract_structured_outputs()

    may_answer = choice == "auto"
    strict_tools = resolve_tool_strictness(tools, "required", ToolStrictLevel.PARAMETER)
    no_format = dict.fromkeys(["structured_outputs", "response_format" if _is_chat(request) else "text"])
    answer = constraint_with(tools=[], tool_choice="none")
    try:
        forced = "required" if may_answer else request.tool_choice
        calls = constraint_with(tools=strict_tools, tool_choice=forced, **no_format)
    except (VLLMValidationError, ValueError):  # some parsers refuse what they cannot enforce
        calls = None
    is_mistrals = calls is not None and calls.grammar is not None
    if is_mistrals and not may_answer:  # which mistral-common refuses beside a format
        request.structured_outputs = request.response_format = None
    try:
        request.tools = tools if calls is None else strict_tools
        request = adjust(parser, request)
    finally:
        request.tools = tools  # the Responses API sends them back
    if is_mistrals and may_answer:  # its grammar for both allows prose as well
        request.structured_outputs = answer
    if (joined := request.extract_structured_outputs()) != answer:
        # Prose after a call is no valid answer, and some parsers then take the whole output for prose.
        if calls is not None and calls.structural_tag and joined.structural_tag:
            joined.structural_tag = without_prose(joined.structural_tag, calls.structural_tag)
    else:
        # Under "auto" a parser reads only the model's own format, and not the JSON that stands in for a forced call.
        if calls is not None and not (may_answer and calls.json is not None):
            tag = calls.structural_tag and without_prose(calls.structural_tag, calls.structural_tag)
            # Older versions of mistral-common let prose come before a required call.
            grammar = calls.grammar and calls.grammar.replace("content? fcalls", "fcalls", 1)
            fields = {"structural_tag": tag, "grammar": grammar, "json": calls.json}
        elif _reads_learned_style(parser.__class__, parser.model_tokenizer, request.skip_special_tokens is not False):
            definitions = [tool.model_dump(mode="json", exclude_none=True) for tool in functions]
            parallel = request.parallel_tool_calls is not False
            fields = {"tools": definitions, "choice": "required" if may_answer else choice, "parallel": parallel}
        else:
            return request
        request.vllm_xargs = {**(request.vllm_xargs or {}), CALLS: json.dumps({**fields, "may_answer": may_answer})}
    return request


def _is_chat(request: Any) -> bool:
    return isinstance(request, ChatCompletionRequest)


def _choice(tool_choice: Any) -> str | dict[str, Any] | None:
    """Read either API's `tool_choice`. None unless it is "auto", "required" or one function."""
    if getattr(tool_choice, "type", None) == "function":
        return {"type": "function", "name": getattr(tool_choice, "function", tool_choice).name}
    return tool_choice if tool_choice in ("auto", "required") else None


@functools.cache
def _reads_learned_style(kind: type, tokenizer: Any, skip_special_tokens: bool) -> bool:
    """Whether vLLM's parser reads a call in the style of the tokenizer's chat template, which may not be in use."""
    try:
        text = tokenizer.decode(_sample_call(tokenizer), skip_special_tokens=skip_special_tokens)
        request = ChatCompletionRequest(messages=[], tools=[_SAMPLE_TOOL], tool_choice="auto")
        found = kind(tokenizer, request.tools).tool_parser.extract_tool_calls(text, request).tool_calls
        if [(one.function.name, json.loads(one.function.arguments)) for one in found] != [("look_up", {"word": "oak"})]:
            raise ValueError(f"the tool parser does not read the chat template's {text!r}")
    except Exception as error:  # parsers raise many kinds
        _LOG.warning("A request with both tools and a format can only answer (logged once): %s", error)
        return False
    return True


def _sample_call(tokenizer: Any) -> list[int]:
    vocabulary = vocabulary_for(tokenizer, [0], skip_special_tokens=False)
    compiled = enforcer.compile(enforcer.ToolCalls([_SAMPLE_TOOL], choice="look_up"), vocabulary)
    follower = Follower(compiled, max_tokens=200)
    while not follower.can_end:
        allowed = np.flatnonzero(follower.allowed()).tolist()
        follower.follow([max(allowed, key=lambda token: len((vocabulary.token_bytes(token) or b"special").strip()))])
    return follower.tokens()
