"""Counts the work of rendering a template, so that no template runs, or fills memory, without end."""

import contextvars
import re
from collections.abc import ItemsView, KeysView, Mapping, Sequence, ValuesView
from typing import Any

from jinja2.exceptions import SecurityError
from jinja2.utils import Namespace

# A step is a node of the template that is run, or an item or this many characters that an operation reads or makes.
CHARACTERS = 64
_LEAST_STEPS, _STEPS_FOR_INPUT, _STEPS_FOR_PAIR = 500_000, 200, 100
_LARGEST_NUMBER = 1 << 256
_CONTAINERS = (list, tuple, set, KeysView, ValuesView, ItemsView)
# Filters, tests and methods: those that do not read their operands through, and those that can make much of little.
_QUICK = {"length", "count", "first", "last", "default", "d", "get", "items", "keys", "values"}
_PADDING = {"center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes", "round"}
_INSERTING = {"join", "replace", "translate", "indent", "expandtabs", "wordwrap", "tojson", "urlize"}
_FORMATTING = {"format", "format_map", "%", "strftime", "_now"}
_WIDTH = re.compile(r"[%{][^%{}\d]{0,9}[\d.]*?(\d{3,12})")


class Meter:
    """The steps left for one rendering. There are more for more input, and for each pair of messages."""

    def __init__(self, variables: Mapping[str, Any], messages: int) -> None:
        self._left = self._limit = 1 << 26
        self._limit = _LEAST_STEPS + _STEPS_FOR_INPUT * self.read(variables) + _STEPS_FOR_PAIR * messages**2
        self._left = self._limit

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise SecurityError(f"the template takes more than {self._limit:,} steps to render")

    def read(self, value: Any) -> int:
        """Spend and return the steps to write a value out. A part that it holds twice counts twice."""
        before, stack = self._left, [value]
        while stack:
            value, steps = stack.pop(), 1
            if isinstance(value, str | bytes):
                steps += len(value) // CHARACTERS
            elif isinstance(value, _CONTAINERS):
                stack += value
            elif isinstance(value, Mapping):
                stack += [*value, *value.values()]
            elif isinstance(value, Namespace):
                stack.append(value._Namespace__attrs)
            elif isinstance(value, range):
                steps += len(value)
            elif isinstance(value, int) and abs(value) > _LARGEST_NUMBER:
                raise SecurityError("the template makes too large a number")
            self.spend(steps)
        return before - self._left

    def operate(self, name: str, operands: Sequence[Any]) -> None:
        """Spend for what a filter, a method or an operator reads, and before it runs, for the most that it can make."""
        if name in _QUICK and not (name == "count" and len(operands) > 1):
            return
        size = self.read(operands)
        numbers = [abs(one) for one in operands if isinstance(one, int)]
        lengths = [len(one) for one in operands if isinstance(one, str | bytes)]
        if name == "**" and len(numbers) == 2:
            self.spend(numbers[0].bit_length() * numbers[1])
        elif name == "*" and len(numbers) == 1:
            self.spend(numbers[0] * lengths[0] // CHARACTERS if lengths else numbers[0] * size)
        elif name in _PADDING:
            self.spend(sum(numbers))
        elif name in _INSERTING:  # it may put one operand, or so many spaces, at each character or item of another
            *smaller, largest = sorted([0, *numbers, *(self._extent(one) for one in operands)])
            self.spend(largest * smaller[-1] // CHARACTERS if largest not in numbers else largest * size)
        elif name in _FORMATTING and isinstance(operands[0], str):
            layout = operands[0]
            self.spend(size * (layout.count("%") + layout.count("{")) + sum(map(int, _WIDTH.findall(layout))))
            if "*" in layout or re.search(r":[^{}]*\{", layout):  # the widths are among the operands
                self.spend(sum(map(int, re.findall(r"\d{1,12}", str(operands[1:])))))

    def _extent(self, value: Any) -> int:
        return len(value) if isinstance(value, str | bytes) else self.read(value)


METER = contextvars.ContextVar[Meter]("meter")
