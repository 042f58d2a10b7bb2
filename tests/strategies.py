"""Random schemas, values and patterns, over so few names and numbers that they often collide."""

from hypothesis import settings
from hypothesis import strategies as st


def examples(count, **options):
    """Settings for `count` examples under the usual profile of 100, and in proportion under another."""
    return settings(max_examples=max(1, count * settings().max_examples // 100), **options)


keys = st.sampled_from(["a", "b", "c", "ab", "é"])
numbers = st.sampled_from([-2, -1, 0, 1, 2, 3, 10, 25, 0.5, 1.5, -0.25])
sizes = st.integers(0, 3)
values = st.recursive(
    st.none() | st.booleans() | numbers | keys | st.sampled_from(["", "ba", "abc", '"', "🦊"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
_types = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
_patterns = st.sampled_from(["^a", "b$", "^[ab]$", "^[ab]{1,2}$", "a|c", "^(?!a)", "^a*$", "é"])


def _keyword(**parts):
    return st.fixed_dictionaries(parts)


def _merged(keywords):
    return st.lists(keywords, min_size=1, max_size=4).map(lambda parts: {k: v for p in parts for k, v in p.items()})


_SIZES = [f"{side}{what}" for side in ("min", "max") for what in ("Length", "Items", "Properties")]
_BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
_plain = st.one_of(
    _keyword(type=_types),
    _keyword(type=st.lists(_types, min_size=1, max_size=3, unique=True)),
    _keyword(enum=st.lists(values, min_size=1, max_size=4)),
    _keyword(const=values),
    _keyword(required=st.lists(keys, max_size=2, unique=True)),
    _keyword(pattern=_patterns),
    _keyword(multipleOf=st.sampled_from([2, 3, 0.5, 0.25])),
    _keyword(dependentRequired=st.dictionaries(keys, st.lists(keys, max_size=2, unique=True), max_size=2)),
    st.dictionaries(st.sampled_from(_SIZES), sizes, min_size=1, max_size=1),
    st.dictionaries(st.sampled_from(_BOUNDS), numbers, min_size=1, max_size=2),
)


def _nesting(inner, inexact):
    several = st.lists(inner, min_size=1, max_size=3)
    below = inner | st.just({"$ref": "#"})
    choices = [
        _keyword(properties=st.dictionaries(keys, below, min_size=1, max_size=3)),
        _keyword(type=st.just("object"), properties=st.dictionaries(keys, inner, min_size=1, max_size=3)),
        _keyword(additionalProperties=below),
        _keyword(items=below),
        _keyword(type=st.just("array"), prefixItems=several),
        _keyword(contains=inner),
        _keyword(contains=inner, minContains=sizes, maxContains=sizes),
        _keyword(dependentSchemas=st.dictionaries(keys, inner, max_size=2)),
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), several, min_size=1, max_size=1),
        st.dictionaries(st.sampled_from(["if", "then", "else"]), inner, min_size=2),
        _keyword(**{"not": inner}),
    ]
    if inexact:
        choices += [
            _keyword(patternProperties=st.dictionaries(_patterns, inner, min_size=1, max_size=2)),
            _keyword(type=st.just("object"), propertyNames=inner, minProperties=sizes),
            _keyword(type=st.just("array"), uniqueItems=st.just(True), items=inner, minItems=sizes),
            _keyword(uniqueItems=st.just(True)),
            _keyword(unevaluatedProperties=inner),
            _keyword(unevaluatedItems=inner),
            _keyword(format=st.sampled_from(["date", "ipv4", "email", "uuid"])),
        ]
    return _merged(st.one_of(*choices) | _plain)


def _schemas(inexact):
    leaves = _merged(_plain) | _plain | st.booleans()
    return _nesting(leaves | _nesting(leaves, inexact), inexact)


schemas = _schemas(inexact=True)
# Without the keywords whose negation is narrowed.
exact_schemas = _schemas(inexact=False)
json_constraints = st.fixed_dictionaries(
    {
        "schema": schemas,
        "key_order": st.sampled_from(["required", "schema", "any"]),
        "extra_keys": st.sampled_from(["allow", "avoid"]),
        "whitespace": st.sampled_from(["flexible", "compact", "spaced"]),
    }
)

_atoms = st.sampled_from([*"abcAé🦊 .", r"\n", r"\d", r"\w", r"\W", r"\s", "[ab]", "[^a]", "[a-é]", "ß", "k"])
_anchors = st.sampled_from(["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", "(?<!b)", r"(?<=\w[ab])", r"(?<!\ba)"])
_repeats = st.sampled_from(["*", "+", "?", "{2}", "{0,2}", "{2,}", "{2,3}", "*?"])
_groups = st.sampled_from(["(", "(?:", "(?=", "(?!", "(?i:", "(?s:", "(?m:", "(?a:"])
patterns = st.recursive(
    _atoms | _atoms | _anchors,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=3).map("".join),
        st.lists(inner | st.just(""), min_size=2, max_size=3).map(lambda options: f"(?:{'|'.join(options)})"),
        st.builds("(?:{}){}".format, inner, _repeats),
        st.builds("{}{})".format, _groups, inner),
    ),
    max_leaves=8,
)
texts = st.text("abcAéÉ🦊 \n1٣ßẞKk\u212a", max_size=4)
