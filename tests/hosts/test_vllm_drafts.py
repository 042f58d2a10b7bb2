"""vLLM's offline engine verifying our drafts, held against one that does not speculate."""

from unittest import mock

import pytest
from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm_support import ENGINE, ESSAY, MODEL, check_json

FIELDS = {"full_name": {"type": "string"}, "home_city": {"type": "string"}, "age_in_years": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
RECORD = "Ada Lovelace is 36 and lives in London. Her full_name, home_city and age_in_years as JSON:\n"
COPY = "The llama walked along the river to the old stone bridge.\n" * 3 + "The llama"


def engine(**options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENFORCER_VLLM", "1")
        llm = LLM(MODEL, enforce_eager=True, **ENGINE, **options)
    yield llm
    llm.llm_engine.engine_core.shutdown()


@pytest.fixture(scope="module")
def llm():
    speculation = {"method": "custom_class", "model": "enforcer_vllm.Proposer", "num_speculative_tokens": 12}
    yield from engine(speculative_config=speculation)


@pytest.fixture(scope="module")
def plain():
    yield from engine()


def params(schema=None, **options):
    structured = schema and StructuredOutputsParams(json=schema)
    return SamplingParams(**{"max_tokens": 50, "temperature": 0, **options}, structured_outputs=structured)


def run(llm, prompts, batch):
    """The outputs, and the number of passes."""
    reader = llm.llm_engine.output_processor  # not the metrics, which are those of the process's latest engine
    with mock.patch.object(reader, "process_outputs", wraps=reader.process_outputs) as read:
        replies = llm.generate(prompts, batch, use_tqdm=False)
    passes = sum(bool(call.args[0]) for call in read.call_args_list)
    assert passes
    return [output for reply in replies for output in reply.outputs], passes


def same_in_fewer_passes(llm, plain, prompts, batch):
    (drafted, passes), (expected, steps) = run(llm, prompts, batch), run(plain, prompts, batch)
    for ours, theirs in zip(drafted, expected, strict=True):
        for field in ("text", "token_ids", "finish_reason", "stop_reason"):
            assert getattr(ours, field) == getattr(theirs, field)
        assert logprobs(ours) == pytest.approx(logprobs(theirs), abs=1e-3)
    assert passes < steps
    return drafted


def logprobs(output):
    return [row[token].logprob for row, token in zip(output.logprobs, output.token_ids, strict=True)]


def test_a_batch_of_a_record_a_budget_and_free_text(llm, plain):
    budget = {"max_tokens": 16, "extra_args": {"enforcer_budget": 1}}
    batch = [params(SCHEMA, logprobs=0), params(ESSAY, logprobs=0, **budget), params(logprobs=0, max_tokens=12)]
    record, essay, _ = same_in_fewer_passes(llm, plain, [RECORD, RECORD, COPY], batch)
    check_json(record.text, SCHEMA)
    check_json(essay.text, ESSAY)


@pytest.mark.parametrize("end", [{"stop": " to th"}, {"max_tokens": 4}], ids=str)
def test_an_end_inside_a_draft(llm, plain, end):
    (output,) = same_in_fewer_passes(llm, plain, COPY, params(logprobs=0, **end))
    assert output.text == " walked along the river"


def test_samples_are_valid_and_take_fewer_passes_than_tokens(llm):
    outputs, passes = run(llm, RECORD, params(SCHEMA, temperature=0.7, seed=0, n=2, extra_args={"enforcer_budget": 1}))
    for output in outputs:
        check_json(output.text, SCHEMA)
    assert passes < max(len(output.token_ids) for output in outputs)  # which the batch would take without drafts
