"""tiktoken, SentencePiece, mistral-common and processors, held against their own decoders on real vocabularies."""

import functools
import json
import pickle
from importlib.resources import files

import pytest
import sentencepiece
import tiktoken
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode
from mistral_common.tokens.tokenizers.base import SpecialTokens
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from transformers import AddedToken, MistralCommonBackend, PythonBackend

import enforcer
import real_tokenizers
from enforcer.engine.vocabulary.tokenizers import read_tokenizer

# With holes before and between them, as OpenAI's encodings have.
SPECIALS = {"<|endoftext|>": 151650, "<|im_end|>": 151655}
MISTRALS = files("mistral_common") / "data"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": CITY}} for name in ("weather", "time")]
CALLS = [("weather", {"city": "São Paulo 🫠"}), ("time", {"city": 'a "b"'})]


@pytest.fixture(scope="module")
def encoding():
    ranks = real_tokenizers.ranks("qwen")
    return tiktoken.Encoding(
        "qwen", pat_str=real_tokenizers.QWEN_PATTERN, mergeable_ranks=ranks, special_tokens=SPECIALS
    )


def test_an_encoding_has_the_bytes_that_tiktoken_decodes(encoding):
    vocabulary = enforcer.Vocabulary.from_tokenizer(encoding)
    expected = [*(encoding.decode_bytes([token]) for token in range(151643)), *[None] * 13]
    assert list(map(vocabulary.token_bytes, range(len(vocabulary)))) == expected
    assert (vocabulary.special_tokens, vocabulary.eos_token_ids) == (SPECIALS, (encoding.eot_token,))
    assert enforcer.Vocabulary.from_tokenizer(encoding) is vocabulary
    matcher = enforcer.compile(CITY, vocabulary).matcher()
    assert all(map(matcher.advance, [*encoding.encode('{"city": "🫠日本語"}'), encoding.eot_token]))


class RemoteCode(PythonBackend):
    """The shape of the tokenizers that come with Kimi's and Qwen's checkpoints."""

    def __init__(self, encoding, shift=0):
        self.any_name, self.shift = encoding, shift
        added = {token: AddedToken(name, special=True) for name, token in SPECIALS.items()}
        super().__init__(added_tokens_decoder=added, eos_token="<|im_end|>")

    vocab_size = property(lambda self: self.any_name.n_vocab)

    def get_vocab(self):
        return {f"#{token}": token for token in range(self.vocab_size)} | self._added_tokens_encoder

    def _convert_token_to_id(self, token):
        return SPECIALS.get(token)

    def decode(self, ids):
        return self.any_name.decode([token - self.shift for token in ids])


def test_a_wrapper_of_an_encoding_gives_the_end_token_and_may_add_tokens(encoding):
    wrapper = RemoteCode(encoding)
    wrapper.add_tokens(["<think>"])
    wrapper.add_tokens(["<|secret|>"], special_tokens=True)
    think, secret = wrapper.convert_tokens_to_ids(["<think>", "<|secret|>"])
    contents = read_tokenizer(wrapper)
    assert contents.tokens[:151656] == read_tokenizer(encoding).tokens
    assert (contents.tokens[think], contents.tokens[secret]) == (b"<think>", None)
    assert (contents.special_tokens, contents.eos_token_ids) == (SPECIALS | {"<|secret|>": secret}, (151655,))


def test_a_wrapper_that_shifts_an_encodings_ids_is_refused(encoding):
    with pytest.raises(enforcer.VocabularyError, match="decodes the pieces"):
        read_tokenizer(RemoteCode(encoding, shift=3))


@pytest.mark.parametrize("name", ["tokenizer.model.v1", "mistral_instruct_tokenizer_241114.model.v7"])
def test_a_bare_sentencepiece_model_has_the_bytes_that_it_decodes(name):
    model = sentencepiece.SentencePieceProcessor(model_file=str(MISTRALS / name))
    vocabulary = enforcer.Vocabulary.from_tokenizer(model)
    specials = {token for token in range(len(model)) if model.is_control(token) or model.is_unknown(token)}
    pairs = [[token, token] for token in range(len(model)) if token not in specials and not model.is_byte(token)]
    assert list(map(vocabulary.decode, pairs)) == model.decode(pairs)
    assert (set(vocabulary.special_tokens.values()), vocabulary.eos_token_ids) == (specials, (2,))
    assert vocabulary.decode(model.encode("a 🫠\n")) == "a 🫠\n"


def test_mistral_commons_own_tekken_has_the_bytes_that_it_decodes():
    tokenizer = MistralTokenizer.from_file(real_tokenizers.makers_file("tekken"))
    tekken, contents = tokenizer.instruct_tokenizer.tokenizer, read_tokenizer(tokenizer)
    assert contents.tokens[:1000] == [None] * 1000
    decoded = [tokenizer.decode([token]) for token in range(1000, tekken.n_words)]
    assert [token.decode(errors="replace") for token in contents.tokens[1000:]] == decoded
    assert contents.eos_token_ids == (tekken.eos_id,)
    assert read_tokenizer(tekken)[:4] == contents[:4]


@pytest.fixture(scope="module")
def mistral_file(tmp_path_factory):
    """The wheel has no file of the later versions, so those are Tekken's first tokens under their number."""

    @functools.cache
    def tekken():
        return json.loads(real_tokenizers.makers_file("tekken").read_bytes())

    def path(name):
        if "." in name:
            return str(MISTRALS / name)
        config = tekken()["config"] | {"version": name, "default_vocab_size": 3000}
        specials = [{"rank": i, "token_str": one.value, "is_control": True} for i, one in enumerate(SpecialTokens)]
        file = tmp_path_factory.mktemp(name) / "tekken.json"
        saved = {"config": config, "vocab": tekken()["vocab"][:2000], "special_tokens": specials}
        if name == "v15":
            effort = {"type": "enum", "accepts_none": True, "default": "high", "values": ["none", "high"]}
            saved["model_settings_builder"] = {"reasoning_effort": effort}
        file.write_text(json.dumps(saved))
        return str(file)

    return path


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("mistral_instruct_tokenizer_240216.model.v2", MistralTokenizer.from_file),
        ("mistral_instruct_tokenizer_240323.model.v3", MistralCommonBackend),
        ("mistral_instruct_tokenizer_241114.model.v7", MistralTokenizer.from_file),
        ("tekken_240911.json", MistralCommonBackend),
        *((version, MistralTokenizer.from_file) for version in ("v7", "v11", "v13", "v15")),
    ],
)
def test_the_style_learned_from_mistral_common_takes_the_tokens_that_it_writes(mistral_file, name, load):
    path = mistral_file(name)
    tokenizer, writer = load(path), MistralTokenizer.from_file(path, mode=ValidationMode.finetuning)
    calls = [
        {"id": f"abcdefgh{index}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for index, (tool, arguments) in enumerate(CALLS)
    ]
    chat = [{"role": "user", "content": "Well?"}, {"role": "assistant", "tool_calls": calls}]
    tokens = writer.encode_chat_completion(ChatCompletionRequest.from_openai(chat, tools=TOOLS)).tokens
    vocabulary = enforcer.Vocabulary.from_tokenizer(tokenizer)
    turn = tokens[tokens.index(vocabulary.special_tokens["[/INST]"]) + 1 :]

    compiled = enforcer.compile(enforcer.ToolCalls(TOOLS, choice="required"), vocabulary)
    assert all(map(compiled.matcher().advance, turn))
    assert compiled.constraint.parse(vocabulary.decode(turn, keep_special=True)) == CALLS
    assert compiled.constraint.tool_style == enforcer.ToolStyle.from_tokenizer(tokenizer)


def test_a_pickled_vocabulary_of_mistral_common_still_learns_its_style(mistral_file):
    tokenizer = MistralTokenizer.from_file(mistral_file("v13"))
    style = enforcer.ToolStyle.from_tokenizer(pickle.loads(pickle.dumps(enforcer.Vocabulary.from_tokenizer(tokenizer))))
    assert style.start + style.call == "[TOOL_CALLS]BARE_NAME[ARGS]ARGUMENTS"


def test_a_version_of_mistral_common_without_tools_says_so(mistral_file):
    with pytest.raises(enforcer.ConstraintError, match=r"from this tokenizer: .*[Tt]ools? "):
        enforcer.ToolStyle.from_tokenizer(MistralTokenizer.from_file(mistral_file("tokenizer.model.v1")))


@pytest.mark.slow
def test_a_processor_is_read_as_its_tokenizer_with_its_own_template(smol_tokenizer):
    from transformers import CLIPImageProcessorPil, LlavaProcessor

    processor = LlavaProcessor(CLIPImageProcessorPil(), smol_tokenizer)
    assert enforcer.Vocabulary.from_tokenizer(processor) is enforcer.Vocabulary.from_tokenizer(smol_tokenizer)
    processor.chat_template = (
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
        "<call>{{ c.function.name }}:{{ c.function.arguments | tojson }}</call>{% endfor %}<|im_end|>{% endfor %}"
    )
    assert enforcer.Vocabulary.from_tokenizer(processor).chat_template == processor.chat_template
    assert enforcer.ToolStyle.from_tokenizer(processor).start == "<call>"
