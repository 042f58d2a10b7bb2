"""Time and memory with 260,000 tokens, against Llama 3's 128,256. The first two figures say what linear growth is.

The large vocabulary is Llama 3's with the commonest of XLM-RoBERTa's tokens that it lacks. So all its tokens are real
ones, and both sizes replay the same ids. Each measurement has a new process, with no tables on
disk. Memory is by `tracemalloc`.
"""

import gc
import json
import tempfile
import tracemalloc
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from harness import Figure, Ours, Request, in_new_process, read_requests, serve
from huggingface_hub import hf_hub_download
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoTokenizer

SIZE, DONOR, REQUESTS = 260_000, "FacebookAI/xlm-roberta-base", 50


def save_enlarged(tokenizer: Any, folder: Path) -> None:
    tokenizer.save_pretrained(folder)
    content = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = content["model"]["vocab"] = tokenizer.get_vocab()  # with the special ones, which then keep their ids
    spell = ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    pieces = json.loads(Path(hf_hub_download(DONOR, "tokenizer.json")).read_bytes())["model"]["vocab"]
    for piece, _ in pieces[4:]:  # by falling frequency, after its special tokens
        if len(tokens) < SIZE:
            tokens.setdefault(spell(piece.replace("▁", " "))[0][0], len(tokens))
    (folder / "tokenizer.json").write_text(json.dumps(content))


def one_process(folder: Path, requests: list[Request], is_traced: bool) -> dict[str, float]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    gc.freeze()
    if is_traced:
        tracemalloc.start()
    began = process_time()
    engine = Ours(tokenizer)
    ready = process_time() - began
    first, again = ([each for one in requests if (each := serve(engine, one)) is not None] for _ in range(2))
    if not is_traced:
        return {"ready": ready, f"{len(first)} new schemas": sum(first), "the same schemas again": sum(again)}
    gc.collect()
    held, peak = tracemalloc.get_traced_memory()
    return {"memory held after them": held / 2**20, "memory at its peak": peak / 2**20}


def figures(tokenizer: Any, options: Namespace) -> Iterator[Figure]:
    group, against = "A large vocabulary", "Llama 3's"
    requests = read_requests(tokenizer, options.cases, REQUESTS)
    with tempfile.TemporaryDirectory() as name:
        folders = Path(name, "large"), Path(name, "small")
        save_enlarged(tokenizer, folders[0])
        tokenizer.save_pretrained(folders[1])
        large, small = AutoTokenizer.from_pretrained(folders[0]).get_vocab(), tokenizer.get_vocab()
        yield Figure(group, "tokens", len(large), against, len(small), "")
        yield Figure(group, "bytes in them", sum(map(len, large)), against, sum(map(len, small)), "")
        for is_traced, rounds, unit in ((False, min(3, options.rounds), "s"), (True, 1, "MB")):
            runs = [[in_new_process(one_process, each, requests, is_traced) for each in folders] for _ in range(rounds)]
            if runs[0][0].keys() != runs[0][1].keys():
                raise RuntimeError(f"the two vocabularies served different requests: {runs[0]}")
            for name in runs[0][0]:
                ours, theirs = np.median([[run[name] for run in pair] for pair in runs], axis=0)
                yield Figure(group, name, ours, against, theirs, unit)
