"""Drafts on llama.cpp, through `generate`, the command and the server: the same output in fewer passes."""

import json
import re
from unittest import mock

import gguf_models
import llama_cpp
import numpy as np
import pytest
from llama_cpp import Llama, LlamaRAMCache

import enforcer_llama_cpp
from adapter_cases import AdapterCases, Host
from enforcer import Regex
from enforcer_cli import main
from enforcer_llama_cpp import generate
from enforcer_llama_cpp._model import LlamaModel
from server_drafts import either_sampling, paired
from server_support import uses_completions

pytestmark = [uses_completions, pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")]

FIELDS = {"full_name": {"type": "string"}, "home_city": {"type": "string"}, "age_in_years": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
QUESTION = "Ada Lovelace is 36 and lives in London. Give her full_name, home_city and age_in_years as JSON."
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
ADA = {"full_name": "Ada Lovelace", "home_city": "London", "age_in_years": 36}
LINE = "The llama walked along the river to the old stone bridge."
COPY = f"{LINE}\n" * 3 + "The llama"
ANY_TEXT = Regex("(?s).*")


def load(path, **options):
    return Llama(str(path), **{"n_ctx": 256, "n_threads": 1, "n_threads_batch": 1, "verbose": False, **options})


@pytest.fixture(scope="module")
def smol():
    return load(gguf_models.smollm2())


@pytest.fixture
def passes(monkeypatch):
    """Takes the number of tokens in each pass since it was last called."""
    sizes, decode = [], llama_cpp.llama_decode

    def counting(context, batch):
        sizes.append(batch.n_tokens)
        return decode(context, batch)

    for module in (llama_cpp, llama_cpp.llama_cpp):
        monkeypatch.setattr(module, "llama_decode", counting)
    return lambda: [sizes.pop(0) for _ in range(len(sizes))]


def both_ways(llm, passes, *arguments, **options):
    """The answer, and the drafted passes. The caller's processor must see the same ids either way."""
    results = []
    for draft in (False, True):
        seen = []
        llm.reset()
        watch = [lambda ids, scores, seen=seen: seen.append(ids.tolist()) or scores]
        answer = generate(llm, *arguments, details=True, draft=draft, logits_processor=watch, **options)
        results.append(((answer, seen), passes()))
    (plain, steps), (drafted, sizes) = results
    assert drafted == plain
    assert len(sizes) < len(steps)
    return plain[0], sizes


@either_sampling
def test_a_record(smol, passes, sampling):
    answer, _ = both_ways(smol, passes, MESSAGES, SCHEMA, **sampling)
    assert answer.value["full_name"] == "Ada Lovelace"


@either_sampling
def test_a_stop_string_inside_a_draft(smol, passes, sampling):
    answer, sizes = both_ways(smol, passes, COPY, ANY_TEXT, stop=" to", **sampling)
    assert answer.value == " walked along the river"
    assert sum(sizes) > len(smol.tokenize(f"{COPY}{answer.value} to".encode()))  # the draft went past the stop
    assert llama_cpp.llama_memory_seq_pos_max(llama_cpp.llama_get_memory(smol.ctx), 0) == smol.n_tokens - 1


@either_sampling
def test_the_token_limit_inside_a_draft(smol, passes, sampling):
    answer, _ = both_ways(smol, passes, COPY, ANY_TEXT, max_tokens=5, **sampling)
    assert (answer.value, answer.overrides) == (" walked along the river", {"": "budget"})


@pytest.mark.parametrize("options", [{"n_batch": 4}, {"logits_all": True}, {"n_ctx": 57}], ids=str)
def test_other_ways_to_load_a_model(passes, options):
    answer, _ = both_ways(load(gguf_models.smollm2(), **options), passes, COPY, ANY_TEXT, temperature=0, max_tokens=8)
    assert answer.value.startswith(" walked along the") and LINE.removeprefix("The llama").startswith(answer.value)


def test_later_calls_reuse_the_prompt_and_a_saved_state(passes):
    llm = load(gguf_models.smollm2())
    llm.set_cache(LlamaRAMCache())
    assert generate(llm, COPY, ANY_TEXT, temperature=0, stop=" to the", draft=True) == " walked along the river"
    llm.create_completion("Hi", max_tokens=1)
    passes()
    assert llm.create_completion(f"{COPY} walked", temperature=0, stop=".")["choices"][0]["text"] == LINE[16:-1]
    assert set(passes()) == {1}


def test_an_error_inside_a_draft_leaves_the_model_usable(smol):
    failing = mock.Mock(side_effect=[np.zeros(smol.n_vocab()), KeyError("mine")])
    before = set(vars(smol))
    with pytest.raises(KeyError, match="mine"):
        generate(smol, COPY, Regex(LINE), temperature=0, draft=True, logits_processor=[failing])
    assert set(vars(smol)) == before
    assert smol.create_completion(COPY, temperature=0, max_tokens=2)["choices"][0]["text"] == " walked along"


@pytest.mark.parametrize(
    ("options", "metadata", "cause"),
    [
        ({"n_batch": 1}, {}, "n_batch=1"),
        ({}, {"jamba.ssm.state_size": "16"}, "recurrent layers"),
    ],
)
def test_a_model_that_cannot_check_drafts_is_refused(options, metadata, cause):
    llm = load(gguf_models.tiny_mistral(), **options)
    llm.metadata.update(metadata)
    with pytest.raises(ValueError, match=cause):
        generate(llm, "Hi", Regex("a"), draft=True)


@pytest.mark.parametrize(("length", "keep"), [(3, 3), (8, 8), (9, 4), (16, 2), (21, 8)])
def test_a_pass_gives_the_logits_of_single_steps(length, keep):
    tokens, steps = list(range(500, 500 + length)), load(gguf_models.tiny_mistral(), logits_all=True)
    for token in tokens:
        steps.eval([token])
    cache = LlamaModel(load(gguf_models.tiny_mistral(), n_batch=8), {})
    cache.run([7, 8, 9], 2)
    cache.drop(3)
    np.testing.assert_allclose(
        [row.values for row in cache.run(tokens, keep)], steps.scores[length - keep : length], atol=0.02
    )


def test_the_command(capsys, passes):
    command = ["generate", "--model", str(gguf_models.smollm2()), "--schema", json.dumps(SCHEMA), "--trace", QUESTION]
    (plain, steps), (drafted, sizes) = (
        ((main([*command, *flags]), capsys.readouterr()), passes()) for flags in (["--no-draft"], ["--draft"])
    )
    assert (drafted[0], json.loads(drafted[1].out)) == (0, ADA) and drafted[1].out == plain[1].out
    assert len(sizes) < len(steps) == len(re.findall(r"^\d+ ", drafted[1].err, re.MULTILINE))  # rows of the trace


class TestLlamaCpp(AdapterCases):
    @pytest.fixture
    def host(self, smol):
        return Host(
            enforcer_llama_cpp, (smol,), lambda: smol.reset() or LlamaModel(smol, {}), {"temperature": 0}, rounding=0.3
        )


@pytest.mark.parametrize(
    "options", [{"top_k": 5}, {"repeat_penalty": 1.5, "presence_penalty": 1}, {"mirostat_mode": 2}]
)
def test_sampling_options_mean_what_they_do_in_the_host(smol, options):
    options = {"seed": 3, "temperature": 1.2, "max_tokens": 8, **options}
    own = smol.create_completion("one two one two", **options)["choices"][0]["text"]
    assert (
        generate(smol, "one two one two", ANY_TEXT, details=True, draft=False, **options | {"max_tokens": 9}).text
        == own
    )


class TestServer:
    @pytest.fixture(scope="class")
    @classmethod
    def pair(cls):
        backends = [enforcer_llama_cpp.load(str(gguf_models.smollm2()), device=None, max_context=256) for _ in range(2)]
        with paired(*backends, rounding=0.1) as pair:
            yield pair

    @either_sampling
    def test_a_record(self, pair, sampling):
        form = {"type": "json_schema", "json_schema": {"name": "person", "schema": SCHEMA}}
        (choice,) = pair.same(messages=MESSAGES, response_format=form, logprobs=True, **sampling)["choices"]
        assert list(json.loads(choice["message"]["content"])) == list(FIELDS)

    @either_sampling
    @pytest.mark.parametrize("end", [{"stop": " to"}, {"max_tokens": 4}], ids=str)
    def test_an_end_inside_a_draft(self, pair, sampling, end):
        (choice,) = pair.same(prompt=COPY, logprobs=0, **end, **sampling)["choices"]
        assert choice["text"] == " walked along the river" and pair.drafts[-1]
