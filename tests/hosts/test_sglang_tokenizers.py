"""The back end on SGLang's own wrappers of tiktoken and SentencePiece."""

import pytest
import torch
from sglang.srt.constrained.base_grammar_backend import create_grammar_backend
from sglang.srt.hf_transformers.tokenizer import get_tokenizer
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.grammar_mask import build_grammar_mask
from sglang.srt.tokenizer.ergo_tokenizer import ErgoTokenizer
from transformers import ByT5Tokenizer
from wrapped_tokenizers import check_against_decode, save_ergo, save_sglang_tiktoken

import enforcer


def backend_for(tokenizer):
    load_plugins()
    with get_context().override_server_args(grammar_backend="enforcer"):
        return create_grammar_backend(None, tokenizer, tokenizer.vocab_size, None)


@pytest.mark.parametrize(
    ("load", "count"),
    [
        (lambda folder: get_tokenizer(save_sglang_tiktoken(folder)), 151643),
        (lambda folder: ErgoTokenizer(f"{save_ergo(folder)}/tokenizer.model"), 32000),
    ],
    ids=["tiktoken", "ergo"],
)
def test_a_wrapper_is_read_exactly_and_served(tmp_path, load, count):
    tokenizer = load(tmp_path)
    backend = backend_for(tokenizer)
    check_against_decode(backend._vocabulary, tokenizer, count)

    grammar, tokens = backend.dispatch_regex("🫠 [x]{3}é"), []
    while tokenizer.eos_token_id not in tokens:
        logits = torch.zeros(1, tokenizer.vocab_size)
        build_grammar_mask([grammar], vocab_size=tokenizer.vocab_size, device="cpu").apply(logits)
        tokens.append(int(logits.argmax()))
        grammar.accept_token(tokens[-1])
    assert tokenizer.decode(tokens[:-1]) == "🫠 xxxé"


def test_a_tokenizer_that_cannot_be_read_stops_start_up():
    tokenizer = ByT5Tokenizer()
    tokenizer.additional_stop_token_ids = None
    with pytest.raises(enforcer.VocabularyError, match="cannot read a ByT5Tokenizer"):
        backend_for(tokenizer)
