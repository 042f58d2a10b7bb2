"""The one-call helper, with a real instruction-tuned model."""

import copy
import dataclasses
import json
import runpy
from pathlib import Path

import pydantic
import pytest
import torch
import transformers

from chat_formats import FORMATS
from enforcer import Choice, ConstraintError, CutShort, Reasoning, Regex, ToolCalls
from enforcer_transformers import ConstraintProcessor, generate
from limit_support import NO_WORK, ROOMY, limits_used

MESSAGES = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]


class Person(pydantic.BaseModel):
    name: str
    age: int


@dataclasses.dataclass
class Story:
    story: str


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)


def test_messages_give_a_pydantic_object(model, smol_tokenizer):
    assert generate(model, smol_tokenizer, MESSAGES, Person) == Person(name="Ada", age=36)


def test_a_text_prompt_with_options_and_details(model, smol_tokenizer):
    cities = Choice([" Rome", " Paris", " Oslo"])
    prompt = "The capital of France is the city of"
    answer = generate(model, smol_tokenizer, prompt, cities, details=True, num_beams=2, return_dict_in_generate=True)
    assert (answer.value, answer.text, answer.overrides) == (" Paris", " Paris", {})


def test_the_callers_processors_run_too(model, smol_tokenizer):
    def only_nine(ids, scores):
        return scores.index_fill(1, torch.tensor(smol_tokenizer.encode("9")), 1000.0)

    assert generate(model, smol_tokenizer, "1 + 1 = ", Regex("[0-9]"), logits_processor=[only_nine]) == "9"


def test_a_hurried_answer_is_valid_and_reported(model, smol_tokenizer):
    messages = [{"role": "user", "content": "Write a long story."}]
    answer = generate(model, smol_tokenizer, messages, Story, max_new_tokens=12, details=True)
    assert answer.overrides["/story"] == "budget"
    assert answer.value == Story(**json.loads(answer.text))
    with pytest.raises(CutShort, match="to fit 12 tokens") as caught:
        generate(model, smol_tokenizer, messages, Story, max_new_tokens=12)
    assert caught.value.answer == answer


def test_an_output_stopped_unfinished_is_an_error(model, smol_tokenizer):
    with pytest.raises(RuntimeError, match="before it satisfied the constraint: '12'"):
        generate(model, smol_tokenizer, "Count: ", Choice(["1234"]), stop_strings=["2"])


@pytest.mark.parametrize(
    ("template", "style", "opening"),
    [("python calls", None, "<acts>"), ("python calls", "hermes", "<tool_call>"), (None, None, "<tool_call>")],
)
def test_calls_with_no_style_take_that_of_the_template(model, smol_tokenizer, template, style, opening):
    tokenizer = copy.copy(smol_tokenizer)
    if template:
        tokenizer.chat_template = FORMATS[template].template
    calls = Reasoning(ToolCalls([Person], style=style, choice="Person"), max_tokens=1)
    answer = generate(model, tokenizer, MESSAGES, calls, max_new_tokens=48, details=True)
    assert opening in answer.text
    ((name, arguments),) = answer.value
    assert (name, Person(**arguments).model_dump()) == ("Person", arguments)


def test_earlier_calls_reach_the_prompt_in_the_constraints_style(model, smol_tokenizer):
    call = {"type": "function", "function": {"name": "Person", "arguments": {"name": "Ada", "age": 36}}}
    messages = [*MESSAGES, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Saved"}]
    seen = []

    def watch(ids, scores):
        seen.append(smol_tokenizer.decode(ids[0]))
        return scores

    calls = ToolCalls([{"name": "stop"}], style="llama3", choice="stop")
    generate(model, smol_tokenizer, messages, calls, logits_processor=[watch])
    assert 'assistant\n{"name": "Person", "parameters": {"name": "Ada", "age": 36}}<|im_end|>' in seen[0]


def test_the_agent_example_answers_from_its_tools_result(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "agent_loop.py"))
    call, answer = capsys.readouterr().out.splitlines()
    assert call.startswith("get_temperature({'city': 'Cairo'})")
    assert "31" in answer


def test_limits_reach_the_engine(model, smol_tokenizer, monkeypatch):
    with pytest.raises(ConstraintError, match="limit on work"):
        ConstraintProcessor(Person, smol_tokenizer, limits=NO_WORK)
    seen = limits_used(monkeypatch)
    assert generate(model, smol_tokenizer, "Hi", Choice(["yes"]), limits=ROOMY) == "yes"
    assert seen == {ROOMY}


def test_requests_for_several_answers_are_refused(model, smol_tokenizer):
    with pytest.raises(ValueError, match="num_return_sequences"):
        generate(model, smol_tokenizer, "one", Person, do_sample=True, num_return_sequences=2)
