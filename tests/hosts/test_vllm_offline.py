"""vLLM's offline engine with the plugin, speculating from n-grams so that drafts are checked and rolled back."""

import re

import pytest
from vllm import LLM, SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import StructuredOutputsParams
from vllm_support import ENGINE, ESSAY, MODEL, PERSON, check_json

# The prompt offers drafts that the constraints accept, and others that they do not.
PROMPT = '{"name": "Ada", "age": 42}\n{"name": "Ada", "age": 41}\nab1 ab2 ab3 ab1 ab2 ab3\n'


@pytest.fixture(scope="module")
def llm():
    speculation = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENFORCER_VLLM", "1")
        llm = LLM(MODEL, enforce_eager=True, speculative_config=speculation, disable_log_stats=False, **ENGINE)
        yield llm
        llm.llm_engine.engine_core.shutdown()


def constrained(options=None, **fields):
    return SamplingParams(**{"max_tokens": 60, **(options or {})}, structured_outputs=StructuredOutputsParams(**fields))


# Never both in one batch: this build's rejection sampler then ignores the logits of greedy requests, even free ones.
@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"n": 2, "seed": 0}], ids=["greedy", "sampled"])
def test_a_mixed_batch_with_drafts(llm, sampling):
    batch = [
        constrained(sampling, json=PERSON),
        constrained(sampling, regex="(ab[13] ){6}"),
        constrained({**sampling, "max_tokens": 24, "extra_args": {"enforcer_budget": True}}, json=ESSAY),
        SamplingParams(max_tokens=8, ignore_eos=True, **sampling),
    ]
    replies = llm.generate([PROMPT] * 4, batch)
    for person, repeat, essay, free in zip(*(reply.outputs for reply in replies), strict=True):
        check_json(person.text, PERSON)
        assert re.fullmatch("(ab[13] ){6}", repeat.text)
        check_json(essay.text, ESSAY)
        assert len(free.token_ids) == 8
    counts = {metric.name: metric.value for metric in llm.get_metrics() if hasattr(metric, "value")}
    assert 0 < counts["vllm:spec_decode_num_accepted_tokens"] < counts["vllm:spec_decode_num_draft_tokens"]


def test_a_refusal_leaves_the_engine_and_the_parameters_usable(llm):
    with pytest.raises(VLLMValidationError, match="unsatisfiable"):
        llm.generate(PROMPT, constrained(json={"not": {}}))
    params = constrained({"stop": ["1"]}, json={"const": "212"})
    assert [llm.generate(PROMPT, params)[0].outputs[0].text for _ in range(2)] == ['"212"'] * 2
    assert (params.stop, params.structured_outputs.json) == (["1"], {"const": "212"})
