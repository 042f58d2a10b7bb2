"""`classify` on tiny random models, against one plain pass for each label."""

import gc
import math
import weakref

import pytest
import tokenizers
import torch
import transformers

from enforcer.generation import Model
from enforcer.generation.label_tree import LabelTree
from enforcer_transformers import classify
from label_oracle import CONTENT_FREE, LABELS, plain_chances, request

TEXT = "I lost my {card} abroad."
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
GROUPED = {**SIZES, "num_key_value_heads": 2}
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
TAKE_A_MASK = {
    "llama": ("llama", SIZES),
    "eager attention": ("llama", {**SIZES, "attn_implementation": "eager"}),
    "learned positions": ("gpt2", SIZES),
    "a wide window": ("mistral", {**GROUPED, "sliding_window": 200}),
}
TAKE_NONE = {
    "a narrow window": ("mistral", {**GROUPED, "sliding_window": 5}),
    "a window of its own": (
        "gpt_neo",
        {**SIZES, "num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 5},
    ),
    "alibi": ("bloom", SIZES),
    "alibi beside position ids": ("falcon", {**SIZES, "alibi": True}),
    "attention that ignores masks": ("llama", {**SIZES, "attn_implementation": "only_causal"}),
    "recurrent": ("mamba", {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4}),
    "convolutions": ("lfm2", {**GROUPED, "layer_types": ["conv", "full_attention"]}),
    "no cache": ("openai-gpt", SIZES),
    "longrope": ("phi3", {**SIZES, "rope_scaling": LONG_ROPE, "original_max_position_embeddings": 8}),
}
TEMPLATE = (
    "{% for message in messages %}[{{ message.role }}]{{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]<think>{% endif %}"
)


def only_causal(module, query, key, value, attention_mask, scaling, **_):
    """As flash attention does."""
    sees = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool).tril(key.shape[2] - query.shape[2])
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, sees, scale=scaling).transpose(
        1, 2
    ), None


transformers.AttentionInterface.register("only_causal", only_causal)


@pytest.fixture
def tokenizer():
    trained = tokenizers.ByteLevelBPETokenizer()
    texts = [*map(request, CONTENT_FREE), "Answer: card lost top up"]
    trained.train_from_iterator(texts, vocab_size=340, min_frequency=1, special_tokens=["<end>"], show_progress=False)
    inner = tokenizers.Tokenizer.from_str(trained.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>")


def tiny(tokenizer, name="llama"):
    torch.manual_seed(0)
    kind, sizes = (TAKE_A_MASK | TAKE_NONE)[name]
    ids = {"vocab_size": len(tokenizer), "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.3, **ids, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.passes = passes = []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: passes.append(ids[0][0].tolist()))
    return model


@torch.no_grad()
def expected(model, tokenizer, text=TEXT, **options):
    plain = plain_chances(lambda ids: model(torch.tensor([ids])).logits[0], tokenizer.encode, text, **options)
    return pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize("name", TAKE_A_MASK | TAKE_NONE)
def test_the_chances_are_those_of_plain_passes(tokenizer, name):
    model = tiny(tokenizer, name)
    chances = classify(model, tokenizer, TEXT, LABELS)
    assert chances == expected(model, tokenizer)
    assert list(chances.values()) == sorted(chances.values(), reverse=True)


@pytest.mark.parametrize("name", TAKE_A_MASK)
def test_a_later_call_reads_only_a_probe_and_then_its_text_with_the_tree(tokenizer, name):
    model = tiny(tokenizer, name)
    classify(model, tokenizer, "Another", LABELS)
    model.passes.clear()
    classify(model, tokenizer, TEXT, LABELS)
    _, read = map(tokenizer.decode, model.passes)
    assert read.startswith(f"Text: {TEXT}")
    assert read.partition("Answer:")[2].count(" card") == 1


def test_a_large_tree_takes_several_passes(tokenizer, monkeypatch):
    monkeypatch.setattr(Model, "max_keep", 3)
    model = tiny(tokenizer)
    assert classify(model, tokenizer, TEXT, LABELS) == expected(model, tokenizer)


def test_labels_of_one_token_each(tokenizer):
    model, labels = tiny(tokenizer), ["card", "top"]
    assert [len(tokenizer.encode(f" {label}")) for label in labels] == [1, 1]
    assert classify(model, tokenizer, TEXT, labels) == expected(model, tokenizer, labels=labels)


def test_a_label_leaves_to_longer_ones_what_they_take():
    tree = LabelTree([(1,), (1, 2), (1, 2, 3), (4,)])
    half = math.log(0.5)
    assert tree.scores({(): [half, half], (1,): [half], (1, 2): [half]}.items()) == pytest.approx(
        [math.log(chance) for chance in (0.25, 0.125, 0.125, 0.5)]
    )
    assert -math.inf < tree.scores({(): [half, half], (1,): [0.0], (1, 2): [half]}.items())[0] < -15


def test_a_chat_template_is_used_without_its_opening_of_reasoning(tokenizer):
    model = tiny(tokenizer)
    classify(model, tokenizer, TEXT, LABELS)  # which must not be remembered
    tokenizer.chat_template = TEMPLATE
    frame = "[user]{}<end>[assistant]Answer:"
    assert classify(model, tokenizer, TEXT, LABELS) == expected(model, tokenizer, frame=frame)


def test_the_name_of_a_special_token_stays_text(tokenizer):
    model, tokenizer.chat_template = tiny(tokenizer), TEMPLATE
    classify(model, tokenizer, "a <end> b", ["<end> of it", "card"], question="Is it {text}?")
    assert model.passes[-1].count(0) == 1
    assert "a <end> b\n\nIs it {text}? " in tokenizer.decode(model.passes[-1])
    assert tokenizer.encode("<end>") == [0]


def test_a_description_is_scored_in_its_labels_place(tokenizer):
    model = tiny(tokenizer)
    plain = classify(model, tokenizer, TEXT, ["card lost", "cash"])
    described = classify(model, tokenizer, TEXT, {"L1": "card lost", "cash": None})
    assert described == {"L1": plain["card lost"], "cash": plain["cash"]}


def test_a_list_gives_what_its_texts_give_alone(tokenizer):
    model, texts = tiny(tokenizer), [TEXT, "", "cash"]
    assert classify(model, tokenizer, iter(texts), LABELS) == [classify(model, tokenizer, one, LABELS) for one in texts]
    assert classify(model, tokenizer, [], LABELS) == []
    assert classify(model, tokenizer, TEXT, ["card"]) == {"card": 1.0}


def test_a_balanced_list_favours_no_label(tokenizer):
    results = classify(tiny(tokenizer), tokenizer, [TEXT, "top", "cash"], ["card", "cash"], balanced=True)
    odds = [result["card"] / result["cash"] for result in results]
    assert math.prod(odds) == pytest.approx(1)
    assert max(odds) > 1.01


def test_what_is_kept_follows_the_weights_and_dies_with_the_model(tokenizer):
    model = tiny(tokenizer)
    before = classify(model, tokenizer, TEXT, LABELS)
    model.model.layers[0].self_attn.k_proj.weight.data *= 2  # as merging an adapter does, unseen by autograd
    assert before != expected(model, tokenizer) == classify(model, tokenizer, TEXT, LABELS)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("text", "labels", "options", "error", "message"),
    [
        ("a", [], {}, ValueError, "no labels"),
        ("a", "card", {}, TypeError, "labels must be a list"),
        ("a", ["card", 1], {}, TypeError, "must be strings: 1"),
        ("a", ["card", " "], {}, ValueError, "' ' is blank"),
        ("a", ["card", "cash", "card"], {}, ValueError, "'card' is given 2 times"),
        ("a", {"card": None, "b": "card "}, {}, ValueError, "'card' and 'b' are the same"),
        (None, LABELS, {}, TypeError, "text must be a string"),
        (["a", math.nan], LABELS, {}, TypeError, "text 1 is nan"),
        (["a", "\ud800"], LABELS, {}, ValueError, "text 1: .*surrogates"),
        (["a", "~" * 2048], LABELS, {}, ValueError, "text 1: .* the context holds 2048"),
        ("a", LABELS, {"question": 1}, TypeError, "question must be a string"),
        ("a", LABELS, {"balanced": True}, ValueError, "1 cannot cover 8"),
    ],
)
def test_bad_input_is_named(tokenizer, text, labels, options, error, message):
    with pytest.raises(error, match=message):
        classify(tiny(tokenizer), tokenizer, text, labels, **options)


def test_a_model_that_cannot_score_labels_is_refused(tokenizer):
    config = transformers.T5Config(vocab_size=len(tokenizer), d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    with pytest.raises(ValueError, match="causal language model, which T5ForConditionalGeneration is not"):
        classify(transformers.T5ForConditionalGeneration(config), tokenizer, TEXT, LABELS)
    model = tiny(tokenizer)
    model.lm_head.weight.data[1] = math.nan
    with pytest.raises(RuntimeError, match="NaN or infinite"):
        classify(model, tokenizer, TEXT, LABELS)
