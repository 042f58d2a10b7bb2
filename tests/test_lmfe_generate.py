"""Programs written for lm-format-enforcer, with a real model."""

import json

import pydantic
import pytest
import torch
import transformers
from lmformatenforcer import JsonSchemaParser, RegexParser, StringParser, UnionParser

from enforcer import Choice
from enforcer_lmfe import (
    build_token_enforcer_tokenizer_data,
    build_transformers_prefix_allowed_tokens_fn,
    generate_enforced,
)
from enforcer_transformers import ConstraintProcessor
from lmfe_words import Words

DETAILS = {"return_dict_in_generate": True, "output_scores": True}


class Person(pydantic.BaseModel):
    name: str
    age: int


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)


@pytest.fixture(scope="module")
def inputs(smol_tokenizer):
    return smol_tokenizer("The capital of France is", return_tensors="pt")


def texts(tokenizer, inputs, sequences):
    return tokenizer.batch_decode(sequences[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def check_report(model, sequence, start, report):
    """Compare with the probabilities from one forward pass over the finished sequence."""
    tokens = sequence[start:].tolist()
    tokens = tokens[: tokens.index(model.generation_config.eos_token_id) + 1]
    with torch.no_grad():
        probabilities = model(sequence[None]).logits[0, start - 1 :][: len(tokens)].softmax(-1)
    assert report["generated_token_idx"] == tokens
    assert report["generated_score"] == pytest.approx(probabilities[range(len(tokens)), tokens].tolist(), rel=0.01)
    assert report["leading_token_idx"] == probabilities.argmax(-1).tolist()
    assert report["leading_score"] == pytest.approx(probabilities.amax(-1).tolist(), rel=0.01)


def test_a_pipeline(model, smol_tokenizer):
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=smol_tokenizer, device="cpu")
    allowed = build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, JsonSchemaParser(Person.model_json_schema()))
    messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
    (result,) = pipeline(messages, prefix_allowed_tokens_fn=allowed, do_sample=False, max_new_tokens=40)
    assert Person.model_validate_json(result["generated_text"][-1]["content"]) == Person(name="Ada", age=36)


@pytest.mark.parametrize("parser", [RegexParser(" (Rome|🦜 é)"), Words(" Rome", " 🦜 é")], ids=["regex", "custom"])
@pytest.mark.parametrize(
    "options", [{"num_beams": 2}, {"do_sample": True, "temperature": 9.0}], ids=["beams", "sample"]
)
def test_batches(model, smol_tokenizer, parser, options):
    torch.manual_seed(0)
    inputs = smol_tokenizer(["Italy:", "A parrot is"], return_tensors="pt", padding=True, padding_side="left")
    allowed = build_transformers_prefix_allowed_tokens_fn(build_token_enforcer_tokenizer_data(smol_tokenizer), parser)
    sequences = model.generate(
        **inputs, prefix_allowed_tokens_fn=allowed, max_new_tokens=12, num_return_sequences=2, **options
    )
    assert set(texts(smol_tokenizer, inputs, sequences)) <= {" Rome", " 🦜 é"}


def test_a_prompt_that_quotes_the_last_output_starts_afresh(model, smol_tokenizer, inputs):
    allowed = build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, StringParser("123"))
    first = model.generate(**inputs, prefix_allowed_tokens_fn=allowed, max_new_tokens=2)
    second = model.generate(first, prefix_allowed_tokens_fn=allowed, max_new_tokens=5)
    assert texts(smol_tokenizer, inputs, second) == ["12123"]


def test_drafts_and_the_calls_own_end_token(model, smol_tokenizer):
    inputs = smol_tokenizer("1 2 3 4 5 1 2", return_tensors="pt")
    options = {"prompt_lookup_num_tokens": 4, "eos_token_id": 0, "max_new_tokens": 9}
    sequences = generate_enforced(model, smol_tokenizer, StringParser(" 3 9"), **inputs, **options)
    assert (texts(smol_tokenizer, inputs, sequences), sequences[0, -1]) == ([" 3 9"], 0)


def test_a_forced_opening_token_is_not_text(smol_tokenizer, inputs):
    sizes = {
        f"{side}_{name}": 1 for side in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")
    }
    bart = transformers.BartForConditionalGeneration(
        transformers.BartConfig(vocab_size=len(smol_tokenizer), d_model=4, **sizes)
    )
    options = {**inputs, "forced_bos_token_id": 0, "max_new_tokens": 6}
    allowed = build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, StringParser("12"))
    expected = [[2, 0, *smol_tokenizer.encode("12"), 2]]
    assert bart.generate(prefix_allowed_tokens_fn=allowed, **options).tolist() == expected
    assert generate_enforced(bart, smol_tokenizer, StringParser("12"), **options).tolist() == expected


def test_the_budget_is_opt_in(model, smol_tokenizer, inputs):
    parser = JsonSchemaParser({"type": "array", "items": {"type": "string"}, "minItems": 2})
    (cut,) = texts(smol_tokenizer, inputs, generate_enforced(model, smol_tokenizer, parser, **inputs, max_new_tokens=2))
    assert not cut.endswith("]")
    (whole,) = texts(smol_tokenizer, inputs, generate_enforced(model, smol_tokenizer, parser, **inputs, max_tokens=6))
    assert len(json.loads(whole)) >= 2


def test_a_lifted_ban_is_an_error(model, smol_tokenizer, inputs):
    options = {
        "prefix_allowed_tokens_fn": build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, StringParser("123")),
        "logits_processor": [lambda ids, scores: scores.index_fill(1, torch.tensor(1000), 99.0)],
    }
    with pytest.raises(RuntimeError, match="had banned"):
        model.generate(**inputs, max_new_tokens=3, **options)


def test_generate_enforced_reports_what_the_model_wanted(model, smol_tokenizer, inputs):
    parser = UnionParser([StringParser(" Rome"), StringParser(" Oslo")])
    output = generate_enforced(model, smol_tokenizer, parser, **inputs, max_new_tokens=8, **DETAILS)
    report = output.enforced_scores
    assert "".join(report["generated_token"]) in (" Rome<|im_end|>", " Oslo<|im_end|>")
    assert report["leading_token"][0] == " Paris"
    check_report(model, output.sequences[0], inputs["input_ids"].shape[1], report)
    assert (len(output.scores), output.logits) == (len(report["leading_token"]), None)


@pytest.mark.parametrize(
    "options", [{"num_beams": 3}, {"do_sample": True, "temperature": 9.0}], ids=["beams", "sample"]
)
def test_our_processor_reports_on_every_sequence(model, smol_tokenizer, inputs, options):
    torch.manual_seed(0)
    processor = ConstraintProcessor(Choice([" Rome", " not Oslo", " é"]), smol_tokenizer)
    options = options | {"num_return_sequences": 3, "return_dict_in_generate": True, "output_logits": True}
    output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=12, **options)
    for sequence, report in zip(output.sequences, processor.diagnostics(output), strict=True):
        check_report(model, sequence, inputs["input_ids"].shape[1], report)
    with pytest.raises(ValueError, match="output_logits"):
        processor.diagnostics(output.sequences)
