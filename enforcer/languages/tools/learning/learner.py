"""From a chat template, or a tokenizer that has one, to a style that is known to fit it."""

import functools
from typing import Any

from enforcer.engine.errors import ConstraintError
from enforcer.engine.vocabulary.tokenizers import read_template
from enforcer.languages.styles import Learned, ToolStyle
from enforcer.languages.tools.learning.arguments import SAMPLE, read_arguments, sorts_keys
from enforcer.languages.tools.learning.frame import read_frame
from enforcer.languages.tools.learning.probes import NAMES, WORDS, Prober, manners
from enforcer.languages.tools.learning.round_trip import check_round_trip


def style_of_template(template: str, bos_token: str | None, eos_token: str | None) -> ToolStyle:
    if not isinstance(template, str):
        raise TypeError(f"a chat template is a text, not {type(template).__name__}")
    learned = _style_or_fault(template, bos_token, eos_token)
    if isinstance(learned, str):
        raise ConstraintError(f"cannot learn a tool style from this chat template: {learned}")
    return learned


def style_of_tokenizer(tokenizer: Any) -> ToolStyle:
    template, bos_token, eos_token = read_template(tokenizer)
    if template is None:
        raise ConstraintError("cannot learn a tool style: the tokenizer has no chat template for tools or by default")
    return style_of_template(template, bos_token, eos_token)


@functools.lru_cache(maxsize=32)
def _style_or_fault(template: str, bos_token: str | None, eos_token: str | None) -> ToolStyle | str:
    """A refusal is remembered too, since a host asks again for every output."""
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
    return frame.style
