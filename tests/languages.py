"""Random constraints, each beside its language as the docs describe it, written in the reference's rules."""

import itertools
import json
import re
from collections.abc import Callable
from typing import NamedTuple

import lark
from hypothesis import strategies as st

import enforcer
from reference import Rule
from strategies import patterns
from support import is_valid


class Described(NamedTuple):
    constraint: object
    language: Rule
    judge: Callable[[str], object] = lambda text: True  # a second opinion on a finished text, from a library
    has_unique_items: bool = False


def literal(text):
    return Rule([frozenset([byte]) for byte in text.encode()])


def one_of(characters):
    return frozenset(characters.encode())


def in_turn(*parts):
    return Rule(parts)


def either(*parts):
    return Rule(*([part] for part in parts))


def repeated(part, least=0, most=None):
    more = Rule([])
    if most is None:
        more.options.append((more, part))
    else:
        for _ in range(most - least):
            more = Rule([], [more, part]) if most < 4 else Rule([], [part, more])
    return in_turn(*[part] * least, more)


def _bytes(first, last):
    return frozenset(range(first, last + 1))


_TAIL = _bytes(0x80, 0xBF)
NOT_ASCII = Rule(  # RFC 3629, section 4
    [_bytes(0xC2, 0xDF), _TAIL],
    [_bytes(0xE0, 0xE0), _bytes(0xA0, 0xBF), _TAIL],
    [_bytes(0xE1, 0xEC) | _bytes(0xEE, 0xEF), _TAIL, _TAIL],
    [_bytes(0xED, 0xED), _bytes(0x80, 0x9F), _TAIL],
    [_bytes(0xF0, 0xF0), _bytes(0x90, 0xBF), _TAIL, _TAIL],
    [_bytes(0xF1, 0xF3), _TAIL, _TAIL, _TAIL],
    [_bytes(0xF4, 0xF4), _bytes(0x80, 0x8F), _TAIL, _TAIL],
)


def character_except(ascii_characters):
    return either(_bytes(0, 0x7F) - one_of(ascii_characters), NOT_ASCII)


# Regexes

_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1), "{2,3}": (2, 3), "{2,}": (2, None)}
_atoms = st.sampled_from(
    [
        *((text, literal(text)) for text in ("a", "b", "ab", "1", " ", '"', "é", "🦊")),
        ("[ab]", either(one_of("ab"))),
        ("[0-9]", either(one_of("0123456789"))),
        ("[^a]", character_except("a")),
        (".", character_except("\n")),
    ]
)


def _joined_patterns(parts, separator, join):
    return f"(?:{separator.join(text for text, _ in parts)})", join(*(rule for _, rule in parts))


def _repeated_pattern(part, suffix):
    return f"(?:{part[0]}){suffix}", repeated(part[1], *_REPEATS[suffix])


def described_regex(pattern, language):
    return Described(enforcer.Regex(pattern), language, re.compile(pattern).fullmatch)


regexes = st.recursive(
    _atoms,
    lambda inner: st.one_of(
        st.builds(_joined_patterns, st.lists(inner, min_size=2, max_size=3), st.just(""), st.just(in_turn)),
        st.builds(_joined_patterns, st.lists(inner, min_size=2, max_size=3), st.just("|"), st.just(either)),
        st.builds(_repeated_pattern, inner, st.sampled_from(list(_REPEATS))),
    ),
    max_leaves=7,
).map(lambda part: described_regex(*part))

_LETTERS = "abA1é🦊 \n"
_SHORT_TEXTS = ["".join(letters) for size in range(4) for letters in itertools.product(_LETTERS, repeat=size)]


def _cut_to_short_texts(pattern):
    """Lookaround, anchors and flags have no plain grammar, but `re` can list a finite language."""
    pattern = rf"(?=[{_LETTERS}]{{0,3}}\Z)(?:{pattern})"
    return described_regex(pattern, either(*(literal(text) for text in _SHORT_TEXTS if re.fullmatch(pattern, text))))


finite_regexes = patterns.map(_cut_to_short_texts)

# Grammars

_NAMES = ["start", "x", "y"]
_TERMINALS = {  # in Lark's syntax: in GBNF, and as a rule
    **{f'"{text}"': (f'"{text}"', literal(text)) for text in ("a", "b", "{", "ab", "é")},
    "/[ab]/": ("[ab]", either(one_of("ab"))),
    "/b+/": ("[b]+", repeated(literal("b"), 1)),
}
_parts = st.tuples(
    st.sampled_from([*_TERMINALS, *_NAMES, *_NAMES]), st.sampled_from([""] * 6 + ["*", "+", "?", "{2,3}"])
)
_bodies = st.lists(st.lists(st.lists(_parts, max_size=3), min_size=1, max_size=3), min_size=3, max_size=3)


def _written(bodies, sign, write_part):
    options = (" | ".join(" ".join(itertools.starmap(write_part, parts)) for parts in body) for body in bodies)
    return "".join(f"{name}{sign} {text}\n" for name, text in zip(_NAMES, options, strict=True))


def _lark_part(symbol, suffix):
    return f"({symbol}){suffix.replace('{2,3}', '~2..3')}"


def _gbnf_part(symbol, suffix):
    return f"({_TERMINALS[symbol][0] if symbol in _TERMINALS else symbol}){suffix}"


def _described_grammar(bodies, kind):
    ignored = repeated(literal(" ")) if kind == "ignoring" else in_turn()
    rules = {name: Rule() for name in _NAMES} | {name: in_turn(ignored, rule) for name, (_, rule) in _TERMINALS.items()}
    for name, body in zip(_NAMES, bodies, strict=True):
        for parts in body:
            option = (repeated(rules[symbol], *_REPEATS.get(suffix, (1, 1))) for symbol, suffix in parts)
            rules[name].options.append(tuple(option))
    language = in_turn(rules["start"], ignored)
    if kind == "gbnf":
        source = _written(bodies, " ::=", _gbnf_part).replace("start", "root")
        return Described(enforcer.Grammar(source, syntax="gbnf"), language)
    source = _written(bodies, ":", _lark_part) + '%ignore " "\n' * (kind == "ignoring")
    try:
        lark.Lark(source)
    except lark.GrammarError:  # two options that multiply out the same
        return None
    return Described(enforcer.Grammar(source), language)


grammars = st.builds(_described_grammar, _bodies, st.sampled_from(["lark", "ignoring", "gbnf"])).filter(bool)

# JSON Schema

_BLANKS = one_of(" \t\r\n")
_HEX = one_of("0123456789abcdefABCDEF")
_STRING_CHARACTER = Rule(
    [character_except('"\\' + "".join(map(chr, range(0x20))))],
    [literal("\\"), one_of('"\\/bfnrt')],
    [literal("\\u"), _HEX - one_of("dD"), _HEX, _HEX, _HEX],
    [literal("\\u"), one_of("dD"), one_of("01234567"), _HEX, _HEX],
    [
        *(literal("\\u"), one_of("dD"), one_of("89abAB"), _HEX, _HEX),
        *(literal("\\u"), one_of("dD"), one_of("cdefCDEF"), _HEX, _HEX),
    ],
)
_JSON_PIECE = re.compile(r'"[^"]*"|[-\w]+|\S')


def _described_schema(schema, language, **options):
    constraint = enforcer.JsonSchema(schema, **options)
    return Described(constraint, language, lambda text: is_valid(schema, text), "uniqueItems" in json.dumps(schema))


def _described_strings(least, spare, is_list):
    most = None if spare is None else least + spare
    schema = {"type": "string", "minLength": least} | ({} if most is None else {"maxLength": most})
    language = in_turn(literal('"'), repeated(_STRING_CHARACTER, least, most), literal('"'))
    if is_list:
        schema = {"type": "array", "items": schema, "minItems": 1}
        language = in_turn(literal("["), language, repeated(in_turn(literal(","), language)), literal("]"))
    return _described_schema(schema, language, whitespace="compact")


string_schemas = st.builds(_described_strings, st.integers(0, 3), st.none() | st.integers(0, 3), st.booleans())


def _described_distinct(letters, is_object):
    """Keys or unique items of one letter, plain or escaped: the same place in the schema allows what has not come."""
    string = {"type": "string", "pattern": f"^[{letters}]$"}
    if is_object:
        schema = {"type": "object", "propertyNames": string, "additionalProperties": {"type": "null"}}
    else:
        schema = {"type": "array", "items": string, "uniqueItems": True}
    opening, value, closing = ("{", ":null", "}") if is_object else ("[", "", "]")

    def rest(left, comma):
        options = [[literal(closing)]]
        for letter in left:
            member = either(*(literal(f'{comma}"{text}"{value}') for text in (letter, json.dumps(letter)[1:-1])))
            options.append([member, rest(left.replace(letter, ""), ",")])
        return Rule(*options)

    return _described_schema(schema, in_turn(literal(opening), rest(letters, "")), whitespace="compact")


distinct_strings = st.builds(_described_distinct, st.sampled_from(["aĀ", "aĀā", "ab1Ā"]), st.booleans())


def _listed(schema, candidates, whitespace):
    """The texts of the candidates that `jsonschema` finds valid."""
    gap = repeated(_BLANKS, 0, 40)
    options = []
    for text in dict.fromkeys(map(json.dumps, candidates)):
        if not is_valid(schema, text):
            continue
        if whitespace == "flexible":
            options.append([part for piece in _JSON_PIECE.findall(text) for part in (gap, literal(piece))][1:])
        else:
            options.append([literal(text if whitespace == "spaced" else text.replace(" ", ""))])
    return Rule(*options)


_SCALARS = [
    ({"type": "boolean"}, [True, False]),
    ({"type": "integer", "minimum": 9, "maximum": 11}, list(range(1, 120))),
    ({"type": "integer", "exclusiveMinimum": 0, "maximum": 25, "multipleOf": 10}, list(range(1, 120))),
    ({"type": ["string", "integer", "null"], "enum": ["a", "ab", 1, None]}, ["a", "ab", 1, None]),
    ({"enum": ["", "b", "abc"], "not": {"maxLength": 0}}, ["", "b", "abc"]),
]


def _valid_only(schema, candidates):
    return schema, [value for value in candidates if is_valid(schema, json.dumps(value))]


def _array_of(item, extra):
    schema = {"type": "array", "items": item[0], "maxItems": 2, **extra}
    return _valid_only(schema, [list(items) for size in range(3) for items in itertools.product(item[1], repeat=size)])


def is_in_required_order(keys, declared, required):
    """Whether each key comes after the required keys that are declared before it. Undeclared keys stand last."""
    earlier = [declared[: declared.index(key)] if key in declared else declared for key in keys]
    return all(set(names) & set(required) <= set(keys[:index]) for index, names in enumerate(earlier))


def _object_of(members, extra, key_order):
    schema = {"type": "object", "properties": {key: members[key][0] for key in members}, "additionalProperties": False}
    orders = itertools.combinations if key_order == "schema" else itertools.permutations
    candidates = [
        dict(zip(keys, values, strict=True))
        for size in range(len(members) + 1)
        for keys in orders(members, size)
        if key_order != "required" or is_in_required_order(keys, list(members), extra.get("required", ()))
        for values in itertools.product(*(members[key][1] for key in keys))
    ]
    return _valid_only(schema | extra, candidates)


def _finite_objects(inner, key_order):
    members = st.dictionaries(st.sampled_from(["a", "ab", "b"]), inner, min_size=1, max_size=2)
    extras = [{}, {"required": ["a"]}, {"minProperties": 1}, {"maxProperties": 1}]
    return st.builds(_object_of, members, st.sampled_from(extras), st.just(key_order))


def _finite_values(key_order):
    """Pairs of a schema and all its values."""

    def containers(inner):
        extras = st.sampled_from([{}, {"minItems": 1}, {"uniqueItems": True}, {"uniqueItems": True, "minItems": 2}])
        return (st.builds(_array_of, inner, extras) | _finite_objects(inner, key_order)).filter(
            lambda pair: len(pair[1]) < 60
        )

    return containers(_scalars | containers(_scalars))


_scalars = st.sampled_from([_valid_only(*pair) for pair in _SCALARS])


@st.composite
def _finite_schemas(draw):
    key_order = draw(st.sampled_from(["required", "schema", "any"]))
    whitespace = draw(st.sampled_from(["flexible", "compact", "spaced"]))
    schema, values = draw(_finite_values(key_order))
    if draw(st.booleans()):
        other, more = draw(_scalars | _finite_values(key_order))
        schema, values = {"anyOf": [schema, other]}, values + more
    return _described_schema(schema, _listed(schema, values, whitespace), key_order=key_order, whitespace=whitespace)


finite_schemas = _finite_schemas()

# Joined constraints. `special` holds the names that are special tokens of the vocabulary.


def free_text(*markers):
    """Texts without the markers, and for each the texts that end with it as their first. A rule is a marker's start."""
    letters = "".join(set("".join(markers)))
    states = {marker[:size]: Rule() for marker in ("", *markers) for size in range(len(marker) + 1)}
    states[""].options.append(())
    going = {text: state for text, state in states.items() if not text.endswith(markers)}
    for text, state in going.items():
        states[""].options.append((state, character_except(letters)))
        for letter in letters:
            states[max(filter((text + letter).endswith, states), key=len)].options.append((state, one_of(letter)))
    return either(*going.values()), {marker: states[marker] for marker in markers}


def _marker(name, special):
    return either(frozenset([name])) if name in special else literal(name)


def _text_through(marker, special):
    without, through = free_text(marker)
    return in_turn(without, _marker(marker, special)) if marker in special else through[marker]


def _has_text(described):
    return bool(described.language.options)


def _joined(parts, join):
    language = (in_turn if join is enforcer.Concat else either)(*(part.language for part in parts))
    constraint = join(*(part.constraint for part in parts))
    return Described(constraint, language, has_unique_items=any(part.has_unique_items for part in parts))


def concatenations_and_unions(special):
    fixed = [Described(text, literal(text)) for text in ("", "a", "ab", " ", '":', "é")]
    fixed += [Described(enforcer.SpecialToken(name), _marker(name, special)) for name in special]
    leaves = st.sampled_from(fixed) | regexes | string_schemas | finite_schemas.filter(_has_text) | _nested_brackets

    def joins(parts):
        return st.builds(
            _joined, st.lists(parts, min_size=2, max_size=3), st.sampled_from([enforcer.Concat, enforcer.AnyOf])
        )

    return joins(leaves | joins(leaves))


def _broad_branch(excluded, suffix, ending):
    run = described_regex(f"[^{excluded}]{suffix}", repeated(character_except(excluded), *_REPEATS[suffix]))
    return _joined([run, Described(ending, literal(ending))], enforcer.Concat)


_broad_branches = st.builds(_broad_branch, *map(st.sampled_from, ('ab"1', list(_REPEATS), ["a", '"', "ab", "}"])))
broad_unions = st.builds(_joined, st.lists(_broad_branches, min_size=2, max_size=4), st.just(enforcer.AnyOf))

_BRACKETS = Rule([])
_BRACKETS.options.append((_BRACKETS, literal("["), _BRACKETS, literal("]")))
_nested_brackets = st.just(Described(enforcer.Grammar('start: (start "[" start "]")?'), _BRACKETS))
_LAYOUT = either(in_turn(repeated(_BLANKS, 0, 7), literal("\n")), repeated(one_of(" \t"), 0, 8))


@st.composite
def reasonings(draw, special):
    answer = draw(string_schemas | finite_schemas.filter(_has_text))
    block = draw(st.sampled_from(["optional", "required", "opened"]))
    opening = in_turn() if block == "opened" else _marker("<think>", special)
    thought = in_turn(opening, _text_through("</think>", special), _LAYOUT)
    language = in_turn(repeated(thought, int(block != "optional"), 1), answer.language)
    constraint = enforcer.Reasoning(answer.constraint, block=block)
    return answer._replace(
        constraint=constraint, language=language, judge=lambda text: answer.judge(json.dumps(constraint.parse(text)))
    )


# The opening marker; then, with _ for optional whitespace: before the calls, one call, between two, after the last.
_TOOL_STYLES = {
    "hermes": (
        "<tool_call>",
        "",
        '_ {"name": _ NAME , _ "arguments": _ ARGUMENTS } _ </tool_call> _',
        "<tool_call>",
        "",
    ),
    "llama3": ('{"name":', "", '_ NAME , _ "parameters": _ ARGUMENTS } _', '; _ {"name":', ""),
    "mistral": ("[TOOL_CALLS]", "_ [", '{"name": _ NAME , _ "arguments": _ ARGUMENTS } _', ", _", "] _"),
}


@st.composite
def tool_calls(draw, special):
    arguments = _finite_objects(_scalars, "required").filter(lambda pair: pair[1])
    tools = draw(st.dictionaries(st.sampled_from(["a", "ab"]), arguments, min_size=1))
    style, parallel = draw(st.sampled_from(list(_TOOL_STYLES))), draw(st.booleans())
    choice = draw(st.sampled_from(["auto", "required", next(iter(tools))]))
    start, before, call, between, after = _TOOL_STYLES[style]

    def filled(template, **slots):
        slots["_"] = repeated(_BLANKS, 0, 4)
        return in_turn(*(slots.get(word) or _marker(word, special) for word in template.split()))

    one_call = either(
        *(
            filled(call, NAME=literal(f'"{name}"'), ARGUMENTS=_listed(*tools[name], "flexible"))
            for name in ([choice] if choice in tools else tools)
        )
    )
    more = repeated(in_turn(filled(between), one_call), 0, None if parallel and choice not in tools else 0)
    calls = in_turn(filled(before), one_call, more, filled(after))
    openings = {start: in_turn()}
    for space in ("", " ", "\n", "\n  ", "\n    ", "\n\t") if style == "llama3" else ():
        typed = in_turn(literal(","), repeated(_BLANKS, 0, 8), literal('"name":'))
        openings[f'{{{space}"name":'] = in_turn()
        openings[f'{{{space}"type":"function"'] = openings[f'{{{space}"type": "function"'] = typed
    text, through = free_text(*openings)
    if choice != "auto":
        through = {opening: _marker(opening, special) for opening in openings}
    elif start in special:
        through = {start: in_turn(text, _marker(start, special))}
    language = in_turn(either(*(in_turn(through[opening], rest) for opening, rest in openings.items())), calls)
    language = either(text, language) if choice == "auto" else language
    definitions = [{"name": name, "parameters": schema} for name, (schema, _) in tools.items()]
    constraint = enforcer.ToolCalls(definitions, style=style, choice=choice, parallel=parallel)
    return Described(
        constraint,
        language,
        lambda text: all(is_valid(tools[name][0], json.dumps(value)) for name, value in constraint.parse(text)),
    )
