"""Prompts as ids, one by one and in a batch."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

import enforcer
from enforcer.hosting import show_calls

Prompt = str | Sequence[Mapping[str, Any]]


def is_one(prompt: object) -> bool:
    """Whether it is a text or a conversation, and not a list of them."""
    return (
        isinstance(prompt, str | bytes)
        or not isinstance(prompt, Sequence)
        or any(isinstance(item, Mapping) for item in prompt)
    )


def encode(tokenizer: Any, prompt: Prompt, constraint: enforcer.Constraint) -> list[int]:
    if isinstance(prompt, str):
        return list(tokenizer(prompt)["input_ids"])
    apply = functools.partial(tokenizer.apply_chat_template, add_generation_prompt=True)
    chat: Any = prompt
    messages = show_calls(chat, functools.partial(apply, tokenize=False), style=constraint)
    return list(apply(messages, return_dict=True)["input_ids"])


def check(prompt: object) -> None:
    is_chat = isinstance(prompt, Sequence) and prompt and all(isinstance(item, Mapping) for item in prompt)
    if not (is_chat or isinstance(prompt, str)):
        raise TypeError(f"a prompt must be a string or a list of chat messages, not {prompt!r:.80}")


def padded(model: Any, prompts: Sequence[list[int]], filler: int) -> dict[str, torch.Tensor]:
    """The model's inputs. A decoder goes on from the right, whichever side its tokenizer is set to pad."""
    rows = [torch.tensor(ids, dtype=torch.long) for ids in prompts]
    side = "right" if model.config.is_encoder_decoder else "left"
    ids = pad_sequence(rows, True, filler, side)
    mask = pad_sequence([torch.ones_like(row) for row in rows], True, 0, side)
    return {"input_ids": ids.to(model.device), "attention_mask": mask.to(model.device)}
