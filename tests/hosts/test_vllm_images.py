"""vLLM's engine reads a receipt with SmolVLM, under the plugin."""

import json

from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm_support import ENGINE

from vision_models import ASK, SMOL, data_url, receipt

# vLLM's own back ends do not enforce `not`.
PROPERTIES = {"shop": {"type": "string"}, "total": {"type": "number", "not": {"const": 0}}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": [*PROPERTIES]}


def test_a_receipt_is_read_into_a_record(monkeypatch):
    monkeypatch.setenv("ENFORCER_VLLM", "1")
    images = {"mm_processor_kwargs": {"size": {"longest_edge": 512}}, "limit_mm_per_prompt": {"image": 1}}
    llm = LLM(SMOL, enforce_eager=True, skip_mm_profiling=True, **images, **ENGINE)
    content = [{"type": "image_url", "image_url": {"url": data_url(receipt())}}, {"type": "text", "text": ASK}]
    sampling = SamplingParams(temperature=0, max_tokens=60, structured_outputs=StructuredOutputsParams(json=SCHEMA))
    try:
        (result,) = llm.chat([{"role": "user", "content": content}], sampling)
    finally:
        llm.llm_engine.engine_core.shutdown()
    record = json.loads(result.outputs[0].text)
    assert (record["shop"].upper(), record["total"]) == ("CORNER BAKERY", 12.5)
