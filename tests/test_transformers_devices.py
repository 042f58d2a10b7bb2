"""Generation on each device, and under the late stop that transformers uses on some. Nothing here is downloaded."""

import json
import re
from unittest import mock

import pytest
import torch
import transformers.generation.utils

from enforcer import Regex
from enforcer_transformers import ConstraintProcessor, generate
from test_transformers_drafts import PROMPT, SCHEMA, tiny, tokenizer  # noqa: F401

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
MODES = [{}, {"do_sample": True, "num_return_sequences": 2}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 3}]


@pytest.fixture
def model(tokenizer):  # noqa: F811
    return tiny(tokenizer).float()


@on_each_device
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_the_processor_gives_valid_records(model, tokenizer, device, mode):  # noqa: F811
    ids = torch.tensor([tokenizer.encode(PROMPT)], device=device)
    processor = ConstraintProcessor(SCHEMA, tokenizer, max_new_tokens=50)
    output = model.to(device, torch.bfloat16).generate(ids, logits_processor=[processor], max_new_tokens=50, **mode)
    for text in tokenizer.batch_decode(output[:, ids.shape[1] :], skip_special_tokens=True):
        record = json.loads(text)
        assert len(record["name"]) <= 8 and set(record["tags"]) <= {"red", "blue"} and record["is_known"] in (0, 1)


@needs_cuda
@pytest.mark.parametrize("draft", [False, True])
def test_our_loop_on_cuda_answers_as_on_the_cpu(model, tokenizer, draft):  # noqa: F811
    prompts, options = [PROMPT, "red"], {"details": True, "draft": draft, "max_new_tokens": 80}
    expected, found = (generate(model.to(device), tokenizer, prompts, SCHEMA, **options) for device in ("cpu", "cuda"))
    for one, other in zip(found, expected, strict=True):
        assert (one.text, one.overrides) == (other.text, other.overrides)
        assert one.probabilities == pytest.approx(other.probabilities, rel=1e-2)


@pytest.fixture
def stop_late(monkeypatch):
    """Make `generate` run a step too many and undo it, as it does on MPS and on CUDA when compiled."""
    if not hasattr(transformers.generation.utils, "DeferredStopCheck"):
        pytest.skip("this transformers never undoes a step")

    def begin():
        monkeypatch.setattr(transformers.generation.utils.DeferredStopCheck, "is_supported", lambda *_, **__: True)
        monkeypatch.setattr(torch, "Event", mock.Mock())

    return begin


def after(length):
    return [lambda ids, scores, **_: torch.full([len(ids)], ids.shape[1] >= length)]


@pytest.mark.parametrize("pattern", ["[1-4]{3,9}", "[1-4]{3}", "[1-4]{2}"])
def test_a_step_that_is_undone_is_not_in_the_probabilities(model, tokenizer, stop_late, pattern):  # noqa: F811
    options = {"details": True, "max_new_tokens": 20, "stopping_criteria": after(4), "use_cache": False}
    expected = generate(model, tokenizer, "a", Regex(pattern), **options)
    passes = len(model.passes)
    stop_late()
    found = generate(model, tokenizer, "a", Regex(pattern), **options)
    assert len(model.passes) == 2 * passes + 1
    assert re.fullmatch(pattern, found.text) and found.text == expected.text
    assert (found.probabilities, found.overrides) == (expected.probabilities, expected.overrides)


def test_a_step_that_is_undone_is_not_in_the_processors_report(model, tokenizer, stop_late):  # noqa: F811
    """The budget would take the model's pick away at that step, and no sooner."""
    processor = ConstraintProcessor(Regex("1+"), tokenizer, max_new_tokens=4)
    options = {"return_dict_in_generate": True, "output_logits": True, "stopping_criteria": after(4)}
    options |= {"sequence_bias": [[tokenizer.encode("1"), 90.0]], "max_new_tokens": 20}
    stop_late()
    output = model.generate(torch.tensor([tokenizer.encode("a")]), logits_processor=[processor], **options)
    (answer,), (report,) = processor.answers(output.sequences), processor.diagnostics(output)
    assert len(model.passes) == 4
    assert (answer.text, answer.overrides, report["generated_token"]) == ("111", {}, ["1", "1", "1"])
