"""What the drafter proposes, against outputs that are known in advance."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import Grammar, JsonSchema, Regex, ToolCalls
from enforcer.hosting import Drafter, Follower
from support import BYTES, PREFIXED, SMALL

TEXT = {"type": "string"}
PROPERTIES = {
    "restaurant_name": TEXT,
    "meal": {"enum": ["breakfast", "lunch", "dinner"]},
    "guests": {"type": "array", "items": {"type": "object", "properties": {"full_name": TEXT}}, "uniqueItems": True},
    "party_size": {"type": "integer"},
}
BOOKING = {"type": "object", "properties": PROPERTIES, "required": list(PROPERTIES)}
REQUEST = "Book lunch at Casa do Bacalhau for Zoë Müller-Okafor and Tomas Lindqvist, 1250 in all."
BOOKED = {
    "restaurant_name": "Casa do Bacalhau",
    "meal": "lunch",
    "guests": [{"full_name": "Zoë Müller-Okafor"}, {"full_name": "Tomas Lindqvist"}],
    "party_size": 1250,
}
TOOL = {"type": "function", "function": {"name": "book_a_table", "parameters": BOOKING}}


def drafting(constraint, vocabulary, prompt=(), budget=None, **options):
    follower = Follower(enforcer.compile(constraint, vocabulary), max_tokens=budget)
    return Drafter(vocabulary, prompt, follower, **options), follower


def drafts_for(drafter, wanted):
    """Each pass's draft, under a model that writes `wanted`."""
    drafts, length = [], 0
    while length < len(wanted):
        drafts.append(drafter.propose(wanted[:length]))
        for token in [*drafts[-1], None]:
            length += 1
            if wanted[length - 1 : length] != [token]:
                break
    return drafts


@pytest.fixture(params=["llama3", "mistral", "smol"])
def real(request):
    tokenizer = request.getfixturevalue(f"{request.param}_tokenizer")
    return enforcer.Vocabulary.from_tokenizer(tokenizer), lambda text: tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize(
    "text", ['{"restaurant_name": "Casa do Bacalhau",\n"year": 20261}', "SELECT naïve_total FROM café;"]
)
def test_forced_text_is_spelt_as_the_tokenizer_spells_it(real, text):
    vocabulary, encode = real
    assert drafting(enforcer.Choice([text]), vocabulary, most=40)[0].propose([]) == encode(text)


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 4}, {"separators": (",", ":")}], ids=str)
def test_a_record_takes_under_half_of_the_passes_in_any_layout(real, layout):
    vocabulary, encode = real
    wanted = encode(json.dumps(BOOKED, ensure_ascii=False, **layout))
    assert len(drafts_for(drafting(BOOKING, vocabulary, encode(REQUEST))[0], wanted)) < 0.5 * len(wanted)


def test_a_tool_call_does_too(real):
    vocabulary, encode = real
    call = json.dumps({"name": "book_a_table", "arguments": BOOKED}, ensure_ascii=False)
    wanted = encode(f"<tool_call>\n{call}\n</tool_call>")
    drafter, _ = drafting(ToolCalls([TOOL], style="hermes", choice="required"), vocabulary, encode(REQUEST))
    assert len(drafts_for(drafter, wanted)) < 0.5 * len(wanted)


def test_a_copy_is_cut_where_the_constraint_refuses_it():
    line = b"the quick brown fox jumps over the lazy dog and runs off into the forest, 42 times"
    assert bytes(Drafter(BYTES, line).propose(line[:50])).startswith(line[50:60])
    assert bytes(drafting(Regex("[a-z ]*"), BYTES, line)[0].propose(line[:65])) == b" forest"


def test_it_stops_drafting_where_drafts_are_rejected_and_starts_again_where_they_are_not():
    chance = random.Random(0)
    words = [bytes(chance.choices(b"abcdefgh", k=12)) + b" " for _ in range(30)]
    shuffled, repeated = (list(b"".join(part)) for part in ([word[:3] for word in chance.choices(words, k=200)], words))
    drafter = Drafter(BYTES, repeated)
    drafts = drafts_for(drafter, shuffled + repeated)
    assert sum(map(bool, drafts[100:500])) < 20
    assert len(drafts) < len(shuffled) + 0.5 * len(repeated)


CONSTRAINTS = [
    JsonSchema(BOOKING),
    JsonSchema(BOOKING, key_order="any", whitespace="compact"),
    JsonSchema({"type": "array", "items": {"enum": ["a", "ab", 1]}, "uniqueItems": True}),
    Regex("(abc|é🦊)+ end"),
    Grammar('start: "(" start ")" | "begin " start " end" | /[a-c]+/'),
    ToolCalls([TOOL], style="hermes"),
]


@given(st.sampled_from(CONSTRAINTS), st.sampled_from([SMALL, PREFIXED]), st.sampled_from([None, 90]), st.integers())
def test_every_draft_is_allowed_however_the_output_moves(constraint, vocabulary, budget, seed):
    chance, output = random.Random(seed), []
    drafter, follower = drafting(constraint, vocabulary, REQUEST.encode(), budget, most=6)
    for _ in range(25):
        draft = drafter.propose(output)
        assert len(draft) <= 6
        assert follower.count_allowed(draft) == len(draft)
        assert vocabulary.eos_token_ids[0] not in draft
        output += draft[: chance.randrange(7)]
        del output[len(output) - chance.choice([0, 0, 0, min(3, len(output))]) :]
        follower.follow(output, start=0)
        output.append(int(chance.choice(follower.allowed().nonzero()[0])))
        follower.follow(output[-1:])


def test_nothing_is_drafted_after_a_refused_token():
    drafter, _ = drafting(Regex("abcdef"), BYTES)
    assert (drafter.propose(b"ax"), bytes(drafter.propose(b"ab"))) == ([], b"cdef")


def test_ids_may_be_numpys():
    drafter, _ = drafting(Regex("abcdef"), BYTES, np.array([97]), most=np.int64(3))
    drafts = [drafter.propose(np.frombuffer(text, np.uint8)) for text in (b"abc", b"a")]
    assert list(map(bytes, drafts)) == [b"def", b"bcd"]


def test_a_follower_that_has_begun_is_refused():
    _, follower = drafting(Regex("ab"), BYTES)
    follower.follow(b"a")
    with pytest.raises(ValueError, match="at the start of its output"):
        Drafter(BYTES, [], follower)


@pytest.mark.parametrize("required", [[], ["restaurant_name", "party_size"]], ids=["optional", "mixed"])
@pytest.mark.parametrize("skipped", list(PROPERTIES)[1:3])
def test_skipped_keys_cost_no_more_passes_than_in_the_schemas_order(real, required, skipped):
    vocabulary, encode = real
    schema = {"type": "array", "items": {**BOOKING, "required": required}}
    record = {key: value for key, value in BOOKED.items() if key != skipped}
    wanted = encode(json.dumps([record] * 2, ensure_ascii=False))
    default, ordered = (
        len(drafts_for(drafting(constraint, vocabulary, encode(REQUEST))[0], wanted))
        for constraint in (JsonSchema(schema), JsonSchema(schema, key_order="schema"))
    )
    assert default <= ordered


def test_a_skipped_key_is_drafted_once_the_output_asks_for_another():
    drafter, _ = drafting({"type": "object", "properties": {"first": TEXT, "second": TEXT}}, BYTES)
    assert bytes(drafter.propose(b'{"second": "a"')) == b"}"
    assert bytes(drafter.propose(b'{"second": "a", "')).startswith(b'first"')


@pytest.mark.parametrize("layout", [{}, {"indent": 2}], ids=str)
def test_guesses_that_are_kept_from_earlier_steps_are_those_of_a_new_drafter(real, layout):
    vocabulary, encode = real
    wanted, schema = encode(json.dumps([BOOKED] * 2, **layout)), {"type": "array", "items": BOOKING}
    drafter, _ = drafting(schema, vocabulary, encode(REQUEST))
    for length in range(len(wanted)):
        new, _ = drafting(schema, vocabulary, encode(REQUEST))
        # They have learned different odds, so one may stop sooner, and within a token.
        kept, made = (vocabulary.decode(one.token for one in each.guess(wanted[:length])) for each in (drafter, new))
        assert kept.startswith(made) or made.startswith(kept)
