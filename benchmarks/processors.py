"""The transformers processor beside XGrammar's: one call alone, and a model's tokens a second with and without it.

On CUDA it runs in bfloat16 at batch 1, 32 and 256. Compiling is not timed.
"""

import argparse
import json
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import torch
import xgrammar
from harness import llama3, read_cases, tokens_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from enforcer_transformers import ConstraintProcessor

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}, "pet": {"enum": ["cat", "dog"]}},
    "required": ["name", "age", "pet"],
    "additionalProperties": False,
}


def step_times(processor: Callable[..., Any], ids: torch.Tensor, prompt: int, logits: torch.Tensor) -> list[float]:
    times = []
    for length in range(prompt, ids.shape[1]):
        scores, so_far = logits.clone(), ids[:, :length].clone()
        wait = torch.cuda.synchronize if logits.is_cuda else lambda: None
        wait()
        began = perf_counter()
        processor(so_far, scores)
        wait()
        times.append(perf_counter() - began)
    return times


def compare_calls(device: str, dtype: torch.dtype, batches: list[int]) -> None:
    tokenizer, cases = llama3(), list(read_cases(None, 3))
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer), max_threads=1)
    print(f"{'mean microseconds a step':28}{'byte-enforcer':>14}{'XGrammar':>10}{'ratio':>7}")
    for batch, prompt in [(batch, 100) for batch in batches] + [(1, 30_000)]:
        logits = torch.randn(batch, len(tokenizer), dtype=dtype, device=device)
        ours, theirs = [], []
        for case in cases * 2:  # the first round warms both up, and is dropped
            output = tokens_of(tokenizer, json.dumps(case["tests"][0]["data"], ensure_ascii=False))
            ids = torch.tensor([[0] * prompt + output] * batch, device=device)
            grammar = compiler.compile_json_schema(json.dumps(case["schema"]))
            ours.append(step_times(ConstraintProcessor(case["schema"], tokenizer), ids, prompt, logits))
            theirs.append(step_times(xgrammar.contrib.hf.LogitsProcessor(grammar), ids, prompt, logits))
        first, second = (np.concatenate(times[len(cases) :]).mean() * 1e6 for times in (ours, theirs))
        print(f"{f'batch {batch}, prompt {prompt:,}':28}{first:14,.0f}{second:10,.0f}{first / second:7.2f}")


def compare_generation(options: argparse.Namespace, dtype: torch.dtype, batches: list[int]) -> None:
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
    model.to(options.device)
    schema = {"type": "array", "items": RECORD, "minItems": options.tokens}  # so that no output ends early
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=model.config.get_text_config().vocab_size)
    grammar = xgrammar.GrammarCompiler(info).compile_json_schema(json.dumps(schema))
    ways: dict[str, Callable[[], list[Any]]] = {
        "unconstrained": list,
        "byte-enforcer": lambda: [ConstraintProcessor(schema, tokenizer)],
        "XGrammar": lambda: [xgrammar.contrib.hf.LogitsProcessor(grammar)],
    }
    settings = {"do_sample": True, "min_new_tokens": options.tokens, "max_new_tokens": options.tokens}
    settings |= {"cache_implementation": "static"} if options.static_cache else {}

    def rate(batch: int, processors: list[Any]) -> float:
        inputs = tokenizer(["People and their pets, as JSON: "] * batch, return_tensors="pt").to(options.device)
        began = perf_counter()
        ids = model.generate(**inputs, logits_processor=processors, **settings).cpu()  # which waits for the device
        return float(ids[:, inputs["input_ids"].shape[1] :].numel() / (perf_counter() - began))

    print(f"{'tokens a second':28}" + "".join(f"{name:>20}" for name in ways))
    for batch in batches:
        rounds = [[rate(batch, way()) for way in ways.values()] for _ in range(options.rounds + 1)]
        rates = np.median(rounds[1:], axis=0)  # the first round warms up
        print(f"{f'batch {batch}':28}" + "".join(f"{f'{each:,.1f} ({each / rates[0]:.0%})':>20}" for each in rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--model", default=SMALL_MODEL, help="on a GPU, only one of billions of weights keeps it busy")
    parser.add_argument("--batches", type=int, nargs="+")
    parser.add_argument("--tokens", type=int, help="in each output; 128 on CUDA and 16 on the CPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--static-cache", action="store_true", help="with which transformers compiles the model on CUDA"
    )
    options = parser.parse_args()
    on_cuda = options.device == "cuda"
    dtype, batches, tokens = (torch.bfloat16, [1, 32, 256], 128) if on_cuda else (torch.float32, [1, 32], 16)
    options.tokens = options.tokens or tokens
    compare_calls(options.device, dtype, options.batches or batches)
    compare_generation(options, dtype, options.batches or batches)


if __name__ == "__main__":
    main()
