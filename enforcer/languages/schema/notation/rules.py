"""The rules that write values in a notation."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.kinds import ARRAY, BARE, CONTAINERS, OBJECT, STRING
from enforcer.engine.lexemes.punctuation import OPENERS
from enforcer.engine.matching.rules import Frame, Thread
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, shared
from enforcer.languages.notations import GAP, KEY, Notation, Wrap
from enforcer.languages.parts.combinators import InTurn, one_of, one_of_texts
from enforcer.languages.parts.markers import Markers
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.nodes.spelling import Alphabet, restricted
from enforcer.languages.schema.notation import scalars
from enforcer.languages.schema.notation.containers import Items, Members
from enforcer.languages.schema.notation.python_strings import QUOTES
from enforcer.languages.schema.notation.spelling import free_keys, inner_of
from enforcer.languages.schema.rules.object_endings import FinishableObjectRule

Unstopped = Callable[[Operation, Node], Node]

_WRAPPED = {flag: Table[tuple[Any, ...], Finishable](1500, is_shared=flag) for flag in (False, True)}


class Scribe:
    """Makes the rules of one notation for one vocabulary.

    `unstopped` gives a node whose strings may hold the stops, for a reader that follows a nested notation's quotes.
    """

    def __init__(
        self, notation: Notation, markers: Markers, longest_gap: int, unstopped: Unstopped | None = None
    ) -> None:
        self.notation, self.markers, self.longest_gap = notation, markers, longest_gap
        self._unstopped = unstopped if notation.stops and notation.nested != "same" else None
        inner = inner_of(notation)
        self.inner: Scribe | None = self if inner is notation else inner and Scribe(inner, markers, longest_gap)
        for wrap in (*notation.members, *notation.items):  # now, and not in the middle of an output
            markers.spellings((wrap.head + wrap.tail).replace(GAP, "").replace(KEY, ""))
        fixed = (*notation.keys, *notation.words, notation.object_brackets, notation.array_brackets)
        markers.spellings("".join(map("".join, fixed)).replace(GAP, ""))

    def marker(self, op: Operation, layout: str) -> Finishable:
        return self.markers.rule(op, layout, self.longest_gap)

    def root(self, op: Operation, node: Node) -> Finishable | None:
        """The rule for a node's objects, or else for its values as items. None if no object can be written."""
        if OBJECT not in node.openings(op).ways:
            has_items = self.notation.array_brackets.opening
            return self.wrapped(op, node, self.notation.items if has_items else (Wrap(node.kinds, "", ""),), "")
        keys = free_keys(self.notation)
        rules = [FinishableObjectRule(op, shape, node.nodes, keys) for shape in node.shapes(op, OBJECT)]
        objects = [Members(self, rule) for rule in rules if rule.has_value(op)]
        return InTurn(self.marker(op, self.notation.object_brackets.opening), one_of(objects)) if objects else None

    def wrapped(self, op: Operation, node: Node, wraps: tuple[Wrap, ...], key: str) -> Finishable:
        """The rule for a node's values, with their heads and tails."""
        table, entry = _WRAPPED[node.is_shared], (self, node, wraps, key if KEY in wraps[0].tail else "")
        return table.entries(op).get(entry) or table.keep(
            op, entry, one_of([rule for wrap in wraps for rule in self._in_wrap(op, node, wrap, key)])
        )

    def _in_wrap(self, op: Operation, node: Node, wrap: Wrap, key: str) -> Iterator[Finishable]:
        if self._unstopped and node.kinds & CONTAINERS and not node.kinds & STRING:  # so it cannot pass for raw text
            node = self._unstopped(op, node)
        ways, head, tail = node.openings(op).ways, wrap.head, wrap.tail.replace(KEY, key)
        values = list(scalars.bare_values(op, node, wrap.kinds, self.notation.words)) if wrap.kinds & BARE else []
        for kind in (STRING, ARRAY, OBJECT):
            if not wrap.kinds & kind or kind not in ways:
                continue
            if kind == STRING and wrap.spelling != "json":
                yield from self._strings(op, node, wrap._replace(tail=tail))
            elif kind == STRING or self.inner is None:
                values.append(InTurn(one_of_texts([OPENERS[kind]]), _OpenedJson(node, kind)))
            else:
                brackets = self.inner.notation.array_brackets if kind == ARRAY else self.inner.notation.object_brackets
                rules = [(Items if kind == ARRAY else Members)(self.inner, rule) for rule in ways[kind]]
                values.append(InTurn(self.marker(op, brackets.opening), one_of(rules)))
        if values:
            yield InTurn(self.marker(op, head), one_of(values), self.marker(op, tail))

    def _strings(self, op: Operation, node: Node, wrap: Wrap) -> Iterator[Finishable]:
        lexemes, head, tail = node.openings(op).ways[STRING], wrap.head, wrap.tail
        for quote in QUOTES if wrap.spelling == "python" else [""]:
            if quote:
                values = list(scalars.python_strings(op, node, lexemes, Markers.before([quote]), quote))
            else:
                if scalars.is_any_string(op, node, lexemes):  # padding is then part of it
                    head, tail = head.removesuffix(GAP), tail.removeprefix(GAP)
                mode = Markers.before([tail])
                values = list(scalars.raw_strings(op, lexemes, mode, wrap.stops, is_padded=tail.startswith(GAP)))
            if values:
                yield InTurn(self.marker(op, head + quote), one_of(values), self.marker(op, quote + tail))


class _OpenedJson(Finishable):
    """A value in JSON, after its first byte."""

    def __init__(self, node: Node, kind: int) -> None:
        self.node, self.kind = node, kind

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        return self.node.open(op, self.kind, frame.parent)

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return self.node.ending(op, None, self.kind)


@shared(3000)
def scribe_for(
    op: Operation, notation: Notation, markers: Markers, longest_gap: int, unstopped: Unstopped | None
) -> Scribe:
    return Scribe(notation, markers, longest_gap, unstopped)


def alphabet_for(op: Operation, alphabet: Alphabet, notation: Notation | None, banned: tuple[str, ...]) -> Alphabet:
    """The alphabet under which the nodes for JSON have just the values that the notation can write."""
    if notation is None:
        return restricted(op, alphabet, banned, None, False)
    inner = inner_of(notation)
    return restricted(op, alphabet, (*notation.stops, *banned), inner and free_keys(inner), True)
