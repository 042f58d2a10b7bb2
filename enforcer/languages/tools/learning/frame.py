"""Reads all that a template writes around the names and arguments of a turn's calls."""

import re
from typing import NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.languages import styles
from enforcer.languages.styles import CallStyle, Learned, ToolCall
from enforcer.languages.tools.learning.arguments import SAMPLE
from enforcer.languages.tools.learning.atoms import MARKER, closes, last_marker, shared_end, shared_start
from enforcer.languages.tools.learning.probes import IDS, NAMES, Prober

# While texts are compared, each placeholder is in brackets, so that it is one atom and no word of the template.
NAME, ARGUMENTS, CALL_ID, INDEX = (
    f"⟨{word}⟩" for word in (styles.BARE_NAME, styles.ARGUMENTS, styles.CALL_ID, styles.INDEX)
)
_PLACEHOLDER = "|".join((NAME, ARGUMENTS, CALL_ID, INDEX))
_FIRST_JSON_KEY = re.compile(r'[^{]*\{\s*"[^"]*":')


class Frame(NamedTuple):
    style: CallStyle
    # What a rendering has before the model's own text, and after it.
    skipped: str
    ending: str


class _Skeleton(NamedTuple):
    """The parts of a turn: `opening`, a `core` for each call with `gap` between them, and `closing`."""

    opening: str
    core: str  # from a call's first placeholder to its last
    gap: str | None  # None if there is room for only one call
    closing: str


def read_frame(prober: Prober, sample: str, learned: Learned) -> Frame:
    """Read a style from probes. `sample` is how the template writes the arguments SAMPLE."""
    opening, core, gap, closing = _skeleton(prober, sample)
    prompt, (reply_head, reply_tail) = prober.prompt(), prober.plain_reply()
    end_token = prober.eos_token or last_marker(reply_tail)
    if gap is not None and end_token and end_token in gap:
        gap = None  # each call is a turn of its own

    # What follows a call whether or not another comes is the call's own, even if a plain reply ends with it too.
    tail = "" if gap is None else shared_start(gap, closing).rstrip()
    ending = _ending(opening + core, closing.removeprefix(tail), reply_tail, end_token)
    closing = closing.removesuffix(ending)
    tail = closing.rstrip() if gap is None else tail
    between = (gap or "").removeprefix(tail)

    skipped = max(shared_start(opening, prompt), shared_start(opening, reply_head), key=len)
    own = opening.removeprefix(skipped)
    if prober.eos_token and prober.eos_token in own:
        raise ConstraintError(f"its calls come after the end of the turn: {own!r}")
    reply = reply_head.removeprefix(shared_start(reply_head, prompt))
    marked = _start(own, (reply, reply_tail))
    if marked and not (reply and prompt.endswith(own)):
        lead, start = marked
        before = own.removeprefix(lead + start)
    else:
        # Every message has the same header, and what follows it is either a tool's name or the mark of a reply.
        if not reply or not opening.startswith(prompt):
            raise ConstraintError(f"nothing tells a call from a plain reply in {(opening + core)[-120:]!r}")
        lead, before, start = "", "", own or _header(opening, gap)
        learned = learned._replace(reply=reply, opening="" if own else opening.removeprefix(prompt))
        skipped = prompt

    head = before if gap is None else shared_end(before, between)
    style = CallStyle(
        start=start,
        call=_as_call(head + core + tail),
        between=between.removesuffix(head),
        before=before.removesuffix(head),
        after=closing.removeprefix(tail),
        lead=lead,
        learned=learned._replace(is_single=gap is None),
    )
    return Frame(style, skipped, ending)


def _as_call(text: str) -> str:
    """Rewrite a text with placeholders as the `call` of a style."""
    pieces = re.split(f'("{NAME}"|{_PLACEHOLDER})', text)
    pieces[::2] = [styles.PLACEHOLDER.sub(r"\\\1", piece) for piece in pieces[::2]]
    pieces[1::2] = [styles.NAME if piece.startswith('"') else piece[1:-1] for piece in pieces[1::2]]
    return "".join(pieces)


def _skeleton(prober: Prober, sample: str) -> _Skeleton:
    calls = [ToolCall(name, SAMPLE) for name in NAMES]
    one = _with_placeholders(prober.turn(calls[:1]), sample)
    try:
        three = _with_placeholders(prober.turn(calls), sample)
    except ConstraintError:
        three = one
    if one.count(ARGUMENTS) != 1:
        raise ConstraintError(f"a call's arguments are not there just once: {one[-200:]!r}")
    if three.count(ARGUMENTS) == len(calls):
        for counter in _counters(three):
            one, three = counter.sub(INDEX, one), counter.sub(INDEX, three)
    opening, core, closing = re.split(f"(?s)((?:{_PLACEHOLDER}).*(?:{_PLACEHOLDER}))", one)
    if three.count(ARGUMENTS) != len(calls):
        return _Skeleton(opening, core, None, closing)
    pieces = three.split(core)
    if len(pieces) != len(calls) + 1 or (pieces[0], pieces[-1]) != (opening, closing):
        raise ConstraintError(f"it writes one call as {one[-200:]!r}, and several in another way: {three[-400:]!r}")
    return _Skeleton(opening, core, pieces[1], closing)


def _with_placeholders(text: str, sample: str) -> str:
    text = re.sub("|".join(NAMES), NAME, text.replace(sample, ARGUMENTS))
    return re.sub("|".join(IDS), CALL_ID, text)


def _counters(three: str) -> list[re.Pattern[str]]:
    """Finds the numbers that differ from one call to the next, by the characters on either side of them."""
    first, second = (re.findall(r"(?s)(?<=(\D))(\d+)(?=(\D))", text) for text in _periods(three))
    return [
        re.compile(rf"(?<={re.escape(left)})\d+(?={re.escape(right)})")
        for (left, number, right), (_, following, _) in zip(first, second, strict=False)
        if number != following
    ]


def _periods(three: str) -> list[str]:
    return [ARGUMENTS + text + ARGUMENTS for text in three.split(ARGUMENTS)[1:-1]]


def _ending(opened: str, closing: str, reply_tail: str, end_token: str) -> str:
    """The part of `closing` from the token that ends the turn."""
    if end_token and end_token in closing:
        earliest = closing[closing.index(end_token) :]
        return max(earliest, shared_end(closing, reply_tail).lstrip(), key=len)
    if shared := shared_end(closing, reply_tail).lstrip():
        return shared
    # A turn of calls may end with a token of its own. One that closes a block is no such token.
    last = last_marker(closing)
    if not last or any(closes(last, marker) for marker in MARKER.findall(opened)):
        return ""
    return closing[closing.rindex(last) :]


def _start(own: str, plain: tuple[str, str]) -> tuple[str, str] | None:
    """The lead, and the shortest whole opening of the model's text that a plain reply does not have."""
    lead = own.removesuffix(own.lstrip())
    # An empty block, such as one for the model's plan, may come first. Only what follows it means a call.
    if (first := MARKER.match(own, len(lead))) and (second := MARKER.match(own, first.end())):
        if closes(second[0], first[0]) and own[second.end() :].strip():
            lead = own.removesuffix(own[second.end() :].lstrip())
    text = own.removeprefix(lead)
    key = _FIRST_JSON_KEY.match(text)
    ends = [found.end() for found in (*MARKER.finditer(text), key) if found]
    for end in sorted([*ends, len(text.rstrip())]):
        if not any(text[:end] in part for part in plain):
            return lead, text[:end]
    return None


def _header(opening: str, gap: str | None) -> str:
    """What comes just before the first call and each later one, from its last marker on."""
    shared = shared_end(opening, gap or opening)
    return shared[max((marker.start() for marker in MARKER.finditer(shared)), default=0) :]
