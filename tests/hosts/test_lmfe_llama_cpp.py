"""Programs written for lm-format-enforcer, on real llama.cpp."""

import subprocess
import sys
from pathlib import Path

import gguf_models
import pytest
from llama_cpp import Llama, LogitsProcessorList
from lmformatenforcer import JsonSchemaParser, RegexParser, StringParser
from pydantic import BaseModel

from enforcer import ConstraintError
from enforcer_lmfe import build_llamacpp_logits_processor, build_token_enforcer_tokenizer_data
from lmfe_words import Words

# An exception that the host swallows shows up as this warning.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

ROOT = Path(__file__).parents[2]
PROMPT = "The capital of France is"


class Person(BaseModel):
    name: str
    age: int


def load(path):
    return Llama(str(path), n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)


@pytest.fixture(scope="module")
def llm():
    return load(gguf_models.smollm2())


def complete(llm, processor, prompt=PROMPT, **options):
    options = {"max_tokens": 20, "temperature": 0, "logits_processor": LogitsProcessorList([processor])} | options
    response = llm(prompt, **options)
    return "".join(chunk["choices"][0]["text"] for chunk in (response if options.get("stream") else [response]))


def test_json_in_a_chat(llm):
    data = build_token_enforcer_tokenizer_data(llm)
    processors = LogitsProcessorList(
        [build_llamacpp_logits_processor(data, JsonSchemaParser(Person.model_json_schema()))]
    )
    messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
    response = llm.create_chat_completion(messages, logits_processor=processors, max_tokens=40, temperature=0)
    assert Person.model_validate_json(response["choices"][0]["message"]["content"]) == Person(name="Ada", age=36)


@pytest.mark.parametrize("parser", [RegexParser(" é(🦜|🦩)"), Words(" é🦜", " é🦩")], ids=["regex", "custom"])
def test_split_characters_and_reuse(llm, parser):
    processor = build_llamacpp_logits_processor(llm, parser)
    for stream in (False, True):
        assert complete(llm, processor, stream=stream) in (" é🦜", " é🦩")


@pytest.mark.parametrize("prompt", ["Say", ""])
def test_a_custom_parser_and_sentencepieces_first_space(prompt):
    tiny = load(gguf_models.tiny_mistral())
    processor = build_llamacpp_logits_processor(tiny, Words("yes", "no"))
    assert {complete(tiny, processor, prompt, temperature=9, seed=seed) for seed in range(8)} <= {"yes", "no"}


def test_a_custom_parsers_exception_reaches_the_caller(llm):
    class Broken(Words):
        def add_character(self, new_character):
            raise KeyError("a bug")

    with pytest.raises(KeyError, match="a bug"):
        complete(llm, build_llamacpp_logits_processor(llm, Broken("a")))


def test_the_budget(llm):
    processor = build_llamacpp_logits_processor(llm, JsonSchemaParser(Person.model_json_schema()), max_tokens=12)
    assert isinstance(Person.model_validate_json(complete(llm, processor)), Person)
    assert processor.answer().overrides
    with pytest.raises(ConstraintError, match="custom"):
        build_llamacpp_logits_processor(llm, Words("a"), max_tokens=12)


def test_the_analyzer(llm):
    processor = build_llamacpp_logits_processor(llm, StringParser(" Rome"), analyze=True)
    assert complete(llm, processor) == " Rome"
    report = processor.analyzer.generate_report_dict(llm.eval_tokens)
    assert ("".join(report["generated_token"]), report["leading_token"][0]) == (" Rome", " Paris")
    assert 0 < report["generated_score"][0] < report["leading_score"][0] < 1
    with pytest.raises(ValueError, match="latest call"):
        processor.analyzer.generate_report_dict(llm.tokenize(b"Another prompt, of more tokens than the first"))


def test_the_example_runs_without_torch_or_transformers():
    code = (
        f"import runpy, sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'integrations')]!r}\n"
        "sys.modules['torch'] = sys.modules['transformers'] = None\n"
        f"runpy.run_path({str(ROOT / 'examples' / 'lmfe_llama_cpp.py')!r})"
    )
    command = [sys.executable, "-c", code, str(gguf_models.smollm2())]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "Lisbon\n"
