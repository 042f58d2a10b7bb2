"""Runs a whole vLLM server with the plugin, on loopback."""

import sys

from host_server import running
from vllm_support import ENGINE, MODEL


def serving(log, *flags, variables=None, **options):
    """A context that gives the official client. `options` are the command line's, and override `ENGINE`."""
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--enforce-eager", *flags]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in {"model": MODEL, **ENGINE, **options}.items()]
    return running(command, log, {"ENFORCER_VLLM": "1", **(variables or {})})
