"""The text that reaches a client: four faults reported against other servers, and a whole-text oracle."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import enforcer
from enforcer import Piece, TextStream
from support import BYTES, SINGLE_BYTES, SMALL, vocabulary_of, walk

MARKERS = {"think": ("<think>", "</think>"), "gemma4": ("<|channel>thought", "<channel|>")}
NAMES = ["<think>", "</think>", "<|channel>", "<channel|>", "[TOOL_CALLS]", "<|python_tag|>", "<call>", "</call>"]
SPECIAL = enforcer.Vocabulary(
    [*SINGLE_BYTES, *[None] * (len(NAMES) + 1)],
    eos_token_ids=[256 + len(NAMES)],
    special_tokens={name: 256 + index for index, name in enumerate(NAMES)},
)
TOOLS = [{"name": "wait", "parameters": {"properties": {"minutes": {"type": "integer"}}}}]


def run(vocabulary, tokens, **options):
    stream = TextStream(vocabulary, **options)
    return [piece for token in tokens for piece in stream.push(token)] + stream.finish()


def run_parts(parts, dummy_prefix=False, **options):
    """With a vocabulary made for the purpose, in which each part is one token."""
    parts = [part.encode() if isinstance(part, str) else part for part in parts]
    return run(vocabulary_of(parts, dummy_prefix=dummy_prefix), range(len(parts)), **options)


def special_tokens(text):
    parts = re.split(f"({'|'.join(map(re.escape, NAMES))})", text)
    return [token for part in parts for token in ([256 + NAMES.index(part)] if part in NAMES else part.encode())]


def joined(pieces):
    channels = ("reasoning", "content", "tool_call")
    return tuple("".join(piece.text for piece in pieces if piece.channel == channel) for channel in channels)


@pytest.fixture(params=["llama3", "mistral"])
def real(request):
    """A vocabulary, and its tokenizer's way to split a text."""
    tokenizer = request.getfixturevalue(f"{request.param}_tokenizer")
    return request.getfixturevalue(request.param), lambda text: tokenizer.encode(text, add_special_tokens=False)


def test_a_reply_has_no_dummy_prefix_space(real):
    vocabulary, encode = real
    assert run(vocabulary, encode("Hello")) == [Piece("content", "Hello", (0,))]


def test_a_completion_keeps_its_real_space(mistral_tokenizer):
    vocabulary = enforcer.Vocabulary.from_tokenizer(mistral_tokenizer, dummy_prefix=False)
    assert run(vocabulary, mistral_tokenizer.convert_tokens_to_ids(["▁Hello"])) == [Piece("content", " Hello", (0,))]


def test_only_one_space_is_a_dummy_even_after_a_silent_token(mistral, mistral_tokenizer):
    tokens = mistral_tokenizer.convert_tokens_to_ids(["<s>", "▁", "▁Hello", "</s>"])
    assert run(mistral, tokens) == [Piece("content", " Hello", (2,))]


@pytest.mark.parametrize("text", ["The Caucasus", "The Caucas", "an assistan", "𓀀 é 🦊 \ufffd as"])
def test_nothing_is_sent_twice_or_lost(real, text):
    vocabulary, encode = real
    assert joined(run(vocabulary, encode(text), stop=["assistant"])) == ("", text, "")


def test_a_token_that_may_begin_a_stop_string_is_held_whole(llama3, llama3_tokenizer):
    first, second = llama3_tokenizer.encode(" Caucasus", add_special_tokens=False)
    stream = TextStream(llama3, stop="assistant")
    assert stream.push(first) == []
    assert stream.push(second) == [Piece("content", " Caucasus", (0, 1))]


def test_a_stop_string_ends_the_answer_and_not_the_reasoning(real):
    vocabulary, encode = real
    stream = TextStream(vocabulary, stop=["assistant"], reasoning="think")
    pieces = [p for token in encode("<think>an assistant</think>My assistant is here") for p in stream.push(token)]
    assert stream.stopped
    assert joined(pieces) == ("an assistant", "My ", "")
    assert stream.finish() == []


def test_a_partial_character_waits_for_its_last_byte():
    stream = TextStream(BYTES)
    assert [stream.push(byte) for byte in "🦊".encode()] == [[], [], [], [Piece("content", "🦊", (0, 1, 2, 3))]]
    assert stream.push(0xF0) == []
    assert stream.finish() == [Piece("content", "\ufffd", (4,))]


@pytest.mark.parametrize("stop", [(), [" I am", "here!"]])
def test_a_sentence_carries_its_own_tokens(real, stop):
    vocabulary, encode = real
    sentences = ["Hello!", " I'm so glad you're here.", " I have 3.5 🦊s, Dr. Who.", " Bye"]
    tokens = encode("".join(sentences))
    pieces = run(vocabulary, tokens, sentences=True, stop=stop)
    assert [piece.text for piece in pieces] == sentences
    assert [position for piece in pieces for position in piece.positions] == list(range(len(tokens)))
    for piece in pieces[1:]:
        assert b"".join(vocabulary.token_bytes(tokens[p]) for p in piece.positions).decode() == piece.text


@pytest.mark.parametrize(
    "sentences",
    [['He said "no."', " Why?!", " So…", " yes"], ["好。", "「是吗？」", "对"], ["Do:", "\n1. this", "\r\n\n2. that"]],
)
def test_where_sentences_end(sentences):
    assert [piece.text for piece in run(BYTES, "".join(sentences).encode(), sentences=True)] == sentences


def test_a_sentence_is_sent_as_soon_as_the_next_one_starts():
    stream = TextStream(BYTES, sentences=True)
    assert [stream.push(byte) for byte in b"A. B"] == [[], [], [Piece("content", "A.", (0, 1))], []]


def test_a_straddling_token_goes_with_the_first_piece():
    pieces = run_parts(["Hi", ".\n\n", "Bye"], sentences=True)
    assert pieces == [Piece("content", "Hi.\n\n", (0, 1)), Piece("content", "Bye", (2,))]
    pieces = run_parts(["<think>", "a</think>b", "c"], reasoning="think")
    assert pieces == [Piece("reasoning", "a", (1,)), Piece("content", "b", ()), Piece("content", "c", (2,))]


@pytest.mark.parametrize("style", MARKERS)
@pytest.mark.parametrize(
    ("written", "reasoning", "content"),
    [
        ("{}\nOkay{}\n\nParis", "Okay", "Paris"),
        ("{}\n\n{}\n\nItem 3", "", "Item 3"),
        ("{}a{}\n\n    def f():", "a", "    def f():"),
        ("{}a{} Paris", "a", "Paris"),
        ("{}a\n{}\n\n", "a\n", ""),
        ("\n\n no block", "", "\n\n no block"),
        ("\n{}a{}\r\n\r\nParis", "a", "Paris"),
        ("{}never closed <", "never closed <", ""),
    ],
)
def test_whitespace_around_a_block_is_layout(real, style, written, reasoning, content):
    vocabulary, encode = real
    text = written.format(*MARKERS[style])
    for pieces in (
        run(vocabulary, encode(text), reasoning=style),
        run(BYTES, text.encode(), reasoning=style),
        run(SPECIAL, special_tokens(text), reasoning=style),
        run_parts([text], reasoning=style),
    ):
        assert joined(pieces) == (reasoning, content, "")
        assert all(piece.text for piece in pieces)


def test_layout_and_marker_tokens_are_in_no_piece(real):
    vocabulary, encode = real
    tokens = encode("<think>\nOkay\n</think>\n\nParis")
    content = [
        p for piece in run(vocabulary, tokens, reasoning="think") if piece.channel == "content" for p in piece[2]
    ]
    assert b"".join(vocabulary.token_bytes(tokens[position]) for position in content) == b"Paris"


def test_a_marker_that_names_a_special_token_means_that_token():
    assert joined(run(SPECIAL, b"<think>a</think>b", reasoning="think")) == ("", "<think>a</think>b", "")
    assert joined(run(SPECIAL, special_tokens("a</think>b<call>c"), reasoning="think")) == ("", "a</think>bc", "")


@pytest.mark.parametrize("block", ["", "<think>a</think>\n"])
def test_an_answer_may_name_the_markers(block):
    answer = "Strip `<think>` and `</think>` first."
    assert joined(run(SPECIAL, special_tokens(block + answer), reasoning="think"))[1] == answer


def test_a_closing_marker_may_open_with_whitespace():
    assert joined(run(BYTES, b"Thought:\nAnswer: 4", reasoning=("Thought:", "\nAnswer:"))) == ("", "4", "")


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize(
    ("style", "lead", "call"),
    [
        ("hermes", "", '<tool_call>\n{"name": "wait", "arguments": {"minutes": 5}}\n</tool_call>'),
        ("mistral", "", '[TOOL_CALLS] [{"name": "wait", "arguments": {"minutes": 5}}]'),
        ("llama3", "<|python_tag|>", '{"name": "wait", "parameters": {"minutes": 5}}'),
        (enforcer.ToolStyle("<call>", "NAME ARGUMENTS</call>", "<call>"), "", '<call>"wait" {"minutes": 5}</call>'),
    ],
)
def test_a_call_after_a_block_is_still_a_call(real, style, lead, call, constrained):
    options = {"reasoning": "think", "tools": style, "stop": ["wait"], "constrained": constrained}
    vocabulary, encode = real
    assert joined(run(vocabulary, encode(f"<think>a</think>\n\n{call}"), **options)) == ("a", "", call)
    assert joined(run(SPECIAL, special_tokens(f"<think>a</think>\n\n{lead}{call}"), **options)) == ("a", "", call)
    assert enforcer.ToolCalls(TOOLS, style=style).parse(call) == [("wait", {"minutes": 5})]


def test_nothing_cuts_a_constrained_value():
    value = '{"a": "<think>stop</think> <tool_call>"}'
    options = {"reasoning": "think", "tools": "hermes", "stop": ["stop"], "constrained": True}
    assert joined(run(BYTES, value.encode(), **options)) == ("", value, "")
    assert joined(run(BYTES, f"<think>b</think>\n{value}".encode(), **options)) == ("b", value, "")


@pytest.mark.parametrize("block", ["optional", "opened"])
def test_the_content_is_what_reasoning_parses(block):
    constraint = enforcer.Reasoning(enforcer.Regex(r"[ \n]{0,3}[ab]"), block=block, max_tokens=3)
    options = {"reasoning": "think", "reasoning_opened": block == "opened", "constrained": True}
    for seed in range(60):
        text = walk(constraint, SMALL, seed, max_tokens=40)
        assert joined(run(BYTES, text.encode(), **options))[1] == constraint.parse(text)


@given(st.text(" \t\r\n", max_size=12))
def test_layout_is_as_long_as_reasoning_says(whitespace):
    text = f"<think>a</think>{whitespace}b"
    assert joined(run(BYTES, text.encode(), reasoning="think"))[1] == enforcer.Reasoning(enforcer.Regex(".*")).parse(
        text
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stop": ["a", ""]}, "stop string 1"),
        ({"stop": [b"a"]}, "stop string 0"),
        ({"reasoning": "thinking"}, "a reasoning style is one of"),
        ({"tools": "openai"}, "a tool style is one of"),
        ({"reasoning_opened": True}, "needs a `reasoning` style"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        TextStream(BYTES, **options)


def test_a_finished_stream_takes_no_more():
    stream = TextStream(BYTES)
    assert stream.finish() == stream.finish() == []
    with pytest.raises(RuntimeError, match="has finished"):
        stream.push(0)


def whole(data, *, dummy_prefix, stop, reasoning, reasoning_opened, tools, constrained):
    """The reasoning, the content and the calls, worked out with the whole text in view."""
    text = (data.removeprefix(b" ") if dummy_prefix else data).decode(errors="replace")
    opening, closing = MARKERS[reasoning] if reasoning else ("\0", "\0")
    call = "<tool_call>" if tools else "\0"
    text = opening * reasoning_opened + text
    thought = ""

    def without_layout(rest):
        blank = re.match(r"\s{0,8}", rest)[0]
        return rest[blank.rindex("\n") + 1 :] if "\n" in blank else rest[len(blank.split("\r")[0]) :]

    if not constrained:
        text = re.sub(rf"\A\s{{0,8}}(?={re.escape(opening)})", "", text)
    if text.startswith(opening):
        inside, _, text = text.removeprefix(opening).partition(closing)
        thought, text = without_layout(inside), without_layout(text)
    if constrained and not text.startswith(call):
        return thought, text, ""
    free = text.split(call)[0]
    for end in range(len(free) + 1):
        if matched := [len(string) for string in stop if free[:end].endswith(string)]:
            return thought, free[: end - max(matched)], ""
    return thought, free, text[len(free) :]


FRAGMENTS = [*itertools.chain(*MARKERS.values()), "<tool_call>", "</", "<", "think>", "é", "🦊", "\ufffd", "。"]
FRAGMENTS += [" ", "\n", "\n\n", "\r\n", "\t", "    ", "a", "b", "ab", ".", ". "]
TEXTS = st.lists(st.sampled_from([*map(str.encode, FRAGMENTS), b"\xf0\x9f", b"\xa9", b"\xed\xa0"]), max_size=16)
STOPS = st.lists(st.sampled_from(["ab", "aab", "b", "a b", "\n\n", "<t", "é🦊", ". a", "k>"]), max_size=2)


@st.composite
def splits(draw, opening=b""):
    data = opening + b"".join(draw(TEXTS))
    cuts = sorted({0, len(data), *draw(st.lists(st.integers(0, len(data)), max_size=30))})
    return [data[start:end] for start, end in itertools.pairwise(cuts)]


@settings(max_examples=1000)
@given(st.data(), STOPS, st.sampled_from([*MARKERS, None]), st.tuples(*[st.booleans()] * 6))
def test_any_split_streams_the_whole_text(data, stop, reasoning, flags):
    dummy_prefix, opens, is_opened, has_tools, constrained, sentences = flags
    parts = data.draw(splits(MARKERS[reasoning][0].encode() if reasoning and opens else b""))
    text = b"".join(parts)
    options = {"stop": stop, "reasoning": reasoning, "reasoning_opened": bool(reasoning) and is_opened}
    options |= {"tools": "hermes" if has_tools else None, "constrained": constrained, "dummy_prefix": dummy_prefix}
    for split in (parts, [text], [bytes([byte]) for byte in text]):
        pieces = run_parts(split, sentences=sentences, **options)
        assert joined(pieces) == whole(text, **options)
        assert all(piece.text for piece in pieces)
        positions = [position for piece in pieces for position in piece.positions]
        assert positions == sorted(set(positions))


@settings(max_examples=300)
@given(splits(), st.booleans())
def test_a_piece_is_exactly_what_its_tokens_spell(parts, sentences):
    # Each of these is often begun and never completed, so that text is held and then sent.
    pieces = run_parts(parts, stop=["abz", ". z", "é🦊z"], reasoning=("<thinker>", "z"), sentences=sentences)
    assert [position for piece in pieces for position in piece.positions] == list(range(len(parts)))
    for piece in pieces:
        assert b"".join(parts[position] for position in piece.positions).decode(errors="replace") == piece.text
