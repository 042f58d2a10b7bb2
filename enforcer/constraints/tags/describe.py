"""The description of each format of a structural tag."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.tags.fields import Field
from enforcer.constraints.tags.rules import type_of
from enforcer.constraints.texts import Grammar, Regex
from enforcer.languages.describe.description import Description, any_of, in_turn
from enforcer.languages.describe.phrases import amount, literal, qualified


def description_of(field: Field, room: int) -> Description:
    return _DESCRIPTIONS[type_of(field)](field, room)


def _each(fields: list[Field], room: int) -> Iterator[Description]:
    return (description_of(field, room) for field in fields)


def _marker(value: Any) -> str:
    """A text, a token, or a list of texts."""
    if isinstance(value, list):
        return " or ".join(map(literal, value))
    token = value.get("token") if isinstance(value, dict) else value
    return f"token {token}" if isinstance(token, int) else literal(token)


def _json_schema(field: Field, room: int) -> Description:
    schema = JsonSchema(field.get("json_schema").value, strict=False)
    is_json = field.get("style", "json").value == "json" and type_of(field) == "json_schema"
    return schema._description(room) if is_json else schema._values_description(room)


def _tag(field: Field, room: int) -> Description:
    content = description_of(field.get("content"), room)
    begin, end = (_marker(field.get(name).value) for name in ("begin", "end"))
    return content._replace(what=f"{begin}, then {content.what}, then {end}")


def _tags(field: Field, room: int) -> Iterator[Description]:
    return (_tag(tag, room) for tag in field.get("tags").items())


def _how_many(field: Field) -> str:
    counts = {(0, 0): "any number", (0, 1): "at most one", (1, 0): "one or more", (1, 1): "one"}
    return counts[field.get("at_least_one", False).flag(), field.get("stop_after_first", False).flag()]


def _triggered(field: Field, room: int) -> Description:
    many = _how_many(field)
    return Description("one of these" if many == "one" else f"free text, and {many} of these", _tags(field, room))


def _separated(field: Field, room: int) -> Description:
    separator = literal(field.get("separator").value)
    return Description(f"{_how_many(field)} of these, with {separator} between them", _tags(field, room))


def _dispatch(field: Field, room: int) -> Description:
    pairs = ((opening, description_of(then, room)) for opening, then in map(Field.items, field.get("rules").items()))
    rules = (then._replace(what=f"{_marker(opening.value)}, then {then.what}") for opening, then in pairs)
    return Description("free text, which may hold these", rules)


def _repeat(field: Field, room: int) -> Description:
    usual = {"optional": (0, 1), "star": (0, -1), "plus": (1, -1)}
    least, most = usual.get(type_of(field)) or (field.get("min").number(), field.get("max").number(-1))
    times = amount(least, None if most < 0 else most, "time") or "any number of times"
    return Description(f"this, {times}", _each([field.get("content")], room))


def _free_text(field: Field, room: int) -> Description:
    return Description(qualified("free text", amount(0, field.get("max_chars", None).limit(), "character")))


_DESCRIPTIONS: Mapping[str, Callable[[Field, int], Description]] = {
    "const_string": lambda field, _: Description(f"exactly {literal(field.get('value').text())}"),
    "token": lambda field, _: Description(_marker(field.get("token").value)),
    "exclude_token": lambda *_: Description("one token"),
    "regex": lambda field, room: Regex(field.get("pattern").text())._description(room),
    "grammar": lambda field, room: Grammar(field.get("grammar").text())._description(room),
    "sequence": lambda field, room: in_turn(_each(field.get("elements").items(), room)),
    "or": lambda field, room: any_of(_each(field.get("elements").items(), room)),
    "tag": _tag,
    "tags_with_separator": _separated,
    **dict.fromkeys(("json_schema", "qwen_xml_parameter"), _json_schema),
    **dict.fromkeys(("any_text", "any_tokens"), _free_text),
    **dict.fromkeys(("triggered_tags", "token_triggered_tags"), _triggered),
    **dict.fromkeys(("dispatch", "token_dispatch"), _dispatch),
    **dict.fromkeys(("optional", "plus", "star", "repeat"), _repeat),
}
