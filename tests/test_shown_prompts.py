"""A model sees every instruction, and every field of its tools, whatever its chat template can show."""

import copy
import enum
import json
from typing import Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from enforcer.generation import chat_text
from scripted_model import ScriptedModel

TURNS = "{% for m in messages %}RULE<{{ m.role }}>{{ m.content }}{% endfor %}"
REFUSE = "{{ raise_exception('no') }}"
ANYWHERE = TURNS.replace("RULE", "")
NO_DEVELOPER = TURNS.replace("RULE", "{% if m.role == 'developer' %}{% continue %}{% endif %}")
ONLY_FIRST = TURNS.replace("RULE", f"{{% if m.role[0] in 'sd' and not loop.first %}}{REFUSE}{{% endif %}}")
DROPS_LATER = TURNS.replace("RULE", "{% if m.role[0] in 'sd' and not loop.first %}{% continue %}{% endif %}")
NO_SYSTEM = TURNS.replace("RULE", f"{{% if m.role[0] in 'sd' %}}{REFUSE}{{% endif %}}")
ONLY_FOR_A_QUESTION = TURNS.replace(
    "RULE", "{% if m.role[0] in 'sd' and messages[-1].role != 'user' %}{% continue %}{% endif %}"
)
ROLES = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}

FIELD_BY_FIELD = (
    "{% macro show(s) %}{{ s.type }}{{ '?' if s.nullable }}{{ s.enum }}"
    "{% if s.properties %}({% for name, field in s.properties.items() %}{{ name }}:{{ show(field) }};{% endfor %})"
    "{% elif s.type == 'array' %}<{{ show(s['items']) }}>{% endif %}{% endmacro %}"
    "{% for t in tools or [] %}{{ t.function.description + '|' }}{{ show(t.function.parameters) }}{% endfor %}"
)


class Colour(enum.StrEnum):
    RED = "red"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    colour: Colour | None = None


class Dog(pydantic.BaseModel):
    barks: bool


class Tree(pydantic.BaseModel):
    kids: list["Tree"]


@pytest.fixture(scope="module")
def shown(mistral_tokenizer):
    def shown(template, roles="u", **options):
        chat = [{"role": ROLES[role], "content": f"{role}{index}."} for index, role in enumerate(roles)]
        return chat_text(ScriptedModel(mistral_tokenizer, template=template), chat, **options)

    return shown


@pytest.mark.parametrize(
    ("template", "roles", "text"),
    [
        (ANYWHERE, "sduasu", "<system>s0.<developer>d1.<user>u2.<assistant>a3.<system>s4.<user>u5."),
        (NO_DEVELOPER, "sdu", "<system>s0.<system>d1.<user>u2."),
        (ONLY_FIRST, "sdu", "<system>s0.\n\nd1.<user>u2."),
        (DROPS_LATER, "suadu", "<system>s0.\n\nd3.<user>u1.<assistant>a2.<user>u4."),
        (ONLY_FIRST, "usu", "<system>s1.<user>u0.\n\nu2."),
        (NO_SYSTEM, "sdu", "<user>s0.\n\nd1.\n\nu2."),
    ],
)
def test_instructions_move_only_as_far_as_the_template_needs(shown, template, roles, text):
    assert shown(template, roles) == text


@given(
    st.sampled_from([NO_DEVELOPER, ONLY_FIRST, DROPS_LATER, NO_SYSTEM, ONLY_FOR_A_QUESTION]),
    st.text("sdua", max_size=6),
    st.sampled_from("ua"),
)
def test_every_message_is_shown_once(shown, template, roles, last):
    text = shown(template, roles + last)
    assert all(text.count(f"{role}{index}.") == 1 for index, role in enumerate(roles + last))


def tool(schema):
    return {"type": "function", "function": {"name": "act", "parameters": schema}}


def of(annotation):
    return pydantic.create_model("Arguments", a=(annotation, ...)).model_json_schema()


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (of(Cat | None), "object?(kind:string['cat'];colour:string?['red'];)"),
        (of(list[Dog]), "array<object(barks:boolean;)>"),
        (of(Tree), "object(kids:array<object>;)"),
        (of(int | str), "['integer', 'string']"),
        (of(Colour | Literal["none"]), "string['red', 'none']"),
        ({"type": "object", "properties": {"a": {"allOf": [of(int), Dog.model_json_schema()]}}}, None),
    ],
)
def test_references_and_unions_are_shown_inline(shown, schema, text):
    before, text = copy.deepcopy(schema), text or "object(a:integer;barks:boolean;)"
    assert shown(FIELD_BY_FIELD, tools=[tool(schema)]) == f"|object(a:{text};)"
    assert schema == before


DOUBLING = {
    "$ref": "#/$defs/0",
    "$defs": {
        str(depth): {"properties": {key: {"$ref": f"#/$defs/{depth + 1}"} for key in "ab"}} for depth in range(60)
    },
}
ANCHORED = {"properties": {"a": {"$ref": "#dog"}}, "$defs": {"a": {"$anchor": "dog", **Dog.model_json_schema()}}}


@pytest.mark.parametrize("schema", [of(Cat | Dog), of(dict[str, Dog]), DOUBLING, ANCHORED])
def test_what_the_template_still_hides_is_in_the_description(shown, schema):
    text = shown(FIELD_BY_FIELD, tools=[tool(schema), tool(of(int))])
    assert text.startswith(f"Its JSON Schema: {json.dumps(schema)}|")
    assert text.count("Its JSON Schema") == 1


def test_a_template_that_prints_json_gets_the_tools_as_they_are(shown):
    tools = [tool(of(Cat | Dog))]
    assert json.loads(shown("{{ tools | tojson }}", tools=tools)) == tools
