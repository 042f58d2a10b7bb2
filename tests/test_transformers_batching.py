"""Continuous batching, on a tiny random model."""

import re

import pytest
import torch
import transformers

from enforcer import Choice, ConstraintError, Regex
from enforcer_transformers import constrained_batching, generate
from test_transformers_drafts import SCHEMA, tiny, tokenizer  # noqa: F401

PROMPTS = ["a", "red and blue, and then some more", "Ada Lovelace is known", "1 2"]
PATTERN = "[a-f]{30}-[0-9]+"


@pytest.fixture
def host(tokenizer):  # noqa: F811
    return tiny(tokenizer).float(), tokenizer


def batching(**options):
    return transformers.ContinuousBatchingConfig(**{"num_blocks": 8, "max_batch_tokens": 16, **options})


def texts(host, results):
    assert all(result.error is None and result.generated_tokens[-1] == 0 for result in results)
    return [host[1].decode(result.generated_tokens[:-1]) for result in results]


def test_the_helper_gives_the_same_answers_when_paged(host):
    options = {"cache_implementation": "paged", "continuous_batching_config": batching()}
    constraints = [SCHEMA, Regex(PATTERN), SCHEMA, Choice(["yes", "no"])]
    paged = generate(*host, PROMPTS, constraints, details=True, max_new_tokens=40, **options)
    assert paged == generate(*host, PROMPTS, constraints, details=True, max_new_tokens=40, search=False)
    assert generate(*host, "a", Choice(["yes"]), streamer=None, **options) == "yes"
    with pytest.raises(ValueError, match="cannot be combined with logits_processor"):
        generate(*host, "a", SCHEMA, logits_processor=[lambda _, scores: scores], **options)


def test_generate_batch_is_constrained_through_forks_and_restarts_and_only_in_the_block(host, monkeypatch):
    model, tokenizer = host  # noqa: F811
    state, restarts = transformers.generation.continuous_batching.RequestState, []
    restart = state.create_equivalent_initial_request
    monkeypatch.setattr(state, "create_equivalent_initial_request", lambda self: restarts.append(1) or restart(self))
    torch.manual_seed(0)
    config = transformers.GenerationConfig(do_sample=True, top_k=3, num_return_sequences=2, eos_token_id=0)
    options = {"max_new_tokens": 40, "continuous_batching_config": batching(page_size=8, num_blocks=24)}
    with constrained_batching(model, tokenizer, Regex(PATTERN)):
        results = model.generate_batch(tokenizer(PROMPTS)["input_ids"], config, persistent_manager=True, **options)
    assert restarts
    assert [bool(re.fullmatch(PATTERN, text)) for text in texts(host, results.values())] == [True] * 8
    (free,) = model.generate_batch([[5]], **options).values()
    assert not re.match(PATTERN, tokenizer.decode(free.generated_tokens))


def test_each_request_may_have_its_own_constraint_and_a_bad_one_is_refused_alone(host):
    model, _ = host
    with (
        constrained_batching(*host),
        model.continuous_batching_context_manager(continuous_batching_config=batching()) as manager,
    ):
        manager.add_request([5], "free", max_new_tokens=9)
        with pytest.raises(ConstraintError, match="too small"):
            manager.add_request([5], max_new_tokens=9, constraint=Regex(PATTERN))
        manager.add_request([5], "held", max_new_tokens=9, constraint={"const": True})
        results = {result.request_id: result for result in (manager.get_result(timeout=60) for _ in range(2))}
    assert texts(host, [results["held"]]) == ["true"]
    assert results["free"].generated_tokens == model.generate(torch.tensor([[5]]), max_new_tokens=9)[0, 1:].tolist()


def test_the_constraint_wins_where_another_processor_bans_all_that_it_allows(host):
    config = transformers.GenerationConfig(suppress_tokens=host[1].encode("2"), eos_token_id=0, max_new_tokens=9)
    with constrained_batching(*host, Regex("12")):
        results = host[0].generate_batch([[5]], config, batching(drop_unsupported_processors=False))
    assert texts(host, results.values()) == ["12"]


def test_an_error_in_an_output_is_never_a_success(host, monkeypatch):
    monkeypatch.setattr("enforcer.engine.budget.matcher.BudgetedMatcher.advance", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError), constrained_batching(*host, Regex("12")):
        results = host[0].generate_batch([[5]], continuous_batching_config=batching(), max_new_tokens=9)
    assert results["req_0"].error == "division by zero"


def test_asynchronous_batching_is_refused(host):
    with pytest.raises(ValueError, match="use_async_batching"), constrained_batching(*host, SCHEMA):
        host[0].generate_batch([[5]], continuous_batching_config=batching(use_async_batching=True))
