"""`generate(..., draft=True)` writes what it would write without drafts, on tiny random models."""

import collections
import itertools
import json

import pytest
import tokenizers
import torch
import transformers

from enforcer import JsonSchema, Regex
from enforcer_transformers import generate

RECORD = {"name": "Ada Lovelace", "tags": ["red", "blue"], "is_known": True}
TAGS = {"type": "array", "items": {"enum": ["red", "blue"]}, "maxItems": 3}
PROPERTIES = {"name": {"type": "string", "maxLength": 8}, "tags": TAGS, "is_known": {"type": "boolean"}}
SCHEMA = JsonSchema({"type": "object", "properties": PROPERTIES, "required": list(PROPERTIES)}, whitespace="spaced")
PROMPT = json.dumps(RECORD)
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "llama": (transformers.LlamaConfig, SIZES),
    "a sliding window": (transformers.MistralConfig, {**SIZES, "num_key_value_heads": 2, "sliding_window": 5}),
    "learned positions": (transformers.GPT2Config, {"n_embd": 16, "n_layer": 2, "n_head": 2}),
}


@pytest.fixture(scope="module")
def tokenizer():
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(
        [PROMPT], vocab_size=275, min_frequency=1, special_tokens=["<end>"], show_progress=False
    )
    inner = tokenizers.Tokenizer.from_str(trained.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>")


def tiny(tokenizer, name="llama"):
    torch.manual_seed(0)
    kind, sizes = CONFIGS[name]
    config = kind(vocab_size=len(tokenizer), eos_token_id=0, bos_token_id=0, initializer_range=0.3, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).double().eval()
    model.passes = []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: model.passes.append(ids[0].shape[1]))
    return model


class Streamer(list):
    def put(self, ids):
        self.append(ids.tolist())

    def end(self):
        self.append("end")


def run(model, tokenizer, seed, constraint=SCHEMA, **options):
    torch.manual_seed(seed)
    model.passes.clear()
    streamer = Streamer()
    answer = generate(model, tokenizer, PROMPT, constraint, details=True, streamer=streamer, **options)
    return (answer, streamer), len(model.passes)


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize(
    "options",
    [{}, {"do_sample": True, "top_p": 0.9, "repetition_penalty": 1.3}, {"do_sample": True, "max_new_tokens": 36}],
    ids=["greedy", "sampled", "a tight budget"],
)
def test_the_answer_and_the_stream_are_the_same_in_fewer_passes(tokenizer, name, options):
    model = tiny(tokenizer, name)
    plain, drafted = ([run(model, tokenizer, seed, draft=one, **options) for seed in range(3)] for one in (False, True))
    assert [result for result, _ in drafted] == [result for result, _ in plain]
    assert sum(passes for _, passes in drafted) < 0.8 * sum(passes for _, passes in plain)


def test_samples_with_drafts_follow_the_constrained_models_distribution(tokenizer):
    """The digits never merge, so each text has one spelling. The drafter always guesses some of them."""
    model, pattern, count = tiny(tokenizer), Regex("1[23]4[56]7"), 400
    expected = {}
    for digits in itertools.product("23", "56"):
        text = "1{}4{}7".format(*digits)
        logits = model(torch.tensor([tokenizer.encode("1245713467" + text)])).logits[0, 9:]
        chances = [logits[at, tokenizer.encode(both)].softmax(0) for at, both in ((1, "23"), (3, "56"))]
        expected[text] = (chances[0]["23".index(digits[0])] * chances[1]["56".index(digits[1])]).item() * count
    torch.manual_seed(0)
    model.passes.clear()
    options = {"draft": True, "search": False, "do_sample": True, "top_k": 0}
    seen = collections.Counter(generate(model, tokenizer, "1245713467", pattern, **options) for _ in range(count))
    assert len(model.passes) < 4 * count  # 6 each without drafts
    assert min(expected.values()) > 10
    assert sum((seen[text] - mean) ** 2 / mean for text, mean in expected.items()) < 11.3  # chi-squared at 1%


def test_a_stop_string_stops_it_inside_a_draft(tokenizer):
    for draft in (False, True):
        streamer = Streamer()
        with pytest.raises(RuntimeError, match="stopped before it satisfied the constraint: '12345'"):
            generate(
                tiny(tokenizer), tokenizer, "a", Regex("1234567"), draft=draft, stop_strings="45", streamer=streamer
            )


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2},
        {"prompt_lookup_num_tokens": 3},
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"output_attentions": True},
        {"token_type_ids": torch.zeros(1, 1, dtype=torch.long)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_cannot_work_is_named(tokenizer, options):
    with pytest.raises(ValueError, match=f"draft=True cannot be combined with {next(iter(options))}"):
        generate(tiny(tokenizer, "learned positions"), tokenizer, "a", SCHEMA, draft=True, **options)


def test_a_model_that_cannot_take_a_draft_back_says_so(tokenizer):
    size = {"vocab_size": len(tokenizer), "eos_token_id": 0}
    mamba = transformers.MambaForCausalLM(transformers.MambaConfig(hidden_size=8, num_hidden_layers=1, **size))
    with pytest.raises(ValueError, match="keeps a recurrent state"):
        generate(mamba, tokenizer, "a", SCHEMA, draft=True)
    t5 = transformers.T5ForConditionalGeneration(transformers.T5Config(d_model=8, d_ff=8, num_layers=1, **size))
    with pytest.raises(ValueError, match="is not a decoder-only model"):
        generate(t5, tokenizer, "a", SCHEMA, draft=True)
