"""What many tools cost before the first token and in a whole call, beside XGrammar. Each round has new tools.

The median of up to three rounds is given, after one more to warm up.
"""

import gc
import itertools
import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xgrammar
from harness import Figure, Ours, Step, must_replay, timed, tokens_of

import enforcer

VERBS, NOUNS = ["get", "list", "create", "update", "delete"], ["order", "user", "ticket", "invoice", "file", "event"]
CALLS = {
    "qwen_3": '<tool_call>\n{{"name": "{name}", "arguments": {{"{key}": "blue chair", "limit": 12}}}}\n</tool_call>',
    "qwen_3_coder": "<tool_call>\n<function={name}>\n<parameter={key}>\nblue chair\n</parameter>\n"
    "<parameter=limit>\n12\n</parameter>\n</function>\n</tool_call>",
}
ARGUMENTS = {"qwen_3": "JSON arguments", "qwen_3_coder": "XML parameters"}


def tool(number: int) -> dict[str, Any]:
    noun = NOUNS[number % len(NOUNS)]
    properties = {
        f"{noun}_{number}": {"type": "string", "description": f"The {noun} to act on."},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100},
        "order": {"enum": ["newest", "oldest", f"by_{noun}"]},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:2]}
    name = f"{VERBS[number % len(VERBS)]}_{noun}_{number}"
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def ours(tokenizer: Any) -> Callable[[str], Step]:
    engine = Ours(tokenizer)
    return lambda tag: engine.compile(enforcer.StructuralTag(tag))()


def theirs(tokenizer: Any) -> Callable[[str], Step]:
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer))
    compiler, mask = xgrammar.GrammarCompiler(info, max_threads=1), xgrammar.allocate_token_bitmask(1, len(tokenizer))

    def start(tag: str) -> Step:
        matcher = xgrammar.GrammarMatcher(compiler.compile_structural_tag(tag))

        def step(token: int) -> bool:
            matcher.fill_next_token_bitmask(mask)
            return bool(matcher.accept_token(token))

        return step

    return start


def first_and_whole(start: Callable[[str], Step], tag: str, tokens: list[int]) -> tuple[float, float]:
    step, compiling = timed(start, tag)
    steps = must_replay(step, tokens)
    return compiling + steps[0], compiling + sum(steps)


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    engines, numbers = [ours(tokenizer), theirs(tokenizer)], itertools.count()
    gc.freeze()  # one pass of the collector over torch and the tokenizer would outweigh a compilation
    for model, call in CALLS.items():
        times = []
        for _ in range(min(3, options.rounds) + 1):
            tools = [tool(next(numbers)) for _ in range(options.tools)]
            tag = json.dumps(xgrammar.get_model_structural_tag(model, tools, "auto", "disabled").model_dump())
            function = tools[len(tools) // 2]["function"]
            text = call.format(name=function["name"], key=function["parameters"]["required"][0])
            times.append([first_and_whole(start, tag, tokens_of(tokenizer, text)) for start in engines])
        for name, (own, its) in zip(("first mask", "whole call"), np.median(times[1:], axis=0).T, strict=True):
            yield Figure(f"{options.tools} new tools", f"{ARGUMENTS[model]}: {name}", own, "XGrammar", its)
