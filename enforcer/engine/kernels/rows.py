"""Writes sets of tokens as rows of bits: token i is bit `i % 32` of word `i // 32`."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from enforcer.engine.kernels.views import ConstIntView, IntTable, IntView

NO_ROW = np.zeros(0, np.int32)
_NO_ROW = cython.declare(object, NO_ROW)
_ARRAY: Any = cython.declare(object, np.ndarray)
_LONGEST_CHAIN = cython.declare(cython.Py_ssize_t, 256)  # bounds the depth of `_Write.run`
_NOT_A_ROW = "the row must be a writable, contiguous, one-dimensional NumPy array of int32"


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bit(token: cython.int) -> cython.int:
    """The token's bit in its word, as a signed integer."""
    unsigned: cython.longlong = cython.cast(cython.longlong, 1) << cython.cast(cython.int, token & 31)
    return cython.cast(cython.int, unsigned - (unsigned >> 31 << 32))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _add_ids(out: IntView, ids: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.int:
    """Set the bits of the int32 ids in the first `size` bytes of `ids`."""
    index: cython.Py_ssize_t
    token: cython.int
    for index in range(size >> 2):
        # Compiled, a view of the bytes would cost more than most of these loops.
        token = cython.cast(cython.p_const_int, ids)[index] if cython.compiled else memoryview(ids).cast("i")[index]
        out[token >> 5] |= _bit(token)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _clear(out: IntView, start: cython.Py_ssize_t) -> cython.int:
    word: cython.Py_ssize_t
    for word in range(start, len(out)):
        out[word] = 0
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _copy(out: IntView, row: ConstIntView) -> cython.int:
    """Copy a row, and clear the words past it."""
    out[: len(row)] = row
    return _clear(out, len(row))


def write(out: Any, words: cython.Py_ssize_t, row: Any, ids: bytes, /) -> None:
    """Write the union of `row` and the packed `ids`, which fit in `words` words, to a caller's array.

    Raises TypeError or ValueError if `out` is not an int32 row of at least that length.
    """
    if type(out) is not _ARRAY and not isinstance(out, _ARRAY):
        raise TypeError(_NOT_A_ROW)
    try:
        view: IntView = out
    except (ValueError, BufferError):
        raise TypeError(_NOT_A_ROW) from None
    if len(view) < words:
        raise ValueError(f"the row has {len(view)} words, and this vocabulary needs {words}")
    if row is _NO_ROW:
        _clear(view, 0)
    else:
        _copy(view, row)
    _add_ids(view, ids, len(ids))


@cython.final
@cython.no_gc
@cython.cclass
class _Write:
    """One row to write. Rows are chained, since a list cannot be read without the interpreter's lock."""

    out: IntView
    row: ConstIntView
    has_row: cython.bint
    owner: bytes  # of `ids`
    ids: cython.p_const_uchar
    size: cython.Py_ssize_t
    rest: object  # the next in the chain, or None

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def run(self) -> cython.int:
        if self.has_row:
            _copy(self.out, self.row)
        else:
            _clear(self.out, 0)
        _add_ids(self.out, self.ids, self.size)
        return 0 if self.rest is None else cython.cast(_Write, self.rest).run()


def write_all(rows: IntTable, masks: Sequence[Any]) -> None:
    """Write each token set, unless it is None, to its row, which must be long enough. Other threads run meanwhile."""
    start: cython.Py_ssize_t
    index: cython.Py_ssize_t
    for start in range(0, len(masks), _LONGEST_CHAIN):
        chain: object = None
        for index in reversed(range(start, min(start + _LONGEST_CHAIN, len(masks)))):
            mask = masks[index]
            if mask is not None:
                link: _Write = _Write.__new__(_Write)
                link.out, link.owner, link.rest = rows[index], mask.ids, chain
                link.ids, link.size, link.has_row = link.owner, len(link.owner), mask.row is not _NO_ROW
                if link.has_row:
                    link.row = mask.row
                chain = link
        if chain is not None:
            with cython.nogil:
                cython.cast(_Write, chain).run()


def gather(ids: ConstIntView, bounds: ConstIntView, every: ConstIntView, few: cython.int, out: IntView) -> int:
    """Write the ids in some runs to `out`: as they are if there are under `few`, or else as a row. Returns their count.

    `bounds` has the start and the stop of each run, in order. `every` is the row of all `ids`, or empty if some repeat.
    """
    run: cython.Py_ssize_t
    index: cython.Py_ssize_t
    runs: cython.Py_ssize_t = len(bounds) // 2
    count: cython.Py_ssize_t = 0
    for run in range(runs):
        count += bounds[2 * run + 1] - bounds[2 * run]
    if count < few:
        written: cython.Py_ssize_t = 0
        for run in range(runs):
            for index in range(bounds[2 * run], bounds[2 * run + 1]):
                out[written] = ids[index]
                written += 1
    elif len(every) and 2 * count > len(ids):  # it is quicker to take out those between the runs
        _copy(out, every)
        for run in range(runs + 1):
            for index in range(bounds[2 * run - 1] if run else 0, bounds[2 * run] if run < runs else len(ids)):
                out[ids[index] >> 5] &= ~_bit(ids[index])
    else:
        _clear(out, 0)
        for run in range(runs):
            for index in range(bounds[2 * run], bounds[2 * run + 1]):
                out[ids[index] >> 5] |= _bit(ids[index])
    return count
