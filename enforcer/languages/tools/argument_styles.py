"""The argument styles that a structural tag can name, as XGrammar defines them."""

from enforcer.engine.kinds import ALL_KINDS, ARRAY, BARE, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.languages.notations import GAP, KEY, NOT_STRING, Brackets, Notation, Wrap

_AFTER_MEMBERS = Brackets(closing=GAP)
_IDENTIFIER = "[A-Za-z_]"


def _padded(kinds: int, head: str, tail: str) -> Wrap:
    return Wrap(kinds, head + GAP, GAP + tail)


def _parameters(opening: str, *wraps: Wrap) -> Notation:
    """Make a notation in which each argument is an element, and what nests inside one is JSON."""
    stop = wraps[0].tail.removeprefix(GAP)
    return Notation(((GAP + opening, ""),), wraps, _AFTER_MEMBERS, stops=(stop,), first_key_characters=_IDENTIFIER)


def _deepseek(element: str) -> Notation:
    tail = f"</{element}>"
    wraps = Wrap(STRING, '" string="true">', tail), _padded(NOT_STRING, '" string="false">', tail)
    return _parameters(f'<{element} name="', *wraps)


def _kimi_k3() -> Notation:
    names = {STRING: "string", NUMBER: "number", BOOLEAN: "boolean", NULL: "null", ARRAY: "array", OBJECT: "object"}
    wraps = [_padded(kind, f'" type="{name}"<|sep|>', "<|close|>argument<|sep|>") for kind, name in names.items()]
    return _parameters('<|open|>argument key="', *wraps)._replace(key_spelling="xml")


def _cohere() -> Notation:
    def wraps(lead: str) -> tuple[Wrap, ...]:
        names = {STRING: "raw", BARE: "json", OBJECT: "dict", ARRAY: "list"}
        return tuple([_padded(kind, f'{lead} type="{name}">', "</cofl:value>") for kind, name in names.items()])

    return Notation(
        keys=((GAP + '<cofl:value name="', ""),),
        members=wraps('"'),
        nested="same",
        items=wraps("<cofl:value"),
        object_brackets=_AFTER_MEMBERS,
        stops=("</cofl:value>", "<cofl:value"),
        key_characters=r'[^\0-\x1f"&<>]',
        key_spelling="xml",
    )


def _minimax_m3() -> Notation:
    space = "]<]minimax[>["
    return Notation(
        keys=((f"{GAP}{space}<", ""),),
        members=(Wrap(ALL_KINDS, ">", f"{space}</{KEY}>"),),
        object_brackets=_AFTER_MEMBERS,
        nested="same",
        items=(Wrap(ALL_KINDS, f"{GAP}{space}<item>", f"{space}</item>"),),
        array_brackets=_AFTER_MEMBERS,
        stops=(space,),
        first_key_characters=_IDENTIFIER,
    )


def _gemma() -> Notation:
    def wraps(lead: str) -> tuple[Wrap, ...]:
        return Wrap(STRING, lead + '<|"|>', '<|"|>'), Wrap(NOT_STRING, lead, "")

    return Notation(
        keys=((GAP, ""),),
        members=wraps(f"{GAP}:{GAP}"),
        object_brackets=Brackets("{", GAP + ",", GAP + "}"),
        nested="same",
        items=wraps(GAP),
        array_brackets=Brackets("[", GAP + ",", GAP + "]"),
        stops=('<|"|>',),
        first_key_characters=_IDENTIFIER,
    )


ARGUMENT_STYLES: dict[str, Notation | None] = {
    "json": None,
    "qwen_xml": _parameters("<parameter=", _padded(ALL_KINDS, ">", "</parameter>")),
    "minimax_xml": _parameters('<parameter name="', _padded(ALL_KINDS, '">', "</parameter>")),
    "minimax_m3_xml": _minimax_m3(),
    "deepseek_xml": _deepseek("｜DSML｜parameter"),
    "deepseek_v4_1_xml": _deepseek("｜DSML｜ parameter"),
    "glm_xml": _parameters("<arg_key>", _padded(ALL_KINDS, f"</arg_key>{GAP}<arg_value>", "</arg_value>")),
    "cohere_xml": _cohere(),
    "kimi_k3_xml": _kimi_k3(),
    "gemma": _gemma(),
}
