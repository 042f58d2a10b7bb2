"""Runs a whole SGLang server with the back end, on a CPU."""

import os
import sys
from pathlib import Path

import httpx
from host_server import running
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAGS = ["--device=cpu", "--attention-backend=torch_native", "--dtype=float32", "--skip-server-warmup"]
SIZES = ["--max-total-tokens=2048", "--context-length=512", "--max-running-requests=8"]


def serving(log, *flags, **variables):
    """A context that gives the official client."""
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"], ignore_patterns=["*/*"])
    command = [Path(sys.executable).with_name("sglang"), "serve", f"--model-path={folder}", *FLAGS, *SIZES, *flags]
    paths = [str(Path(__file__).with_name("sglang_stand_in")), os.environ.get("PYTHONPATH")]
    variables |= {"SGLANG_USE_CPU_ENGINE": "1", "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    return running([*command, "--random-seed=0", "--grammar-backend=enforcer"], log, variables)


def post(client, text, **sampling):
    """To SGLang's own route. `text` is a prompt, or a whole body."""
    body = {"text": text, "sampling_params": {"temperature": 0, "max_new_tokens": 40, **sampling}}
    return httpx.post(str(client.base_url.join("/generate")), json=body if sampling else text, timeout=300)
