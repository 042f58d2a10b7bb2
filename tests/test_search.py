"""The search for the likeliest valid value, and the report on it."""

import collections
import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import Choice, Regex, generation
from enforcer.generation import Sampling
from enforcer.generation.search import Effort
from listed_model import END, ListedModel, meaning

UNBOUNDED = Effort(passes=10_000, width=3, branching=200)
DIGITS = ["1", "2", "3", "12", "21", "33"]
WHOLE, DATE = {"type": "integer"}, {"type": "string", "format": "date"}
AS_WRITTEN, MEANT = '{"day": "10/15/1998"}', '{"day": "1998-10-15"}'


def record(optional=(), **properties):
    return {"type": "object", "properties": properties, "required": [key for key in properties if key not in optional]}


def spellings(text):
    if not text:
        yield ()
    for token in filter(text.startswith, DIGITS):
        yield from ((token, *rest) for rest in spellings(text[len(token) :]))


@given(st.sets(st.text("123", min_size=1, max_size=4), min_size=1, max_size=12), st.integers(), st.booleans())
def test_an_unbounded_search_finds_the_likeliest_value(values, seed, in_json):
    opening, closing = ('{"a":"', '"') if in_json else ("", END)

    def chances(written):
        if len(written) < len(opening) or closing in written[len(opening) :]:
            return {(opening + "}")[min(len(written), len(opening))]: 1, END: 0.1}
        draw = random.Random(f"{seed}{written}")
        weights = {token: draw.random() ** 3 + 1e-3 for token in [*DIGITS, closing]}
        return {"7": 0.8} | {token: 0.2 * weight / sum(weights.values()) for token, weight in weights.items()}

    def chance_of(value):
        paths = [(*opening, *tokens, closing) for tokens in spellings(value)]
        return max(math.prod(chances(path[:at])[path[at]] for at in range(len(opening), len(path))) for path in paths)

    constraint = record(a={"enum": sorted(values)}) if in_json else Choice(sorted(values))
    answer = ListedModel(chances, DIGITS[3:]).ask(constraint, search=UNBOUNDED)
    found = answer.value["a"] if in_json else answer.value
    assert chance_of(found) == pytest.approx(max(map(chance_of, values)), rel=1e-4)


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.parametrize(
    ("constraint", "wanted", "meant"),
    [
        (record(day=DATE), AS_WRITTEN, MEANT),
        (Regex(r"\d{4}-\d\d"), "10/1998", "1998-10"),
        (Choice(["A-100", "B-7"]), "A-7", "B-7"),
        (record(id={"enum": ["S-10", None]}), '{"id": "S-17"}', '{"id": null}'),
        (record(["id"], n=WHOLE, id={"enum": ["S-10"]}), '{"n": 1, "id": "S-17"}', '{"n": 1}'),
        (record(a=WHOLE, b=WHOLE), '{"a": 66,037, "b": 1}', '{"a": 66037, "b": 1}'),
        ({"type": "array", "items": DATE}, '["2001-01-01", "10/15/1998"]', '["2001-01-01", "1998-10-15"]'),
    ],
)
def test_the_models_second_thought_beats_what_the_mask_makes_of_its_first(constraint, wanted, meant, draft):
    model = meaning({wanted: 0.9, meant: 0.1})
    assert model.ask(constraint, draft=draft).text == meant
    assert model.ask(constraint, draft=draft, search=False).text != meant


def test_a_choice_in_another_letter_case_is_the_one_that_is_meant():
    answer = meaning({'{"a": "returned"}': 0.99, '{"a": "SENT"}': 0.01}).ask(record(a={"enum": ["SENT", "RETURNED"]}))
    assert (answer.value, answer.overrides) == ({"a": "RETURNED"}, {})


@pytest.mark.parametrize("spelling", ["(55) 47", "55.47", "+55-47"])
def test_a_value_without_its_separators_beats_a_stock_one(spelling):
    model = meaning({f'{{"a": "{spelling}"}}': 0.9, '{"a": "1234"}': 0.1})
    assert model.ask(record(a={"type": "string", "pattern": "^[0-9]{4}$"})).value == {"a": "5547"}


@pytest.mark.parametrize("schema", [WHOLE, {"type": "string", "pattern": "^[0-9]+$"}])
def test_a_decimal_point_is_no_separator(schema):
    quote = "" if schema is WHOLE else '"'
    model = meaning({f'{{"a": {quote}12.50{quote}}}': 0.9, f'{{"a": {quote}12{quote}}}': 0.1})
    assert int(model.ask(record(a=schema)).value["a"]) == 12


def test_a_number_that_the_model_would_quote_is_not_left_out():
    model = meaning({'{"a": 1, "b": "40"}': 0.9, '{"a": 1}': 0.09, '{"a": 1, "b": 7}': 0.01})
    assert model.ask(record("b", a=WHOLE, b=WHOLE)).value == {"a": 1, "b": 40}


def test_a_tools_argument_is_searched_for():
    call = '<tool_call>\n{"name": "book", "arguments": %s}\n</tool_call>'
    tools = enforcer.ToolCalls([{"name": "book", "parameters": record(day=DATE)}], style="hermes", choice="required")
    (found,) = meaning({call % AS_WRITTEN: 0.9, call % MEANT: 0.1}).ask(tools).value
    assert found.arguments == json.loads(MEANT)


@pytest.mark.parametrize("whitespace", ["flexible", "compact"])
@pytest.mark.parametrize("wanted", [MEANT, "Sure: " + MEANT])
def test_a_model_that_is_overruled_in_no_value_costs_no_more(wanted, whitespace):
    plain, searching = (meaning({MEANT.replace(" ", ""): 0.02, MEANT: 0.08, wanted: 0.9}) for _ in range(2))
    constraint = enforcer.JsonSchema(record(day=DATE), whitespace=whitespace)
    answer = searching.ask(constraint)
    assert (answer, answer.overrides) == (plain.ask(constraint, search=False), {})
    assert searching.passes == plain.passes


@pytest.mark.parametrize(
    "constraint", [Choice(["Yes", "No"]), Regex("Yes|No"), enforcer.Grammar('start: "Yes" | "No"')]
)
@pytest.mark.parametrize("prose", [", it is not", ".", " way"])
def test_prose_after_a_whole_text_overrules_nothing(constraint, prose):
    answer = meaning({"No" + prose: 0.6, "No": 0.01, "Yes": 0.39}).ask(constraint)
    assert (answer.value, answer.overrides) == ("No", {})


def test_the_work_is_bounded():
    model = ListedModel(lambda written: {"x": 100} | dict.fromkeys("0123456789", 1))
    model.ask(Regex(r"\d{20}"))
    assert model.passes <= 21 + Effort.passes * Effort.width


def test_a_model_that_cannot_take_tokens_back_is_only_judged():
    model = meaning({AS_WRITTEN: 0.9, MEANT: 0.1})
    model.cannot_drop = "it is recurrent"
    assert model.ask(record(day=DATE)).overrides == {"/day": "constraint"}
    with pytest.raises(ValueError, match="it is recurrent"):
        model.ask(record(day=DATE), search=True)


def test_sampling_draws_among_the_values_by_their_probability():
    outputs, counts = {"a1x": 0.96, "b22": 0.03, "c33": 0.01}, collections.Counter()
    for seed in range(200):
        model = meaning(outputs, sampling=Sampling(temperature=1, seed=seed))
        counts[model.ask(Choice(["a11", "b22", "c33"])).value] += 1
    assert counts.keys() == {"b22", "c33"}
    assert 130 < counts["b22"] < 170


def test_a_stream_holds_back_a_value_that_may_change():
    outputs = {'{"n": 1, "day": "10/15/1998"}': 0.9, '{"n": 1, "day": "1998-10-15"}': 0.1}
    *parts, last = meaning(outputs).ask(record(n=WHOLE, day=DATE), generation.stream)
    assert last.value == {"n": 1, "day": "1998-10-15"}
    assert {"n": 1} in [part.value for part in parts]
    assert all(last.text.startswith(part.text) for part in parts)


@pytest.mark.parametrize("search", [None, False])
def test_a_forced_value_is_reported_with_what_the_model_wanted(search):
    answer = meaning({'{"id": "S-17"}': 0.999, '{"id": "S-10"}': 0.001}).ask(
        record(id={"enum": ["S-10"]}), search=search
    )
    assert (answer.overrides, answer.wanted) == ({"/id": "constraint"}, {"/id": '"S-17'})
    assert answer.probabilities["/id"] == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize(
    ("outputs", "chances"),
    [
        ({'{"b": 1}': 0.7, '{"b": 1, "c": 2}': 0.3}, {"/a": 0.7, "/c": 0.7}),  # a comma may lead to either
        ({'{"b": 1}': 0.6, '{"a": 1, "b": 1}': 0.4}, {"/a": 0.6, "/c": 1}),
        ({'{"b": 1}': 0.6, '{ "b": 1 }': 0.4}, {"/a": 1, "/c": 1}),
    ],
)
def test_a_field_that_was_left_out_has_a_probability(outputs, chances):
    answer = meaning(outputs).ask(record("ac", a=WHOLE, b=WHOLE, c=WHOLE))
    assert answer.probabilities == pytest.approx(chances | {"/b": 1}, abs=1e-4)


def test_so_has_an_argument_that_was_left_out():
    call = '<tool_call>\n{"name": "book", "arguments": %s}\n</tool_call>'
    tools = enforcer.ToolCalls([{"name": "book", "parameters": record(["day"], day=DATE)}], style="hermes")
    answer = meaning({call % "{}": 0.8, call % MEANT: 0.2}).ask(tools)
    assert answer.probabilities["/0/arguments/day"] == pytest.approx(0.8, abs=1e-4)


@pytest.mark.parametrize(
    ("constraint", "outputs"),
    [
        (record(id={"enum": ["A1", "B-12345"]}), {'{"id":"A7"}': 0.9, '{"id":"B-12345"}': 0.1}),
        (record("b", a={"enum": [1, 22]}, b=WHOLE), {'{"a":17}': 0.9, '{"a":22,"b":1}': 0.1}),
        (Choice(["A1", "B-12345"]), {"A7": 0.9, "B-12345": 0.1}),
    ],
)
def test_a_search_finds_what_it_would_under_a_larger_budget_or_says_so(constraint, outputs):
    shortest, meant = outputs
    for budget in range(len(shortest) + 1, len(meant) + 3):
        answer = meaning(outputs).ask(constraint, max_tokens=budget)
        assert (answer.text == meant) == (budget > len(meant)) == ("budget" not in answer.overrides.values())


def test_a_search_stays_within_the_context():
    def chances(written):
        assert len(written) < 5
        return {"A": 0.9, "B": 0.1} if not written else {"7": 1} if written[0] == "A" else {"B": 1}

    model = ListedModel(chances)
    model.context = 6
    assert model.ask(Choice(["A1", "BBBB", "BBBBBBBBB"])).value == "BBBB"


def insisting(steps, words=()):
    """A model that has the same chances at each step, whatever it has been made to write."""
    steps = [step if isinstance(step, dict) else {step: 1} for step in steps]
    return ListedModel(lambda written: steps[len(written)] if len(written) < len(steps) else {END: 1}, words)


@pytest.mark.parametrize("length", range(41, 44))
def test_a_value_too_long_to_search_is_reported_wherever_it_was_forced(length):
    answer = insisting('{"a":"%s7"}' % ("x" * length)).ask(record(a={"enum": ["x" * length + "1"]}))
    assert answer.overrides == {"/a": "constraint"}


def test_a_forced_value_stays_in_the_report_when_the_next_is_left_out():
    long = "x" * 50
    model = insisting([*'{"a":"7', *long, {'",': 0.9, '"}': 0.1}, *'"b":"7"}'], ['",', '"}'])
    answer = model.ask(record("b", a={"enum": ["1" + long]}, b={"enum": ["2"]}))
    assert (answer.value, answer.overrides) == ({"a": "1" + long}, {"/a": "constraint"})


def test_a_forced_tool_name_is_not_blamed_on_an_argument():
    tools = enforcer.ToolCalls([{"name": "book", "parameters": record(n=WHOLE)}], style="hermes", choice="required")
    call = '<tool_call>\n{"name": "%s", "arguments": {"n": 1}}\n</tool_call>'
    answer = meaning({call % "buy": 0.999, call % "book": 0.001}).ask(tools)
    assert answer.overrides == {"": "constraint"}
    assert answer.probabilities["/0/arguments/n"] > 0.99
