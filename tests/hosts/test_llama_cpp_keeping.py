"""Calls in which llama-cpp-python would leave a processor out."""

import gguf_models
import pytest
from llama_cpp import LogitsProcessorList
from lmformatenforcer import RegexParser
from test_llama_cpp import either_call, either_way, load, run, token_of

from enforcer import Choice
from enforcer_llama_cpp import ConstraintProcessor, read_vocabulary
from enforcer_lmfe import build_llamacpp_logits_processor

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def llm():
    return load(gguf_models.tiny_mistral())


@pytest.fixture(params=["ours", "lm-format-enforcer's"])
def processor(llm, request):
    if request.param == "ours":
        return ConstraintProcessor(Choice(["yes", "no"]), llm)
    return build_llamacpp_logits_processor(llm, RegexParser("yes|no"))


@either_way
@either_call
def test_a_bias_applies_under_the_constraint(llm, processor, prompt, stream):
    for word in ("yes", "no"):
        bias = {str(token_of(llm, word.encode())): 100, token_of(llm, b"cat"): 200}
        assert run(llm, prompt, processor, stream=stream, logit_bias=bias) == word
    assert run(llm, prompt, processor, stream=stream, logit_bias={}) in ("yes", "no")
    with pytest.raises(ValueError, match="outside the vocabulary"):
        run(llm, prompt, processor, stream=stream, logit_bias={llm.n_vocab(): 1})


def test_a_bias_leaves_the_callers_list_alone_and_works_without_one(llm, processor):
    processors, bias = LogitsProcessorList([lambda *step: processor(*step)]), {token_of(llm, b"cat"): 200}
    assert run(llm, "a", logits_processor=processors, logit_bias=bias) in ("yes", "no")
    assert len(processors) == 1
    for none in (None, LogitsProcessorList()):
        assert run(llm, "a", logits_processor=none, logit_bias=bias, max_tokens=1) == "cat"


@either_way
def test_another_processors_exception_is_raised(llm, processor, stream):
    def failing(ids, scores):
        raise KeyError("mine")

    for processors in ([failing, processor], [processor, failing], [failing, LogitsProcessorList([processor])]):
        with pytest.raises(KeyError, match="mine"):
            run(llm, "a", *processors, stream=stream)
    assert run(llm, "a", processor, stream=stream) in ("yes", "no")


def test_a_loop_over_sample_is_constrained_after_a_completion(llm, processor):
    run(llm, "a", max_tokens=1)
    llm.reset()
    llm.eval(llm.tokenize(b"a"))
    text = b""
    while (token := llm.sample(temp=0, logits_processor=LogitsProcessorList([processor]))) != llm.token_eos():
        text += read_vocabulary(llm).token_bytes(token)
        assert len(text) <= 3
        llm.eval([token])
    assert text in (b"yes", b"no")
