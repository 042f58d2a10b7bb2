"""Runs a `Llama` over several tokens at once, with logits for each, and takes back those that were not wanted.

The host gives logits for one position or, with `logits_all`, for all: the whole prompt's too, in a table of the
context times the vocabulary that only its constructor makes.
"""

import ctypes
import re
from collections.abc import Sequence

import llama_cpp
import numpy as np
from numpy.typing import NDArray

_MOST_DRAFTED = 24
# llama.cpp does not call a model recurrent if only some of its layers are, but the GGUF has their sizes.
_RECURRENT_LAYER = re.compile(r"[^.]+\.(ssm|shortconv|wkv)\.")


class GgufCache:
    """The `Llama`'s own `n_tokens`, `input_ids` and `scores` stay as its `eval` would leave them.

    Raises:
        ValueError: `drafts` is set, and the model cannot take tokens back.
    """

    def __init__(self, llm: llama_cpp.Llama, *, drafts: bool = False) -> None:
        self._llm, self._memory = llm, llama_cpp.llama_get_memory(llm.ctx)
        self.most_drafted: int = min(_MOST_DRAFTED, llm.n_batch - 1)  # only the last batch's logits can be read
        is_recurrent = llama_cpp.llama_model_is_recurrent(llm.model) or any(map(_RECURRENT_LAYER.match, llm.metadata))
        slides = llama_cpp.llama_model_n_swa(llm.model) and not llm.context_params.swa_full
        self.can_forget = not (is_recurrent or slides)
        if not drafts:
            return
        if not self.most_drafted:
            raise ValueError("drafts need several tokens in a pass, and the model was loaded with n_batch=1")
        if is_recurrent:
            raise ValueError("drafts need a model that can take tokens back, and this one has recurrent layers")
        if slides:
            raise ValueError("drafts need the tokens that leave a sliding window: load the model with swa_full=True")

    def reset(self) -> None:
        self._llm.reset()
        # A recurrent model's state is not cleared by forgetting its tokens.
        llama_cpp.llama_memory_clear(self._memory, True)

    def run(self, tokens: Sequence[int], keep: int) -> NDArray[np.single]:
        """The logits of the last `keep` positions, valid until the model's next pass."""
        llm = self._llm
        # Past the instance's own `eval`, which may be the caller.
        evaluate = type(llm).eval
        self._trim()
        last_batch = min((len(tokens) - 1) // llm.n_batch * llm.n_batch, len(tokens) - keep)
        if last_batch:
            evaluate(llm, tokens[:last_batch])
        if keep == 1 or llm._logits_all:
            evaluate(llm, tokens[last_batch:])
        else:
            self._decode(tokens[last_batch:], keep)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llm.ctx, -keep), shape=(keep, llm.n_vocab()))

    def drop(self, count: int) -> None:
        self._llm.n_tokens -= count
        self._trim()

    def _trim(self) -> None:
        """The host does this before each pass too, but would not notice a refusal."""
        if not llama_cpp.llama_memory_seq_rm(self._memory, 0, self._llm.n_tokens, -1):
            raise RuntimeError("llama.cpp cannot take tokens back from this model's cache, which drafts need")

    def _decode(self, tokens: Sequence[int], keep: int) -> None:
        llm, count = self._llm, len(tokens)
        start, ids = llm.n_tokens, (llama_cpp.llama_token * count)(*tokens)
        batch = llama_cpp.llama_batch_get_one(ids, count)
        batch.pos = (llama_cpp.llama_pos * count)(*range(start, start + count))
        batch.logits = (ctypes.c_int8 * count)(*[0] * (count - keep), *[1] * keep)
        if status := llama_cpp.llama_decode(llm.ctx, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        llm.input_ids[start : start + count] = tokens
        llm.n_tokens += count
