"""Runs a whole vLLM server with the plugin, on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import openai
from vllm_support import ENGINE, MODEL


@contextlib.contextmanager
def serving(log, *flags, variables=None, **options):
    """The official client, once the server answers. `options` are its command line's, and override `ENGINE`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {"model": MODEL, "host": "127.0.0.1", "port": port, **ENGINE, **options}
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--enforce-eager", *flags]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    environment = {**os.environ, "ENFORCER_VLLM": "1", **(variables or {})}
    with log.open("w") as sink:
        server = subprocess.Popen(command, env=environment, stdout=sink, stderr=sink, start_new_session=True)
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused", max_retries=0)
    try:
        for _ in range(900):
            with contextlib.suppress(openai.APIConnectionError):
                client.models.list()
                break
            assert server.poll() is None, log.read_text()[-6000:]
            time.sleep(1)
        yield client
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
