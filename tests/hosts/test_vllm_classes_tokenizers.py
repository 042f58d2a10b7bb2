"""The plugin on vLLM's own tokenizers, and on one that it cannot read."""

import pytest
from transformers import ByT5Tokenizer
from vllm.tokenizers import get_tokenizer
from vllm.tokenizers.kimi_audio import KimiAudioTokenizer
from vllm.v1.structured_output import StructuredOutputManager
from vllm_host import Host, plugged_config
from wrapped_tokenizers import check_against_decode, save_ergo, save_kimi_audio

import enforcer
import real_tokenizers
from enforcer_vllm._settings import BACKEND


def test_the_wrapper_of_tiktoken_has_the_bytes_that_it_decodes(tmp_path):
    tokenizer = KimiAudioTokenizer.from_pretrained(save_kimi_audio(tmp_path))
    vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
    check_against_decode(vocabulary, tokenizer, 151643)
    assert vocabulary.eos_token_ids == (tokenizer.eos_token_id,)
    assert set(tokenizer.all_special_ids) <= set(vocabulary.special_tokens.values())


def test_the_wrapper_of_mistral_common_gives_a_tool_style(tmp_path):
    (tmp_path / "tekken.json").write_bytes(real_tokenizers.makers_file("tekken").read_bytes())
    tokenizer = get_tokenizer(str(tmp_path), tokenizer_mode="mistral")
    assert enforcer.ToolStyle.from_tokenizer(tokenizer).start == "[TOOL_CALLS]"


def test_the_wrapper_of_sentencepiece_gives_users_the_constrained_text(tmp_path):
    pytest.importorskip("vllm.tokenizers.ergo")
    host = Host(tokenizer=save_ergo(tmp_path), tokenizer_mode="ergo")
    check_against_decode(enforcer.Vocabulary.from_tokenizer(host.tokenizer), host.tokenizer, 32000)
    assert host.backend({"choice": ["yes"]}) == BACKEND
    word, control = host.tokenizer.convert_tokens_to_ids(["▁the", "<ctrl0>"])
    for prompt in ([word], [word, control], [control]):
        for skips in (True, False):
            for text in ("yes", " yes"):
                admitted = host.admit({"choice": [text]}, prompt, skip_special_tokens=skips)
                assert {host.write(admitted, seed) for seed in range(8)} == {text}, (prompt, skips)


def test_a_tokenizer_that_cannot_be_read_stops_start_up(tmp_path):
    ByT5Tokenizer().save_pretrained(tmp_path)
    config = plugged_config(tokenizer=str(tmp_path))
    with pytest.raises(enforcer.VocabularyError, match=r"can serve no request.*ByT5Tokenizer.*Unset ENFORCER_VLLM"):
        StructuredOutputManager(config)
