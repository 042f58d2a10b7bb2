"""Tokens a second in transformers: with no constraint, with our processor, with XGrammar's, and in our own loop.

Nothing is downloaded. The model has random weights, and a hook makes it prefer the tokens of fixed JSON records, so
that every way writes the same text and meets the masks of a real output. Search is greedy. Compiling is not timed.
"""

import argparse
import json
import random
import string
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers
from harness import tokens_of
from interfaces import RECORDS, records

import enforcer_transformers

PROMPT = "List the places that we visited, with their names and tags, as JSON:"
_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
SHAPES = {
    "8b": (128_256, 4096, 14_336, 32, 32, 8),  # Llama 3.1's
    "1b": (128_256, 2048, 8192, 16, 32, 8),  # Llama 3.2's
    "tiny": (1000, 16, 16, 1, 2, 1),
}
_SHORTEST_RECORD = 15  # tokens
_BOOST = 30.0


def built_tokenizer(size: int) -> Any:
    """Train a byte-level BPE on made-up words, numbers and runs of punctuation."""
    chance = random.Random(0)
    syllables = [first + second for first in "bcdfghklmnprstvwyST" for second in "aeiouéя"]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(2 * size)]
    words += [str(number) for number in range(min(size // 20, 1000))]
    words += ["".join(chance.choices(string.punctuation + '""\n\n', k=chance.randint(1, 4))) for _ in range(size // 16)]
    texts = [" ".join(words[start : start + 100]) for start in range(0, len(words), 100)]
    trained = tokenizers.ByteLevelBPETokenizer()
    texts += [json.dumps(records(3000), ensure_ascii=False)] * 10
    trained.train_from_iterator(texts, vocab_size=size, min_frequency=1, special_tokens=["<end>"], show_progress=False)
    inner = tokenizers.Tokenizer.from_str(trained.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>")


class SteeredModel:
    """A model with random weights, whose rows each prefer the next token of a script."""

    def __init__(self, shape: str, tokenizer: Any, device: str) -> None:
        sizes = dict(zip(_SIZES, SHAPES[shape], strict=True)) | {"vocab_size": len(tokenizer)}
        ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
        config = transformers.LlamaConfig(**sizes, **ends, max_position_embeddings=8192)
        torch.manual_seed(0)
        with torch.device(device):
            dtype = torch.float32 if device == "cpu" else torch.bfloat16
            self.model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        self.model.generation_config.pad_token_id = tokenizer.eos_token_id
        self.model.register_forward_hook(self._steer, with_kwargs=True)
        self.tokenizer, self.prompt, self.passes = tokenizer, tokenizer.encode(PROMPT), 0

    def says(self, scripts: list[list[int]]) -> None:
        """Give a script for each row, or one for all."""
        self._next = torch.tensor([self.prompt[1:] + script for script in scripts], device=self.model.device)

    def _steer(self, _: Any, arguments: Any, inputs: dict[str, Any], output: Any) -> None:
        logits, self.passes = output.logits, self.passes + 1
        rows, kept, _ = logits.shape
        if (positions := inputs.get("position_ids")) is None:
            length = (output.get("cache") or output["past_key_values"]).get_seq_length()
            positions = torch.arange(length - kept, length, device=logits.device)[None]
        columns = positions[:, -kept:].clamp(max=self._next.shape[1] - 1).expand(rows, -1)
        logits.scatter_(2, self._next.expand(rows, -1).gather(1, columns)[..., None], _BOOST)


def seconds_of(ways: dict[str, Callable[[], object]], rounds: int) -> Any:
    """The seconds of each round and way. The ways take turns, after a round that warms them up."""

    def timed(way: Callable[[], object]) -> float:
        began = perf_counter()
        way()  # each ends with its output on the host
        return perf_counter() - began

    return np.array([[timed(way) for way in ways.values()] for _ in range(rounds + 1)][1:])


def show(batch: int, tokens: int, seconds: Any, names: list[str]) -> None:
    """Print a row for each way, with its change in throughput from the first."""
    changes = seconds[:, :1] / seconds - 1
    for name, own, change in zip(names, seconds.T, changes.T, strict=True):
        spread = f"{np.median(change):+.1%} | {change.min():+.1%} to {change.max():+.1%}"
        print(f"| {batch} | {name} | {batch * tokens / np.median(own):,.0f} | {spread} |", flush=True)


def processors_of(tokenizer: Any, device: str) -> dict[str, Callable[[], list[Any]]]:
    """What makes the logits processors of each way."""
    ways = {
        "no constraint": list,
        "byte-enforcer": lambda: [enforcer_transformers.ConstraintProcessor(RECORDS, tokenizer)],
    }
    try:
        import xgrammar

        info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer))
        grammar = xgrammar.GrammarCompiler(info).compile_json_schema(json.dumps(RECORDS))
        ids, scores = torch.tensor([[0]], device=device), torch.zeros(1, len(tokenizer), device=device)
        xgrammar.contrib.hf.LogitsProcessor(grammar)(ids, scores)
    except Exception as error:  # absent or broken, it must not cost the other figures
        print(f"XGrammar is left out: {error!r}.\n")
        return ways
    return ways | {"XGrammar": lambda: [xgrammar.contrib.hf.LogitsProcessor(grammar)]}


def in_host_loop(steered: SteeredModel, scripts: list[list[int]], processors: Callable[[], list[Any]]) -> None:
    ids = torch.tensor([steered.prompt] * len(scripts), device=steered.model.device)
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": len(scripts[0]), "do_sample": False}
    if steered.model.generate(ids, logits_processor=processors(), **options)[:, ids.shape[1] :].tolist() != scripts:
        raise RuntimeError("the output is not the records that the model prefers")


def compare_processors(steered: SteeredModel, makers: dict[str, Any], batch: int, options: argparse.Namespace) -> None:
    count = options.tokens // _SHORTEST_RECORD + 1
    values = records(30 * (batch + count))
    texts = [json.dumps(values[row : row + count], ensure_ascii=False) for row in range(batch)]
    steered.says(scripts := [tokens_of(steered.tokenizer, text)[: options.tokens] for text in texts])
    ways = {name: partial(in_host_loop, steered, scripts, make) for name, make in makers.items()}
    show(batch, options.tokens, seconds_of(ways, options.rounds), [*ways])


def compare_drafts(steered: SteeredModel, batch: int, options: argparse.Namespace) -> None:
    value, passes = records(max(options.tokens, 30)), dict[str, int]()
    steered.says([script := tokens_of(steered.tokenizer, json.dumps(value, ensure_ascii=False))])

    def in_our_loop(name: str, draft: bool | None) -> None:
        before, given = steered.passes, {"max_new_tokens": 2 * len(script), "batch_size": batch, "progress": False}
        generate = partial(enforcer_transformers.generate, steered.model, steered.tokenizer, draft=draft, **given)
        if generate([PROMPT] * batch, RECORDS) != [value] * batch:
            raise RuntimeError("the output is not the records that the model prefers")
        passes[name] = steered.passes - before

    drafts = {"no drafts": False, "default drafts": None, "draft=True": True}
    ways = {"no constraint": partial(in_host_loop, steered, [script] * batch, list)}
    ways |= {name: partial(in_our_loop, name, draft) for name, draft in drafts.items()}
    seconds = seconds_of(ways, options.rounds)
    show(batch, len(script), seconds, [f"{name}, {passes.get(name, len(script))} passes" for name in ways])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shape", choices=SHAPES, default="8b", help="of the model")
    parser.add_argument("--tokenizer", help="the folder of a byte-level one; by default, one is built")
    parser.add_argument("--batches", type=int, nargs="+", default=[256, 32, 1], help="for the processors")
    parser.add_argument("--draft-batches", type=int, nargs="*", default=[1, 32], help="for our own loop")
    parser.add_argument("--tokens", type=int, default=64, help="in each output")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(options.tokens, options.rounds, *options.batches, *options.draft_batches) < 1:
        parser.error("--tokens, --rounds and each batch must be at least 1")
    if options.tokenizer:
        tokenizer = transformers.AutoTokenizer.from_pretrained(options.tokenizer, local_files_only=True)
    else:
        tokenizer = built_tokenizer(SHAPES[options.shape][0])
    steered = SteeredModel(options.shape, tokenizer, options.device)
    model, hardware = steered.model, torch.cuda.get_device_name(options.device) if "cuda" in options.device else "CPU"
    print(f"{hardware}; {model.num_parameters():,} random weights in {model.dtype}; rounds: {options.rounds}.")
    print(f"The vocabulary ({options.tokenizer or 'built here'}) has {len(tokenizer):,} tokens.\n")
    makers = processors_of(tokenizer, options.device)
    columns = "| tokens a second | change | over the rounds |\n|--:|---|--:|--:|--:|"
    print(f"| batch | processor in `model.generate` {columns}", flush=True)
    for batch in options.batches:
        compare_processors(steered, makers, batch, options)
    print(f"\n| batch | our own loop, beside `model.generate` {columns}", flush=True)
    for batch in options.draft_batches:
        compare_drafts(steered, batch, options)


if __name__ == "__main__":
    main()
