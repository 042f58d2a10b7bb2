"""enforcer_llama_cpp on the real host: SmolLM2, and random weights under Mistral's SentencePiece vocabulary."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import gguf_models
import jsonschema
import numpy as np
import pytest
from llama_cpp import Llama, LlamaGrammar, LogitsProcessorList, StoppingCriteriaList
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding
from pydantic import BaseModel

import enforcer
import enforcer_llama_cpp
from chat_formats import FORMATS
from enforcer import Choice, ConstraintError, Regex, ToolCalls
from enforcer_llama_cpp import ConstraintProcessor, generate, read_vocabulary
from limit_support import NO_WORK, ROOMY, limits_used

# An exception that the host swallows shows up as this warning.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

ROOT = Path(__file__).parents[2]
MESSAGES = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
either_call = pytest.mark.parametrize("prompt", ["Ada is 36. As JSON:", MESSAGES], ids=["completion", "chat"])


class Person(BaseModel):
    name: str
    age: int


def load(path, **options):
    return Llama(str(path), **{"n_ctx": 256, "n_threads": 1, "n_threads_batch": 1, "verbose": False, **options})


@pytest.fixture(scope="module")
def smol():
    return load(gguf_models.smollm2())


@pytest.fixture(scope="module")
def tiny():
    return load(gguf_models.tiny_mistral())


def pieces(llm, prompt, *processors, stream=False, **options):
    """The text as the host hands it over."""
    options = {"max_tokens": 60, "temperature": 0, "logits_processor": LogitsProcessorList(processors), **options}
    create = llm.create_completion if isinstance(prompt, str) else llm.create_chat_completion
    response = create(prompt, stream=stream, **options)
    for chunk in response if stream else [response]:
        (choice,) = chunk["choices"]
        yield choice["text"] if "text" in choice else choice.get("delta", choice.get("message")).get("content", "")


def run(*args, **options):
    return "".join(pieces(*args, **options))


def token_of(llm, text):
    vocabulary = read_vocabulary(llm)
    return max(token for token in range(len(vocabulary)) if vocabulary.token_bytes(token) == text)


def wanting(llm, *script):
    """A processor that makes the model want these tokens in turn, and then the end."""
    tokens = iter([token_of(llm, step) if isinstance(step, bytes) else step for step in script])

    def processor(ids, scores):
        scores[next(tokens, llm.token_eos())] += 1000
        return scores

    return processor


def fail_at_mask(monkeypatch, step, error):
    fill_mask, steps = enforcer.Matcher.fill_mask, iter(range(1000))

    def failing(matcher, row):
        if next(steps) == step:
            raise error
        fill_mask(matcher, row)

    monkeypatch.setattr(enforcer.Matcher, "fill_mask", failing)


def test_vocabulary_has_exact_bytes_and_control_tokens(smol, tiny):
    text = "naïve 日本語 🦙\x00\n" + " " * 70 + "-" * 80
    for llm in (smol, tiny):
        vocabulary = read_vocabulary(llm, dummy_prefix=None)
        assert vocabulary.decode(llm.tokenize(text.encode())) == text
        assert len(vocabulary) == llm.n_vocab()
    assert read_vocabulary(smol) is read_vocabulary(smol, dummy_prefix=None)
    assert read_vocabulary(smol).special_tokens["<|im_start|>"] == 1
    assert read_vocabulary(tiny).special_tokens == {"<s>": 1, "</s>": 2}
    assert not read_vocabulary(tiny).dummy_prefix


def test_a_closed_model_or_another_object_is_refused():
    llm = load(gguf_models.tiny_mistral())
    llm.close()
    with pytest.raises(enforcer.VocabularyError, match="closed"):
        read_vocabulary(llm)
    with pytest.raises(TypeError, match="Llama"):
        ConstraintProcessor(Person, "model.gguf")


@either_way
@either_call
def test_output_is_valid(smol, prompt, stream):
    text = run(smol, prompt, ConstraintProcessor(Person, smol, max_tokens=60), stream=stream)
    assert Person.model_validate_json(text, strict=True).model_dump() == json.loads(text)


def test_random_model_is_valid_within_the_budget_on_every_reuse(tiny):
    schema = {"type": "array", "items": {"type": "string", "minLength": 3}, "minItems": 2}
    processor = ConstraintProcessor(schema, tiny, max_tokens=20)
    for seed in range(20):
        options = {"seed": seed, "temperature": 1.5, "top_k": 0, "stream": seed % 2, "mirostat_mode": seed % 3}
        jsonschema.validate(json.loads(run(tiny, "x", processor, max_tokens=20, **options)), schema)


def test_a_prompt_that_extends_the_last_call_starts_afresh(tiny):
    processors = LogitsProcessorList([ConstraintProcessor(Regex("1[2-9]{5}"), tiny)])
    prompt = tiny.tokenize(b"x")
    for _ in range(2):
        prompt = [*prompt, next(tiny.generate(prompt, logits_processor=processors))]
        assert tiny.detokenize(prompt[-1:]) == b"1"


def test_every_end_token_ends_the_output_but_only_once_it_is_complete(smol):
    ends = read_vocabulary(smol).eos_token_ids
    assert len(ends) == 3
    for end in ends:
        processor = ConstraintProcessor(Regex("[0-9]{2,}"), smol)
        assert re.fullmatch("[0-9]{2}", run(smol, "1234", wanting(smol, end, end, end, b"1"), processor))


@either_way
def test_tokens_that_the_host_cannot_print_are_avoided(smol, stream):
    vocabulary = read_vocabulary(smol)
    long = max((vocabulary.token_bytes(token) or b"" for token in range(len(vocabulary))), key=len)
    assert len(long) > 32
    processor = ConstraintProcessor(Choice([long.decode()]), smol, max_tokens=10)
    assert run(smol, "x", wanting(smol, long), processor, stream=stream) == long.decode()


@either_way
@pytest.mark.parametrize("prompt", ["x", "", MESSAGES], ids=["completion", "empty", "chat"])
@pytest.mark.parametrize("text", ["yes", " yes"])
def test_sentencepiece_first_space(tiny, prompt, text, stream):
    processor = ConstraintProcessor(Choice([text]), tiny)
    assert run(tiny, prompt, wanting(tiny, b" yes"), processor, stream=stream) == text


@either_way
@pytest.mark.parametrize("pattern", ["ab€", "ab€+c?"])
def test_a_split_character_at_the_end_survives(smol, pattern, stream):
    script = (b"ab", b"\xe2", b"\x82\xac")
    assert run(smol, "x", wanting(smol, *script), ConstraintProcessor(Regex(pattern), smol), stream=stream) == "ab€"


def test_a_stream_with_logprobs_raises_rather_than_drop_a_character():
    llm = load(gguf_models.tiny_mistral(), logits_all=True)
    assert run(llm, "x", ConstraintProcessor(Choice(["ab"]), llm), stream=True, logprobs=1) == "ab"
    with pytest.raises(RuntimeError, match="logprobs"):
        run(llm, "x", ConstraintProcessor(Choice(["🦙"]), llm), stream=True, logprobs=1)


@either_way
def test_the_chat_templates_own_stop_string_cannot_cut_a_value(smol, stream):
    script = wanting(smol, b'"', b"<", b"|", b"im", b"_", b"end", b"|", b">")
    text = run(smol, MESSAGES, script, ConstraintProcessor({"type": "string"}, smol, max_tokens=12), stream=stream)
    assert json.loads(text).startswith("<|im_end|")


@either_way
def test_a_stop_string_ends_only_a_complete_output(tiny, stream):
    processor = ConstraintProcessor(Regex("[a-z;]{2,}"), tiny)
    assert run(tiny, "x", wanting(tiny, b"ab", b";", b"c"), processor, stop=";", stream=stream) == "ab"
    assert re.fullmatch("a[a-z]+", run(tiny, "x", wanting(tiny, b"a", b";"), processor, stop=";", stream=stream))
    with pytest.raises(ConstraintError, match="stop strings"):
        run(tiny, "x", ConstraintProcessor(Choice(["a;b"]), tiny), stop=";", stream=stream)


def test_budget_is_opt_in_and_follows_the_hosts_lower_limit(tiny):
    pattern = r"(1 ){3,}\."
    free, budgeted = (ConstraintProcessor(Regex(pattern), tiny, max_tokens=limit) for limit in (None, 100))
    assert run(tiny, "x", wanting(tiny, *[b"1", b" "] * 6), free, max_tokens=12) == "1 " * 6
    assert re.fullmatch(pattern, run(tiny, "x", wanting(tiny, *[b"1", b" "] * 6), budgeted, max_tokens=12))
    assert (free.answer().is_complete, budgeted.answer().overrides) == (False, {"": "budget"})
    with pytest.raises(ConstraintError, match="too small"):
        ConstraintProcessor(Regex(pattern), tiny, max_tokens=2)
    with pytest.raises(ConstraintError, match="too small"):
        run(tiny, "x " * 252, budgeted)  # the context is nearly full


def test_drafts_are_not_taken_for_output():
    llm = load(gguf_models.tiny_mistral(), logits_all=True, draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4))
    assert run(llm, "12345 12399 1", ConstraintProcessor(Choice(["123451237712345"]), llm)) == "123451237712345"


@either_way
@either_call
@pytest.mark.parametrize("step", [0, 3])
@pytest.mark.parametrize("kind", [ConstraintError, KeyboardInterrupt])
def test_an_error_reaches_the_caller_and_no_free_text_does(tiny, monkeypatch, prompt, stream, step, kind):
    processor, seen = ConstraintProcessor(Regex("[0-9]{8}"), tiny), []
    fail_at_mask(monkeypatch, step, kind("past the limit"))
    with pytest.raises(kind, match="past the limit"):
        seen.extend(pieces(tiny, prompt, processor, stream=stream, max_tokens=step + 1))
    assert re.fullmatch("[0-9]*", "".join(seen))
    assert re.fullmatch("[0-9]{8}", run(tiny, prompt, processor))


def test_an_error_reaches_the_caller_of_the_token_generator(tiny, monkeypatch):
    fail_at_mask(monkeypatch, 0, ConstraintError("past the limit"))
    tokens = tiny.generate([1], logits_processor=LogitsProcessorList([ConstraintProcessor(Person, tiny)]))
    assert tiny.detokenize([next(tokens)]) == b""
    with pytest.raises(ConstraintError, match="past the limit"):
        next(tokens)


def test_an_error_reaches_a_hand_written_loop_and_does_not_look_like_the_end(monkeypatch):
    llm = load(gguf_models.tiny_mistral())
    processors = LogitsProcessorList([ConstraintProcessor(Regex("[0-9]*"), llm)])
    fail_at_mask(monkeypatch, 0, ConstraintError("past the limit"))
    llm.eval([1])
    token = llm.sample(logits_processor=processors)
    assert (token in read_vocabulary(llm).eos_token_ids, llm.detokenize([token])) == (False, b"")
    with pytest.raises(ConstraintError, match="past the limit"):
        llm.eval([token])
    assert generate(llm, "x", Choice(["usable"])) == "usable"


def test_misuse_is_raised(smol, tiny):
    processor = ConstraintProcessor(Regex("[0-9]{8}"), tiny)
    with pytest.raises(RuntimeError, match="lifted the ban"):
        run(tiny, "x", processor, lambda ids, scores: np.eye(1, len(scores), token_of(tiny, b"z"))[0])
    with pytest.raises(RuntimeError, match="no token can be sampled"):
        run(tiny, "x", lambda ids, scores: scores * np.nan, processor)
    with pytest.raises(ValueError, match="grammar"):
        run(tiny, "x", processor, grammar=LlamaGrammar.from_string('root ::= "z"'))
    with pytest.raises(ValueError, match="another Llama"):
        run(smol, "x", processor)


def test_hand_written_loop():
    llm = load(gguf_models.tiny_mistral())
    processors = LogitsProcessorList([ConstraintProcessor(Choice(["one two three"]), llm)])
    for _ in range(2):
        llm.reset()
        llm.eval([1])
        while (token := llm.sample(logits_processor=processors)) != llm.token_eos():
            llm.eval([token])
        assert llm.detokenize(llm.input_ids[1 : llm.n_tokens].tolist()) == b"one two three"


@either_call
def test_generate_applies_logit_bias_under_the_constraint(tiny, prompt):
    for word in ("yes", "no"):
        bias = {token_of(tiny, b"z"): 200, str(token_of(tiny, word.encode())): 100}
        assert generate(tiny, prompt, Choice(["yes", "no"]), logit_bias=bias) == word
    with pytest.raises(ValueError, match="outside the vocabulary"):
        generate(tiny, prompt, Person, logit_bias={-1: 1})


@either_call
def test_generate_raises_what_another_processor_raises(tiny, prompt):
    with pytest.raises(ZeroDivisionError):
        generate(tiny, prompt, Person, logits_processor=[lambda ids, scores: 1 / 0])


def test_limits_reach_the_engine(tiny, monkeypatch):
    with pytest.raises(ConstraintError, match="limit on work"):
        ConstraintProcessor(Person, tiny, limits=NO_WORK)
    seen = limits_used(monkeypatch)
    assert generate(tiny, "", Choice(["yes"]), limits=ROOMY) == "yes"  # an empty prompt has a vocabulary of its own
    assert seen == {ROOMY}


@pytest.mark.parametrize("draft", [False, True])
def test_generate_reports_a_closed_loop_and_each_fields_probability(tiny, draft):
    vocabulary = read_vocabulary(tiny)
    ids = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}
    bias = {ids[text]: 400 - 50 * rank for rank, text in enumerate([b"x", b'"', b":", b",", b"}", b"7"])}
    answer = generate(tiny, "x", Person, max_tokens=99, details=True, end_loops=True, draft=draft, logit_bias=bias)
    assert answer.value == Person(name="x" * 48, age=7)
    assert answer.overrides == {"/name": "loop", "/age": "constraint"}
    assert answer.probabilities == pytest.approx({"/name": 0, "/age": 0}, abs=1e-3)


@either_call
def test_generate_can_describe_the_constraint(smol, prompt):
    for describe in (False, True):
        generate(smol, prompt, Choice(["yes", "no"]), describe=describe)
        assert (b'one of "yes", "no"' in smol.detokenize(smol.input_ids[: smol.n_tokens].tolist())) == describe


def test_stream_yields_the_value_so_far_and_can_be_left(smol):
    for _ in enforcer_llama_cpp.stream(smol, MESSAGES, Person, temperature=0):
        break
    *parts, last = enforcer_llama_cpp.stream(smol, MESSAGES, Person, temperature=0, draft=True)
    assert (last.value, last.is_complete) == (Person(name="Ada", age=36), True)
    assert {"name": "Ada"} in [part.value for part in parts]


def test_generate_reports_the_budget(tiny):
    answer = generate(tiny, "", Person, max_tokens=16, details=True)
    assert "budget" in answer.overrides.values()
    assert answer.value == Person.model_validate_json(answer.text)
    with pytest.raises(enforcer.CutShort):
        generate(tiny, "x", Person, max_tokens=16)


def test_generate_returns_no_unfinished_or_unconstrained_text(tiny, monkeypatch):
    with pytest.raises(RuntimeError, match="stopped before"):
        generate(tiny, "x", Regex("[0-9]{8}"), stopping_criteria=StoppingCriteriaList([lambda ids, _: len(ids) > 4]))
    with pytest.raises(ValueError, match="stream"):
        generate(tiny, "x", Person, stream=True)
    monkeypatch.setattr(tiny, "chat_handler", lambda **_: {"choices": [{"message": {"content": "free"}}]})
    with pytest.raises(ValueError, match="chat handler"):
        generate(tiny, MESSAGES, Choice(["yes"]))


def test_example_runs_without_torch_or_transformers():
    blocked = "import runpy, sys; sys.modules.update(torch=None, transformers=None); "
    command = [sys.executable, "-c", blocked + "runpy.run_path('examples/llama_cpp_chat.py')", gguf_models.smollm2()]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([".", "integrations"])}
    printed = subprocess.check_output([*command, "--threads=1"], cwd=ROOT, env=env, text=True)
    instance, streamed = printed.split("\n", 1)
    assert instance == "Person(name='Ada', age=36)"
    assert json.loads(streamed) == {"name": "Ada", "age": 36}


def test_generate_parses_markers_that_are_special_tokens(smol):
    constraint = enforcer.Reasoning(Choice(["yes"]), style=("<|im_start|>", "<repo_name>"), block="required")
    script = [read_vocabulary(smol).special_tokens[name] for name in ("<|im_start|>", "<repo_name>")]
    assert generate(smol, "Hi", enforcer.Concat(enforcer.SpecialToken("<|im_start|>"), "a")) == "<|im_start|>a"
    assert generate(smol, "Hi", constraint, logits_processor=[wanting(smol, *script, b"yes")]) == "yes"


def test_calls_with_no_style_take_that_of_the_template_in_use():
    llm = load(gguf_models.smollm2())
    llm.metadata["tokenizer.chat_template"] = FORMATS["python calls"].template
    calls = ToolCalls([Person], choice="Person")
    for chat_format, opening in [("chat_template.default", "<acts>"), ("chatml", "<tool_call>")]:
        llm.chat_format = chat_format
        answer = generate(llm, MESSAGES, calls, max_tokens=48, temperature=0, details=True)
        assert answer.text.lstrip().startswith(opening)
        assert [(name, arguments.keys()) for name, arguments in answer.value] == [("Person", {"name", "age"})]


@pytest.mark.parametrize("chat_format", [None, "chatml"])
def test_earlier_calls_and_their_results_reach_the_prompt(chat_format):
    llm, seen = load(gguf_models.smollm2(), chat_format=chat_format), []

    def watch(ids, scores):
        seen.append(llm.detokenize(ids.tolist()).decode())
        return scores

    call = {"id": "a", "type": "function", "function": {"name": "save", "arguments": '{"age": 36}'}}
    past = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "Saved"}]
    generate(llm, MESSAGES + past, Choice(["OK"]), logits_processor=[watch])
    assert "Saved" in seen[0].partition('{"name": "save", "arguments": {"age": 36}}')[2]
