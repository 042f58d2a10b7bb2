"""What makes a new process quick must change no result."""

import re
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer.engine.regular.charsets import END, CharSet
from enforcer.engine.regular.unicode import ecma_class, python_class
from enforcer.engine.vocabulary.decoders import Decoder, byte_level_bytes
from enforcer.engine.vocabulary.trie import Trie

BYTES = [bytes([byte]) for byte in range(256)]
PIECES = st.sampled_from(
    [b"a", b" ", b'"', b"\\", b"\n", b"?", b"\xc3", b"\xa9", b"\xe2\x82", b"\xed\xa0", b"\xc0", b"\xff"]
)
TOKENS = st.lists(st.lists(PIECES, max_size=4).map(b"".join), max_size=12)


def test_a_schema_needs_no_grammar_engine_and_no_library_but_numpy():
    program = """
import sys, enforcer
vocabulary = enforcer.Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])
enforcer.compile({"$defs": {"a": {"pattern": r"^\\d\\s$"}}, "items": {"$ref": "#/$defs/a"}}, vocabulary)
slow = {"enforcer.languages.grammar.engine", "lark", "regex", "jinja2", "referencing", "numpy.ma"}
print(sorted(slow & set(sys.modules)), enforcer.ToolCalls.__name__, set(enforcer.__all__) - set(dir(enforcer)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] ToolCalls set()\n"


@pytest.mark.parametrize("letter", "dsw")
def test_a_class_has_no_member_past_the_part_of_unicode_that_is_searched(letter):
    every = "".join(map(chr, range(END)))
    assert python_class(letter, False) == CharSet.of(re.findall("\\" + letter, every))
    if letter == "s":
        spaces = [character for character in every if unicodedata.category(character) == "Zs"]
        assert ecma_class("s") == CharSet.of([*spaces, *"\t\n\v\f\r\ufeff\u2028\u2029"])


def is_text(token):
    return token.decode(errors="ignore").encode() == token


@given(TOKENS, st.booleans())
def test_tokens_are_sorted_in_bulk_as_they_would_be_one_by_one(tokens, has_every_byte):
    tokens = [*tokens, *BYTES * has_every_byte]
    index = enforcer.Vocabulary([*tokens, None], eos_token_ids=[len(tokens)])._index
    splits = set(BYTES[0x80:0xC0]) <= set(tokens)
    kept = [one * (not re.search(b"[\xc0\xc1\xf5-\xff]", one) if splits else is_text(one)) for one in tokens]
    assert list(index.texts[:-1]) == kept
    assert list(index.is_ordinary[:-1]) == [
        is_text(one) and bool(re.fullmatch(rb'[^\0-\x1f"\\]+', one)) for one in kept
    ]
    assert index.has_backslash == any(b"\\" in one for one in kept)


@given(st.lists(st.text("aĠĊé¡ \n\u0143\u0144世😀", max_size=4)))
def test_pieces_are_decoded_in_bulk_as_they_would_be_one_by_one(pieces):
    assert Decoder((), byte_level_bytes, False, None).decode(pieces) == list(map(byte_level_bytes, pieces))


@given(TOKENS, st.lists(PIECES, max_size=5).map(b"".join))
def test_a_trie_finds_each_token_that_a_text_opens_with(tokens, text):
    expected = [(len(token), number) for number, token in enumerate(tokens) if token and text.startswith(token)]
    assert sorted(Trie.of(tokens).along(text)) == sorted(expected)


@pytest.mark.parametrize("singles", [BYTES, [b"1", b"2"]], ids=["any text", "no JSON"])
def test_priming_changes_no_mask_and_no_limit(singles, monkeypatch):
    tokens = [*singles, *(b"%d" % number for number in range(10, 20_010)), None]

    def first_mask():
        vocabulary = enforcer.Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])
        primed, row = vocabulary._store.nbytes, np.empty(vocabulary.mask_words, np.int32)
        constraint = {"type": "integer"} if singles is BYTES else enforcer.Regex("1+")
        enforcer.compile(constraint, vocabulary, limits=enforcer.Limits(memory=1 << 20)).matcher().fill_mask(row)
        return primed > 0, row.tolist(), vocabulary._store.limit

    was_primed, *with_priming = first_mask()
    monkeypatch.setattr("enforcer.constraints.vocabulary._WORTH_PRIMING", 1 << 30)
    assert was_primed
    assert first_mask() == (False, *with_priming)
