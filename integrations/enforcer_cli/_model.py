"""The options that name a model, and loading it."""

import argparse
from typing import Any

import enforcer_models
from enforcer.generation import Model
from enforcer_cli._errors import needing, one_line


def load_model(arguments: argparse.Namespace, **sampling: Any) -> Model:
    """Load the model that a command names."""
    name = arguments.model
    with needing(enforcer_models.extra_for(name)):
        try:
            return enforcer_models.load(name, device=arguments.device, max_context=arguments.max_context, **sampling)
        except ModuleNotFoundError:
            raise
        except Exception as error:  # hosts raise anything, down to an AssertionError for a missing GPU
            raise RuntimeError(f"cannot load {name}: {one_line(error)}") from error


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="NAME_OR_GGUF", help="a .gguf file, or a transformers model's name or folder")
    add("--device", help="a torch device; for a GGUF, any but cpu puts every layer on the GPU (default: cpu)")
    meaning = "the most tokens of a prompt and its reply together (default: 4096)"
    add("--max-context", type=positive, default=4096, metavar="N", help=meaning)


def add_writing_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `generate` and `serve` share."""
    add = parser.add_argument
    meaning = "check guesses at the next tokens: the same text in fewer passes (default: wherever it pays)"
    add("--draft", action=argparse.BooleanOptionalAction, help=meaning)
    meaning = "where the constraint overrules the model, look for the likeliest valid value (default: on)"
    add("--search", action=argparse.BooleanOptionalAction, help=meaning)
    meaning = "think, gemma4, an opening and a closing marker, or off (default: the chat template's)"
    add("--reasoning", nargs="+", metavar="STYLE", help=meaning)
    add("--describe", action="store_true", help="put a description of the constraint in the prompt")
    add("--end-loops", action="store_true", help="close a string or an array that repeats itself")


def reasoning_style(arguments: argparse.Namespace) -> Any:
    """Return `--reasoning` as the library takes it."""
    markers = arguments.reasoning
    if markers is None or len(markers) > 1:
        return markers and tuple(markers)
    return False if markers == ["off"] else markers[0]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)
