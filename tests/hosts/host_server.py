"""Runs a host's OpenAI-compatible server on loopback."""

import collections
import contextlib
import os
import signal
import socket
import subprocess
import time
import urllib.request

import openai
from prometheus_client.parser import text_string_to_metric_families


@contextlib.contextmanager
def running(command, log, variables):
    """The official client, once the server answers. The command is given its host and port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command, environment = [*command, "--host=127.0.0.1", f"--port={port}"], {**os.environ, **variables}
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


def scraped(client):
    """The samples at `/metrics` by name, each followed by the values of its labels. One that is absent is 0."""
    with urllib.request.urlopen(str(client.base_url.join("/metrics"))) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return collections.Counter({" ".join([one.name, *one.labels.values()]): one.value for one in samples})
