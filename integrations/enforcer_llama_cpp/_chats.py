"""Renders a chat for a `Llama`: by its GGUF's template, or by the format that it was given in its place."""

import contextlib
from typing import Any, NoReturn

import llama_cpp
from llama_cpp import llama_chat_format

import enforcer
from enforcer.generation import Message
from enforcer.hosting import render_chat

_KEY, _FROM_GGUF = "tokenizer.chat_template", "chat_template."  # the host names a GGUF's own templates so


def templates_of(llm: llama_cpp.Llama) -> tuple[str | None, str | None]:
    """The GGUF's templates for chats without tools and with them, or None if the `Llama` uses another format."""
    name, default = llm.chat_format or "", llm.metadata.get(_KEY)
    is_guessed = name == llama_chat_format.guess_chat_format_from_gguf_metadata(llm.metadata)
    if llm.chat_handler is not None or not (name.startswith(_FROM_GGUF) or is_guessed):
        return None, None
    named = llm.metadata.get(f"{_KEY}.{name.removeprefix(_FROM_GGUF)}")
    return named or default, named or llm.metadata.get(f"{_KEY}.tool_use", default)


class ChatFormat:
    """Runs a GGUF's template as transformers would, since the host's own formatter sorts and escapes a tool's JSON."""

    def __init__(self, llm: llama_cpp.Llama, vocabulary: enforcer.Vocabulary) -> None:
        self._llm, self._templates = llm, templates_of(llm)
        self._tokens = {"bos_token": vocabulary.bos_token or "", "eos_token": vocabulary.eos_token or ""}
        self.exists = self._templates[0] is not None or llm.chat_format is not None or llm.chat_handler is not None
        self.stops: list[str] = []  # that another format adds to the last chat

    def render(self, messages: list[Message], **variables: Any) -> str:
        if template := self._templates[bool(variables.get("tools"))]:
            return render_chat(template, messages, **self._tokens, **variables)
        llm, listener = self._llm, _Listener(self._llm)
        handler = llm.chat_handler or llama_chat_format.get_chat_completion_handler(llm.chat_format)
        with contextlib.suppress(_Heard):
            handler(llama=listener, messages=messages, tools=variables.get("tools"))
        if listener.prompt is None:
            raise ValueError("the chat handler does not turn a chat into one prompt: use ConstraintProcessor with it")
        self.stops = listener.stops
        return listener.prompt


class _Heard(Exception):
    pass


class _Listener:
    """Stands in for the `Llama` of a chat handler, up to where that asks for a completion."""

    def __init__(self, llm: llama_cpp.Llama) -> None:
        self._llm, self.stops = llm, list[str]()
        self.prompt: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._llm, name)

    def tokenize(self, text: bytes, add_bos: bool = True, special: bool = False) -> str:
        return self._opening(add_bos) + text.decode()

    def create_completion(self, prompt: str, stop: str | list[str] | None = None, **_: Any) -> NoReturn:
        opening = self._opening(True)
        self.prompt = opening + prompt.removeprefix(opening)
        self.stops = [stop] if isinstance(stop, str) else list(stop or ())
        raise _Heard

    def _opening(self, add_bos: bool) -> str:
        return str(self._llm.detokenize(self._llm.tokenize(b"", add_bos=add_bos), special=True).decode())
