"""Whatever they are given, the front ends give a constraint that works or a ConstraintError."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import enforcer
from enforcer.languages.schema.read.document import READERS
from support import BYTES, allowed

_leaves = st.sampled_from(
    [
        *(None, True, False, 0, -1, 2, 1.5, 2**63, 1e300, float("nan"), "", "a", "\ud800", "(", "string", "object"),
        *("date", "#", "#/a", "#/allOf/0", "#/properties", "#x", "urn:x", "http://[", "%zz"),
        *("http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft/2019-09/schema"),
    ]
)
_names = st.sampled_from(
    [*READERS, "$id", "id", "$schema", "$anchor", "$dynamicAnchor", "$defs", "nullable", "a", "any_of", "type_"]
)
garbage = st.recursive(_leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_names, inner, max_size=3))
_pieces = [*'ab()[]{}|*+?^$.\\-,:"/<=!# \n1', "(?", "{2,", r"\p{", r"\u{", r"\k<", "(?P<n>", "\ud800", "%ignore", "~"]
noise = st.lists(st.sampled_from(_pieces), max_size=10).map("".join)


def check(build):
    try:
        compiled = enforcer.compile(build(), BYTES)
    except enforcer.ConstraintError as error:
        assert str(error)
        return
    compiled.explain()
    assert allowed(compiled.matcher(), BYTES)


@settings(max_examples=400)
@given(st.dictionaries(_names, garbage, min_size=1, max_size=3))
@pytest.mark.filterwarnings("ignore:.*unknown keyword")
def test_schemas(schema):
    check(lambda: enforcer.JsonSchema(schema))
    check(lambda: enforcer.JsonSchema(schema, strict=False))


@settings(max_examples=300)
@given(noise)
def test_patterns_and_grammars(text):
    check(lambda: enforcer.Regex(text))
    check(lambda: enforcer.JsonSchema({"type": "string", "pattern": text}))
    check(lambda: enforcer.Grammar(f"start: {text}"))
    check(lambda: enforcer.Grammar(f"root ::= {text}", syntax="gbnf"))
