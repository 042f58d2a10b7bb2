"""The rule for each format of a structural tag."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from enforcer.constraints.base import Build
from enforcer.constraints.calls.arguments import arguments_rule
from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.tags.fields import Field
from enforcer.constraints.texts import Grammar, XGrammarRegex
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ALL_KINDS, OBJECT
from enforcer.engine.lexemes.punctuation import LONGEST_WHITESPACE
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.languages.parts.combinators import (
    ByOpening,
    Capped,
    InTurn,
    OneOf,
    Repeated,
    one_of,
    optional,
    separated,
)
from enforcer.languages.parts.free_text import until_triggers
from enforcer.languages.parts.markers import END_OF_OUTPUT
from enforcer.languages.parts.single_tokens import token_among, token_but, token_named
from enforcer.languages.tools.argument_styles import ARGUMENT_STYLES

_OBJECT_KEYWORDS = frozenset({"properties", "additionalProperties", "unevaluatedProperties"})


class Place(NamedTuple):
    """The context in which a format stands."""

    build: Build
    # What closes the nearest tag around it. Free text inside leaves that to the tag.
    end_texts: tuple[str, ...] = ()
    end_tokens: tuple[int, ...] = ()

    def followed(self) -> "Place":
        return self._replace(build=self.build.within(first=False, last=False))


def rule_for(field: Field, place: Place) -> Finishable:
    place.build.op.spend(20)
    make, names = _FORMATS[type_of(field)]
    field.only(names)
    return make(field, place)


def type_of(field: Field) -> str:
    """XGrammar lets the type be left out, and then takes the first that the fields fit."""
    named = field.get("type", None)
    fitting = (name for name, (_, names) in _FORMATS.items() if field.value and field.value.keys() <= {*names})
    return named.among(_FORMATS) if named.value is not None else next(fitting, "") or field.get("type").text()


@contextlib.contextmanager
def _blaming(field: Field) -> Iterator[None]:
    """Gives a place to an error from some other constraint. That of a schema has a pointer of its own."""
    try:
        yield
    except ConstraintError as error:
        message = str(error)
        raise ConstraintError(field.pointer + (message[1:] if message[:1] == "#" else f": {message}")) from None


def _marker(field: Field, build: Build) -> Finishable:
    """Make a marker's rule. If it closes with the name of an end token, the output may end there."""
    text = field.text()
    ends = [name for name in build.markers.end_names if text.endswith(name)]
    with _blaming(field):
        if not ends:
            return build.marker(text)
        return InTurn(build.marker(text.removesuffix(ends[0])), OneOf(build.marker(ends[0]), END_OF_OUTPUT))


def _const_string(field: Field, place: Place) -> Finishable:
    return _marker(field.get("value"), place.build)


def _json_schema(field: Field, place: Place) -> Finishable:
    style = field.get("style", "qwen_xml" if field.value.get("type") == "qwen_xml_parameter" else "json")
    source, banned = field.get("json_schema"), tuple(field.get("excludes", []).words())
    source.expect([dict, bool], "a schema")
    gap = min(field.get("max_whitespace_cnt", None).limit(1) or LONGEST_WHITESPACE, LONGEST_WHITESPACE)
    notation, any_order = ARGUMENT_STYLES[style.among(ARGUMENT_STYLES)], field.get("any_order", False).flag()
    keywords = source.value if isinstance(source.value, dict) else {}
    kinds = OBJECT if "type" not in keywords and not _OBJECT_KEYWORDS.isdisjoint(keywords) else ALL_KINDS
    with _blaming(source):
        schema = JsonSchema(source.value, key_order="any" if any_order else "required", strict=place.build.strict)
        schema = schema._written(whitespace=str(gap)) if gap < LONGEST_WHITESPACE else schema
        build, name = place.build, source.pointer
        return arguments_rule(
            build, schema, notation, name=name, kinds=kinds, banned=banned, longest_gap=gap, is_read_by_host=True
        )


def _any_text(field: Field, place: Place) -> Finishable:
    build, most, cap = place.build, field.get("max_chars", None).limit(), field.get("max_tokens", None).limit()
    banned = [*field.get("excludes", []).words(), *place.end_texts]
    text = build.free_text(banned, most=UNBOUNDED if most is None else most)
    if cap is None:
        return text
    build.counting.append(capped := Capped(text, cap))
    return capped


def _regex(field: Field, place: Place) -> Finishable:
    pattern = field.get("pattern").text()
    with _blaming(field.get("pattern")):
        return XGrammarRegex(pattern)._rule(place.build)


def _grammar(field: Field, place: Place) -> Finishable:
    text, syntax = field.get("grammar").text(), field.get("syntax", "ebnf").among(["ebnf", "lark"])
    with _blaming(field.get("grammar")):
        grammar = Grammar.in_hosts_lark(text, is_xgrammars=True) if syntax == "lark" else Grammar(text, syntax="gbnf")
        return grammar._rule(place.build)


def _token_id(field: Field, build: Build) -> int:
    given = field.expect([int, str], "a token's id or its text")
    token = token_named(build.vocabulary, given) if isinstance(given, str) else int(given)
    if token is None or not 0 <= token < len(build.vocabulary):
        raise field.error(f"{field.value!r:.60} is not a token of this vocabulary")
    return token


def _one_token(field: Field, build: Build, *, is_last: bool = False) -> Finishable:
    token, index = _token_id(field, build), build.markers.index
    if token in index.end_tokens and is_last:
        return InTurn()
    if (rule := token_among(index, [token])) is None:
        raise field.error(f"the token {field.value!r} ends the output, or is one that no output can hold")
    return rule


def _token(field: Field, place: Place) -> Finishable:
    return _one_token(field.get("token"), place.build, is_last=place.build.is_last)


def _other_token(field: Field, build: Build, others: Iterable[int]) -> Finishable:
    """Make the rule for one token that is not among `exclude_tokens` or the others."""
    listed = [_token_id(item, build) for item in field.get("exclude_tokens", []).items()]
    if (rule := token_but(build.markers.index, [*listed, *others])) is None:
        raise field.error("unsatisfiable: it excludes every token")
    return rule


def _exclude_token(field: Field, place: Place) -> Finishable:
    return _other_token(field, place.build, place.end_tokens)


def _any_tokens(field: Field, place: Place) -> Finishable:
    return Repeated(_exclude_token(field, place), field.get("max_tokens", None).limit())


def _sequence(field: Field, place: Place) -> Finishable:
    *elements, last = field.get("elements").items(1)
    return InTurn(*(rule_for(element, place.followed()) for element in elements), rule_for(last, place))


def _or(field: Field, place: Place) -> Finishable:
    return one_of([rule_for(element, place) for element in field.get("elements").items(1)])


def _optional(field: Field, place: Place) -> Finishable:
    return optional(rule_for(field.get("content"), place))


def _repeat(field: Field, place: Place) -> Finishable:
    least, most = {"star": (0, -1), "plus": (1, -1)}.get(field.value.get("type")) or (
        field.get("min").number(),
        field.get("max").number(-1),
    )
    if 0 <= most < least:
        raise field.error(f"`min` is {least}, which is more than `max`")
    return Repeated(rule_for(field.get("content"), place.followed()), None if most < 0 else most, least=least)


def _token_field(field: Field) -> Field:
    field.only(["token"])
    field.get("type", "token").among(["token"])
    return field.get("token")


def _after_begin(tag: Field, build: Build) -> Finishable:
    """A tag's content and its end."""
    tag.get("type", "tag").among(["tag"])
    tag.only(_FORMATS["tag"][1])
    end = tag.get("end")
    if isinstance(end.value, dict):
        token = _token_field(end)
        inside = Place(build.within(first=False, last=False), end_tokens=(_token_id(token, build),))
        return InTurn(rule_for(tag.get("content"), inside), _one_token(token, build, is_last=build.is_last))
    ends = end.items(1) if isinstance(end.value, list) else [end]
    texts = [one.text() for one in ends]
    content = rule_for(tag.get("content"), Place(build.before(texts), tuple(filter(None, texts))))
    return InTurn(content, one_of([_marker(one, build) for one in ends]))


def _openings(tags: list[Field], build: Build) -> list[list[tuple[bytes, Finishable]]]:
    """List the spellings of each tag's begin, each with the rule for the rest."""
    begins = [tag.get("begin") for tag in tags]
    found: list[list[tuple[bytes, Finishable]]] = []
    names = build.markers.names_in(begin.value for begin in begins if isinstance(begin.value, str))
    for tag, begin in zip(tags, begins, strict=True):
        rest = _after_begin(tag, build)
        if isinstance(begin.expect([str, dict], "a string or a token"), dict):
            found.append([(b"", InTurn(_one_token(_token_field(begin), build), rest))])
        else:
            with _blaming(begin):
                found.append([(spelled, rest) for spelled in build.markers.spellings(begin.value, names)])
    return found


def _any_tag(openings: Iterable[list[tuple[bytes, Finishable]]]) -> Finishable:
    return ByOpening(option for tag in openings for option in tag)


def _tag(field: Field, place: Place) -> Finishable:
    return _any_tag(_openings([field], place.build))


def _tags_with_separator(field: Field, place: Place) -> Finishable:
    tag, is_single = _any_tag(_openings(field.get("tags").items(1), place.followed().build)), _is_single(field)
    run = separated(tag, _marker(field.get("separator"), place.build), 1 if is_single else None)
    return run if field.get("at_least_one", False).flag() else optional(run)


def _is_single(field: Field) -> bool:
    return field.get("stop_after_first", False).flag()


def _among_text(field: Field, tags: Finishable, text: Finishable) -> Finishable:
    """Make the rule for tags in free `text`. With `at_least_one`, a tag comes before any of that."""
    if not field.get("at_least_one", False).flag():
        return text
    return tags if _is_single(field) else InTurn(tags, text)


def _triggered_tags(field: Field, place: Place) -> Finishable:
    tags, triggers = field.get("tags").items(1), [item.word() for item in field.get("triggers").items(1)]
    openings = _openings(tags, place.followed().build)
    groups: dict[str, list[list[tuple[bytes, Finishable]]]] = {trigger: [] for trigger in triggers}
    for tag, spelled in zip(tags, openings, strict=True):
        begin = tag.get("begin")
        matching = list(filter(begin.text().startswith, groups))
        if len(matching) != 1:
            raise begin.error(f"exactly one trigger must open it, and {len(matching) or 'none'} do")
        groups[matching[0]].append(spelled)
    for index, trigger in enumerate(triggers):
        if not groups[trigger]:
            raise field.get("triggers").items()[index].error("it opens no tag")
    triggered = {trigger: _any_tag(group) for trigger, group in groups.items()}
    banned = [*field.get("excludes", []).words(), *place.end_texts]
    text = place.build.until_triggers(triggered, loops=not _is_single(field), banned=banned)
    return _among_text(field, one_of([*triggered.values()]), text)


def _token_triggered_tags(field: Field, place: Place) -> Finishable:
    build, tags = place.build, field.get("tags").items(1)
    triggers = [_token_id(item, build) for item in field.get("trigger_tokens").items(1)]
    for begin in (tag.get("begin") for tag in tags):
        if _token_id(_token_field(begin), build) not in triggers:
            raise begin.error("it must be one of `trigger_tokens`")
    tag, free = (
        _any_tag(_openings(tags, place.followed().build)),
        _other_token(field, build, [*triggers, *place.end_tokens]),
    )
    return _among_text(field, tag, until_triggers(lambda _: Repeated(free), {"": tag}, loops=not _is_single(field)))


def _dispatched(field: Field, place: Place) -> list[tuple[Field, Finishable]]:
    rules = [rule.items() for rule in field.get("rules").items()]
    for index, rule in enumerate(rules):
        if len(rule) != 2:
            raise field.get("rules").items()[index].error("must be a pair of a pattern and a format")
    return [(pattern, rule_for(content, Place(place.followed().build))) for pattern, content in rules]


def _dispatch(field: Field, place: Place) -> Finishable:
    groups: dict[str, list[Finishable]] = {}
    for pattern, content in _dispatched(field, place):
        groups.setdefault(pattern.word(), []).append(InTurn(_marker(pattern, place.build), content))
    triggered = {pattern: one_of(group) for pattern, group in groups.items()}
    return place.build.until_triggers(
        triggered, loops=field.get("loop", True).flag(), banned=field.get("excludes", []).words()
    )


def _token_dispatch(field: Field, place: Place) -> Finishable:
    build, rules = place.build, _dispatched(field, place)
    free = Repeated(_other_token(field, build, [_token_id(pattern, build) for pattern, _ in rules]))
    triggered = (
        {"": OneOf(*(InTurn(_one_token(pattern, build), content) for pattern, content in rules))} if rules else {}
    )
    return until_triggers(lambda _: free, triggered, loops=field.get("loop", True).flag())


_CHOICES = ("tags", "at_least_one", "stop_after_first")
_FORMATS: Mapping[str, tuple[Callable[[Field, Place], Finishable], tuple[str, ...]]] = {
    "const_string": (_const_string, ("value",)),
    "json_schema": (_json_schema, ("json_schema", "style", "any_order", "max_whitespace_cnt", "excludes")),
    "any_text": (_any_text, ("excludes", "max_tokens", "max_chars")),
    "sequence": (_sequence, ("elements",)),
    "or": (_or, ("elements",)),
    "tag": (_tag, ("begin", "content", "end")),
    "triggered_tags": (_triggered_tags, ("triggers", "excludes", *_CHOICES)),
    "tags_with_separator": (_tags_with_separator, ("separator", *_CHOICES)),
    "optional": (_optional, ("content",)),
    "plus": (_repeat, ("content",)),
    "star": (_repeat, ("content",)),
    "repeat": (_repeat, ("content", "min", "max")),
    "regex": (_regex, ("pattern",)),
    "grammar": (_grammar, ("grammar", "syntax")),
    "dispatch": (_dispatch, ("rules", "loop", "excludes")),
    "token": (_token, ("token",)),
    "exclude_token": (_exclude_token, ("exclude_tokens",)),
    "any_tokens": (_any_tokens, ("exclude_tokens", "max_tokens")),
    "token_triggered_tags": (_token_triggered_tags, ("trigger_tokens", "exclude_tokens", *_CHOICES)),
    "token_dispatch": (_token_dispatch, ("rules", "loop", "exclude_tokens")),
    "qwen_xml_parameter": (_json_schema, ("json_schema",)),
}
