"""GGUF files for the llama.cpp tests, written once into the user's cache folder, without torch.

Run it to print the path of SmolLM2's: `PYTHONPATH=tests python tests/hosts/gguf_models.py`.
"""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor

from real_tokenizers import CACHE, makers_file

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "max_position_embeddings": 512,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
}


def smollm2():
    """The path of SmolLM2-135M-Instruct, quantised to Q8_0."""
    path = CACHE / "smollm2-135m-instruct-q8_0.gguf"
    if not path.exists():
        config = _hub_json("config.json")
        with _writing(path, config) as writer:
            _add_smollm2_tokenizer(writer, config)
            _add_smollm2_weights(writer, config)
    return path


def tiny_mistral():
    """The path of a model with random weights and Mistral's real SentencePiece vocabulary."""
    path = CACHE / "tiny-mistral.gguf"
    if not path.exists():
        with _writing(path, TINY) as writer:
            _add_random_weights(writer, _add_mistral_tokenizer(writer))
    return path


def tiny_mamba():
    """Likewise, with a recurrent state in place of attention."""
    path, width, inner, state = CACHE / "tiny-mamba.gguf", TINY["hidden_size"], 2 * TINY["hidden_size"], 16
    if not path.exists():
        with _writing(path, TINY | {"num_attention_heads": 0, "num_key_value_heads": 0}, "mamba") as writer:
            writer.add_ssm_conv_kernel(4)
            writer.add_ssm_inner_size(inner)
            writer.add_ssm_state_size(state)
            writer.add_ssm_time_step_rank(2)
            shapes = {
                "token_embd.weight": (_add_mistral_tokenizer(writer), width),
                "blk.0.ssm_in.weight": (2 * inner, width),
                "blk.0.ssm_conv1d.weight": (inner, 4),
                "blk.0.ssm_x.weight": (2 + 2 * state, inner),
                "blk.0.ssm_dt.weight": (inner, 2),
                "blk.0.ssm_out.weight": (width, inner),
            }
            shapes |= dict.fromkeys(["blk.0.ssm_conv1d.bias", "blk.0.ssm_dt.bias", "blk.0.ssm_d"], (inner,))
            random = np.random.default_rng(0)
            for name, shape in shapes.items():
                writer.add_tensor(name, random.standard_normal(shape, np.float32) / 4)
            writer.add_tensor("blk.0.ssm_a", np.full((inner, state), -0.05, np.float32))
            for name in ("output_norm", "blk.0.attn_norm"):
                writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    return path


@contextmanager
def _writing(path, config, architecture="llama"):
    """A writer whose file becomes `path` only once complete."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        staged = Path(folder, path.name)
        writer = gguf.GGUFWriter(staged, architecture)
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config["rope_theta"])
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        staged.replace(path)


def _hub_json(name):
    return json.loads(Path(hf_hub_download(SMOLLM2, name)).read_bytes())


def _add_smollm2_tokenizer(writer, config):
    tokenizer = _hub_json("tokenizer.json")
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(_hub_json("tokenizer_config.json")["chat_template"])


def _add_smollm2_weights(writer, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weight in _bfloat16_tensors(hf_hub_download(SMOLLM2, "model.safetensors")):
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows together, and transformers the two halves of a head.
            weight = weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weight, kind), raw_dtype=kind)


def _bfloat16_tensors(path):
    """Read safetensors by hand, because NumPy has no bfloat16."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", name
            halves = np.asarray(data[start:][slice(*entry["data_offsets"])]).view("<u2")
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _add_mistral_tokenizer(writer):
    pieces = SentencePieceProcessor(model_file=str(makers_file("mistral")))
    ids = range(pieces.vocab_size())
    kinds = {
        gguf.TokenType.UNKNOWN: pieces.is_unknown,
        gguf.TokenType.CONTROL: pieces.is_control,
        gguf.TokenType.BYTE: pieces.is_byte,
    }
    writer.add_tokenizer_model("llama")
    writer.add_token_list([pieces.id_to_piece(i) for i in ids])
    writer.add_token_scores([pieces.get_score(i) for i in ids])
    writer.add_token_types([next((kind for kind in kinds if kinds[kind](i)), gguf.TokenType.NORMAL) for i in ids])
    writer.add_bos_token_id(pieces.bos_id())
    writer.add_eos_token_id(pieces.eos_id())
    return len(ids)


def _add_random_weights(writer, tokens):
    random, width = np.random.default_rng(0), TINY["hidden_size"]
    writer.add_tensor("token_embd.weight", random.standard_normal((tokens, width), np.float32) / 4)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", random.standard_normal((width, width), np.float32) / 4)


if __name__ == "__main__":
    print(smollm2())
