"""enforcer_mlx on the real host: SmolLM2, and random weights under a byte-level and a SentencePiece tokenizer."""

import json
import re
import runpy
import sys

import jsonschema
import mlx.core as mx
import mlx_lm
import numpy as np
import pytest
from mlx_lm.generate import generate_step
from mlx_lm.models import cache, llama
from mlx_lm.sample_utils import make_sampler
from mlx_lm.utils import load_tokenizer
from pydantic import BaseModel

import enforcer
import enforcer_mlx
import real_tokenizers
from adapter_cases import AdapterCases, Host
from chat_formats import FORMATS
from doc_blocks import ROOT, pages_for
from enforcer import Choice, ConstraintError, Regex, ToolCalls
from enforcer_mlx import ConstraintProcessor, generate, stream
from enforcer_mlx._model import MlxModel
from limit_support import ROOMY, limits_used

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MESSAGES = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
CODE = r"[a-c]{3}-[0-9]{4}é"


class Person(BaseModel):
    name: str
    age: int


def random_model(seed):
    """Its logits are wider than either tokenizer, and not a whole number of mask words."""
    mx.random.seed(seed)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return llama.Model(llama.ModelArgs(model_type="llama", vocab_size=49_170, rms_norm_eps=1e-5, **sizes))


@pytest.fixture
def tiny():
    return random_model(0)


@pytest.fixture(scope="module")
def smol():
    return load_tokenizer(SMOL)


@pytest.fixture(scope="module", params=["byte-level", "sentencepiece"])
def either(request, smol):
    if request.param == "byte-level":
        return smol
    real_tokenizers.mistral()
    return load_tokenizer(str(real_tokenizers.CACHE / "mistral"))


@pytest.fixture(params=["alone", "good drafts", "bad drafts"])
def drafts(request):
    seeds = {"good drafts": 0, "bad drafts": 1}
    return {"draft_model": random_model(seeds[request.param]), "num_draft_tokens": 3} if request.param in seeds else {}


def wanting(tokenizer, *pieces):
    """A processor that likes these tokens, each much more than the next."""
    bias = np.zeros(49_170, np.float32)
    bias[tokenizer.convert_tokens_to_ids(list(pieces))] = 400 - 50 * np.arange(len(pieces))
    return lambda tokens, logits: logits + mx.array(bias)


def test_one_processor_serves_many_sampled_calls(tiny, either, drafts):
    processor, sampler = ConstraintProcessor(Person, either, max_tokens=24), make_sampler(temp=1.0, top_p=0.9)
    for _ in range(4):
        steps = list(
            mlx_lm.stream_generate(tiny, either, "Hi", sampler=sampler, logits_processors=[processor], **drafts)
        )
        jsonschema.validate(json.loads("".join(step.text for step in steps)), Person.model_json_schema())
        assert steps[-1].finish_reason == "stop"
        assert len(steps) <= 24


def test_drafts_do_not_change_a_greedy_output(tiny, smol, drafts):
    processors = [ConstraintProcessor(Regex(CODE), smol)]
    plain = mlx_lm.generate(tiny, smol, "A code:", logits_processors=processors)
    assert re.fullmatch(CODE, plain)
    assert mlx_lm.generate(tiny, smol, "A code:", logits_processors=processors, **drafts) == plain


def test_a_prompt_that_holds_part_of_the_last_output_begins_a_new_one(tiny, smol):
    options, prompt = {"logits_processors": [ConstraintProcessor(Regex(CODE), smol)]}, smol.encode("A code:")
    steps = generate_step(mx.array(prompt), tiny, max_tokens=2, **options)
    written = [token for token, _ in steps]
    for extra in (written[:1], written, [*written, written[0]]):
        assert re.fullmatch(CODE, mlx_lm.generate(tiny, smol, prompt + extra, **options))


def test_streams_may_be_interleaved(tiny, smol):
    options = {"logits_processors": [ConstraintProcessor(Regex(CODE), smol)], "sampler": make_sampler(temp=1.0)}
    streams, texts = [mlx_lm.stream_generate(tiny, smol, "Hi", **options) for _ in range(2)], ["", ""]
    for index in [0, 1] * 12:
        texts[index] += getattr(next(streams[index], None), "text", "")
    assert all(re.fullmatch(CODE, text) for text in texts)


def test_each_row_of_a_batch_has_its_own_place_and_budget(tiny, either):
    processor, budgets = ConstraintProcessor(Person, either, max_tokens=30), [16, 99, 20, 99, 18]
    prompts = [either.encode(text) for text in ("Hi", "Hi", "Hi there", "Hi there, you", "Hi")]
    options = {"sampler": make_sampler(temp=1.0), "completion_batch_size": 3, "prefill_batch_size": 1}
    found = mlx_lm.batch_generate(
        tiny, either, prompts, max_tokens=budgets, logits_processors=[processor], return_token_ids=True, **options
    )
    for text, tokens, budget in zip(found.texts, found.token_ids, budgets, strict=True):
        jsonschema.validate(json.loads(text), Person.model_json_schema())
        assert len(tokens) < min(budget, 30)
    assert not processor._running


def test_the_budget_is_the_calls_if_that_is_lower(tiny, smol):
    liking, digits = wanting(smol, "7"), Regex("[0-9]+!")
    for own, calls, expected in [(9, 5, "777!"), (5, -1, "777!"), (None, 5, "77777")]:
        processor = ConstraintProcessor(digits, smol, max_tokens=own)
        assert mlx_lm.generate(tiny, smol, "Hi", max_tokens=calls, logits_processors=[liking, processor]) == expected
        assert bool(processor.answer().overrides) == (own is not None)
    with pytest.raises(ConstraintError):
        ConstraintProcessor(Person, smol, max_tokens=2)


def test_a_first_space_counts_as_the_hosts_text_does(tiny, smol):
    five, liking = Regex("[a-z ]{5}"), wanting(smol, "Ġfour", "x")
    options = {"logits_processors": [liking, ConstraintProcessor(five, smol)]}
    assert mlx_lm.generate(tiny, smol, "Hi", **options) == "fourx"
    assert mlx_lm.batch_generate(tiny, smol, [[5, 6]], **options).texts == [" four"]
    assert generate(tiny, smol, "Hi", five, logits_processors=[liking]) == " four"


def test_an_added_end_token_ends_only_a_complete_output(tiny):
    tokenizer = load_tokenizer(SMOL)
    processors = [wanting(tokenizer, "<repo_name>", "7"), ConstraintProcessor(Regex("[0-9]{2,}"), tokenizer)]
    tokenizer.add_eos_token("<repo_name>")
    assert mlx_lm.generate(tiny, tokenizer, "Hi", logits_processors=processors) == "77"


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16, mx.bfloat16], ids=str)
def test_a_hand_written_loop_in_which_all_was_banned(smol_tokenizer, dtype):
    processor = ConstraintProcessor(Choice(["1234"]), smol_tokenizer)
    for prompt in ([5, 6], [5, 6], [7]):
        tokens = list(prompt)
        for _ in range(5):
            masked = processor(mx.array(tokens), mx.full((1, len(smol_tokenizer)), -mx.inf, dtype))
            assert (masked.dtype, mx.isfinite(masked).sum().item()) == (dtype, 1)
            tokens.append(masked.argmax().item())
        assert smol_tokenizer.decode(tokens[len(prompt) :]) == "1234<|im_end|>"


def test_errors_are_raised(tiny, smol, monkeypatch):
    processor = ConstraintProcessor(Regex(CODE), smol)
    with pytest.raises(RuntimeError, match="lifted the ban"):
        mlx_lm.generate(tiny, smol, "Hi", logits_processors=[processor, lambda _, logits: mx.zeros_like(logits)])
    with pytest.raises(ValueError, match="num_draft_tokens=0"):
        mlx_lm.generate(tiny, smol, "Hi", logits_processors=[processor], draft_model=tiny, num_draft_tokens=0)
    with pytest.raises(ValueError, match="logits"):
        processor(mx.array([1]), mx.zeros((2, 9)))
    with pytest.raises(TypeError, match="prompt"):
        generate(tiny, smol, ["Hi", 7], Person)
    monkeypatch.setattr(enforcer.Matcher, "advance", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        mlx_lm.generate(tiny, smol, "Hi", logits_processors=[processor])


def test_generate_reports_a_closed_loop_and_each_fields_probability(tiny, smol, drafts):
    options = {"logits_processors": [wanting(smol, "x", '"', ":", ",", "}", "7")], **drafts}
    answer = generate(tiny, smol, "x", Person, max_tokens=99, details=True, end_loops=True, **options)
    assert answer.value == Person(name="x" * 48, age=7)
    assert answer.overrides == {"/name": "loop", "/age": "constraint"}
    assert answer.probabilities == pytest.approx({"/name": 0, "/age": 0}, abs=1e-3)


def test_a_probability_is_the_models_own(tiny, smol, drafts):
    digits, prompt = smol.convert_tokens_to_ids(list("0123456789")), smol.encode("A pin:")
    stop = mx.array([smol.eos_token_id])

    def willing(tokens, logits):  # so that the mask takes nothing
        return logits.at[:, mx.array(digits) if len(tokens) < len(prompt) + 6 else stop].add(40)

    answer = generate(tiny, smol, "A pin:", Regex("[0-9]{6}"), details=True, logits_processors=[willing], **drafts)
    logits = tiny(mx.array([prompt + smol.encode(answer.value)]))[0, len(prompt) - 1 : -1]
    chances = np.array(mx.softmax(logits[:, mx.array(digits)], axis=1))[range(6), list(map(int, answer.value))]
    assert answer.probabilities == pytest.approx({"": chances.prod()}, rel=1e-3)


def test_a_stream_yields_the_value_as_it_grows(tiny, smol, drafts):
    options = {"logits_processors": [wanting(smol, "7")], **drafts}
    answers = list(stream(tiny, smol, "Hi", Regex("[0-9]{3}"), **options))
    expected = [("7", False), ("77", False), ("777", False), ("777", True)]
    assert [(answer.value, answer.is_complete) for answer in answers] == expected
    assert answers[-1].wanted == {"": "7777"}


def test_generate_takes_a_budget_and_limits(tiny, smol, monkeypatch):
    seen, options = limits_used(monkeypatch), {"logits_processors": [wanting(smol, "7")]}
    with pytest.raises(enforcer.CutShort, match="to fit 4 tokens") as caught:
        generate(tiny, smol, "Hi", Regex("[0-9]+!"), max_tokens=4, limits=ROOMY, **options)
    assert caught.value.answer.value == "77!"
    assert seen == {ROOMY}


def test_calls_with_no_style_take_that_of_the_template(tiny, smol, monkeypatch):
    calls = ToolCalls([Person], choice="Person")
    for template, opening in [(smol.chat_template, "<tool_call>"), (FORMATS["python calls"].template, "<acts>")]:
        monkeypatch.setattr(smol._tokenizer, "chat_template", template)
        answer = generate(tiny, smol, MESSAGES, calls, max_tokens=48, details=True)
        assert answer.text.lstrip().startswith(opening)
        assert {(name, *arguments) for name, arguments in answer.value} == {("Person", "name", "age")}


def prompt_of(model, tokenizer, *arguments, **options):
    seen = []

    def watch(tokens, logits):
        seen.append(tokens.tolist())
        return logits

    generate(model, tokenizer, *arguments, logits_processors=[watch], **options)
    return tokenizer.decode(seen[0])


def test_earlier_calls_and_their_results_reach_the_prompt(tiny, smol):
    call = {"id": "a", "type": "function", "function": {"name": "save", "arguments": '{"age": 36}'}}
    past = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "Saved"}]
    prompt = prompt_of(tiny, smol, MESSAGES + past, Choice(["OK"]))
    assert "Saved" in prompt.partition('{"name": "save", "arguments": {"age": 36}}')[2]


@pytest.mark.parametrize("prompt", ["Is ice cold?", MESSAGES], ids=["text", "chat"])
def test_the_constraint_is_described_only_on_request(tiny, smol, prompt):
    choice = Choice(["yes", "no"])
    assert choice.describe() in prompt_of(tiny, smol, prompt, choice, describe=True)
    assert choice.describe() not in prompt_of(tiny, smol, prompt, choice)


class TestMlx(AdapterCases):
    @pytest.fixture(scope="class")
    @classmethod
    def host(cls):
        model, tokenizer = mlx_lm.load(SMOL)
        model.set_dtype(mx.float32)
        return Host(enforcer_mlx, (model, tokenizer), lambda: MlxModel(model, tokenizer))


@pytest.mark.parametrize("size", [None, 64], ids=["plain", "rotating"])
def test_the_callers_cache_comes_before_the_prompt_and_ends_with_the_output(tiny, smol, size):
    kept, digits = cache.make_prompt_cache(tiny, size), Regex("[0-9]{3}")
    first = generate(tiny, smol, "One:", digits, prompt_cache=kept)
    whole = generate(tiny, smol, f"One:{first}<|im_end|>Two:", digits, details=True)
    second = generate(tiny, smol, "Two:", digits, prompt_cache=kept, details=True)
    assert (second, second.probabilities) == (whole, pytest.approx(whole.probabilities, 1e-3))


def test_the_example_runs_without_torch(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mlx_chat.py"])
    runpy.run_path(str(ROOT / "examples/mlx_chat.py"))
    instance, streamed = capsys.readouterr().out.split("\n", 1)
    assert instance == "Person(name='Ada', age=36)"
    assert json.loads(streamed) == {"name": "Ada", "age": 36}
    assert "torch" not in sys.modules


@pytest.mark.parametrize("page", pages_for("mlx_lm"), ids=str)
def test_a_page_runs(page):
    page.run()
