"""lm-format-enforcer's real parser objects, driven token by token through the prefix function."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import interegular
import pydantic
import pytest
import torch
from lmformatenforcer import (
    CharacterLevelParser,
    CharacterLevelParserConfig,
    JsonSchemaParser,
    RegexParser,
    SequenceParser,
    StringParser,
    TokenEnforcerTokenizerData,
    UnionParser,
)

import enforcer
from enforcer_lmfe import build_token_enforcer_tokenizer_data, build_transformers_prefix_allowed_tokens_fn
from lmfe_words import Words

PROMPT = [7, 8, 9]
PAIR = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["b", "a"]}
INTEGERS = {"type": "array", "items": {"type": "integer"}}


@pytest.fixture
def accepts(smol_tokenizer):
    def check(parser, *texts):
        allowed = build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, parser)
        outputs = [[*smol_tokenizer.encode(text), smol_tokenizer.eos_token_id] for text in texts]
        return [
            all(token in allowed(0, torch.tensor(PROMPT + ids[:step])) for step, token in enumerate(ids))
            for ids in outputs
        ]

    return check


def every_output(tokenizer, parser):
    """The text of every token path that the parser allows. There must be no dead end."""
    allowed = build_transformers_prefix_allowed_tokens_fn(tokenizer, parser)
    found, pending = {}, [[]]
    while pending:
        ids = pending.pop()
        tokens = allowed(0, torch.tensor(PROMPT + ids))
        assert tokens
        if tokenizer.eos_token_id in tokens:
            found[tuple(ids)] = tokenizer.decode(ids)
        pending += [[*ids, token] for token in tokens if token != tokenizer.eos_token_id]
    return found


@pytest.mark.parametrize(
    "pattern", [r"a[^a]?\]*", r"(a|é)+-?", r".?.?", r"[^\s\S]|é", r"(?i)Aß?", r"(?!aa)[a\\-]{2}", ""]
)
def test_a_regex_parser_accepts_what_its_fsm_does(accepts, pattern):
    texts = ["".join(each) for size in range(3) for each in itertools.product("aéß]-\\\n🦜", repeat=size)]
    fsm = interegular.parse_pattern(pattern).to_fsm()
    assert accepts(RegexParser(pattern), *texts) == [fsm.accepts(text) for text in texts]


def test_an_fsm_is_taken_as_it_is(accepts):
    words, banned = (interegular.parse_pattern(pattern).to_fsm() for pattern in ("[a-z]+", ".*cat.*"))
    assert accepts(words - banned, "dog", "ca", "scatter", "") == [True, True, False, False]
    with pytest.raises(enforcer.ConstraintError, match="unsatisfiable"):
        accepts(banned - banned)


def test_parsers_go_on_from_where_they_are(accepts):
    assert accepts(RegexParser("ab+").add_character("a"), "bb", "abb") == [True, False]
    assert accepts(JsonSchemaParser(INTEGERS).add_character("["), "1]", "[1]") == [True, False]


def test_unions_and_sequences_run_on_the_engine(accepts):
    small = JsonSchemaParser({"type": "integer", "maximum": 5})  # The parser itself ignores `maximum`.
    parser = SequenceParser([RegexParser("n?"), StringParser("="), UnionParser([small, StringParser("none")])])
    assert accepts(parser, "n=5", "=none", "n=6", "n=") == [True, True, False, False]
    assert accepts(SequenceParser([]), "", "a") == [True, False]


def test_an_items_keyword_that_the_parser_lost_is_refused_under_a_negation(accepts):
    parser = JsonSchemaParser({"oneOf": [{"type": "array", "prefixItems": [{}], "items": {}}, {"type": "array"}]})
    with pytest.raises(enforcer.ConstraintError, match="cannot tell"):
        accepts(parser, "[1,2]")


def test_a_prompt_that_extends_another_by_a_banned_token_is_a_prompt(smol_tokenizer):
    allowed = build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, StringParser("yes"))
    prompt = smol_tokenizer.encode("Q:")
    first = list(allowed(0, torch.tensor(prompt)))
    assert list(allowed(0, torch.tensor(prompt + smol_tokenizer.encode(" ")))) == first


def test_a_pydantic_schema_survives_the_parser(accepts):
    class Pet(pydantic.BaseModel):
        default: int = pydantic.Field(gt=0, le=3)
        tags: tuple[str, bool] | None = None

    class Owner(pydantic.BaseModel):
        pet: Pet
        age: int = pydantic.Field(ge=18, multiple_of=2)
        notes: list = []

    values = [
        {"age": 18, "pet": {"default": 3, "tags": ["a", True]}, "notes": [1, "x"]},
        {"age": 16, "pet": {"default": 3}},
        {"age": 19, "pet": {"default": 3}},
        {"age": 18, "pet": {"default": 0}},
        {"age": 18, "pet": {"default": 1, "tags": [True, "a"]}},
        {"age": 18},
    ]
    assert accepts(JsonSchemaParser(Owner.model_json_schema()), *map(json.dumps, values)) == [True] + [False] * 5


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (None, '{"a": [1, null]}', "{a}"),
        ({"type": "object", "properties": {"a": {"const": None}}}, '{"a": null}', '{"a": 1}'),
        ({"type": "string", "pattern": "a|b"}, '"a"', '"ab"'),
        ({"type": "string", "pattern": "^a|b$"}, '"a"', '"ab"'),
        ({"type": "string", "pattern": "^https://"}, '"https://a"', '"a https://"'),
        ({"type": "string", "pattern": r"\.py$"}, '"a.py"', '".pyc"'),
        ({"type": "array", "prefixItems": [{"type": "null"}], "items": False}, "[null]", "[null, 1]"),
        ({"type": "integer", "minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        (
            {
                "$schema": "http://json-schema.org/draft-04/schema#",
                "type": "integer",
                "minimum": 1,
                "exclusiveMinimum": True,
            },
            "2",
            "1",
        ),
        # Anchoring the pattern here would let "ab" through.
        ({"type": "string", "not": {"$ref": "#/$defs/a"}, "$defs": {"a": {"pattern": "a"}}}, '"b"', '"ab"'),
    ],
)
def test_schema_keywords(accepts, schema, valid, invalid):
    assert accepts(JsonSchemaParser(schema), valid, invalid) == [True, False]


def test_the_callers_schema_is_left_alone(accepts):
    schema = {"$ref": "#/$defs/list", "$defs": {"list": dict(INTEGERS)}}
    parser = JsonSchemaParser(schema, CharacterLevelParserConfig(max_json_array_length=2))
    assert accepts(parser, "[1, 1]", "[1, 1, 1]") == [True, False]
    assert schema["$defs"]["list"] == INTEGERS


@pytest.mark.parametrize("source", ["config", "environment"])
@pytest.mark.parametrize(
    ("option", "variable", "value", "schema", "kept", "dropped"),
    [
        ("force_json_field_order", "STRICT_JSON_FIELD_ORDER", True, PAIR, '{"b":1,"a":2}', '{"a":2,"b":1}'),
        ("max_json_array_length", "MAX_JSON_ARRAY_LENGTH", 2, INTEGERS, "[1,2]", "[1,2,3]"),
        ("max_consecutive_whitespaces", "MAX_CONSECUTIVE_WHITESPACES", 0, INTEGERS, "[1,2]", "[1, 2]"),
        ("max_consecutive_whitespaces", "MAX_CONSECUTIVE_WHITESPACES", 1, INTEGERS, "[1, 2]", "[1,  2]"),
    ],
)
def test_options(accepts, monkeypatch, source, option, variable, value, schema, kept, dropped):
    parser = JsonSchemaParser(schema)
    assert accepts(parser, kept, dropped) == [True, True]
    if source == "config":
        parser = JsonSchemaParser(schema, CharacterLevelParserConfig(**{option: value}))
    else:
        monkeypatch.setenv(f"LMFE_{variable}", str(value))
    assert accepts(parser, kept, dropped) == [True, False]


def test_the_array_limit_yields_to_the_schema(accepts):
    long, config = str([1] * 22), CharacterLevelParserConfig(max_json_array_length=10)
    assert accepts(JsonSchemaParser(INTEGERS | {"maxItems": 22}, config), long) == [True]
    assert accepts(JsonSchemaParser(INTEGERS | {"minItems": 10}, config), long) == [True]
    assert accepts(JsonSchemaParser(INTEGERS, CharacterLevelParserConfig(max_json_array_length=0)), long) == [True]


def test_a_list_is_cut_only_at_a_limit_that_was_asked_for(accepts, monkeypatch):
    lists = [str([1] * length) for length in (20, 21, 50)]
    assert accepts(JsonSchemaParser(INTEGERS), *lists) == [True, True, True]
    monkeypatch.setenv("LMFE_MAX_JSON_ARRAY_LENGTH", "20")
    assert accepts(JsonSchemaParser(INTEGERS), *lists) == [True, False, False]


def test_a_forced_order_shuts_out_no_optional_key(accepts):
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in "abcd"}, "required": ["d", "c"]}
    parser = JsonSchemaParser(schema, CharacterLevelParserConfig(force_json_field_order=True))
    texts = ["{" + ",".join(f'"{name}":1' for name in keys) + "}" for keys in ("dcab", "dcba", "cd", "adc")]
    assert accepts(parser, *texts) == [True, True, False, False]


@pytest.mark.parametrize("name", ["smol_tokenizer", "mistral_tokenizer"])
def test_a_custom_parser_allows_the_same_tokens_as_the_engine(request, name):
    tokenizer, words = request.getfixturevalue(name), ["no", "né", " a", "🦜!", "日本", "\ufffd", ""]
    found = every_output(tokenizer, Words(*words))
    assert found == every_output(tokenizer, UnionParser([StringParser(word) for word in words]))
    assert set(found.values()) == set(words)


def test_a_custom_parser_among_built_in_ones(smol_tokenizer):
    parser = SequenceParser([Words("é:"), UnionParser([RegexParser("ab"), RegexParser("cd")])])
    # Both regexes pass through a state numbered 1, which is also their cache key.
    assert set(every_output(smol_tokenizer, parser).values()) == {"é:ab", "é:cd"}


def test_a_json_string_after_a_custom_parser(accepts):
    parser = SequenceParser([Words("="), JsonSchemaParser({"type": "string", "maxLength": 9})])
    assert accepts(parser, '="a cat\\n"', '="a\nb"', '="elephant seal"') == [True, False, False]


def test_a_subclass_is_run_only_if_it_changes_the_parsing(accepts):
    class Small(JsonSchemaParser):
        def __init__(self):
            super().__init__({"type": "integer", "maximum": 5})

    class Optional(StringParser):
        def can_end(self):
            return True

    assert accepts(Small(), "5", "6") == [True, False]
    assert accepts(Optional("ab"), "", "ab", "a") == [True, True, False]


def test_a_custom_parser_is_told_the_tokenizers_alphabet(accepts):
    class Anything(CharacterLevelParser):
        def add_character(self, new_character):
            return self

        def get_allowed_characters(self):
            return self.config.alphabet

        def can_end(self):
            return True

        def cache_key(self):
            return "anything"

    assert accepts(Anything(), "café ~ да") == [True]


def test_a_custom_parsers_faults_are_errors(accepts):
    class Broken(Words):
        def add_character(self, new_character):
            raise KeyError("a bug")

    with pytest.raises(KeyError, match="a bug"):
        accepts(Broken("a"), "a")
    with pytest.raises(enforcer.ConstraintError, match="dead end"):
        accepts(Words(), "")


def test_vocab_size_leaves_out_later_tokens(smol_tokenizer):
    data = build_token_enforcer_tokenizer_data(smol_tokenizer, False, 1000)
    tokens = build_transformers_prefix_allowed_tokens_fn(data, RegexParser("[a-z]+"))(0, torch.tensor(PROMPT))
    assert tokens == [token for token in range(1000) if re.fullmatch("[a-z]+", smol_tokenizer.decode([token]))]


def test_wrong_arguments_are_named(smol_tokenizer):
    with pytest.raises(TypeError, match="not dict"):
        build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, PAIR)
    with pytest.raises(enforcer.ConstraintError, match="custom"):
        build_transformers_prefix_allowed_tokens_fn(smol_tokenizer, Words("a"), max_tokens=5)
    theirs = TokenEnforcerTokenizerData([(0, "a", False)], smol_tokenizer.decode, 1, False, 2)
    with pytest.raises(TypeError, match="from enforcer_lmfe"):
        build_transformers_prefix_allowed_tokens_fn(theirs, StringParser("a"))


def test_importing_loads_no_host():
    root = Path(__file__).parents[1]
    code = (
        f"import sys; sys.path[:0] = {[str(root), str(root / 'integrations')]!r}; sys.modules['torch'] = None\n"
        "import enforcer_lmfe; print({'transformers', 'llama_cpp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
