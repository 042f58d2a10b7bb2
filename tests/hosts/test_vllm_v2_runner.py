"""vLLM's V2 model runner, whole, with its Triton kernels interpreted on the CPU. It needs a process to itself."""

import os
import re

import pytest
from vllm_support import ENGINE, MODEL, PROCESSOR


@pytest.fixture(scope="module")
def llm():
    os.environ.update(
        ENFORCER_VLLM="1", TRITON_INTERPRET="1", VLLM_USE_V2_MODEL_RUNNER="1", VLLM_ENABLE_V1_MULTIPROCESSING="0"
    )
    import triton.backends

    # vLLM uses Triton on a CPU only if it lists a back end of that name, and the interpreter needs none.
    triton.backends.backends["cpu"] = triton.backends.backends["nvidia"]
    from vllm import LLM

    options = {**ENGINE, "max_num_seqs": 3, "distributed_executor_backend": "uni"}
    return LLM(MODEL, enforce_eager=True, logits_processors=[PROCESSOR], **options)


def test_a_mixed_batch_that_reuses_slots(llm):
    from vllm import SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    assert llm.llm_engine.vllm_config.use_v2_model_runner
    options = [
        {},
        {"extra_args": {"enforcer_choice": ["é"]}},
        {"extra_args": {"enforcer_regex": "[0-9]+;", "enforcer_budget": 1}},
        {},
        {"structured_outputs": StructuredOutputsParams(regex="(?!1)[0-9]x")},
    ]
    replies = llm.generate(["Paris is the"] * 5, [SamplingParams(temperature=0, max_tokens=4, **o) for o in options])
    free, choice, digits, free_again, structured = (reply.outputs[0].text for reply in replies)
    assert choice == "é" and re.fullmatch("[0-9]+;", digits) and re.fullmatch("(?!1)[0-9]x", structured)
    assert free == free_again and "capital" in free
