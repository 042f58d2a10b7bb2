"""What each interface costs for a token of an array of records, beside the least that its job could cost.

Each figure is CPU time, and the quickest of its rounds. The engine's states are known by then.
"""

import json
import random
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from harness import Figure, tokens_of

import enforcer
from enforcer.hosting import Drafter, Follower

SIZES = (200, 4000)  # of the outputs, in tokens
_WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "islet", "jetty", "knoll", "café")
_FIELDS = {
    "id": {"type": "integer"},
    "name": {"type": "string"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "active": {"type": "boolean"},
}
RECORDS = {"type": "array", "items": {"type": "object", "properties": _FIELDS, "required": list(_FIELDS)}}


def words(chance: random.Random, count: int) -> list[str]:
    return chance.choices(_WORDS, k=count)


def records(tokens: int) -> list[dict[str, Any]]:
    """Records that take about this many tokens."""
    chance = random.Random(0)
    return [
        {
            "id": chance.randrange(100_000),
            "name": " ".join(words(chance, 3)),
            "tags": words(chance, chance.randrange(4)),
            "active": chance.random() < 0.5,
        }
        for _ in range(tokens // 30)
    ]


def seconds(way: Callable[[], object]) -> float:
    began = process_time()
    way()
    return process_time() - began


def quickest(rounds: int, *ways: Callable[[], object]) -> list[float]:
    """The least seconds that each way takes. They take turns, after a round that warms them up."""
    return list(np.min([[seconds(way) for way in ways] for _ in range(rounds + 1)][1:], axis=0))


def follow(compiled: enforcer.CompiledConstraint, tokens: list[int], **options: Any) -> None:
    follower, row = Follower(compiled, **options), np.empty(compiled.vocabulary.mask_words, np.int32)
    for token in tokens:
        follower.fill_mask(row)
        follower.follow([token])
    if not follower.is_finished:
        raise RuntimeError(f"a valid text was rejected after {len(follower.tokens())} tokens")


def propose(compiled: enforcer.CompiledConstraint, tokens: list[int]) -> None:
    drafter, output = Drafter(compiled.vocabulary, [], Follower(compiled)), list[int]()
    for token in tokens:
        drafter.propose(output)
        output.append(token)


def check_drafts(compiled: enforcer.CompiledConstraint, tokens: list[int]) -> None:
    """Propose as for a model that keeps what is right of each draft, and adds a token."""
    drafter, output = Drafter(compiled.vocabulary, [], Follower(compiled)), list[int]()
    while len(output) < len(tokens):
        for drafted in [*drafter.propose(output), None]:
            output.append(tokens[len(output)])
            if output[-1] != drafted:
                break


def so_far(compiled: enforcer.CompiledConstraint, tokens: list[int]) -> None:
    follower = Follower(compiled)
    for token in tokens:
        follower.follow([token])
        follower.so_far()


def push(vocabulary: enforcer.Vocabulary, tokens: list[int], **options: Any) -> None:
    stream = enforcer.TextStream(vocabulary, **options)
    for token in tokens:
        stream.push(token)


def decode_stream(tokenizer: Any, tokens: list[int]) -> None:
    from tokenizers.decoders import DecodeStream

    stream, backend = DecodeStream(skip_special_tokens=True), tokenizer.backend_tokenizer
    for token in tokens:
        stream.step(backend, token)


def processor_times(tokenizer: Any, tokens: list[int], rounds: int) -> list[float]:
    """The seconds of only applying the masks; then of transformers' processor in a loop of ours, and in `generate`."""
    import torch
    import transformers

    from enforcer_torch import apply_masks
    from enforcer_transformers import ConstraintProcessor

    torch.set_num_threads(1)
    ids, scores = torch.tensor([[0] * 20 + tokens]), torch.randn(1, len(tokenizer))
    steps = [ids[:, : 20 + length] for length in range(len(tokens))]
    follower = Follower(enforcer.compile(RECORDS, enforcer.Vocabulary.from_tokenizer(tokenizer)))
    masks, distinct = [], dict[bytes, Any]()
    for token in tokens:
        mask = follower.mask(follower.vocabulary.mask_words)
        masks.append(distinct.setdefault(mask.tobytes(), mask[None]))
        follower.follow([token])
    processor = ConstraintProcessor(RECORDS, tokenizer)

    def process() -> None:
        for step in steps:
            processor(step, scores)

    def apply() -> None:
        for mask in masks:
            apply_masks(scores, mask)

    within: list[float] = []

    def from_within(_: Any, logits: Any) -> Any:
        within.append(seconds(process))  # the processor finds `generate` on the stack
        return logits

    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.eos_token_id}
    model: Any = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model("llama", vocab_size=len(tokenizer), **sizes, **ends)
    )
    generate = partial(model.generate, steps[0], logits_processor=[from_within], max_new_tokens=1)
    return [*quickest(rounds, apply, process, generate)[:2], min(within)]


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
    compiled = enforcer.compile(RECORDS, vocabulary)
    for size in SIZES:
        tokens = tokens_of(tokenizer, json.dumps(records(size), ensure_ascii=False))
        plain = "a plain follower", partial(follow, compiled, tokens)
        decoding = "tokenizers' DecodeStream", partial(decode_stream, tokenizer, tokens)
        rows = [
            ("a follower with end_loops", partial(follow, compiled, tokens, end_loops=True), *plain),
            ("Drafter.propose", partial(propose, compiled, tokens), *plain),
            ("Drafter.propose, once for each pass", partial(check_drafts, compiled, tokens), *plain),
            ("Follower.so_far", partial(so_far, compiled, tokens), *plain),
            ("TextStream.push", partial(push, vocabulary, tokens), *decoding),
            (
                "TextStream.push, with stop strings",
                partial(push, vocabulary, tokens, stop=["user:", "\n\n"]),
                *decoding,
            ),
        ]
        group = f"A token of {size:,}, through each interface"
        for name, ours, against, theirs in rows:
            own, other = quickest(options.rounds, ours, theirs)
            yield Figure(group, name, own / len(tokens), against, other / len(tokens))
        other, *own_times = processor_times(tokenizer, tokens, options.rounds)
        for name, own in zip(("ConstraintProcessor", "ConstraintProcessor, in generate"), own_times, strict=True):
            yield Figure(group, name, own / len(tokens), "applying the mask", other / len(tokens))
