"""The whole transformers processor (reading ids, making masks, applying them) beside XGrammar's.

On CUDA it runs in bfloat16 at batch 1, 64 and 256. Compiling is not timed.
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


def compare(device: str) -> None:
    tokenizer, cases = llama3(), list(read_cases(None, 3))
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer), max_threads=1)
    dtype, batches = (torch.bfloat16, (1, 64, 256)) if device == "cuda" else (torch.float32, (1, 64))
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


class TimedProcessor(ConstraintProcessor):
    seconds = 0.0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        began = perf_counter()
        masked = super().__call__(input_ids, scores)
        self.seconds += perf_counter() - began
        return masked


def share_of_generation() -> None:
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    model: Any = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    inside = total = 0.0
    for case in read_cases(None, None):
        processor = TimedProcessor(case["schema"], tokenizer)
        inputs = tokenizer(f"An example {case['id']} as JSON: ", return_tensors="pt")
        began = perf_counter()
        model.generate(**inputs, logits_processor=[processor], max_new_tokens=40)
        inside, total = inside + processor.seconds, total + perf_counter() - began
    print(f"On CPU at batch 1, with new schemas, the processor adds {inside / (total - inside):.1%} to SmolLM2's time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    compare(parser.parse_args().device)
    share_of_generation()
