"""The server over llama.cpp, in an environment that has no torch."""

import gguf_models
import llama_cpp
import openai
import pytest

from chat_formats import FORMATS
from enforcer import ToolStyle
from enforcer_llama_cpp._model import LlamaModel
from server_cases import CAPITAL, ServerCases
from server_support import served, uses_completions

pytestmark = uses_completions


class TestLlamaCpp(ServerCases):
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls):
        with served(gguf_models.smollm2(), max_context=512) as client:
            yield client


def test_a_sentencepiece_gguf_without_a_chat_template():
    path = str(gguf_models.tiny_mistral())
    with served(path, api_key="key") as client:
        options = {"model": path, "max_tokens": 1, "logit_bias": {"22557": 100}}  # ▁Hello
        assert client.completions.create(prompt="Say", **options).choices[0].text == " Hello"
        assert client.completions.create(prompt="", **options).choices[0].text == "Hello"
        with pytest.raises(openai.BadRequestError, match="no chat template"):
            client.chat.completions.create(messages=CAPITAL, **options)


def test_a_ggufs_template_for_tools_is_used_with_tools():
    llm = llama_cpp.Llama(str(gguf_models.smollm2()), n_ctx=64, verbose=False)
    llm.metadata["tokenizer.chat_template.tool_use"] = FORMATS["python calls"].template
    template = LlamaModel(llm, {})
    assert ToolStyle.from_tokenizer(template.vocabulary).start == "<acts>"
    assert template.render(CAPITAL, tools=[{"name": "a"}]).startswith("<|system|>")
    assert template.render(CAPITAL).startswith("<|im_start|>")
