"""The rule for a run of calls in one style."""

from collections.abc import Mapping

from enforcer.constraints.base import Build
from enforcer.constraints.calls.format import SLOTS, CallFormat
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.lexemes.punctuation import LONGEST_WHITESPACE
from enforcer.engine.regular.translate import full_match
from enforcer.languages.notations import GAP
from enforcer.languages.parts.combinators import ByOpening, InTurn, Repeated, one_of_texts
from enforcer.languages.parts.markers import some_text
from enforcer.languages.styles import ARGUMENTS, NAMES


def run_of_calls(build: Build, form: CallFormat, tools: Mapping[str, Finishable], most: int | None) -> Finishable:
    """Make the rule for all that follows the style's `start`. `tools` has the rule for each one's arguments.

    The whitespace after a call is the call's own, so that it commits the model neither to another nor to the end.
    """

    def marker(layout: str) -> Finishable:
        return build.markers.rule(build.op, layout, form.longest_gap)

    head, call = form.pieces[0], _call(build, form, tools)
    parts = [marker(form.before + head), call]
    if most != 1:
        parts.append(Repeated(InTurn(marker(_trimmed(form.between + head)), call), most and most - 1))
    if after := _trimmed(form.after):
        parts.append(marker(after + GAP))
    return InTurn(*parts)


def _trimmed(layout: str) -> str:
    return layout.removeprefix(GAP).removeprefix(GAP)


def _call(build: Build, form: CallFormat, tools: Mapping[str, Finishable]) -> Finishable:
    """Make the rule for one call from its first placeholder on, with any whitespace after it."""
    op, markers, pieces = build.op, build.markers, [*form.pieces[:-1], form.pieces[-1] + GAP]
    fixed: dict[int, Finishable] = {}
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            fixed[index] = markers.rule(op, piece, form.longest_gap)
        elif piece in SLOTS:
            fixed[index] = some_text(full_match(op, SLOTS[piece], 0, build.alphabet.spellable))
    closing = pieces.index(ARGUMENTS) + 1
    if form.learned.notation and pieces[closing].startswith(GAP):
        # Whitespace that may come before a key must not commit the model to one.
        gap = markers.rule(op, GAP, LONGEST_WHITESPACE)
        fixed[closing] = InTurn(gap, markers.rule(op, _trimmed(pieces[closing]), form.longest_gap))
    fork = next(index for index in range(len(pieces)) if index not in fixed)  # up to here, all calls are alike

    def option(name: str, arguments: Finishable) -> tuple[bytes, Finishable]:
        """The text that picks the tool, and the rest of a call to it."""
        opening, parts = b"", []
        for index, piece in enumerate(pieces[fork:], fork):
            if index in fixed or piece not in NAMES:
                parts.append(fixed.get(index, arguments))
            elif index == fork:
                opening = markers.encode(form.spell_name(name, index))
            else:
                parts.append(one_of_texts([markers.encode(form.spell_name(name, index))]))
        return opening, InTurn(*parts)

    return InTurn(*(fixed[index] for index in range(1, fork)), ByOpening(map(option, tools, tools.values())))
