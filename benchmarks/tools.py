"""What many tools cost before the first token and in a whole call, beside XGrammar. Each round has new tools."""

import argparse
import gc
import json
import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import xgrammar
from harness import Step, llama3, replay, tokens_of

import enforcer

VERBS, NOUNS = ["get", "list", "create", "update", "delete"], ["order", "user", "ticket", "invoice", "file", "event"]
CALLS = {
    "qwen_3": '<tool_call>\n{{"name": "{name}", "arguments": {{"{key}": "blue chair", "limit": 12}}}}\n</tool_call>',
    "qwen_3_coder": "<tool_call>\n<function={name}>\n<parameter={key}>\nblue chair\n</parameter>\n"
    "<parameter=limit>\n12\n</parameter>\n</function>\n</tool_call>",
}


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
    vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
    row = np.zeros(vocabulary.mask_words, np.int32)

    def start(tag: str) -> Step:
        matcher = enforcer.compile(enforcer.StructuralTag(tag), vocabulary).matcher()

        def step(token: int) -> bool:
            matcher.fill_mask(row)
            return matcher.advance(token)

        return step

    return start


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=3, help="the median is given, after one more round to warm up")
    args, tokenizer = parser.parse_args(), llama3()
    engines, count = {"byte-enforcer": ours(tokenizer), "XGrammar": theirs(tokenizer)}, 0
    gc.freeze()  # one pass of the collector over torch and the tokenizer would outweigh a compilation
    print(f"{f'milliseconds, {args.tools} tools':40}{'first mask':>12}{'whole call':>12}")
    for model, call in CALLS.items():
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in engines}
        for _ in range(args.rounds + 1):
            tools, count = [tool(count + number) for number in range(args.tools)], count + args.tools
            tag = json.dumps(xgrammar.get_model_structural_tag(model, tools, "auto", "disabled").model_dump())
            function = tools[args.tools // 2]["function"]
            text = call.format(name=function["name"], key=function["parameters"]["required"][0])
            for name, start in engines.items():
                began = perf_counter()
                step = start(tag)
                compiling = perf_counter() - began
                accepted, steps = replay(step, tokens_of(tokenizer, text))
                if not accepted:
                    raise SystemExit(f"{name} rejected {text!r}")
                times[name].append((compiling + steps[0], compiling + sum(steps)))
        medians = [[1e3 * statistics.median(column) for column in zip(*own[1:], strict=True)] for own in times.values()]
        for name, (first, whole) in zip(engines, medians, strict=True):
            print(f"{model:16}{name:24}{first:12.1f}{whole:12.1f}")
        print(f"{model:16}{'ratio':24}" + "".join(f"{a / b:12.3f}" for a, b in zip(*medians, strict=True)))


if __name__ == "__main__":
    main()
