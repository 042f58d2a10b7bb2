"""`classify` on a GGUF, against one plain pass for each label."""

import gc
import weakref

import gguf_models
import llama_cpp
import pytest

from enforcer_llama_cpp import classify
from label_oracle import LABELS, plain_chances

TEXT = "I lost my {card} abroad."


def load(path, **options):
    return llama_cpp.Llama(str(path), n_ctx=128, n_threads=1, n_threads_batch=1, verbose=False, **options)


@pytest.mark.parametrize("path", [gguf_models.tiny_mistral, gguf_models.tiny_mamba])
def test_the_chances_are_those_of_plain_passes(path):
    plain = load(path(), logits_all=True)

    def logits_of(ids):
        plain.reset()
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(plain.ctx), True)
        plain.eval(ids)
        return plain.scores[: len(ids)]

    expected = plain_chances(logits_of, lambda text: plain.tokenize(text.encode()), TEXT)
    for llm in (load(path()), load(path(), n_batch=1), plain):
        assert classify(llm, ["Another", TEXT], LABELS)[1] == pytest.approx(expected, rel=0.02)
        assert classify(llm, TEXT, LABELS) == pytest.approx(expected, rel=0.02)


def test_completions_and_classifying_share_a_model():
    llm = load(gguf_models.tiny_mistral())

    def complete():
        return llm.create_completion("Text: a", max_tokens=5, temperature=0)["choices"]

    completion, chances = complete(), classify(llm, TEXT, LABELS)
    assert complete() == completion
    assert classify(llm, TEXT, LABELS) == pytest.approx(chances, rel=0.02)


def test_the_name_of_a_special_token_stays_text():
    llm = load(gguf_models.tiny_mistral())
    classify(llm, "a </s> b", ["</s> c", "d"])
    assert llm.token_eos() not in llm.input_ids[: llm.n_tokens]
    assert b"a </s> b" in llm.detokenize(llm.input_ids[: llm.n_tokens].tolist())


def test_nothing_keeps_the_model_alive():
    llm = load(gguf_models.tiny_mistral())
    classify(llm, TEXT, LABELS)
    alive = weakref.ref(llm)
    del llm
    gc.collect()
    assert alive() is None


def test_refusals():
    with pytest.raises(ValueError, match="the context holds 128"):
        classify(load(gguf_models.tiny_mistral()), "x " * 128, LABELS)
    with pytest.raises(ValueError, match="embedding=True"):
        classify(load(gguf_models.tiny_mistral(), embedding=True), TEXT, LABELS)
