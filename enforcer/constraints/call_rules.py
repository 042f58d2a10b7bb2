"""The rules for a run of calls in one style."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from enforcer.budget.endings import Finishable
from enforcer.constraints.arguments import Arguments, read_arguments
from enforcer.constraints.base import Build
from enforcer.constraints.call_format import SLOTS, CallFormat, CallReader
from enforcer.lexemes.lexeme import Tag
from enforcer.matching.rules import Frame, Thread, push
from enforcer.parts.combinators import ByOpening, InTurn, one_of_texts
from enforcer.parts.markers import some_text
from enforcer.regular.translate import full_match
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import footprint, remembered
from enforcer.schema.read.values import EXACT_JSON, Value, freeze
from enforcer.styles import ARGUMENTS, NAME

Made = frozenset[tuple[str, Value]]  # calls, each as its tool's name and its arguments


class Calls(Finishable):
    """What may follow a call. A position is the count of calls, if it is limited, and those before the last."""

    def __init__(
        self, build: Build, form: CallFormat, tools: Mapping[str, Arguments], most: int | None, *, repeats: bool
    ) -> None:
        op, pieces = build.op, form.pieces
        self._form, self._tools, self._most, self._markers = form, tools, most, build.markers
        self.reads_text = not repeats
        self._between = build.markers.rule(op, form.between, form.longest_gap)
        self._fixed = {
            index: some_text(full_match(op, SLOTS[piece], 0, build.alphabet.spellable))
            if index % 2
            else build.markers.rule(op, piece, form.longest_gap)
            for index, piece in enumerate(pieces)
            if piece not in (NAME, ARGUMENTS)
        }
        # Up to here, all tools' calls are alike.
        self._fork = min(pieces.index(NAME), pieces.index(ARGUMENTS))
        self._options = {name: self._option(name, arguments.rule) for name, arguments in tools.items()}

    def _option(self, name: str, arguments: Finishable) -> tuple[bytes, Finishable]:
        """The text that picks the tool, and the rest of a call to it."""
        form, opening, parts = self._form, b"", []
        for index, piece in enumerate(form.pieces[self._fork :], self._fork):
            if piece != NAME:
                parts.append(self._fixed.get(index, arguments))
            elif index == self._fork:
                opening = self._markers.encode(form.spell_name(name, index))
            else:
                parts.append(one_of_texts([self._markers.encode(form.spell_name(name, index))]))
        return opening, InTurn(*parts)

    def first(self, op: Operation) -> Finishable:
        """The whole run."""
        call = self._call(op, frozenset())
        assert call is not None
        return call if self._most == 1 else InTurn(call, self)

    @remembered(lambda key, _: 500 + 250 * len(key[0]._tools) + footprint(key[1]))
    def _call(self, op: Operation, made: Made) -> Finishable | None:
        """Any call but those, if one is left."""
        options = dict(self._options)
        for name in {name for name, _ in made}:
            rule = self._others(op, name, frozenset([value for tool, value in made if tool == name]))
            if rule is None:
                del options[name]
            else:
                options[name] = self._option(name, rule)
        return (
            InTurn(*map(self._fixed.__getitem__, range(self._fork)), ByOpening(options.values())) if options else None
        )

    @remembered(500)
    def _others(self, op: Operation, name: str, taken: frozenset[Value]) -> Finishable | None:
        return self._tools[name].other_than(op, taken)

    def read(self, op: Operation, frame: Frame, backwards: Iterator[bytes]) -> Tag:
        for text, is_all in self._markers.endings(backwards):
            if made := self._last_call(op, text):
                return made
            if is_all:
                break
        raise AssertionError("a call that was allowed can be read")

    @remembered(lambda key, made: len(key[1]) + footprint(made))
    def _last_call(self, op: Operation, text: str) -> Made:
        """Every token that closes a call and may open the next asks this of the same text."""

        def arguments(name: str | None, text: str, at: int) -> tuple[Any, int]:
            tool = self._tools.get(name or "") or next(iter(self._tools.values()))
            return read_arguments(op, self._form.learned.notation, tool.node, text, at, EXACT_JSON)

        call = CallReader(self._form, self._tools, arguments).last_call(text)
        return frozenset([(call[0], freeze(call[1]))] if call and call[0] in self._tools else [])

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        count, made = frame.position or (1, frozenset())
        threads: list[Thread] = [(None, frame.parent)]
        if self.reads_text:
            if tag is None:
                return [*threads, (self._markers.doubt([self._form.between + self._form.pieces[0]]), frame)]
            made |= tag
        if call := self._call(op, made):
            count += self._most is not None
            after = frame.parent if count == self._most else push(op, self, (count, made), frame.parent)
            threads.append((None, push(op, self._between, None, push(op, call, None, after))))
        return threads

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return b""
