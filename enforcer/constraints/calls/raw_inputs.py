"""Calls to tools that take one text under a constraint of its own, as OpenAI's custom tools do."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.calls.definitions import Tool
from enforcer.constraints.calls.format import CallReader
from enforcer.constraints.calls.tool_calls import ToolCalls
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import STRING
from enforcer.engine.lexemes.punctuation import LONGEST_WHITESPACE
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.notations import GAP, KEY, PYTHON, Notation
from enforcer.languages.parts.combinators import InTurn
from enforcer.languages.schema.notation.reading import pattern_of
from enforcer.languages.schema.notation.unfinished import text_before
from enforcer.languages.styles import CallStyle

INPUT = "input"


class RawInputCalls(ToolCalls):
    """Tool calls in which each tool in `inputs` has one argument, "input": a text that its constraint allows.

    The text stands where the style puts a string, and is not escaped. Only the end of the output shows where it ends,
    so there is one call at most.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        inputs: Mapping[str, Constraint],
        *,
        style: str | CallStyle,
        choice: str | Mapping[str, Any] = "auto",
    ) -> None:
        super().__init__(tools, style=style, choice=choice, parallel=False, strict=False)
        self.inputs = dict(inputs)
        self._key = (*self._key, tuple(self.inputs.items()))
        form = self.call_format
        self._around = _around(form.learned.notation or PYTHON)  # whose first spellings are JSON's
        self._opening = re.compile(pattern_of(self._around[0]))
        ending = CallReader(form, self.schemas, lambda name, text, at: (None, at)).ending()
        self._closing = f"{pattern_of(self._around[1])}(?={ending})"
        self._partial_closing = pattern_of(self._around[1]) + ending

    def _arguments(self, build: Build, name: str) -> Finishable:
        if name not in self.inputs:
            return super()._arguments(build, name)
        opening, closing = (build.markers.rule(build.op, text, LONGEST_WHITESPACE) for text in self._around)
        try:
            text = self.inputs[name]._rule(build.within(first=False, last=False).but(takes_special=False))
        except ConstraintError as error:
            raise ConstraintError(f"tool {name!r}: {error}") from None
        return InTurn(opening, text, closing)

    def read_arguments(self, op: Operation, name: str | None, text: str, at: int) -> tuple[Any, int]:
        if name is None or name in self.inputs:
            if found := re.compile(f"{self._opening.pattern}(?s:(.*)){self._closing}").match(text, at):
                return {INPUT: found[1]}, found.end()
        return super().read_arguments(op, name, text, at)

    def input_so_far(self, text: str, at: int) -> str:
        """Read a raw input as far as it is written. Raises ValueError until it has opened."""
        if not (opened := self._opening.match(text, at)):
            raise ValueError("the input has not opened")
        return text_before(self._partial_closing, text, opened.end())


def _around(notation: Notation) -> tuple[str, str]:
    """The layouts before and after the text. Neither has a gap beside it, since whitespace there is the text's own."""
    wrap = next(wrap for wrap in notation.members if wrap.kinds & STRING)
    head, tail = wrap.head, wrap.tail.replace(KEY, INPUT)
    head, tail = (
        (head.removesuffix(GAP), tail.removeprefix(GAP)) if wrap.spelling == "raw" else (head + '"', '"' + tail)
    )
    brackets = notation.object_brackets
    return brackets.opening + INPUT.join(notation.keys[0]) + head, tail + brackets.closing
