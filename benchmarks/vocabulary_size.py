"""The memory that Llama 3's vocabulary holds, by `tracemalloc`."""

import gc
import tracemalloc

import numpy as np
from harness import llama3

import enforcer


def report(stage: str) -> None:
    gc.collect()
    held, peak = (size / 2**20 for size in tracemalloc.get_traced_memory())
    print(f"{stage:24}holds {held:3.0f} MB, and held at most {peak:3.0f} MB")


def fill_one_mask(vocabulary: enforcer.Vocabulary) -> None:
    matcher = enforcer.compile(enforcer.Regex("(?:[a-z]+[0-9])+"), vocabulary).matcher()
    matcher.fill_mask(np.empty(vocabulary.mask_words, np.int32))


def main() -> None:
    tokenizer = llama3()
    fill_one_mask(
        enforcer.Vocabulary([b"a", b"1", None], eos_token_ids=[2])
    )  # first, since what it loads is not counted
    tracemalloc.start()
    vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
    report("read")
    fill_one_mask(vocabulary)
    report("after a first mask")


if __name__ == "__main__":
    main()
