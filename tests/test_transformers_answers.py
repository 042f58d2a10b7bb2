"""The helper's report, its loop guard and its lists, on tiny random models."""

import contextlib
import types
import warnings

import pydantic
import pytest
import torch
import transformers

import enforcer
import enforcer.hosting
from enforcer import Choice, ConstraintError, Regex
from enforcer_transformers import ConstraintProcessor, generate, stream
from test_transformers_drafts import SCHEMA, tiny, tokenizer  # noqa: F401

MODES = [{}, {"draft": True}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 3}, {"do_sample": True, "top_k": 1}]
PROMPTS = ["a", "red and blue", "Ada Lovelace is known", "1 2", "tags"]
NOTE = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "boolean"}}, "required": ["a", "b"]}


@pytest.fixture
def ask(tokenizer):  # noqa: F811
    def ask(prompt, constraint, **options):
        return generate(ask.model, tokenizer, prompt, constraint, **options)

    ask.model, ask.tokenizer = tiny(tokenizer), tokenizer
    return ask


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_probability_is_what_a_plain_forward_pass_gives(ask, mode):
    digits = ask.tokenizer.encode("1234")
    bias = [[[token], 30.0] for token in digits]  # so that it wants a fourth digit
    answer = ask("12", Regex("[1-4]{1,3}"), details=True, sequence_bias=bias, search=False, **mode)
    tokens = ask.tokenizer.encode("12" + answer.text)
    logits = ask.model(torch.tensor([tokens])).logits[0, 1:].detach()
    logits[:, digits] += 30
    chances = logits.softmax(1)
    ends = [token for token in range(len(chances[0])) if ask.tokenizer.decode([token])[0] in " \t\n\r\f\v.,;:!?<"]
    ends.remove(*ask.tokenizer.encode("<"))
    expected = chances[range(3), tokens[2:]].prod() * chances[3, ends].sum()
    assert answer.probabilities == {"": pytest.approx(expected.item(), 1e-3)}
    assert (answer.overrides, answer.wanted[""][:3]) == ({"": "constraint"}, answer.text)


def loving(tokenizer, *texts):  # noqa: F811
    """Options under which the model wants these above all, in this order."""
    bias = [[tokenizer.encode(text), 90.0 - 20 * rank] for rank, text in enumerate(texts)]
    return {"sequence_bias": bias, "max_new_tokens": 90}


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_the_error_names_what_the_budget_overrode(ask, mode):
    options = {**loving(ask.tokenizer, "x", '"', ":", ",", "}"), **mode}
    with pytest.raises(enforcer.CutShort, match=r"cut short at .*'/b' to fit 90 tokens") as caught:
        ask("a", NOTE, **options)
    assert len(caught.value.answer.value["a"]) > 60


@pytest.mark.parametrize("mode", [one for one in MODES if "num_beams" not in one], ids=str)
def test_the_warning_names_a_loop_that_was_closed(ask, mode):
    options = {**loving(ask.tokenizer, "x", '"', ":", ",", "}"), **mode}
    with pytest.warns(RuntimeWarning, match="valid, but was stopped from repeating itself at '/a'$"):
        assert ask("a", NOTE, end_loops=True, **options)["a"] == "x" * 48


def test_a_short_answer_under_a_small_budget_has_no_warning(ask):
    options = {**loving(ask.tokenizer, "n", "o"), "max_new_tokens": 5}
    assert ask("a", Choice(["no", "perhaps"]), details=True, **options).overrides.get("") != "budget"
    with warnings.catch_warnings(action="error"):
        assert ask("a", Choice(["no", "perhaps"]), **options) == "no"


@pytest.mark.parametrize(("pattern", "is_complete"), [("1{9}", False), ("1+2?", False), ("1{3}", True), ("1", True)])
def test_the_processor_says_whether_generate_cut_an_output_off(ask, pattern, is_complete):
    processor, options = ConstraintProcessor(Regex(pattern), ask.tokenizer), loving(ask.tokenizer, "1")
    ids = ask.model.generate(torch.tensor([[5]]), logits_processor=[processor], **{**options, "max_new_tokens": 3})
    (answer,) = processor.answers(ids)
    assert (answer.is_complete, answer.value is None, answer.error is None) == (
        is_complete,
        not is_complete,
        is_complete,
    )


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
def test_a_list_gives_what_each_prompt_gives_alone(ask, mode, capsys):
    options = {"details": True, "max_new_tokens": 40, **mode}
    alone = [ask(prompt, SCHEMA, **options) for prompt in PROMPTS]
    together = ask(PROMPTS, SCHEMA, batch_size=3, progress=True, **options)
    assert together == alone
    assert len({answer.text for answer in alone}) > 1
    for one, other in zip(together, alone, strict=True):
        assert (one.overrides, one.probabilities) == (other.overrides, pytest.approx(other.probabilities, 1e-3))
    assert "5/5" in capsys.readouterr().err


def test_a_list_is_batched_and_may_have_a_constraint_for_each(ask):
    assert ask(PROMPTS, [Choice([str(index)]) for index in range(5)], search=False) == list("01234")
    assert len(ask.model.passes) == 2
    assert ask([], SCHEMA) == []


def test_an_encoder_decoder_takes_a_list(ask):
    sizes = {"d_model": 8, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 0, "eos_token_id": 0}
    ask.model = transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=300, **sizes)).eval()
    alone = [ask(prompt, Regex("[0-9]{3}"), details=True).probabilities for prompt in PROMPTS]
    together = ask(PROMPTS, Regex("[0-9]{3}"), details=True)
    assert [answer.probabilities for answer in together] == [pytest.approx(one, 1e-3) for one in alone]


@pytest.mark.parametrize(
    ("prompts", "constraint", "error", "message"),
    [
        (["a", 7], SCHEMA, TypeError, "not 7\nIt is prompt 1"),
        (["a", "b"], [SCHEMA, Regex("1{99}")], ConstraintError, "too small.*\nIt is prompt 1"),
        (["a", ""], SCHEMA, ValueError, "no tokens.*\nIt is prompt 1"),
        (["a", "b"], [SCHEMA], ValueError, "2 prompts need one constraint or one each, not 1"),
        ([{"role": "user"}, "b"], SCHEMA, TypeError, "a string or a list of chat messages"),
    ],
)
def test_a_bad_list_is_refused_before_the_model_runs(ask, prompts, constraint, error, message):
    with pytest.raises(error, match=message):
        ask(prompts, constraint, max_new_tokens=50)
    assert not ask.model.passes


def test_one_failed_answer_does_not_lose_the_others(ask):
    class Never(pydantic.BaseModel):
        @pydantic.model_validator(mode="after")
        def refuse(self):
            raise ValueError("never")

    constraints, options = [Choice(["ab"]), Choice(["123"]), Never], {"stop_strings": "2"}
    answers = ask(["a", "b", "c"], constraints, details=True, **options)
    assert [(one.value, one.is_complete) for one in answers] == [("ab", True), (None, False), (None, True)]
    assert isinstance(answers[2].error, pydantic.ValidationError)
    with pytest.raises(RuntimeError, match=r"'12'\nIt is prompt 1 of the list\. With details=True"):
        ask(["a", "b", "c"], constraints, **options)


@pytest.mark.parametrize("mode", [{}, {"num_beams": 2}], ids=str)
def test_a_stop_string_ends_a_row_of_a_batch_as_it_ends_one_alone(ask, mode):
    constraints = [Regex("[12]3"), Regex("[12]{5}3")]
    options = {"stop_strings": "3", "pad_token_id": ask.tokenizer.encode("#")[0], "details": True, **mode}
    for answer, constraint in zip(ask(["a", "a"], constraints, **options), constraints, strict=True):
        alone = ask("a", constraint, **options)
        assert (answer, answer.probabilities) == (alone, pytest.approx(alone.probabilities, 1e-3))


@pytest.mark.parametrize("own", [{"num_beams": 2}, {"stop_strings": ["#"]}, {"max_new_tokens": 4}], ids=str)
def test_the_models_own_settings_fill_in_a_given_config(ask, own):
    expected = ask("a", Regex("1{2,9}"), details=True, **{**loving(ask.tokenizer, "1"), **own})
    ask.model.generation_config.update(**own)
    config = transformers.GenerationConfig(sequence_bias=loving(ask.tokenizer, "1")["sequence_bias"])
    assert ask("a", Regex("1{2,9}"), details=True, generation_config=config) == expected


def test_token_healing_gets_the_tokenizer(ask, monkeypatch):
    seen = []
    monkeypatch.setattr(ask.model, "heal_tokens", lambda ids, given: seen.append(given) or ids)
    assert (ask("a", Choice(["b"]), token_healing=True), seen) == ("b", [ask.tokenizer])


def test_drafts_are_refused_where_they_would_change_the_answer(ask):
    with pytest.raises(ValueError, match="use_mtp"):
        ask("a", SCHEMA, draft=True, use_mtp=True)
    ask.model.active_peft_config = types.SimpleNamespace(is_prompt_learning=True)
    with pytest.raises(ValueError, match="learns a prompt"):
        ask("a", SCHEMA, draft=True)


def test_an_output_that_goes_past_a_limit_does_not_lose_the_others(ask):
    constraints = [Choice(["ab"]), enforcer.Grammar('start: start start | "1"'), Choice(["c"])]
    options = {**loving(ask.tokenizer, "1"), "limits": enforcer.Limits(work=1000), "details": True}
    answers = ask(["a", "b", "c"], constraints, batch_size=2, **options)
    assert [answer.value for answer in answers] == ["ab", None, "c"]
    assert "limit on work" in str(answers[1].error)
    with pytest.raises(ConstraintError, match="too small"):
        ask(["a", "b"], Regex("1{99}"), **options)


def test_the_models_own_limit_is_the_default_budget(ask):
    ask.model.generation_config.max_new_tokens = 6
    options = {"sequence_bias": loving(ask.tokenizer, "x")["sequence_bias"], "details": True}
    assert [ask("a", Regex("x*"), **options, **more).text for more in ({}, {"max_new_tokens": 9})] == ["x" * 5, "x" * 8]


def test_describe_puts_each_constraints_description_in_its_prompt(ask):
    seen, constraints = [], [Choice(["yes", "no"]), Regex("[0-9]")]
    ask.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: seen.append(ids[0]))
    ask(["a", "b"], constraints, describe=True)
    prompts = ask.tokenizer.batch_decode(seen[0], skip_special_tokens=True)
    assert set(prompts) == {enforcer.hosting.described(*pair) for pair in zip("ab", constraints, strict=True)}


@pytest.mark.parametrize("mode", MODES[:2], ids=str)
def test_a_stream_grows_to_the_answer(ask, mode):
    *parts, last = stream(ask.model, ask.tokenizer, "a", SCHEMA, **mode)
    assert (last, last.is_complete) == (ask("a", SCHEMA, details=True), True)
    assert len(parts) > 5
    assert all(last.text.startswith(part.text) and not part.is_complete for part in parts)
    assert parts[-1].value == last.value


def test_a_stream_stops_the_model_when_it_is_left_and_raises_its_errors(ask):
    with contextlib.closing(stream(ask.model, ask.tokenizer, "a", Regex("1{400}"), search=False)) as answers:
        assert next(answers).value == "1"
    assert len(ask.model.passes) == 1
    with pytest.raises(ValueError, match="stream cannot be combined with num_beams"):
        next(stream(ask.model, ask.tokenizer, "a", SCHEMA, num_beams=2))
