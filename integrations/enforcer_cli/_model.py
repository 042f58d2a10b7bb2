"""What `generate` and `classify` need of a model, whichever host runs it."""

import argparse
from typing import Any, NamedTuple, Protocol

import enforcer
from _enforcer_shared.classifier import Host
from _enforcer_shared.diagnostics import Step
from enforcer.hosting import Answer

Prompt = str | list[dict[str, Any]]


class Trace(NamedTuple):
    vocabulary: enforcer.Vocabulary
    max_tokens: int  # the budget, once the prompt has had its share of the context
    steps: list[Step]


Reply = tuple[Answer[Any], Trace | None]


class Model(Protocol):
    @property
    def has_chat_template(self) -> bool: ...

    def reply(self, prompt: Prompt, constraint: enforcer.Constraint, arguments: argparse.Namespace) -> Reply: ...

    def label_host(self) -> Host: ...


def add_model_options(parser: argparse.ArgumentParser, *, drafts: bool = True) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="NAME_OR_GGUF", help="a .gguf file, or a transformers model's name or folder")
    add("--device", help="a torch device; for a GGUF, any but cpu puts every layer on the GPU (default: cpu)")
    add(
        "--max-context",
        type=positive,
        default=4096,
        metavar="N",
        help="the most tokens of a prompt and its reply together (default: 4096)",
    )
    if drafts:
        add("--draft", action="store_true", help="check guesses at the next tokens: the same text in fewer passes")


def extra_for(model: str) -> str:
    return "llama-cpp" if model.lower().endswith(".gguf") else "transformers"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)
