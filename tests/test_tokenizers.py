"""Token bytes, checked against the makers' rank files and against what the real encoders and decoders do."""

import base64
import functools
import json

import pytest
import sentencepiece
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, decoders, models
from transformers import ByT5Tokenizer, MistralCommonBackend, TokenizersBackend
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

import real_tokenizers
from enforcer.engine.errors import VocabularyError
from enforcer.engine.vocabulary.tokenizers import read_tokenizer

SPECIALS = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
LLAMA_STEPS = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]


def mistral_model_path():
    return str(real_tokenizers.makers_file("mistral"))


def mistral_common(path):
    pytest.importorskip("mistral_common")
    return MistralCommonBackend(path)


def gemma_style():
    """Mistral's pieces with Gemma's pipeline, which has no dummy prefix."""
    tokenizer = real_tokenizers.mistral()
    tokenizer.backend_tokenizer.pre_tokenizer.prepend_scheme = "never"
    tokenizer.backend_tokenizer.decoder = decoders.Sequence(LLAMA_STEPS[:-1])
    return tokenizer


LOADERS = {
    "gpt2": lambda: real_tokenizers.from_hub("openai-community/gpt2"),
    "smol": lambda: real_tokenizers.from_hub("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "t5": lambda: real_tokenizers.from_hub("google-t5/t5-small"),
    "llama3": real_tokenizers.llama3,
    "qwen": real_tokenizers.qwen,
    "tekken": real_tokenizers.tekken,
    "mistral": real_tokenizers.mistral,
    "gemma_style": gemma_style,
    "tekken_common": lambda: mistral_common(real_tokenizers.makers_file("tekken")),
    "mistral_common": lambda: mistral_common(mistral_model_path()),
    "mistral_sentencepiece": lambda: SentencePieceBackend(vocab_file=mistral_model_path(), **SPECIALS),
}


@pytest.fixture(scope="module")
def load():
    """A tokenizer and its contents by name, kept only while this module runs."""

    @functools.cache
    def loaded(name):
        tokenizer = LOADERS[name]()
        return tokenizer, read_tokenizer(tokenizer)

    yield loaded
    loaded.cache_clear()


def spell(contents, ids):
    data = b"".join(contents.tokens[token_id] for token_id in ids)
    return data.removeprefix(b" ") if contents.dummy_prefix else data


def small(pieces, decoder, **options):
    tokenizer = Tokenizer(models.BPE({piece: token_id for token_id, piece in enumerate(pieces)}, [], **options))
    tokenizer.decoder = decoders.Sequence(decoder) if isinstance(decoder, list) else decoder
    return tokenizer


@pytest.mark.parametrize(("name", "others"), [("llama3", [None] * 256), ("qwen", [None] * 3)])
def test_bytes_equal_the_makers_rank_file(load, name, others):
    lines = [line.split() for line in real_tokenizers.makers_file(name).read_bytes().splitlines()]
    ranked = [base64.b64decode(token) for token, _ in sorted(lines, key=lambda line: int(line[1]))]
    assert load(name)[1].tokens[: len(ranked) + len(others)] == ranked + others


@pytest.mark.parametrize("name", ["tekken", "tekken_common"])
def test_bytes_equal_the_tekken_file(load, name):
    ranks = json.loads(real_tokenizers.makers_file("tekken").read_bytes())["vocab"][: 131072 - 1000]
    assert load(name)[1].tokens == [None] * 1000 + [base64.b64decode(entry["token_bytes"]) for entry in ranks]


@pytest.mark.parametrize("name", ["mistral", "mistral_common", "mistral_sentencepiece"])
def test_bytes_equal_what_sentencepiece_decodes(load, name):
    model = sentencepiece.SentencePieceProcessor(model_file=mistral_model_path())
    contents = load(name)[1]
    byte_tokens = [bytes([byte]) for byte in range(256)]
    if name != "mistral":
        # These keep <0x20> at the start, where they drop the space of any other token.
        assert model.decode([3 + 0x20]) == " "
        byte_tokens[0x20] = None
    assert contents.tokens[:259] == [None] * 3 + byte_tokens
    anchor = model.piece_to_id("a")
    assert contents.tokens[259:] == [model.decode([anchor, i])[1:].encode() for i in range(259, 32000)]
    assert [spell(contents, [i]).decode() for i in range(259, 32000)] == [model.decode([i]) for i in range(259, 32000)]


@pytest.mark.parametrize("name", [name for name in LOADERS if name not in ("t5", "smol")])
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="▁")))
@example(text='a ,"b" .\n\n  \t\x00\ufffd 🫠日本語 ')
def test_encoded_text_is_spelled_back(load, name, text):
    tokenizer, contents = load(name)
    # After a letter, since encoders differ on whether a leading space doubles as the dummy prefix.
    text = "x" + text
    assert spell(contents, tokenizer.encode(text, add_special_tokens=False)) == text.encode()


@pytest.mark.parametrize("name", ["gpt2", "smol", "t5", "mistral", "gemma_style"])
def test_every_token_decodes_to_its_bytes_both_first_and_later(load, name):
    tokenizer, contents = load(name)
    assert len(contents.tokens) == len(tokenizer)
    assert {i for i, token in enumerate(contents.tokens) if token is None} == set(contents.special_tokens.values())
    pairs = [[token_id, token_id] for token_id, token in enumerate(contents.tokens) if token is not None]
    decoded = tokenizer.backend_tokenizer.decode_batch(pairs)
    assert [spell(contents, pair).decode(errors="replace") for pair in pairs] == decoded


@pytest.mark.parametrize(
    ("name", "eos", "eos_id", "dummy_prefix"),
    [
        ("gpt2", "<|endoftext|>", 50256, False),
        ("smol", "<|im_end|>", 2, False),
        ("t5", "</s>", 1, True),
        ("llama3", "<|eot_id|>", 128009, False),
        ("qwen", "<|im_end|>", 151645, False),
        ("tekken", "</s>", 2, False),
        ("tekken_common", "</s>", 2, False),
        ("mistral", "</s>", 2, True),
        ("mistral_common", "</s>", 2, True),
        ("mistral_sentencepiece", "</s>", 2, True),
        ("gemma_style", "</s>", 2, False),
    ],
)
def test_end_token_and_dummy_prefix(load, name, eos, eos_id, dummy_prefix):
    contents = load(name)[1]
    assert contents.eos_token_ids == (eos_id,)
    assert contents.special_tokens[eos] == eos_id
    assert contents.tokens[eos_id] is None
    assert contents.dummy_prefix is dummy_prefix


def test_a_bare_tokenizer_has_the_same_tokens_and_no_end_token(load):
    tokenizer, contents = load("smol")
    bare = read_tokenizer(tokenizer.backend_tokenizer)
    assert (bare.tokens, bare.special_tokens, bare.eos_token_ids) == (contents.tokens, contents.special_tokens, ())


@pytest.mark.parametrize("name", ["gpt2", "mistral", "t5", "mistral_sentencepiece"])
def test_added_tokens_are_what_the_decoder_makes_of_them(name):
    tokenizer = LOADERS[name]()
    start = len(tokenizer)
    tokenizer.add_tokens(["<think>", "two words", "caféx", "日本 é", "Ġzork", "▁zork", "ﬁzz"])
    tokenizer.add_tokens(["<|secret|>"], special_tokens=True)
    contents = read_tokenizer(tokenizer)
    assert contents.tokens[start] == b"<think>"
    assert contents.tokens[-1] is None
    assert contents.special_tokens["<|secret|>"] == start + 7
    added = set(range(start, start + 7))
    if name == "t5":
        # Its normaliser makes "▁zork" start with a real space, which is kept where a mark would be dropped.
        assert tokenizer.decode([start + 5]) == " zork"
        assert contents.tokens[start + 5] is None
        added.remove(start + 5)
    for token_id in added:
        assert spell(contents, [token_id] * 2).decode(errors="replace") == tokenizer.decode([token_id] * 2)


def test_a_sentencepiece_wrapper_that_decodes_in_its_own_way_is_refused():
    class Shouting(SentencePieceBackend):
        def convert_tokens_to_string(self, tokens):
            return super().convert_tokens_to_string(tokens).upper()

    with pytest.raises(VocabularyError, match="decodes the pieces"):
        read_tokenizer(Shouting(vocab_file=mistral_model_path(), **SPECIALS))


def test_an_ordinary_token_used_for_padding_stays_text():
    tokenizer = TokenizersBackend(tokenizer_object=small(["!", "a"], decoders.ByteLevel()))
    tokenizer.pad_token = "!"
    assert read_tokenizer(tokenizer).tokens == [b"!", b"a"]


def test_holes_and_the_unknown_token_are_not_text():
    tokenizer = Tokenizer(models.BPE({"a": 0, "?": 1, "b": 5}, [], unk_token="?"))
    tokenizer.decoder = decoders.ByteLevel()
    assert read_tokenizer(tokenizer).tokens == [b"a", None, None, None, None, b"b"]


def test_the_unknown_token_of_unigram_is_not_text():
    tokenizer = Tokenizer(models.Unigram([("▁a", -1.0), ("<unk>", 0.0)], unk_id=1))
    tokenizer.decoder = decoders.Metaspace()
    assert read_tokenizer(tokenizer).tokens == [b" a", None]


@pytest.mark.parametrize(
    ("steps", "left_out"),
    [
        (LLAMA_STEPS, []),
        ([decoders.Sequence(LLAMA_STEPS[:2]), decoders.Sequence(LLAMA_STEPS[2:])], []),
        ([decoders.ByteLevel(), decoders.Strip(" ", 1, 0)], []),
        ([decoders.Metaspace(prepend_scheme="never")], []),
        # Metaspace erases every mark in the first token, and no real space.
        ([decoders.Metaspace()], ["▁▁", "a▁b", " c"]),
        ([decoders.Metaspace(), decoders.ByteFallback(), decoders.Fuse()], ["▁▁", "a▁b", " c", "<0x20>"]),
    ],
)
def test_decoder_chains_agree_with_the_library_on_every_pair(steps, left_out):
    pieces = ["a", "▁", "▁a", "▁▁", "a▁b", " c", "Ġd", "<0x20>", "<0x4a>", "<0xZZ>"]
    tokenizer = small(pieces, steps)
    contents = read_tokenizer(tokenizer)
    assert [piece for piece, token in zip(pieces, contents.tokens, strict=True) if token is None] == left_out
    ids = [token_id for token_id, token in enumerate(contents.tokens) if token is not None]
    pairs = [[first, second] for first in ids for second in ids]
    assert [spell(contents, pair).decode() for pair in pairs] == tokenizer.decode_batch(pairs)


class Reversing:
    def decode_chain(self, pieces):
        return pieces[::-1]


@pytest.mark.parametrize(
    ("tokenizer", "reason"),
    [
        (Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##b": 2})), "WordPiece"),
        (small(["a</w>"], decoders.ByteLevel(), end_of_word_suffix="</w>"), "end-of-word suffix"),
        (small(["##a"], decoders.ByteLevel(), continuing_subword_prefix="##"), "inside of words"),
        (small(["a"], None), "no decoder"),
        (small(["a"], decoders.Decoder.custom(Reversing())), "custom decoder"),
        (small(["a"], decoders.CTC()), "CTC step"),
        (small(["a"], decoders.BPEDecoder()), "BPEDecoder step"),
        (small(["a"], decoders.Replace(Regex("a+"), "b")), "Replace step"),
        (small(["a"], [decoders.Fuse(), decoders.Replace("aa", "b")]), "Replace step"),
        (small(["a"], decoders.Strip(" ", 1, 0)), "Strip step"),
        (small(["a"], [decoders.Fuse(), decoders.Strip(" ", 0, 1)]), "Strip step"),
        (ByT5Tokenizer(), "ByT5Tokenizer"),
        ("openai-community/gpt2", "a str as a tokenizer"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused_with_the_reason(tokenizer, reason):
    with pytest.raises(VocabularyError, match=reason):
        read_tokenizer(tokenizer)
