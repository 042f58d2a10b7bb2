"""Puts a conversation's earlier calls, and their results, in a form that its chat template shows."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from enforcer.constraints.base import Constraint
from enforcer.languages import styles
from enforcer.languages.styles import CallStyle, ToolCall, tool_style

Message = dict[str, Any]
Rewrite = Callable[[list[Message]], list[Message]]

_MARK = re.compile(r"zqmark\d+z")


def show_calls(
    messages: Sequence[Mapping[str, Any]],
    render: Callable[[list[Message]], str],
    *,
    style: str | CallStyle | Constraint = "hermes",
) -> list[Message]:
    """The messages, changed as little as it takes for `render` to show every call and every tool's result.

    A template that has no place for calls gets them as the assistant's text, in `style` or in that of a constraint's
    `ToolCalls`. One that has none for results gets those as the user's text. If nothing helps, the messages come back
    as they are.
    """
    given = [dict(message) for message in messages]
    if not any(message.get("tool_calls") or message.get("role") == "tool" for message in given):
        return given
    plain = read_calls(given)
    marked, marks = _marked(plain)
    for rewrites in _attempts(tool_style((style.tool_style or "hermes") if isinstance(style, Constraint) else style)):
        with contextlib.suppress(Exception):  # a template is a program, and may refuse in any way
            if set(_MARK.findall(render(_rewritten(marked, rewrites)))).issuperset(marks):
                return _rewritten(plain, rewrites)
    return given


def read_calls(messages: Sequence[Mapping[str, Any]]) -> list[Message]:
    """A copy of the messages with each earlier call as plain data, in OpenAI's form."""
    return _with_calls([*map(dict, messages)], _read_call)


def _attempts(style: CallStyle) -> Iterator[tuple[Rewrite, ...]]:
    for count in range(4):
        yield from itertools.combinations((_short_ids, _one_call_a_turn, _arguments_as_text), count)

    def calls_as_content(messages: list[Message]) -> list[Message]:
        return [_call_as_content(message, style) if message.get("tool_calls") else message for message in messages]

    yield (_results_from_user,)
    yield (calls_as_content,)
    yield (calls_as_content, _results_from_user)


def _rewritten(messages: list[Message], rewrites: Sequence[Rewrite]) -> list[Message]:
    for rewrite in rewrites:
        messages = rewrite(messages)
    return messages


def _with_calls(messages: list[Message], change: Callable[[Any], Any]) -> list[Message]:
    return [
        {**message, "content": message.get("content") or "", "tool_calls": [*map(change, message["tool_calls"])]}
        if message.get("tool_calls")
        else message
        for message in messages
    ]


def _with_arguments(call: Message, arguments: object) -> Message:
    return {**call, "function": {**call["function"], "arguments": arguments}}


def _read_call(call: Any) -> Message:
    """Put a call in OpenAI's form, but with the arguments as an object, as most templates want them."""
    fields = call._asdict() if isinstance(call, ToolCall) else call
    if hasattr(call, "model_dump"):  # from OpenAI's client
        fields = call.model_dump()
    function = fields.get("function", fields) if isinstance(fields, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise ValueError(f"an earlier tool call needs a function with a name, and is {call!r:.100}")
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            arguments = json.loads(arguments)
    return {"type": "function", **fields, "function": {**function, "arguments": arguments}}


def _marked(messages: list[Message]) -> tuple[list[Message], list[str]]:
    """The same conversation with a word of its own in each call and each result, and those words."""
    marks: list[str] = []

    def mark() -> str:
        marks.append(f"zqmark{len(marks)}z")
        return marks[-1]

    marked = _with_calls(messages, lambda call: _with_arguments(call, {"word": mark()}))
    return [{**message, "content": mark()} if message.get("role") == "tool" else message for message in marked], marks


def _arguments_as_text(messages: list[Message]) -> list[Message]:
    return _with_calls(messages, lambda call: _with_arguments(call, _json(call["function"]["arguments"])))


def _short_ids(messages: list[Message]) -> list[Message]:
    """Mistral's templates insist on nine letters or digits."""
    known: dict[object, str] = {}

    def short(id_: object) -> str:
        return known.setdefault(id_, f"call{len(known):05}")

    return [
        {**message, "tool_call_id": short(message.get("tool_call_id"))} if message.get("role") == "tool" else message
        for message in _with_calls(messages, lambda call: {**call, "id": short(call.get("id"))})
    ]


def _one_call_a_turn(messages: list[Message]) -> list[Message]:
    """Split calls into turns, each followed by its own result: the one with its id, or else the next."""
    turns, rest = [], messages[::-1]
    while rest:
        message, results = rest.pop(), []
        while message.get("tool_calls") and rest and rest[-1].get("role") == "tool":
            results.append(rest.pop())
        for number, call in enumerate(message.get("tool_calls") or ()):
            turns.append({**({"role": "assistant", "content": ""} if number else message), "tool_calls": [call]})
            if results:
                own = (index for index, result in enumerate(results) if result.get("tool_call_id") == call.get("id"))
                turns.append(results.pop(next(own, 0)))
        turns += results if message.get("tool_calls") else [message]
    return turns


def _call_as_content(message: Message, style: CallStyle) -> Message:
    if style.learned and (style.learned.notation or style.learned.reply):  # only its own template can write it
        style = tool_style("hermes")
    written = [_call_text(style, number, call["function"]) for number, call in enumerate(message["tool_calls"])]
    text = style.start + style.before + style.between.join(written) + style.after
    others = {key: value for key, value in message.items() if key != "tool_calls"}
    return {**others, "content": joined(message["content"], text)}


def _call_text(style: CallStyle, number: int, function: Mapping[str, Any]) -> str:
    name, arguments = _json(function["name"]), _json(function["arguments"])
    fillings = {
        styles.NAME: name[1:-1],
        styles.BARE_NAME: function["name"],
        styles.ARGUMENTS: arguments,
        styles.INDEX: str(number),
        styles.CALL_ID: f"call{number:05}",
    }
    pieces = styles.call_pieces(style.call)
    pieces[1::2] = [fillings[piece] for piece in pieces[1::2]]
    return "".join(pieces)


def _results_from_user(messages: list[Message]) -> list[Message]:
    """A result joins the user's messages beside it, since some templates insist that the roles alternate."""
    turns: list[Message] = []
    follows_result = False
    for message in messages:
        is_result, content = message.get("role") == "tool", message.get("content")
        if is_result:
            content = f"<tool_response>\n{content if isinstance(content, str) else _json(content)}\n</tool_response>"
            message = {"role": "user", "content": content}
        if (is_result or follows_result) and turns and turns[-1].get("role") == message.get("role") == "user":
            turns[-1] = {**turns[-1], "content": joined(turns[-1].get("content"), content)}
        else:
            turns.append(message)
        follows_result = is_result
    return turns


def joined(*given: Any, by: str = "\n") -> Any:
    """Join the contents of messages, each a text or a list of parts."""
    contents = [content for content in given if content]
    if all(isinstance(content, str) for content in contents):
        return by.join(contents)
    lists = ([{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents)
    return [part for parts in lists for part in parts]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
