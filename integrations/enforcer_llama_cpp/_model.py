"""The adapter for a `Llama`. It takes only logits from llama.cpp, whose own text is not exact."""

import ctypes
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import llama_cpp
import numpy as np

import enforcer
from enforcer.generation import Message, Model, Prompt, Sampler, shared_length
from enforcer.hosting import Logits
from enforcer_llama_cpp._chats import ChatFormat
from enforcer_llama_cpp._sampler import LlamaSampler
from enforcer_llama_cpp._vocabulary import added_tokens, read_vocabulary

# llama.cpp does not call a model recurrent if only some of its layers are, but the GGUF has their sizes.
_RECURRENT_LAYER = re.compile(r"[^.]+\.(ssm|shortconv|wkv)\.")


class LlamaModel(Model):
    """The adapter for a `Llama`. It keeps `n_tokens` and `input_ids` as `eval` would, so both share a prompt."""

    is_frozen = keeps_first_space = True

    def __init__(self, llm: llama_cpp.Llama, options: dict[str, Any]) -> None:
        super().__init__(llm, read_vocabulary(llm, dummy_prefix=None))
        if llm.context_params.embeddings or llama_cpp.llama_model_has_encoder(llm.model):
            raise ValueError("this needs a causal language model, loaded without embedding=True")
        self.llm, self._options, self._format = llm, options, ChatFormat(llm, self.vocabulary)
        self.has_chat_template, self.cached = self._format.exists, llm.input_ids[: llm.n_tokens].tolist()
        # llama.cpp rounds the context up, but the host's arrays keep the size that was asked for.
        self.context, self.max_keep = min(llm.n_ctx(), len(llm.input_ids)), min(llm.n_batch, self.max_keep)
        if llama_cpp.llama_model_is_recurrent(llm.model) or any(map(_RECURRENT_LAYER.match, llm.metadata)):
            self.cannot_drop = "it has recurrent layers"
        elif llama_cpp.llama_model_n_swa(llm.model) and not llm.context_params.swa_full:
            self.cannot_drop = "its sliding window forgets them unless it is loaded with swa_full=True"

    @property
    def continuing_vocabulary(self) -> enforcer.Vocabulary:
        return read_vocabulary(self.llm, dummy_prefix=False)

    def added_tokens(self) -> Iterable[str]:
        return added_tokens(self.llm)

    def render(self, messages: list[Message], **variables: Any) -> str:
        return self._format.render(messages, **variables)

    def encode(self, text: str, *, add_special: bool = False) -> list[int]:
        tokens = self.llm.tokenize(text.encode(), add_bos=add_special, special=True)
        return list(tokens) if tokens or not add_special else [self.llm.token_bos()]

    def sampler(self, prompt: Prompt, max_tokens: int) -> Sampler:
        llm = self.llm
        if llm.cache and prompt.tokens in llm.cache:  # the states that `set_cache` has the host keep
            state = llm.cache[prompt.tokens]
            saved = state.input_ids[: state.n_tokens].tolist()
            if shared_length(saved, prompt.tokens) > shared_length(self.cached or [], prompt.tokens):
                llm.load_state(state)
                self.cached = saved
        return LlamaSampler(self.llm, prompt.tokens, self._format.stops, **self._options)

    def run(self, tokens: Sequence[int], keep: int) -> list[Logits]:
        """Decode tokens without `eval`, which gives one position's logits or keeps those of the whole context."""
        llm = self.llm
        last_batch = min((len(tokens) - 1) // llm.n_batch * llm.n_batch, len(tokens) - keep)
        llm.eval(tokens[:last_batch])
        rest, start = tokens[last_batch:], llm.n_tokens
        if keep == 1 or llm._logits_all:
            llm.eval(rest)
        else:
            batch = llama_cpp.llama_batch_get_one(ids := (llama_cpp.llama_token * len(rest))(*rest), len(ids))
            batch.pos = (llama_cpp.llama_pos * len(rest))(*range(start, start + len(rest)))
            batch.logits = (ctypes.c_int8 * len(rest))(*[0] * (len(rest) - keep), *[1] * keep)
            if status := llama_cpp.llama_decode(llm.ctx, batch):
                raise RuntimeError(f"llama_decode returned {status}")
            llm.input_ids[start : start + len(rest)], llm.n_tokens = rest, start + len(rest)
        rows = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llm.ctx, -keep), shape=(keep, llm.n_vocab()))
        return [*map(Logits, rows.copy())]

    def drop(self, count: int) -> None:
        self.llm.n_tokens -= count
        if not llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.llm.ctx), 0, self.llm.n_tokens, -1):
            raise RuntimeError("llama.cpp cannot take tokens back from this model's cache")

    def reset(self) -> None:
        self.llm.reset()
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.llm.ctx), True)  # a recurrent state too

    def checkpoint(self) -> Callable[[], None]:
        llm, length, cached = self.llm, self.llm.n_tokens, self.cached
        state = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(llm.ctx, 0))()
        size = llama_cpp.llama_state_seq_get_data(llm.ctx, state, len(state), 0)

        def restore() -> None:
            self.reset()
            if not llama_cpp.llama_state_seq_set_data(llm.ctx, state, size, 0):
                raise RuntimeError("llama.cpp cannot restore this model's state")
            llm.n_tokens, self.cached = length, cached

        return restore
