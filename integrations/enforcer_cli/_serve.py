"""Serve a model over OpenAI's API, with structured outputs."""

import argparse
import os

from enforcer_cli._errors import needing
from enforcer_cli._model import add_model_options, add_writing_options, reasoning_style
from enforcer_models import extra_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add_writing_options(parser)
    add = parser.add_argument
    add("--host", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, help="0 for any that is free (default: 8000)")
    add("--api-key", metavar="KEY", help="the bearer token that clients must send (default: $ENFORCER_API_KEY, if set)")
    add("--tool-style", metavar="STYLE", help="hermes, qwen, llama3 or mistral (default: the template's, or hermes)")
    add("--served-model-name", metavar="NAME", help="what requests call the model (default: as given to --model)")
    add("--grace-period", type=float, metavar="SECONDS", help="for requests to finish after SIGTERM (default: 5)")
    add("--seed", type=int, metavar="N", help="for each request that has none (default: a random one)")
    add("--max-queue", type=int, metavar="N", help="the most requests in hand at once (default: 64)")
    add(
        "--max-body-bytes", type=int, metavar="N", help="the largest request (default: 1 MiB, or 16 for a vision model)"
    )
    add("--max-images", type=int, metavar="N", help="the most in one request (default: 16)")


def run(arguments: argparse.Namespace) -> int:
    options = {name: value for name, value in vars(arguments).items() if value is not None}
    # An empty key is passed on and refused: it is more often a mistake than a wish for an open server.
    if "ENFORCER_API_KEY" in os.environ:
        options.setdefault("api_key", os.environ["ENFORCER_API_KEY"])
    options["reasoning"] = reasoning_style(arguments)
    with needing("server", extra_for(arguments.model)):
        import enforcer_server

        enforcer_server.serve(**options)
    return 0
