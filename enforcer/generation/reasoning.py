"""Learns from a chat template how a model marks its reasoning, and sees where a prompt leaves the block."""

import contextlib
import os
import re
from typing import Any, Literal, NamedTuple

from enforcer.constraints.base import Constraint
from enforcer.constraints.compiler import CompiledConstraint, compile
from enforcer.constraints.composite import Reasoning
from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.texts import Choice, Regex
from enforcer.engine.errors import ConstraintError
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


class Block(NamedTuple):
    """The reasoning that may come before one answer."""

    markers: tuple[str, str]
    is_opened: bool  # by the prompt

    def before(self, answer: Constraint) -> Reasoning:
        """The constraint for the whole output."""
        return Reasoning(answer, style=self.markers, block="opened" if self.is_opened else "optional")


class Markers(NamedTuple):
    """What stands around a model's reasoning."""

    opening: str
    closing: str
    closing_before_calls: str
    is_needed: bool = False  # `closing` holds the answer's own header, so no answer can come without a block

    def begin(self, prompt: str, answer: CompiledConstraint | None, *, may_think: bool, has_calls: bool) -> "Begun":
        """Make a rendered chat ready for an answer. A model that is not to think finds an empty block in it."""
        if prompt.rstrip().endswith(self.closing.strip()):
            return prompt, None
        if not (is_opened := opens(prompt, self.opening)) and self.is_needed:
            prompt, is_opened = prompt + self.opening, True
        closing = self.closing_before_calls if has_calls else self.closing
        if answer and not is_opened and _may_open_with(answer, self.opening):
            return prompt, None  # the marker is the constraint's own
        if not may_think or (answer and not _can_follow_layout(answer)):
            return prompt + ("" if is_opened else self.opening) + closing, None
        return prompt, Block((self.opening, closing), is_opened)


Begun = tuple[str, Block | None]


def opens(prompt: str, marker: str) -> bool:
    """Whether a rendered chat ends with a marker."""
    return prompt.rstrip().endswith(marker.strip())


def markers_of(model: Model, style: ReasoningStyle, calls: CallStyle | None = None) -> Markers | None:
    """Find the markers of a style, or else those that the template shows, for a model that writes `calls`."""
    if style:
        opening, closing = reasoning_markers(style)
        return Markers(opening, closing, closing)
    if not (template := model.vocabulary.chat_template):
        return None
    head, found, rest = _rendered(model, [*_QUESTION, {**_THINKING, "content": _ANSWER}]).partition(_THOUGHT)
    closing = rest.partition(_ANSWER)[0].strip() if found and _ANSWER in rest else ""
    if not closing:
        return next((Markers(opening, closing, closing) for opening, closing in _KNOWN if closing in template), None)
    prompt = _rendered(model, _QUESTION, add_generation_prompt=True)
    if not (opening := _beyond(head, prompt)):  # the prompt itself opens the block
        tag = _LAST_TAG.search(head.rstrip())
        opening = tag[0] if tag else _beyond(prompt, _rendered(model, _QUESTION)).strip() or head.split()[-1]
    plain = _rendered(model, [*_QUESTION, {"role": "assistant", "content": _ANSWER}]).partition(_ANSWER)[0]
    header = _beyond(plain, prompt).strip()
    is_needed = bool(header) and header != closing and closing.endswith(header)
    return Markers(opening, closing, (calls and _closing_before(model, calls)) or closing, is_needed)


def _closing_before(model: Model, calls: CallStyle) -> str:
    """In some formats the header of a plain answer is part of what closes the block, and calls have another."""
    turn = {**_THINKING, "content": "", "tool_calls": [_CALL]}
    after = _rendered(model, [*_QUESTION, turn], tools=[_TOOL]).partition(_THOUGHT)[2]
    between, found, _ = after.partition(calls.start)
    is_prompts_own = calls.learned is not None and calls.learned.reply is not None
    return (between + found if is_prompts_own else between).strip() if found and between.strip() else ""


def _beyond(text: str, known: str) -> str:
    """What a text has after the start that it shares with another. A tag is not cut in two."""
    shared = os.path.commonprefix([text, known])  # noqa: RUF071 (these are not paths)
    return text[len(re.sub(r"<[^<>]*\Z", "", shared)) :].rstrip()


def _rendered(model: Model, messages: list[Message], **variables: Any) -> str:
    with contextlib.suppress(Exception):  # a template is a program, and may refuse in any way
        return model.render(messages, enable_thinking=True, thinking=True, **variables)
    return ""


def _may_open_with(answer: CompiledConstraint, marker: str) -> bool:
    """Whether `Reasoning` could not tell the answer from a block."""
    try:
        if not isinstance(answer.constraint, JsonSchema):
            compile(Reasoning(answer.constraint, style=(marker, marker)), answer.vocabulary, limits=answer.limits)
    except ConstraintError:
        return True
    return False


def _can_follow_layout(answer: CompiledConstraint) -> bool:
    """Whether an answer can be told from the whitespace after a block, and so would lose none of its own."""
    constraint, vocabulary = answer.constraint, answer.vocabulary
    if isinstance(constraint, JsonSchema):
        return True
    if isinstance(constraint, Choice):
        return not any(text.encode().startswith(_WHITESPACE) for text in constraint.texts)
    first = [vocabulary.token_bytes(token) or b"" for token in Follower(answer).allowed().nonzero()[0].tolist()]
    spaced = sum(text.startswith(_WHITESPACE) for text in first)
    # Before free text, or where a grammar ignores it, whitespace is only layout.
    is_its_own = isinstance(constraint, Regex) and len(first) < len(vocabulary) // 4
    return not spaced if is_its_own else spaced < len(first)
