"""Serve vLLM's own `structured_outputs` with byte-enforcer, and finish within a tight token limit."""

import os

from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams

CITY = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "history": {"type": "string"}, "is_capital": {"type": "boolean"}},
    "required": ["name", "history", "is_capital"],
}


def main() -> None:
    os.environ["ENFORCER_VLLM"] = "1"
    llm = LLM(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        # Small enough for a CPU or a corner of a GPU.
        dtype="float32",
        max_model_len=256,
        enforce_eager=True,
        kv_cache_memory_bytes=2**28,
        gpu_memory_utilization=0.1,
    )
    params = SamplingParams(
        temperature=0,
        max_tokens=40,
        structured_outputs=StructuredOutputsParams(json=CITY),
        extra_args={"enforcer_budget": True},
    )
    (reply,) = llm.chat([{"role": "user", "content": "Describe Paris as JSON."}], params)
    print(reply.outputs[0].text)


if __name__ == "__main__":
    main()
