"""The style of tool calls as users give it, or learn it from a chat template."""

import functools
from typing import Any

from enforcer.constraints.calls.round_trip import check_round_trip
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.errors import ConstraintError
from enforcer.engine.vocabulary.contents import RenderChat
from enforcer.engine.vocabulary.tokenizers import instruct_tokenizer, read_template
from enforcer.languages.styles import CallStyle, Learned, tool_style
from enforcer.languages.tools.learning.arguments import SAMPLE, read_arguments, sorts_keys
from enforcer.languages.tools.learning.frame import read_frame
from enforcer.languages.tools.learning.probes import NAMES, WORDS, Prober, manners


class ToolStyle(CallStyle):
    """The text of a run of calls: `start`, `before`, the calls with `between` them, and `after`.

    Whitespace in all but `start` stands for a short run of any whitespace, or none.
    """

    __slots__ = ()

    @classmethod
    def of(cls, style: str | CallStyle) -> "ToolStyle":
        """Look up a style by name, or check one. Raises ConstraintError for any other."""
        return cls(*tool_style(style))

    @classmethod
    def from_template(cls, text: str, *, bos_token: str | None = None, eos_token: str | None = None) -> "ToolStyle":
        """Learn how a Jinja chat template writes calls, from probes that are checked by a round trip.

        Raises:
            ConstraintError: The template shows no calls, or writes them in a way that cannot be read.
        """
        if not isinstance(text, str):
            raise TypeError(f"a chat template is a text, not {type(text).__name__}")
        return _style("this chat template", text, bos_token, eos_token)

    @classmethod
    def from_tokenizer(cls, tokenizer: Any) -> "ToolStyle":
        """Learn the style of a tokenizer's chat template, or of the chats that one of mistral-common writes.

        Of several templates, "tool_use" is preferred.
        """
        if instruct_tokenizer(tokenizer) is not None:
            tokenizer = Vocabulary.from_tokenizer(tokenizer)
        text, bos_token, eos_token = read_template(tokenizer)
        if isinstance(tokenizer, Vocabulary) and tokenizer.render_chat:
            return _style("this tokenizer", tokenizer.render_chat, bos_token, eos_token)
        if text is None:
            raise ConstraintError(
                "cannot learn a tool style: the tokenizer has no chat template for tools or by default"
            )
        return cls.from_template(text, bos_token=bos_token, eos_token=eos_token)


def _style(source: str, template: str | RenderChat, bos_token: str | None, eos_token: str | None) -> ToolStyle:
    learned = _style_or_fault(template, bos_token, eos_token)
    if isinstance(learned, str):
        raise ConstraintError(f"cannot learn a tool style from {source}: {learned}")
    return learned


@functools.lru_cache(maxsize=32)
def _style_or_fault(template: str | RenderChat, bos_token: str | None, eos_token: str | None) -> ToolStyle | str:
    """Learn a style, or say why not. A refusal is cached too, since a host asks again for every output."""
    tokens = {"bos_token": bos_token or "", "eos_token": eos_token or ""}
    unread, unshown = [], []
    for manner in manners():
        prober = Prober(template, tokens, manner)
        try:
            text = prober.one_call(SAMPLE)
        except ConstraintError as error:
            unshown.append(str(error))
            continue
        if NAMES[0] not in text or WORDS[0] not in text:
            unshown.append("it does not show the name and the arguments of a tool call")
            continue
        try:
            return _learn(prober)
        except ConstraintError as error:
            unread.append(str(error))
    return (unread or unshown)[0]


def _learn(prober: Prober) -> ToolStyle:
    notation, sample = read_arguments(prober)
    frame = read_frame(prober, sample, Learned(notation, sorts_keys(prober)))
    check_round_trip(prober, frame)
    return ToolStyle(*frame.style)
