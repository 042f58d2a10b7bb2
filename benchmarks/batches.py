"""Filling the masks of 256 outputs whose states are known. The peers' batch calls may use every core.

Each figure is the quickest of its rounds, in which the call was least likely to wait for a core.
"""

import json
import timeit
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import llguidance
import llguidance.hf
import llguidance.numpy
import numpy as np
import xgrammar
from harness import Figure, tokens_of

import enforcer

ROWS = 256
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name"],
}
TEXT = '{"name": "Ada Lovelace, Countess", "age": 36}'


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    tokens = tokens_of(tokenizer, TEXT)[:-1]
    compiled = enforcer.compile(SCHEMA, enforcer.Vocabulary.from_tokenizer(tokenizer))
    grammar = json.dumps({"grammars": [{"json_schema": SCHEMA}]})
    first = llguidance.LLMatcher(llguidance.hf.from_tokenizer(tokenizer), grammar)
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer))
    theirs = xgrammar.GrammarCompiler(info).compile_json_schema(json.dumps(SCHEMA))
    ours, guided, matchers = [], [], []
    for row in range(ROWS):
        ours.append(compiled.matcher())
        guided.append((first.deep_copy(), row))
        matchers.append(xgrammar.GrammarMatcher(theirs))
        for token in tokens[: row % len(tokens)]:
            if not (
                ours[-1].advance(token) and guided[-1][0].consume_token(token) and matchers[-1].accept_token(token)
            ):
                raise RuntimeError(f"an engine rejected {TEXT!r}")
    tensor = xgrammar.allocate_token_bitmask(ROWS, len(tokenizer))
    rows, executor, batch = np.asarray(tensor), llguidance.LLExecutor(), xgrammar.BatchGrammarMatcher()

    def loop() -> None:
        for matcher, row in zip(ours, rows, strict=True):
            matcher.fill_mask(row)

    ways: dict[str, Callable[[], object]] = {
        "fill_masks": lambda: enforcer.fill_masks(ours, rows),
        "a loop over fill_mask": loop,
        "llguidance's batch call": lambda: llguidance.numpy.fill_next_token_bitmask_par(executor, guided, rows),
        "XGrammar's batch call": lambda: batch.batch_fill_next_token_bitmask(matchers, tensor),
    }
    # Several calls in a row, or each way would find the processor's caches as the one before left them.
    rounds = [[min(timeit.repeat(way, number=1, repeat=5)) for way in ways.values()] for _ in range(6 * options.rounds)]
    (_, own), *others = zip(ways, np.min(rounds, axis=0), strict=True)
    for name, seconds in others:
        yield Figure(f"A batch of {ROWS} rows", "fill_masks", own, name, seconds)
