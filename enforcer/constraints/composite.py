"""Constraints made of others."""

import operator
import re
from collections.abc import Callable
from typing import Any, Literal

from enforcer.constraints.base import Build, Constraint, check_option
from enforcer.constraints.json_schema import as_constraint
from enforcer.constraints.places import Places
from enforcer.constraints.texts import Choice
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.matching.machine import Machine
from enforcer.engine.regular import terms
from enforcer.engine.regular.translate import full_match
from enforcer.engine.vocabulary.vocabulary import special_bytes
from enforcer.languages.describe.description import Description, any_of, in_turn
from enforcer.languages.parts.combinators import Capped, InTurn, OneOf, one_of_texts, optional
from enforcer.languages.parts.markers import some_text
from enforcer.languages.styles import LAYOUT, CallStyle, reasoning_markers

DEEPEST_NESTING = 128
MOST_COMPOSITES = 100_000  # a part that is used twice counts twice, as it is compiled twice


class SpecialToken(Constraint):
    """One special token, by its name in the tokenizer."""

    def __init__(self, name: str) -> None:
        self._key = self._name = name

    def __repr__(self) -> str:
        return f"SpecialToken({self._name!r})"

    def _description(self, room: int) -> Description:
        return Description(f"the token {self._name}")

    def _rule(self, build: Build) -> Finishable:
        if self._name not in build.markers.tokens:
            raise ConstraintError(f"{self._name!r} is not a special token of this vocabulary, or is an end token")
        return one_of_texts({special_bytes(build.markers.tokens[self._name])})


class _Composite(Constraint):
    """Refuses to nest past the limits, so that nothing which walks its parts has to check."""

    def __init__(self, *parts: Constraint) -> None:
        inner = [part for part in parts if isinstance(part, _Composite)]
        self._depth: int = 1 + max([part._depth for part in inner], default=0)
        self._count: int = 1 + sum([part._count for part in inner])
        if self._depth > DEEPEST_NESTING:
            raise ConstraintError(f"{type(self).__name__} nests deeper than the limit of {DEEPEST_NESTING}")
        if self._count > MOST_COMPOSITES:
            raise ConstraintError(
                f"{type(self).__name__} holds {self._count:,} of Concat, AnyOf and Reasoning, "
                f"and the limit is {MOST_COMPOSITES:,}"
            )


class _Joined(_Composite):
    def __init__(self, *parts: Any) -> None:
        self._key = self._parts = tuple(Choice([p]) if isinstance(p, str) else as_constraint(p) for p in parts)
        self.is_text = all(part.is_text for part in self._parts)
        super().__init__(*self._parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._parts))})"

    @property
    def tool_style(self) -> CallStyle | None:
        return next(filter(None, (part.tool_style for part in self._parts)), None)

    @property
    def has_reasoning(self) -> bool:
        return any(part.has_reasoning for part in self._parts)

    def _with_parts(self, change: Callable[[Constraint], Constraint]) -> Constraint:
        parts = [*map(change, self._parts)]
        return self if all(map(operator.is_, parts, self._parts)) else type(self)(*parts)

    def _part(self, index: int, build: Build) -> Finishable:
        try:
            return self._parts[index]._rule(build)
        except ConstraintError as error:
            raise ConstraintError(f"part {index} of {type(self).__name__}: {error}") from None


class Concat(_Joined):
    """Matches each part in turn. A part is a constraint, a schema or type, or a `str` for literal text."""

    def _description(self, room: int) -> Description:
        return in_turn(part._description(room) for part in self._parts)

    def _rule(self, build: Build) -> Finishable:
        last = len(self._parts) - 1
        return InTurn(*(self._part(i, build.within(first=i == 0, last=i == last)) for i in range(last + 1)))


class AnyOf(_Joined):
    """Matches any one of the parts, which are as for `Concat`."""

    def _description(self, room: int) -> Description:
        return any_of(part._description(room) for part in self._parts)

    def _rule(self, build: Build) -> Finishable:
        if not self._parts:
            raise ConstraintError("unsatisfiable: AnyOf has no parts")
        return OneOf(*(self._part(index, build) for index in range(len(self._parts))))


class Reasoning(_Composite):
    """A block of free text, then layout whitespace, then the answer.

    Args:
        then: The answer's constraint, or a schema or type.
        style: "think", "gemma4", or an opening and a closing marker.
        block: "optional", "required", or "opened" if the prompt already ends with the opening marker.
        max_tokens: After this many tokens inside the block, only its closing marker is allowed.
    """

    def __init__(
        self,
        then: Any,
        *,
        style: str | tuple[str, str] = "think",
        block: Literal["optional", "required", "opened"] = "optional",
        max_tokens: int | None = None,
    ) -> None:
        check_option("block", block, ("optional", "required", "opened"))
        if max_tokens is not None and (not isinstance(max_tokens, int) or max_tokens < 0):
            raise ConstraintError(f"max_tokens must be a whole number from 0 up, not {max_tokens!r}")
        self._then, self.markers = as_constraint(then), reasoning_markers(style)
        self._block, self._cap = block, max_tokens
        self._key = (self._then, self.markers, block, max_tokens)
        self.is_text, self.has_validators = self._then.is_text, self._then.has_validators
        super().__init__(self._then)

    def __repr__(self) -> str:
        return f"Reasoning({self._then!r}, style={self.markers!r}, block={self._block!r}, max_tokens={self._cap})"

    def parse(self, text: str) -> Any:
        """The answer's value. `text` must include the markers, even those that are special tokens."""
        return self._then.parse(self.answer_in(text))

    def parse_partial(self, text: str) -> Any:
        try:
            is_opening = self._block != "opened" and self.markers[0].startswith(text)
            return None if is_opening else self._then.parse_partial(self.answer_in(text))
        except ValueError:
            return None

    def places(self, text: str) -> Places:
        answer = self.answer_in(text)
        skipped = len(text) - len(answer)
        return {key: (skipped + start, skipped + end) for key, (start, end) in self._then.places(answer).items()}

    def quotes(self, text: str) -> dict[str, tuple[int, int]]:
        """Locate the quotes in the answer."""
        return self._then.quotes(self.answer_in(text))

    def left_out(self, text: str) -> dict[str, list[str]]:
        return self._then.left_out(self.answer_in(text))

    def answer_in(self, text: str) -> str:
        """An output without its block and the layout after it. Raises ValueError if the block is not closed."""
        opening, closing = self.markers
        if self._block == "opened" or text.startswith(opening):
            _, found, answer = text[0 if self._block == "opened" else len(opening) :].partition(closing)
            if not found:
                raise ValueError(f"the reasoning block is not closed by {closing!r}")
            text = re.sub(rf"\A(?:{LAYOUT})", "", answer)
        return text

    def _description(self, room: int) -> Description:
        (opening, closing), answer = self.markers, self._then._description(room)
        place = f"up to {closing}" if self._block == "opened" else f"between {opening} and {closing}"
        thought = f"{'any' if self._block == 'optional' else 'your'} reasoning {place}"
        return answer._replace(what=f"{thought}, and then {answer.what}")

    @property
    def tool_style(self) -> CallStyle | None:
        return self._then.tool_style

    @property
    def has_reasoning(self) -> bool:
        return True

    def opened(self) -> "Reasoning":
        """A copy for a prompt that ends with the opening marker."""
        return Reasoning(self._then, style=self.markers, block="opened", max_tokens=self._cap)

    def _with_parts(self, change: Callable[[Constraint], Constraint]) -> Constraint:
        if (then := change(self._then)) is self._then:
            return self
        return Reasoning(then, style=self.markers, block=self._block, max_tokens=self._cap)

    def _rule(self, build: Build) -> Finishable:
        opening, closing = self.markers
        thought = InTurn(build.before([closing]).free_text([closing], [closing]), build.marker(closing))
        if self._cap is not None:
            thought = self._capped(build, self._cap)
        opener = build.marker("" if self._block == "opened" else opening)
        layout = build.within(first=False, last=False).pattern(full_match(build.op, LAYOUT))
        block = InTurn(opener, thought, layout)
        answer = self._then._rule(build.but(opens_answer=True, avoided=(*build.avoided, opening)))
        machine = Machine(build.op, answer, build.markers.index)
        if self._block == "optional" and machine.advance(build.op, machine.start, opening.encode(), lambda _: iter(())):
            raise ConstraintError(f"the answer may itself open with {opening!r}, so the block cannot be optional")
        return InTurn(optional(block) if self._block == "optional" else block, answer)

    def _capped(self, build: Build, cap: int) -> InTurn:
        """A marker that is plain text is one lexeme with the thought, so that the cap finishes one that has begun."""
        op, closing = build.op, self.markers[1]
        text, rest = build.before([closing]).free_text([closing], [closing]), closing
        if not build.markers.names_in([closing]):
            until = terms.first_match(op, terms.then(op, terms.EVERYTHING, terms.literal(op, closing)))
            text, rest = some_text(until), ""
            build.markers.encode(closing)
        build.counting.append(capped := Capped(text, cap))
        return InTurn(capped, build.marker(rest))
