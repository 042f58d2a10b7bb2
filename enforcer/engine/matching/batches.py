"""The masks of many matchers in one call."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from enforcer.engine.lexemes.lexeme import Split
from enforcer.engine.matching.matcher import Matcher, check_rows
from enforcer.engine.runtime.native import LONGS, TABLE, Ints, Longs, at_address, deferred

_WHERE = struct.Struct("4q")  # the address and the length of a mask's row, and those of its ids
_SKIP = _WHERE.pack(0, -1, 0, 0)


def fill_masks(matchers: Sequence[Matcher | None], rows: Ints) -> None:
    """Fill each row with its matcher's mask, quicker than one by one. Other threads may run meanwhile.

    Args:
        matchers: A row whose matcher is None is left as it is.
        rows: A contiguous int32 array with a row for each matcher.

    >>> import enforcer
    >>> vocabulary = enforcer.Vocabulary([b"a", b"b", None], eos_token_ids=[2])
    >>> rows = np.zeros((2, vocabulary.mask_words), np.int32)
    >>> fill_masks([enforcer.compile(enforcer.Choice([text]), vocabulary).matcher() for text in "ab"], rows)
    >>> rows.tolist()
    [[1], [2]]
    """
    check_rows(rows, 2, 0)
    if len(rows) != len(matchers):
        raise ValueError(f"there are {len(matchers)} matchers and {len(rows)} rows")
    places: list[bytes] = []
    masks, words = [], rows.shape[1]  # the masks must outlive the use of their addresses
    for matcher in matchers:
        if type(matcher) is Matcher and (mask := matcher._state.mask) and mask.where and matcher._words <= words:
            matcher._steps.hits += 1
        elif matcher is None or (mask := _mask_or_fill(matcher, rows[len(places)])) is None:
            places.append(_SKIP)
            continue
        masks.append(mask)
        places.append(mask.where)
    _write_all(rows, np.frombuffer(bytearray().join(places), np.int64))


def _mask_or_fill(matcher: Any, row: Ints) -> Split | None:
    """The state's own mask, if that is the matcher's. Otherwise it fills the row itself."""
    mask: Split | None = matcher._state.mask if isinstance(matcher, Matcher) else None
    if mask is None or mask.doubtful or len(row) < matcher._words or not matcher.is_budget_slack():
        matcher.fill_mask(row)
        return None
    matcher._steps.hits += 1
    if not mask.where:
        ids = np.frombuffer(mask.ids, np.int32)
        mask.where = _WHERE.pack(mask.row.ctypes.data, len(mask.row), ids.ctypes.data, len(ids))
    return mask


@deferred(TABLE, LONGS, unlocked=True)
def _write_all(rows: Ints, places: Longs) -> None:
    for index in range(len(rows)):
        out, size = rows[index], places[4 * index + 1]
        if size < 0:
            continue
        row, ids, rest = at_address(places[4 * index]), at_address(places[4 * index + 2]), out[size:]
        for word in range(size):
            out[word] = row[word]
        for word in range(len(rest)):
            rest[word] = 0
        for number in range(places[4 * index + 3]):
            out[ids[number] >> 5] |= 1 << (ids[number] & 31)
