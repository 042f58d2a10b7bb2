"""Reads CSV and TSV as spreadsheets save them. Every cell is text, so an id keeps its zeros and a date its form."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

_ONE_COLUMN = "\x1f"  # no cell has this separator
_LONGEST_TITLE = 10  # lines
_END_OF_TITLE = re.compile(r'[\s;,"]*$|# ')
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\n')


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class Cells(dict[str, str]):
    """A row of a table. A column's name is also found in another letter case."""

    def __contains__(self, name: object) -> bool:
        return _folded(str(name)) in map(_folded, self)

    def __missing__(self, name: str) -> str:
        return {_folded(key): cell for key, cell in self.items()}[_folded(name)]


def _records(text: str, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that are not blank, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    line, reader = 1, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'a cell that opens with " must end with one, and have each inside it doubled'
        raise ValueError(f"line {line}: {error}: {advice}") from None


def _split(text: str) -> tuple[str, str]:
    """The table and its separator. Only the header says which that is, since prose is full of commas."""
    if hint := _EXCELS_HINT.match(text):
        return text[hint.end() - 1 :], hint[1]
    return text, max(_ONE_COLUMN + "\t;,", key=lambda separator: len(_first(text, separator)))


def _first(text: str, separator: str) -> list[str]:
    return next(_records(text, separator, strict=False), (0, []))[1]


def header_of(text: str) -> Cells:
    """The names in a text's first row, if it were a table."""
    return Cells.fromkeys(_first(*_split(text)), "")  # type: ignore[return-value]


def names_any(text: str, fields: Sequence[str]) -> bool:
    """Whether a text's first row has a column for one of the fields."""
    return any(map(header_of(text).__contains__, fields))


def title_length(text: str, fields: Sequence[str]) -> int:
    """Count the lines of a title: those up to a blank one or a comment, below which the wanted columns are named."""
    if names_any(text, fields):
        return 0
    lines = text.split("\n", _LONGEST_TITLE + 1)[:-1]
    ends = (count for count, line in enumerate(lines[:-1], 1) if _END_OF_TITLE.match(line))
    return next((count for count in ends if names_any(lines[count], fields)), 0)


def read_cells(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each row below the header, with the line on which it starts."""
    records = _records(*_split(text))
    first, names = next(records, (0, []))
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ValueError(f"line {first}: two columns are named {name!r}, and the first row must name each once")
    for line, cells in records:
        if any(cells[len(names) :]):
            cause = f"it has {len(cells)} cells, and line {first} names {len(names)} columns"
            raise ValueError(f"line {line}: {cause}: put a cell that holds the separator in double quotes")
        pairs = enumerate(zip(names, [*cells, *[""] * len(names)], strict=False), 1)
        yield line, Cells({name or f"column {number}": cell for number, (name, cell) in pairs if name or cell})
