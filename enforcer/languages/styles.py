"""How model families mark their reasoning and their tool calls. A marker may name special tokens or be plain text."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.languages.notations import GAP, Notation

# What varies in a style's `call`. There is one name or more, and one ARGUMENTS.
NAME = "NAME"  # as a JSON string
BARE_NAME = "BARE_NAME"
NAMES = (NAME, BARE_NAME)
ARGUMENTS = "ARGUMENTS"
CALL_ID = "ANY_ID"  # letters, digits, `_` and `-`
INDEX = "ANY_INDEX"  # digits
PLACEHOLDER = re.compile(rf"(\\?(?:{BARE_NAME}|{NAME}|{ARGUMENTS}|{CALL_ID}|{INDEX}))")  # a backslash makes it text


class Learned(NamedTuple):
    """What a chat template shows of a style, beyond the fields that users write."""

    notation: Notation | None = None  # of the arguments, if they are not JSON
    sorts_keys: bool = False  # so the model does not follow the schema's order
    is_single: bool = False  # a turn has room for one call, and `between` means nothing
    # If the prompt itself ends with `start`: what the model writes next for a plain reply, in place of a call.
    reply: str | None = None
    opening: str = ""  # with `reply`: the end of `start`, if the prompt lacks it, for the model to write before a call


class CallStyle(NamedTuple):
    """The fields of `enforcer.ToolStyle`, which adds the ways to learn them."""

    start: str  # once the model has written this, it is making a call
    call: str  # with NAME for the tool's name as a JSON string, and ARGUMENTS for its arguments
    between: str
    before: str = ""
    after: str = ""
    lead: str = ""  # a special token, or whitespace, that may come just before `start`
    learned: Learned | None = None  # private to `from_template`


class ToolCall(NamedTuple):
    """A call to a tool, as `ToolCalls.parse` returns it."""

    name: str
    arguments: dict[str, Any]


REASONING_STYLES = {"think": ("<think>", "</think>"), "gemma4": ("<|channel>thought", "<channel|>")}
# After a reasoning block: blank lines, or spaces on the same line. A later line's indentation is the answer's own.
LAYOUT = r"[ \t\r\n]{0,7}\n|[ \t]{0,8}"

_JSON_LAYOUTS = ("", " ", "\n", "\n  ", "\n    ", "\n\t")
_HERMES = CallStyle("<tool_call>", '\n{"name": NAME, "arguments": ARGUMENTS}\n</tool_call>', "\n<tool_call>")
TOOL_STYLES = {
    "hermes": _HERMES,
    "qwen": _HERMES,
    "llama3": CallStyle('{"name":', ' NAME, "parameters": ARGUMENTS}', '; {"name":', lead="<|python_tag|>"),
    "mistral": CallStyle("[TOOL_CALLS]", '{"name": NAME, "arguments": ARGUMENTS}', ", ", before=" [", after="]"),
}


def reasoning_markers(style: str | tuple[str, str]) -> tuple[str, str]:
    markers = REASONING_STYLES.get(style) if isinstance(style, str) else style
    if not isinstance(markers, tuple | list) or len(markers) != 2 or not all(isinstance(m, str) and m for m in markers):
        raise ConstraintError(f"a reasoning style is one of {list(REASONING_STYLES)} or two markers, not {style!r}")
    return markers[0], markers[1]


def tool_style(style: str | CallStyle) -> CallStyle:
    found = TOOL_STYLES.get(style) if isinstance(style, str) else style
    if not isinstance(found, CallStyle):
        raise ConstraintError(f"a tool style is one of {list(TOOL_STYLES)} or a ToolStyle, not {style!r}")
    slots = call_pieces(found.call)[1::2]
    if not found.start or slots.count(ARGUMENTS) != 1 or set(slots).isdisjoint(NAMES):
        raise ConstraintError("a CallStyle needs a `start`, and in its `call` NAME and one ARGUMENTS")
    return found


def call_pieces(call: str) -> list[str]:
    """A call's fixed texts and its placeholders, in turn. The quotes around NAME are among the texts."""
    pieces, parts = [""], PLACEHOLDER.split(call)
    for text, word in zip(parts[::2], [*parts[1::2], "\\"], strict=True):
        if word.startswith("\\"):
            pieces[-1] += text + word[1:]
        else:
            quote = '"' if word == NAME else ""
            pieces[-1:] = pieces[-1] + text + quote, word, quote
    return pieces


def call_openings(style: CallStyle) -> dict[str, str]:
    """Map each text that opens a call to what must follow it to be as far as after `start`.

    A call that is bare JSON has no marker, so models lay it out in several ways, and may put its type first.
    """
    found = {style.start: ""}
    if first := re.fullmatch(r'\{("\w+"):', style.start):
        for space in _JSON_LAYOUTS:
            found.setdefault("{" + space + style.start[1:], "")
            if first[1] != '"type"':
                for kind in ('"type": "function"', '"type":"function"'):
                    found["{" + space + kind] = f",{GAP}{first[1]}:"
    return found


def opens_output_only(style: CallStyle) -> bool:
    """Whether its `start` is mere punctuation, such as the `[` of Python's calls, which prose may hold too."""
    return bool(style.learned and style.learned.reply is None) and not any(map(str.isalpha, style.start))


def marker_pieces(marker: str, special_names: Iterable[str]) -> list[str]:
    """Plain text and the names of special tokens, in turn. Of two names that start together, the longer wins."""
    names = sorted((name for name in special_names if name and name in marker), key=len, reverse=True)
    return re.split(f"({'|'.join(map(re.escape, names))})", marker) if names else [marker]
