"""Real vocabularies, saved as the hosts' own tokenizers load them."""

import json
from pathlib import Path

import real_tokenizers

ERGO_CONTROLS = ["<ctrl0>", "<ctrl1>", "<ctrl2>", "<ctrl3>", "<ctrl4>", "<ctrl100>", "<pad>"]
QWEN_SPECIALS = {"<|endoftext|>": 151643, "<|eos|>": 151644, "<|im_msg_end|>": 151645}


def save_ergo(folder):
    """Mistral's SentencePiece model, with Ergo's control pieces."""
    model = real_tokenizers.makers_file("mistral").read_bytes()
    for name in ERGO_CONTROLS:
        # SGLang's environment has no protobuf. Field 1 of a model is a piece, whose field 3 is its type.
        piece = b"\x0a%c%s\x18\x03" % (len(name), name.encode())
        model += b"\x0a%c%s" % (len(piece), piece)
    Path(folder, "tokenizer.model").write_bytes(model)
    return str(folder)


def save_kimi_audio(folder):
    Path(folder, "tiktoken.model").write_bytes(real_tokenizers.makers_file("qwen").read_bytes())
    added = {token: {"content": name} for name, token in QWEN_SPECIALS.items()}
    Path(folder, "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    return str(folder)


def save_sglang_tiktoken(folder):
    specials = {name.encode(): token for name, token in QWEN_SPECIALS.items()}
    tables = {"regular_tokens": real_tokenizers.ranks("qwen"), "special_tokens": specials}
    saved = {key: [{"bytes": list(data), "token": table[data]} for data in table] for key, table in tables.items()}
    Path(folder, "tokenizer.tok.json").write_text(json.dumps({**saved, "word_split": "V1"}))
    return str(Path(folder, "tokenizer.tok.json"))


def check_against_decode(vocabulary, tokenizer, count):
    """Each of the first tokens that is text decodes, between two letters, to its bytes."""
    (letter,) = vocabulary.spell(b"q")
    runs = [[letter, token, letter] for token in range(count) if vocabulary.token_bytes(token)]
    assert len(runs) >= count - 4  # SentencePiece has three special tokens, and <0x20>
    assert [run for run in runs if vocabulary.decode(run) != tokenizer.decode(run)] == []
