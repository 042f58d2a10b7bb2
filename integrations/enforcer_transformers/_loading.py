"""Picks the adapter for a model, and loads one by its name."""

import secrets
import sys
from collections.abc import Iterable
from typing import Any

import torch
import transformers

from enforcer.generation import Model
from enforcer_transformers._attention import AttentionModel, only_attends
from enforcer_transformers._host import end_tokens
from enforcer_transformers._model import EncoderDecoderModel, TransformersModel


def adapt(model: Any, tokenizer: Any, ends: Iterable[int] | None, options: dict[str, Any]) -> TransformersModel:
    """The adapter that suits a model. `options` are for `generate`, and say how to sample."""
    if model.config.is_encoder_decoder:
        return EncoderDecoderModel(model, tokenizer, ends, options)
    plain = TransformersModel(model, tokenizer, ends, options)
    return AttentionModel(model, tokenizer, ends, options) if only_attends(plain) else plain


def _loaders(name: str) -> tuple[Any, Any, str]:
    """The class that loads a model; its processor, if it reads images; and why a vision model has none."""
    causal, vision = transformers.AutoModelForCausalLM, transformers.AutoModelForImageTextToText
    try:
        config = transformers.AutoConfig.from_pretrained(name)
    except (OSError, ValueError):  # a PEFT adapter has none, and loading reports any other cause
        return causal, None, ""
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or config.is_encoder_decoder:
        return causal, None, ""
    try:
        processor = transformers.AutoProcessor.from_pretrained(name)  # type: ignore[no-untyped-call]
    except (ImportError, OSError, ValueError) as error:  # some need torchvision, and text does not
        loader = causal if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING else vision
        return loader, None, f"the model's processor cannot be loaded: {' '.join(str(error).split())}"
    return vision, processor if isinstance(processor, transformers.ProcessorMixin) else None, ""


def load(name: str, *, device: str | None, max_context: int, temperature: float = 0, seed: int | None = None) -> Model:
    """Load a causal language model, or a vision model with its processor, as the command line and the server run it."""
    try:
        place = torch.empty(0, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each for some missing device
        raise ValueError(f"cannot use the device {device!r}: {error}") from error
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    loader, processor, lack = _loaders(name)
    tokenizer = processor.tokenizer if processor else transformers.AutoTokenizer.from_pretrained(name)
    dtype = torch.float32 if place.type == "cpu" else "auto"  # most CPUs are far slower at half precision
    model: Any = loader.from_pretrained(name, dtype=dtype)
    model.to(place)
    # A fine-tuned model may name its end of turn only in its tokenizer. vLLM, too, stops at both kinds.
    named = (*end_tokens(model.generation_config.eos_token_id), *end_tokens(tokenizer.eos_token_id))
    ends = [*dict.fromkeys(named)]
    options: dict[str, Any] = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
    adapter = adapt(model, processor or tokenizer, ends, options | {"eos_token_id": ends})
    adapter.cannot_see = lack or adapter.cannot_see
    trained = getattr(adapter.config, "max_position_embeddings", None)
    adapter.context, adapter.seed, adapter.is_frozen = min(max_context, trained or max_context), seed, True
    if seed is None:
        torch.manual_seed(secrets.randbits(63))  # torch's default is fixed
    return adapter
