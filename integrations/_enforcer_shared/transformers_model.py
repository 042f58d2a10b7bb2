"""Loads a model for transformers, as the command line and the server both run it."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer


class TransformersModel:
    def __init__(self, name: str, device: str | None, max_context: int) -> None:
        try:
            self.device = torch.empty(0, device=device or "cpu").device
        except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each for some missing device
            raise ValueError(f"cannot use the device {device!r}: {error}") from error
        self.name = name
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
        # Most CPUs are far slower at half precision.
        dtype = torch.float32 if self.device.type == "cpu" else "auto"
        self.model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        self.model.to(self.device)
        trained = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        self.context = min(max_context, trained or max_context)
        # A fine-tuned model may name its end of turn only in its tokenizer. vLLM, too, stops at both kinds.
        named = self.model.generation_config.eos_token_id
        ends = [*(named if isinstance(named, list) else [named]), self.tokenizer.eos_token_id]
        ends = [token for token in ends if token is not None]
        self.vocabulary = enforcer.Vocabulary.from_tokenizer(self.tokenizer, eos_token_ids=ends)
