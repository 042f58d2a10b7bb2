"""tokenizers 1.0, held against its own decoder on real vocabularies."""

import pytest
from backend_support import ADDED, check_against_decoder, check_against_ranks, saved
from tokenizers import Tokenizer, decoders, models

import enforcer


@pytest.mark.parametrize(("name", "end"), [("qwen", "<|im_end|>"), ("tekken", "</s>"), ("mistral", "</s>")])
def test_bytes_are_what_it_decodes(name, end):
    tokenizer = Tokenizer.from_str(saved(name))
    tokenizer.add_tokens(ADDED)
    compiled = tokenizer.compile()
    contents = check_against_decoder(compiled, compiled.decode, [end])
    assert contents.dummy_prefix is (name == "mistral")
    if name == "qwen":
        check_against_ranks(contents, name)


def small():
    tokenizer = Tokenizer(models.Unigram([("▁a", -1.0), ("<unk>", 0.0), ("b", -1.0)], unk_id=1))
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def read(tokenizer):
    return enforcer.Vocabulary.from_tokenizer(tokenizer, eos_token_ids=2)


def test_an_editable_tokenizer_is_read_again_once_it_has_changed():
    tokenizer = small()
    assert read(tokenizer) is read(tokenizer)
    tokenizer.add_tokens(["<think>"])
    assert list(map(read(tokenizer).token_bytes, range(4))) == [b" a", None, None, b"<think>"]


def test_the_last_few_compiled_tokenizers_are_cached_without_weak_references():
    compiled = small().compile()
    first = read(compiled)
    assert read(compiled) is first
    for count in range(1, 9):  # each is dropped at once, so the next could have its id
        other = small()
        other.add_tokens([f"<{index}>" for index in range(count)])
        assert len(read(other.compile())) == 3 + count
    assert read(compiled) is not first


def test_a_byte_level_model_overrules_its_decoder():
    tokenizer = Tokenizer.from_str(saved("qwen"))
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", 1, 0)])
    check_against_decoder(tokenizer, tokenizer.compile().decode, [])


def test_wordpiece_is_refused():
    with pytest.raises(enforcer.VocabularyError, match="WordPiece"):
        read(Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##b": 2})))
