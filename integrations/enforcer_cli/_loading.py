"""Loads the model that a command names, and imports only its host."""

import argparse
from collections.abc import Callable

from enforcer_cli._errors import needing, one_line
from enforcer_cli._model import Model, extra_for


def load_model(arguments: argparse.Namespace) -> Model:
    extra = extra_for(arguments.model)
    host: Callable[[str, str | None, int], Model]
    with needing(extra):
        if extra == "llama-cpp":
            from enforcer_cli._llama_cpp import LlamaCppHost

            host = LlamaCppHost
        else:
            from enforcer_cli._transformers import TransformersHost

            host = TransformersHost
    try:
        return host(arguments.model, arguments.device, arguments.max_context)
    except Exception as error:  # hosts raise anything, down to an AssertionError for a missing GPU
        raise RuntimeError(f"cannot load {arguments.model}: {one_line(error)}") from error
