"""Calls in which transformers would leave a processor out."""

import pytest
import torch
import transformers
from lmformatenforcer import RegexParser

from enforcer import Choice
from enforcer_lmfe import build_transformers_prefix_allowed_tokens_fn, generate_enforced
from enforcer_transformers import ConstraintProcessor
from test_transformers_drafts import tiny, tokenizer  # noqa: F401


@pytest.fixture
def host(tokenizer):  # noqa: F811
    return tiny(tokenizer).float(), tokenizer


def small():
    config = transformers.ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=16)
    return {"continuous_batching_config": config, "max_new_tokens": 4}


def test_continuous_batching_refuses_a_processor(host):
    model, tokenizer = host  # noqa: F811
    processor, ids = ConstraintProcessor(Choice(["yes"]), tokenizer), torch.tensor([[5, 6]])
    paged = {"cache_implementation": "paged", **small()}
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, device="cpu")
    allowed = build_transformers_prefix_allowed_tokens_fn(tokenizer, RegexParser("yes"))
    for call in (
        lambda: model.generate(ids, logits_processor=[processor], **paged),
        lambda: model.generate(ids, None, [processor], **paged),
        lambda: model.generate(ids, logits_processor=[lambda *step: processor(*step)], **paged),
        lambda: model.generate_batch(ids.tolist(), logits_processor=[processor], **small()),
        lambda: pipeline("a", logits_processor=[processor], **paged),
        lambda: model.generate_batch(ids.tolist(), prefix_allowed_tokens_fn=allowed, **small()),
        lambda: generate_enforced(model, tokenizer, RegexParser("yes"), input_ids=ids, **paged),
    ):
        with pytest.raises(ValueError, match="would be unconstrained"):
            call()
    assert model.generate(ids, logits_processor=[], **paged).flatten()[:2].tolist() == [5, 6]


def test_a_processor_is_kept_where_only_the_config_is_paged_and_by_a_pipeline_that_was_made_with_it(host):
    model, tokenizer = host  # noqa: F811
    options = {"logits_processor": [ConstraintProcessor(Choice(["yes"]), tokenizer)], "max_new_tokens": 8}
    config = transformers.GenerationConfig(cache_implementation="paged")
    output = model.generate(torch.tensor([[5, 6]]), config, **options)
    assert tokenizer.decode(output[0, 2:], skip_special_tokens=True) == "yes"
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, device="cpu", **options)
    assert pipeline("a", do_sample=False)[0]["generated_text"] == "ayes"
