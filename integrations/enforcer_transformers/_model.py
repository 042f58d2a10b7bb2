"""The adapters for models that go one sequence at a time, and cannot take tokens back."""

import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from enforcer.generation import Image, Message, Prompt, Read, Sampler, TokenizerModel
from enforcer_torch import TorchLogits
from enforcer_transformers._sampler import TransformersSampler
from enforcer_transformers._vision import Vision

# transformers is renaming the second to the first.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
_IMAGE_INPUTS = ("pixel_values", "image_patches", "image_pixel_values")
_MOST_SINGLE_STEPS = 16  # past this, reading a whole sequence again is quicker


class TransformersModel(TokenizerModel):
    """The adapter for any decoder, with its tokenizer or processor. `options` say how `generate` would sample."""

    cannot_drop = "it keeps a recurrent state"
    heals_prompts = False
    is_listing = False  # outputs are written together, in an order that depends on their drafts
    seed: int | None = None  # for each output afresh, in place of torch's global generator

    def __init__(self, model: Any, tokenizer: Any, ends: Iterable[int] | None, options: dict[str, Any]) -> None:
        super().__init__(model, tokenizer, ends)
        self.model, self.options, self.config = model, options, model.config.get_text_config(decoder=True)
        self.parameters = inspect.signature(getattr(model, "get_base_model", lambda: model)().forward).parameters
        self.cache_name = next((name for name in _CACHE_NAMES if name in self.parameters), "")
        if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
            self.cache_name, self.cannot_drop = "", "its adapter learns a prompt, which goes in front of every pass"
        elif not self.cache_name:
            self.cannot_drop = f"{type(model).__name__} takes no cache of past tokens"
        # Scaled positions may go past the length that a model was trained on.
        if self.rope.get("rope_type", self.rope.get("type", "default")) == "default":
            self.context = getattr(self.config, "max_position_embeddings", None) or self.context
        self.cache: Any = None
        self._read: list[int] = []
        self._prompt = Prompt([])  # of what it has read
        self.is_multimodal = not self.parameters.keys().isdisjoint(_IMAGE_INPUTS)
        self.attends_across = "cross_attention_mask" in self.parameters  # to its images, as Llama 3.2 does
        self.vision = Vision(model, tokenizer) if self.tokenizer is not tokenizer else None
        if self.is_multimodal and not self.vision:
            self.cannot_see = "the model reads images only with its processor in the tokenizer's place"
        elif self.is_multimodal and self.has_chat_template and not model.config.is_encoder_decoder:
            self.cannot_see = ""

    @property
    def rope(self) -> dict[str, Any]:
        """The parameters of its rotary positions, wherever this version of transformers keeps them."""
        settings = vars(self.config)
        return getattr(self.config, "rope_parameters", None) or {**settings, **(settings.get("rope_scaling") or {})}

    def sampler(self, prompt: Prompt, max_tokens: int) -> Sampler:
        return TransformersSampler(self, self.inputs(prompt), max_tokens)

    def render(self, messages: list[Message], **variables: Any) -> str:
        return self.vision.render(messages, **variables) if self.vision else super().render(messages, **variables)

    def prompt(self, text: str, images: Sequence[Image] = ()) -> Prompt:
        if not images or self.cannot_see or not self.vision:
            return super().prompt(text, images)
        if self.heals_prompts:
            raise ValueError("token_healing cannot be combined with images")
        text.encode()  # as in `tokenize`
        return self.vision.prompt(text, tuple(images), self.control_tokens.unescaped)

    def image_inputs(self, prompt: Prompt, tokens: Sequence[int]) -> dict[str, Any]:
        """What a pass over `tokens`, from their start, needs for the prompt's images."""
        return self.vision.inputs(prompt.images, tokens) if self.vision and prompt.images else {}

    def positions(self, prompt: Prompt, indices: Iterable[int]) -> list[int]:
        """The positions of some tokens that come after all of a prompt's images."""
        shift = prompt.images.shift if prompt.images else 0
        return [index + shift for index in indices]

    def tokenize(self, text: str, *, add_special: bool = False) -> list[int]:
        tokens = super().tokenize(text, add_special=add_special)
        if self.heals_prompts and tokens:
            return list(self.model.heal_tokens(self.inputs(Prompt(tokens))["input_ids"], self.tokenizer)[0].tolist())
        return tokens

    def inputs(self, prompt: Prompt) -> dict[str, Any]:
        """A prompt as `generate` takes it."""
        ids = torch.tensor([prompt.tokens], device=self.model.device)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    @torch.no_grad()
    def forward(self, keep: int, **inputs: Any) -> torch.Tensor:
        """Run one pass on top of the cache, and return the logits of the last `keep` positions of each row."""
        if "logits_to_keep" in self.parameters:
            inputs["logits_to_keep"] = keep
        if self.cache_name:
            inputs |= {self.cache_name: self.cache, "use_cache": True}
        output = self.model(**inputs)
        self.cache = getattr(output, self.cache_name, None)
        logits: torch.Tensor = output.logits[:, -keep:]
        return logits

    def reads_padding(self) -> bool:
        """Whether tokens that the attention mask hides still change its logits, as in some recurrent models."""
        ids = torch.tensor([[0, 0, 2], [1, 1, 2]], device=self.model.device)
        with torch.no_grad():
            first, second = (self.model(row[None], attention_mask=row[None] // 2).logits[0, -1] for row in ids)
        return not torch.equal(first, second)

    def read_rows(self, reads: Sequence[Read]) -> list[Sequence[Any]]:
        (read,) = reads
        if not read.prompt.has_images_of(self._prompt):
            self.cached = None
        self._prompt = read.prompt
        return super().read_rows(reads)

    def run(self, tokens: Sequence[int], keep: int) -> list[TorchLogits]:
        start, self._read = len(self._read), [*self._read, *tokens]
        goes_on = self.cache is not None
        if goes_on and len(tokens) <= _MOST_SINGLE_STEPS:  # given several, a recurrent layer may start afresh
            return [self._pass(index, index + 1, 1)[0] for index in range(start, len(self._read))][-keep:]
        self.cache = None
        return self._pass(0, len(self._read), keep)

    def _pass(self, start: int, stop: int, keep: int) -> list[TorchLogits]:
        device, prompt = self.model.device, self._prompt
        inputs = {"input_ids": torch.tensor([self._read[start:stop]], device=device)}
        if not start:
            inputs |= self.image_inputs(prompt, self._read[:stop])
        elif self.attends_across and prompt.images:
            inputs["cross_attention_mask"] = self.image_inputs(prompt, self._read[:stop])["cross_attention_mask"]
        elif self.is_multimodal and "position_ids" in self.parameters:  # or it goes by the last image that it saw
            inputs["position_ids"] = torch.tensor([self.positions(prompt, range(start, stop))], device=device)
        elif self.parameters.keys() >= {"cache_params", "cache_position"}:  # Mamba's cache in 4.57 keeps no length
            inputs["cache_position"] = torch.arange(start, stop, device=device)
        return [*map(TorchLogits, self.forward(keep, **inputs)[0])]

    def drop(self, count: int) -> None:
        raise NotImplementedError(self.cannot_drop)

    def reset(self) -> None:
        self.cache, self._read = None, []

    def checkpoint(self) -> Callable[[], None] | None:
        state = self.cache, self._read, self.cached
        self.cache = copy.deepcopy(self.cache)

        def restore() -> None:
            self.cache, self._read, self.cached = copy.deepcopy(state[0]), state[1], state[2]

        return restore


class EncoderDecoderModel(TransformersModel):
    """A model whose encoder reads the prompt, as T5's does."""

    def __init__(self, model: Any, tokenizer: Any, ends: Iterable[int] | None, options: dict[str, Any]) -> None:
        super().__init__(model, tokenizer, ends, options)
        self.cannot_drop, self.context = f"{type(model).__name__} is not a decoder-only model", TokenizerModel.context
        self._encoded: Any = None
        self._opening: list[int] = []  # what the decoder starts from

    def inputs(self, prompt: Prompt) -> dict[str, Any]:
        inputs = super().inputs(prompt)
        if prompt is not self._prompt:
            with torch.no_grad():
                self._prompt, self._encoded, self.cached = prompt, self.model.get_encoder()(**inputs), None
            self._opening = list(TransformersSampler(self, inputs | {"encoder_outputs": self._encoded}, 2).prompt)
        return inputs | {"encoder_outputs": self._encoded}

    def read_rows(self, reads: Sequence[Read]) -> list[Sequence[Any]]:
        (read,) = reads
        self.inputs(read.prompt)
        return [self.go_to([*self._opening, *read.output], read.keep)]

    def _pass(self, start: int, stop: int, keep: int) -> list[TorchLogits]:
        ids = torch.tensor([self._read[start:stop]], device=self.model.device)
        return [*map(TorchLogits, self.forward(keep, encoder_outputs=self._encoded, decoder_input_ids=ids)[0])]
