"""Runs a multimodal processor: from a chat with images to a prompt, and from that to a model's inputs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from enforcer.generation import Image, Images, Message, Prompt

_PROBE = "zqprobez"


class Vision:
    """A model and its processor."""

    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model, processor
        self._placeholder = getattr(model.config, "image_token_id", None)
        self._last: tuple[object, Any] = (None, None)  # only one, since an image's tensors can take 50 MB

    def render(self, messages: list[Message], **variables: Any) -> str:
        """Apply the processor's chat template."""
        return self._render(messages if self._shows_strings else [*map(_in_parts, messages)], **variables)

    def _render(self, messages: list[Message], **variables: Any) -> str:
        options = {"chat_template": self._processor.chat_template or None, "tokenize": False} | variables
        return str(self._processor.tokenizer.apply_chat_template(messages, **options))

    @functools.cached_property
    def _shows_strings(self) -> bool:
        """LLaVA's template, for one, leaves out any content that is not a list of parts."""
        try:
            return _PROBE in self._render([{"role": "user", "content": _PROBE}])
        except Exception:  # a template is a program, and may refuse in any way
            return False

    def prompt(self, text: str, images: tuple[Image, ...], unescaped: Callable[[str, list[int]], list[int]]) -> Prompt:
        """Tokenize a text that has a placeholder for each image."""
        name = str(getattr(self._processor, "image_token", None) or "")
        if name and (shown := text.count(name)) < len(images):
            raise ValueError(f"the chat template shows {shown} of {len(images)} images: put them in a user's message")
        tokens = unescaped(text, self._processed(text, images)["input_ids"][0].tolist())
        ends = (index for index in range(len(tokens), 0, -1) if tokens[index - 1] == self._placeholder)
        if (end := next(ends, len(tokens) - 1)) == len(tokens):
            raise ValueError("the prompt ends in an image, so the model has no text to continue")
        placed = Images(images, text, end, 0)
        return Prompt(tokens, placed._replace(shift=self._shift(placed, tokens)))

    def _processed(self, text: str, images: tuple[Image, ...]) -> Any:
        key, found = self._last
        if key != (text, images):
            # As `apply_chat_template` decides.
            start = self._processor.tokenizer.bos_token
            options = {"add_special_tokens": False} if start and text.startswith(start) else {}
            pictures = [image.open() for image in images]
            found = self._processor(text=[text], images=[pictures], return_tensors="pt", **options)
            self._last = (text, images), found
        return found

    def _shift(self, images: Images, tokens: list[int]) -> int:
        """Under M-RoPE an image takes as many positions as it is wide or high."""
        model = getattr(self._model, "get_base_model", lambda: self._model)()
        if (positions := getattr(model.base_model, "get_rope_index", None)) is None:
            return 0
        inputs, wanted = self.inputs(images, tokens), inspect.signature(positions).parameters
        return int(positions(**{name: inputs[name] for name in inputs if name in wanted})[1])

    def inputs(self, images: Images, tokens: Sequence[int]) -> dict[str, Any]:
        """What the model takes to read the images with `tokens`, which may stop after them or go past the prompt."""
        model, processed = self._model, self._processed(images.text, images.items)
        ids, inputs = processed["input_ids"], {}
        columns = _columns(ids[0].tolist(), tokens, self._placeholder)
        for name, value in processed.items():
            if isinstance(value, torch.Tensor):
                is_for_tokens = value.shape[:2] == ids.shape and not value.is_floating_point()
                dtype = model.dtype if value.is_floating_point() else value.dtype
                value = (value[:, columns] if is_for_tokens else value).to(model.device, dtype)
            inputs[name] = value
        return inputs | {"input_ids": torch.tensor([tokens], device=model.device)}


def _columns(old: list[int], new: Sequence[int], placeholder: int | None) -> list[int]:
    """For each new token, an old one of its kind: the same placeholder, or text that follows the same images."""
    columns, at = [], 0
    for token in new:
        if token == placeholder:
            at = next((index for index in range(at, len(old)) if old[index] == placeholder), len(old))
        is_used_up = at == len(old) or (token != placeholder and old[at] == placeholder)
        at += not is_used_up
        columns.append(at - 1)
    return columns


def _in_parts(message: Message) -> Message:
    content = message.get("content")
    return {**message, "content": [{"type": "text", "text": content}]} if isinstance(content, str) else message
