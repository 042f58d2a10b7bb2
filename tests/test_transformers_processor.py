"""ConstraintProcessor in real `generate` calls.

The models are tiny and random, with real tokenizers. They have no idea of JSON, so every valid output is
the constraint's doing.
"""

import gc
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import torch
import transformers
from transformers import BartConfig, BartForConditionalGeneration, LlamaConfig, LlamaForCausalLM

import enforcer
import real_tokenizers
from enforcer import Choice, Regex
from enforcer_transformers import ConstraintProcessor

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "pet": {"enum": ["cat", "dog", "🐢"]},
    },
    "required": ["name", "age", "pet"],
}
RECORD = enforcer.JsonSchema(SCHEMA, whitespace="compact")
CODE = r"[a-z]{3}-[0-9]{4}"
PROMPTS = ["Hi", "A rather longer prompt, to force padding:", "Third one"]
MODES = {
    "greedy": {},
    "sampling": {"do_sample": True, "temperature": 1.5, "top_k": 0},
    "several samples": {"do_sample": True, "num_return_sequences": 2},
    "beams": {"num_beams": 3, "num_return_sequences": 2},
    "sampled beams": {"num_beams": 2, "do_sample": True},
}


def tiny_model(tokenizer, *, seed=0, width=None):
    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=width or len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=0.5,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    return LlamaForCausalLM(config).eval()


@pytest.fixture
def tokenizer(smol_tokenizer):
    return smol_tokenizer


@pytest.fixture
def model(tokenizer):
    return tiny_model(tokenizer)


def encode(tokenizer, prompts):
    """Left-pad by hand: not every tokenizer has a pad token."""
    rows = [tokenizer.encode(prompt) if isinstance(prompt, str) else prompt for prompt in prompts]
    width = max(map(len, rows))
    return {
        "input_ids": torch.tensor([[0] * (width - len(row)) + row for row in rows]),
        "attention_mask": torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows]),
    }


def texts_of(tokenizer, outputs):
    """Decode with the tokenizer, not with the engine under test. Every output must have ended."""
    rows = outputs.tolist()
    assert all(tokenizer.eos_token_id in row for row in rows)
    rows = [row[: row.index(tokenizer.eos_token_id)] for row in rows]
    return [tokenizer.decode(row, clean_up_tokenization_spaces=False) for row in rows]


def run(model, tokenizer, processor, prompts=("Hi",), /, **options):
    inputs = encode(tokenizer, prompts)
    options = {"max_new_tokens": 150, "logits_processor": [processor], **options}
    return texts_of(tokenizer, model.generate(**inputs, **options)[:, inputs["input_ids"].shape[1] :])


def assert_records(texts, count):
    assert len(texts) == count
    for text in texts:
        jsonschema.validate(json.loads(text), SCHEMA)


@pytest.mark.parametrize("options", MODES.values(), ids=MODES)
def test_padded_batches_in_every_mode(model, tokenizer, options):
    texts = run(model, tokenizer, ConstraintProcessor(RECORD, tokenizer), PROMPTS, **options)
    assert_records(texts, 3 * options.get("num_return_sequences", 1))


@pytest.mark.parametrize("name", ["llama3_tokenizer", "mistral_tokenizer"])
def test_other_tokenizers_with_logits_wider_than_them(name, request):
    tokenizer = request.getfixturevalue(name)
    model = tiny_model(tokenizer, width=len(tokenizer) + 1000)
    processor = ConstraintProcessor([RECORD, Choice(["yes", "no"])], tokenizer)
    record, choice = run(model, tokenizer, processor, PROMPTS[:2], do_sample=True)
    assert_records([record], 1)
    assert choice in ("yes", "no")


@pytest.mark.parametrize("options", MODES.values(), ids=MODES)
def test_one_constraint_for_each_prompt_with_rows_that_finish_at_different_times(model, tokenizer, options):
    patterns = ["[ab]", "[0-9]{12}", CODE]
    texts = run(model, tokenizer, ConstraintProcessor([Regex(p) for p in patterns], tokenizer), PROMPTS, **options)
    copies = options.get("num_return_sequences", 1)
    assert len(texts) == 3 * copies
    assert all(re.fullmatch(patterns[row // copies], text) for row, text in enumerate(texts))


def test_the_number_of_constraints_must_be_the_number_of_prompts(model, tokenizer):
    processor = ConstraintProcessor([RECORD, RECORD], tokenizer)
    with pytest.raises(ValueError, match=r"2 constraints.*given 1"):
        run(model, tokenizer, processor, num_beams=2)
    with pytest.raises(ValueError, match="empty"):
        ConstraintProcessor([], tokenizer)


@pytest.mark.parametrize("do_sample", [False, True])
def test_more_beams_than_allowed_tokens(model, tokenizer, do_sample):
    processor = ConstraintProcessor(Choice(["17", "29"]), tokenizer)
    assert set(run(model, tokenizer, processor, PROMPTS, num_beams=6, do_sample=do_sample)) <= {"17", "29"}


def test_beam_search_agrees_with_a_constraint_that_keeps_no_state(model, tokenizer):
    compiled = enforcer.compile(Regex(CODE), enforcer.Vocabulary.from_tokenizer(tokenizer))

    def from_scratch(input_ids, scores):
        masks = torch.zeros(len(scores), scores.shape[1] // 32, dtype=torch.int32)
        for mask, row in zip(masks.numpy(), input_ids.tolist(), strict=True):
            matcher = compiled.matcher()
            if all(matcher.advance(token) for token in row[1:]):
                matcher.fill_mask(mask)
        return scores.masked_fill((masks[..., None] >> torch.arange(32) & 1).flatten(1) == 0, -torch.inf)

    options = {"num_beams": 4, "num_return_sequences": 4}
    expected = run(model, tokenizer, from_scratch, **options)
    assert run(model, tokenizer, ConstraintProcessor(Regex(CODE), tokenizer), **options) == expected


@pytest.mark.parametrize("drafter", ["twin", "stranger", "prompt lookup", "other tokenizer"])
def test_drafts_do_not_change_greedy_output_and_sampled_output_is_valid(model, tokenizer, mistral_tokenizer, drafter):
    if drafter == "prompt lookup":
        options = {"prompt_lookup_num_tokens": 5}
    elif drafter == "other tokenizer":
        assistant = tiny_model(mistral_tokenizer)
        options = {"assistant_model": assistant, "tokenizer": tokenizer, "assistant_tokenizer": mistral_tokenizer}
    else:
        options = {"assistant_model": tiny_model(tokenizer, seed=0 if drafter == "twin" else 1)}
    if "assistant_model" in options:
        options["assistant_model"].generation_config.update(num_assistant_tokens=4, assistant_confidence_threshold=0)
    processor = ConstraintProcessor(RECORD, tokenizer)
    prompts = ['{"name":"Al","age":7,"pet":"cat"} {"name":"Bo","age":700,"pet":"eel"} Next:']
    assert run(model, tokenizer, processor, prompts, **options) == run(model, tokenizer, processor, prompts)
    assert_records(run(model, tokenizer, processor, prompts, do_sample=True, **options), 1)


def test_raw_logits_stay_raw(model, tokenizer):
    result = model.generate(
        **encode(tokenizer, ["Hi"]),
        logits_processor=[ConstraintProcessor(RECORD, tokenizer)],
        max_new_tokens=2,
        return_dict_in_generate=True,
        output_logits=True,
        output_scores=True,
    )
    assert result.logits[0].isfinite().all()
    assert result.scores[0].isinf().any()


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 3}], ids=str)
def test_reuse_with_prompts_that_look_like_the_last_call(model, tokenizer, options):
    if "prompt_lookup_num_tokens" in options and transformers.__version__.startswith("4."):
        pytest.skip("its prompt lookup writes nothing after a prompt that ends in an end token")
    processor = ConstraintProcessor(Regex(CODE), tokenizer)
    prompt = tokenizer.encode("Code:")

    def first_call(limit):
        inputs = encode(tokenizer, [prompt])
        return model.generate(**inputs, logits_processor=[processor], max_new_tokens=limit, **options)[0].tolist()

    whole, cut = first_call(20), first_call(3)
    same_length = tokenizer.encode("Word:")
    for limit, second in [(20, whole), (20, whole[:-1]), (20, whole[:-3]), (3, cut), (20, prompt), (20, same_length)]:
        first_call(limit)
        assert re.fullmatch(CODE, *run(model, tokenizer, processor, [second], **options))
    assert all(re.fullmatch(CODE, text) for text in run(model, tokenizer, processor, PROMPTS))


def test_threads_share_a_processor_and_ended_calls_are_forgotten(model, tokenizer):
    processor = ConstraintProcessor(Regex("[0-9]{6}"), tokenizer)
    barrier = threading.Barrier(2, timeout=60)

    def in_lockstep(input_ids, scores):
        barrier.wait()
        return scores

    def call(prompt):
        return run(model, tokenizer, None, [prompt], logits_processor=[in_lockstep, processor])

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(call, PROMPTS[:2]))
    assert together == [run(model, tokenizer, processor, [prompt]) for prompt in PROMPTS[:2]]
    gc.collect()
    assert not processor._running


def test_a_hand_written_loop_with_reuse(model, tokenizer):
    processor = ConstraintProcessor(Regex(CODE), tokenizer)
    ids = torch.tensor([tokenizer.encode("Code: " * 50)])
    for _ in range(2):  # The second prompt is the first with its output.
        start = ids.shape[1]
        for _ in range(9):
            ids = torch.cat([ids, processor(ids, model(ids).logits[:, -1]).argmax(dim=-1, keepdim=True)], dim=1)
            if ids[0, -1] == tokenizer.eos_token_id:
                break
        assert re.fullmatch(CODE, *texts_of(tokenizer, ids[:, start:]))


def test_a_hand_written_loop_may_reorder_rows_and_take_tokens_back(tokenizer):
    processor = ConstraintProcessor(Choice(["123", "456", "178"]), tokenizer)

    def allowed(*rows):
        ids = torch.tensor([tokenizer.convert_tokens_to_ids(list(row)) for row in rows])
        scores = processor(ids, torch.zeros(len(rows), len(tokenizer)))
        return [tokenizer.decode(row.isfinite().nonzero().flatten()) for row in scores]

    assert allowed("a", "a") == ["14", "14"]
    assert allowed("a1", "a4") == ["27", "5"]
    assert allowed("a45", "a12") == ["6", "3"]
    assert allowed("a17", "a19") == ["8", tokenizer.eos_token]
    assert allowed("a4", "a1") == ["5", "27"]
    assert allowed("b41", "b12") == ["14", "14"]


def test_the_end_tokens_are_those_that_generate_stops_at(model, tokenizer):
    processor = ConstraintProcessor(Choice(["7"]), tokenizer)
    seven, newline = tokenizer.encode("7\n")

    def output(processor, **options):
        ids = model.generate(**encode(tokenizer, ["Hi"]), logits_processor=[processor], max_new_tokens=4, **options)
        return ids[0, 1:].tolist()

    model.generation_config.eos_token_id = [0, 1]
    assert tokenizer.eos_token_id not in (0, 1)
    assert output(processor) in ([seven, 0], [seven, 1])
    assert output(processor, eos_token_id=newline) == [seven, newline]
    for end in (0, 1):
        assert output(ConstraintProcessor(Choice(["7"]), tokenizer, eos_token_ids=[end])) == [seven, end]


@pytest.mark.parametrize("mode", ["greedy", "sampling", "beams"])
@pytest.mark.parametrize(
    "ban",
    [
        {"min_new_tokens": 30},
        {"no_repeat_ngram_size": 1},
        {"bad_words_ids": [[39]]},
        {"suppress_tokens": [39], "remove_invalid_values": True},
    ],
    ids=lambda ban: next(iter(ban)),
)
def test_the_constraint_wins_when_other_processors_ban_all_that_it_allows(model, tokenizer, mode, ban):
    assert tokenizer.encode("7") == [39]
    processor = ConstraintProcessor(Choice(["777"]), tokenizer)
    assert run(model, tokenizer, processor, **MODES[mode], **ban)[0] == "777"


def test_beam_search_prefers_a_beam_that_honours_the_other_ban(model, tokenizer):
    processor = ConstraintProcessor(Choice(["17", "28"]), tokenizer)
    for banned, expected in [("7", "28"), ("8", "17")]:
        assert run(model, tokenizer, processor, num_beams=2, bad_words_ids=[tokenizer.encode(banned)]) == [expected]


def test_a_later_processor_that_lifts_the_ban_is_an_error(model, tokenizer):
    processors = [ConstraintProcessor(RECORD, tokenizer), lambda ids, scores: torch.rand_like(scores)]
    with pytest.raises(RuntimeError, match="put ConstraintProcessor last"):
        run(model, tokenizer, None, logits_processor=processors)


def test_a_row_closed_by_a_stopping_criterion_does_not_disturb_the_others(model, tokenizer):
    ids = model.generate(
        **encode(tokenizer, ["Hi", "Hi"]),
        logits_processor=[ConstraintProcessor(Regex(CODE), tokenizer)],
        stopping_criteria=[lambda ids, scores, **_: torch.tensor([True, False])],
        max_new_tokens=20,
        pad_token_id=0,
    )
    assert not ids[0, 2:].any()
    assert re.fullmatch(CODE, *texts_of(tokenizer, ids[1:, 1:]))


def test_logits_narrower_than_the_tokenizer(tokenizer):
    assert_records(run(tiny_model(tokenizer, width=30_001), tokenizer, ConstraintProcessor(RECORD, tokenizer)), 1)
    with pytest.raises(enforcer.VocabularyError, match="beyond the model's 39 logits"):
        run(tiny_model(tokenizer, width=39), tokenizer, ConstraintProcessor(Choice(["7"]), tokenizer), [[5]])


def test_a_prompt_given_as_embeddings(model, tokenizer):
    processor = ConstraintProcessor(RECORD, tokenizer, max_new_tokens=60)
    ids = model.generate(inputs_embeds=torch.randn(2, 3, 8), logits_processor=[processor], max_new_tokens=60)
    assert_records(texts_of(tokenizer, ids), 2)


@pytest.mark.parametrize("num_beams", [1, 3])
@pytest.mark.parametrize("forced_bos", [None, 1])
def test_encoder_decoder_whose_start_token_is_its_end_token(tokenizer, forced_bos, num_beams):
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    model = BartForConditionalGeneration(BartConfig(vocab_size=len(tokenizer), d_model=8, **sizes)).eval()
    ids = model.generate(
        **encode(tokenizer, PROMPTS),
        logits_processor=[ConstraintProcessor(RECORD, tokenizer, max_new_tokens=24)],
        max_new_tokens=24,
        forced_bos_token_id=forced_bos,
        num_beams=num_beams,
    )
    opening = [tokenizer.eos_token_id] if forced_bos is None else [tokenizer.eos_token_id, forced_bos]
    assert ids[:, : len(opening)].tolist() == [opening] * 3
    assert_records(texts_of(tokenizer, ids[:, len(opening) :]), 3)


def test_t5_translates_within_a_choice_and_cannot_write_json():
    tokenizer = real_tokenizers.from_hub("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    prompts = [f"translate English to German: {text}" for text in ("The house is small.", "Thank you.")]
    processor = ConstraintProcessor(Choice(["Vielen Dank.", "Guten Morgen.", "Das Haus ist klein."]), tokenizer)
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    ids = model.generate(**inputs, logits_processor=[processor], max_new_tokens=20)
    assert texts_of(tokenizer, ids[:, 1:]) == ["Das Haus ist klein.", "Vielen Dank."]
    with pytest.raises(ValueError, match=r"\{"):
        ConstraintProcessor(SCHEMA, tokenizer)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_pipeline(model, tokenizer, batch_size, monkeypatch):
    monkeypatch.setattr(tokenizer, "padding_side", "left")
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, device="cpu")
    processor = ConstraintProcessor(SCHEMA, tokenizer, max_new_tokens=40)
    results = pipeline(PROMPTS, logits_processor=[processor], batch_size=batch_size, return_full_text=False)
    assert_records([result[0]["generated_text"] for result in results], 3)


def test_the_first_space_is_text_only_with_dummy_prefix_off(mistral_tokenizer):
    tokenizer, model = mistral_tokenizer, tiny_model(mistral_tokenizer)
    options = {"sequence_bias": [[[tokenizer.convert_tokens_to_ids("▁yes")], 100.0]], "max_new_tokens": 6}
    for dummy_prefix, whole in [(None, "Well? yes"), (False, "Well?yes")]:
        processors = [ConstraintProcessor(Choice(["yes"]), tokenizer, dummy_prefix=dummy_prefix)]
        (ids,) = model.generate(**encode(tokenizer, ["Well?"]), logits_processor=processors, **options)
        assert tokenizer.decode(ids, skip_special_tokens=True) == whole
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, device="cpu")
    decodes_with_prompt = transformers.__version__.startswith("4.")
    processors = [ConstraintProcessor(Choice(["yes"]), tokenizer, dummy_prefix=not decodes_with_prompt)]
    (result,) = pipeline("Well?", logits_processor=processors, return_full_text=False, **options)
    assert result["generated_text"] == "yes"


@pytest.mark.parametrize("options", MODES.values(), ids=MODES)
def test_the_budget_closes_outputs_and_reports_each_row(model, tokenizer, options):
    processor = ConstraintProcessor([{"type": "string"}, Regex("[0-9]")], tokenizer, max_new_tokens=8)
    ids = model.generate(**encode(tokenizer, ["Hi", "Hi"]), logits_processor=[processor], max_new_tokens=8, **options)
    copies = options.get("num_return_sequences", 1)
    assert all(isinstance(json.loads(text), str) for text in texts_of(tokenizer, ids[:copies, 1:]))
    assert [bool(answer.overrides) for answer in processor.answers(ids)] == [True] * copies + [False] * copies


def test_the_budget_holds_with_drafts_and_under_a_lower_limit_in_generate(model, tokenizer):
    processor = ConstraintProcessor({"type": "string"}, tokenizer, max_new_tokens=100)
    for options in ({}, {"assistant_model": tiny_model(tokenizer, seed=1)}):
        (text,) = run(model, tokenizer, processor, max_new_tokens=6, **options)
        assert isinstance(json.loads(text), str)


def test_budget_errors(model, tokenizer):
    with pytest.raises(enforcer.ConstraintError):
        ConstraintProcessor(SCHEMA, tokenizer, max_new_tokens=3)
    processor = ConstraintProcessor(Choice(["7"]), tokenizer, max_new_tokens=5)
    with pytest.raises(RuntimeError, match="not been used"):
        processor.answers([[1, 2]])
    run(model, tokenizer, processor, PROMPTS[1:2])
    with pytest.raises(ValueError, match="prompts included"):
        processor.answers([[39, 2]])
