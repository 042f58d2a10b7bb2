"""Holds what we read from a tokenizer.json's library against that library's decoder."""

import json

import real_tokenizers
from enforcer.engine.vocabulary.tokenizers import read_tokenizer

ADDED = ["<think>", "two words", "caféx", "日本 é", "Ġzork", "▁zork", "ﬁzz", "Ġthe"]  # the last is in the models too


def saved(name):
    """A real tokenizer.json. fastokens loads none that has the pre-tokenizer of SentencePiece, which only encodes."""
    settings = json.loads((real_tokenizers.CACHE / name / "tokenizer.json").read_bytes())
    if name == "mistral":
        settings["pre_tokenizer"] = None
    return json.dumps(settings)


def check_against_decoder(tokenizer, decode, specials):
    """Each token that is not special is text, and decodes to its bytes both first and later."""
    contents = read_tokenizer(tokenizer)
    assert set(specials) <= contents.special_tokens.keys()
    texts = {token: text for token, text in enumerate(contents.tokens) if text is not None}
    assert len(texts) + len(contents.special_tokens) == len(contents.tokens)
    doubled = ((text * 2).removeprefix(b" ") if contents.dummy_prefix else text * 2 for text in texts.values())
    pairs = zip(texts, doubled, strict=True)
    assert [token for token, data in pairs if data.decode(errors="replace") != decode([token, token])] == []
    return contents


def check_against_ranks(contents, name):
    """A decoder hides the bytes of a split character, and the maker's file does not."""
    ranks = real_tokenizers.ranks(name)
    assert contents.tokens[: len(ranks)] == sorted(ranks, key=ranks.get)
