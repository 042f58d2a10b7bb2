"""The account of each format of a structural tag."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from enforcer.accounts.account import Account, any_of, in_turn
from enforcer.accounts.phrases import amount, literal, qualified
from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.texts import Grammar, Regex
from enforcer.tools.tag_fields import Field
from enforcer.tools.tag_rules import type_of


def account_of(field: Field, room: int) -> Account:
    return _ACCOUNTS[type_of(field)](field, room)


def _each(fields: list[Field], room: int) -> Iterator[Account]:
    return (account_of(field, room) for field in fields)


def _marker(value: Any) -> str:
    """A text, a token, or a list of texts."""
    if isinstance(value, list):
        return " or ".join(map(literal, value))
    token = value.get("token") if isinstance(value, dict) else value
    return f"token {token}" if isinstance(token, int) else literal(token)


def _json_schema(field: Field, room: int) -> Account:
    schema = JsonSchema(field.get("json_schema").value, strict=False)
    is_json = field.get("style", "json").value == "json" and type_of(field) == "json_schema"
    return schema._account(room) if is_json else schema._values_account(room)


def _tag(field: Field, room: int) -> Account:
    content = account_of(field.get("content"), room)
    begin, end = (_marker(field.get(name).value) for name in ("begin", "end"))
    return content._replace(what=f"{begin}, then {content.what}, then {end}")


def _tags(field: Field, room: int) -> Iterator[Account]:
    return (_tag(tag, room) for tag in field.get("tags").items())


def _how_many(field: Field) -> str:
    counts = {(0, 0): "any number", (0, 1): "at most one", (1, 0): "one or more", (1, 1): "one"}
    return counts[field.get("at_least_one", False).flag(), field.get("stop_after_first", False).flag()]


def _triggered(field: Field, room: int) -> Account:
    many = _how_many(field)
    return Account("one of these" if many == "one" else f"free text, and {many} of these", _tags(field, room))


def _separated(field: Field, room: int) -> Account:
    separator = literal(field.get("separator").value)
    return Account(f"{_how_many(field)} of these, with {separator} between them", _tags(field, room))


def _dispatch(field: Field, room: int) -> Account:
    pairs = ((opening, account_of(then, room)) for opening, then in map(Field.items, field.get("rules").items()))
    rules = (then._replace(what=f"{_marker(opening.value)}, then {then.what}") for opening, then in pairs)
    return Account("free text, which may hold these", rules)


def _repeat(field: Field, room: int) -> Account:
    usual = {"optional": (0, 1), "star": (0, -1), "plus": (1, -1)}
    least, most = usual.get(type_of(field)) or (field.get("min").number(), field.get("max").number(-1))
    times = amount(least, None if most < 0 else most, "time") or "any number of times"
    return Account(f"this, {times}", _each([field.get("content")], room))


def _free_text(field: Field, room: int) -> Account:
    return Account(qualified("free text", amount(0, field.get("max_chars", None).limit(), "character")))


_ACCOUNTS: Mapping[str, Callable[[Field, int], Account]] = {
    "const_string": lambda field, _: Account(f"exactly {literal(field.get('value').text())}"),
    "token": lambda field, _: Account(_marker(field.get("token").value)),
    "exclude_token": lambda *_: Account("one token"),
    "regex": lambda field, room: Regex(field.get("pattern").text())._account(room),
    "grammar": lambda field, room: Grammar(field.get("grammar").text())._account(room),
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
