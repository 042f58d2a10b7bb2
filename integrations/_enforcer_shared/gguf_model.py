"""Loads a GGUF for llama.cpp, as the command line and the server both run it."""

import os
from typing import Any

import llama_cpp


class GgufModel:
    def __init__(self, name: str, device: str | None, max_context: int) -> None:
        layers = 0 if device in (None, "cpu") else -1
        if layers and not llama_cpp.llama_supports_gpu_offload():
            raise ValueError(f"cannot use the device {device!r}: this build of llama.cpp has no GPU support")
        # The variable that torch reads, so that one setting serves both hosts. It may list a count for each level.
        threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or None
        self.llm = _Llama(
            name, n_ctx=max_context, n_gpu_layers=layers, n_threads=threads, n_threads_batch=threads, verbose=False
        )
        self.name, self.context = name, self.llm.n_ctx()


class _Llama(llama_cpp.Llama):  # type: ignore[misc]
    def n_ctx(self) -> int:
        """llama.cpp rounds a context up, and only warns of one past the model's training, where its server stops."""
        return int(min(self.context_params.n_ctx, llama_cpp.llama_model_n_ctx_train(self.model)))

    def create_completion(self, prompt: str | list[int], **options: Any) -> Any:
        """Chat comes here too. The host's own refusal would quote the context that it has allocated."""
        length = len(self.tokenize(prompt.encode(), special=True) if isinstance(prompt, str) else prompt)
        if length >= self.n_ctx():
            raise ValueError(f"the prompt has {length} tokens, and the context holds {self.n_ctx()}")
        return super().create_completion(prompt, **options)
