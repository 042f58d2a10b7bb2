"""Learns from a chat template how a model marks its reasoning, and sees where a prompt leaves the block."""

import contextlib
import os
import re
from typing import Any, Literal, NamedTuple

from enforcer.constraints.compiler import CompiledConstraint
from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.texts import Choice
from enforcer.generation.model import Message, Model
from enforcer.hosting import Follower
from enforcer.languages.styles import REASONING_STYLES, CallStyle, reasoning_markers

# A style's name, an opening and a closing marker, None to learn them, or False for a model that does not reason.
ReasoningStyle = str | tuple[str, str] | Literal[False] | None

_WHITESPACE = (b" ", b"\t", b"\r", b"\n")
_THOUGHT, _ANSWER = "zqthoughtz", "zqanswerz"
_QUESTION: list[Message] = [{"role": "user", "content": "Why?"}]
_THINKING = {"role": "assistant", **dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)}
_CALL = {"id": "call00000", "type": "function", "function": {"name": "act", "arguments": {"to": "do"}}}
_TOOL = {"type": "function", "function": {"name": "act", "description": "Acts.", "parameters": {"type": "object"}}}
_LAST_TAG = re.compile(r"<[^<>]*think[^<>]*>\Z", re.IGNORECASE)
# For templates that take a past turn's reasoning out, and never write any.
_KNOWN = (*REASONING_STYLES.values(), ("[THINK]", "[/THINK]"))


class Markers(NamedTuple):
    """What stands around a model's reasoning."""

    opening: str
    closing: str

    def block_after(self, prompt: str) -> Literal["optional", "opened"] | None:
        """Give `Reasoning`'s `block` for the output after a rendered chat, or None if the template has closed it."""
        prompt = prompt.rstrip()
        if prompt.endswith(self.closing.strip()):
            return None
        return "opened" if prompt.endswith(self.opening.strip()) else "optional"

    def closed(self, prompt: str) -> str:
        """The rendered chat with an empty block, after which the model answers at once."""
        block = self.block_after(prompt)
        return prompt if block is None else prompt + (self.closing if block == "opened" else "".join(self))


def markers_of(model: Model, style: ReasoningStyle, calls: CallStyle | None = None) -> Markers | None:
    """The markers of a style, or else those that the template shows, before an answer or before `calls`."""
    if style is not None:
        return None if style is False else Markers(*reasoning_markers(style))
    if not (template := model.vocabulary.chat_template):
        return None
    head, found, rest = _rendered(model, [*_QUESTION, {**_THINKING, "content": _ANSWER}]).partition(_THOUGHT)
    closing = rest.partition(_ANSWER)[0].strip() if found and _ANSWER in rest else ""
    if not closing:
        return next((Markers(*pair) for pair in _KNOWN if pair[1] in template), None)
    prompt = _rendered(model, _QUESTION, add_generation_prompt=True)
    opening = _beyond(head, prompt)
    if not opening:  # the prompt itself opens the block
        tag = _LAST_TAG.search(head.rstrip())
        opening = tag[0] if tag else _beyond(prompt, _rendered(model, _QUESTION)) or head.split()[-1]
    if calls:  # in some formats the header of a plain answer is part of what closes the block
        turn = {**_THINKING, "content": "", "tool_calls": [_CALL]}
        after = _rendered(model, [*_QUESTION, turn], tools=[_TOOL]).partition(_THOUGHT)[2]
        between, found, _ = after.partition(calls.start)
        is_prompts_own = calls.learned is not None and calls.learned.reply is not None
        closing = (between + found if is_prompts_own else between).strip() if found and between.strip() else closing
    return Markers(opening, closing)


def _beyond(text: str, known: str) -> str:
    """What a text has after the start that it shares with another. A tag is not cut in two."""
    shared = os.path.commonprefix([text, known])  # noqa: RUF071 (these are not paths)
    return text[len(re.sub(r"<[^<>]*\Z", "", shared)) :].strip()


def _rendered(model: Model, messages: list[Message], **variables: Any) -> str:
    with contextlib.suppress(Exception):  # a template is a program, and may refuse in any way
        return model.render(messages, enable_thinking=True, thinking=True, **variables)
    return ""


def can_follow_reasoning(compiled: CompiledConstraint) -> bool:
    """Whether an answer can be told from the whitespace after a block, and so would lose none of its own."""
    constraint, vocabulary = compiled.constraint, compiled.vocabulary
    if isinstance(constraint, JsonSchema):
        return True
    if isinstance(constraint, Choice):
        return not any(text.encode().startswith(_WHITESPACE) for text in constraint.texts)
    # `Reasoning` keeps a pattern from opening with whitespace, unless it must.
    first = (vocabulary.token_bytes(token) or b"" for token in Follower(compiled).allowed().nonzero()[0].tolist())
    return not all(text.startswith(_WHITESPACE) for text in first)
