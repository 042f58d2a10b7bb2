"""Applies masks to rows of scores. It only moves and compares them, so it takes floats as integers."""

from typing import Any

import cython

if not cython.compiled:
    from enforcer.engine.kernels.views import ConstIntTable, ConstIntView, IntView, LongView, Scores, ShortView


def mask_scores(
    source: Any,
    target: Any,
    starts: LongView,
    width: cython.Py_ssize_t,
    masks: ConstIntTable,
    banned: cython.int,
    lowest: cython.int,
    last_resort: cython.int,
) -> None:
    """Copy rows of scores, with `banned` for each token that its mask does not allow. Other threads run meanwhile.

    Args:
        source: The bits of the scores, as a flat array of int16 or int32.
        target: An array like `source`, or `source` itself.
        starts: Where each row starts in both, as int64.
        width: The length of a row.
        masks: A row of int32 for each start, with at least `width` bits.
        banned: The bits of -inf.
        lowest: The bits of the lowest finite score, which counts as a ban too.
        last_resort: What the allowed tokens of a row get if all of them are banned.
    """
    size: cython.Py_ssize_t = min(len(source), len(target))
    row: cython.Py_ssize_t
    if len(masks) != len(starts) or not 0 <= width <= 32 * masks.shape[1]:
        raise ValueError("each row needs a mask that is at least as wide")
    for row in range(len(starts)):
        if not 0 <= starts[row] <= size - width:
            raise IndexError("a row lies outside the scores")
    if source.itemsize == 2:
        short_source: ShortView = source
        short_target: ShortView = target
        _mask_rows(short_source, short_target, source is not target, starts, width, masks, banned, lowest, last_resort)
    else:
        int_source: IntView = source
        int_target: IntView = target
        _mask_rows(int_source, int_target, source is not target, starts, width, masks, banned, lowest, last_resort)


@cython.cfunc
def _mask_rows(
    source: Scores,
    target: Scores,
    must_copy: cython.bint,
    starts: LongView,
    width: cython.Py_ssize_t,
    masks: ConstIntTable,
    banned: cython.int,
    lowest: cython.int,
    last_resort: cython.int,
) -> cython.int:
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(len(starts)):
            start: cython.Py_ssize_t = starts[row]
            if must_copy:
                _copy_allowed(source[start : start + width], target[start : start + width], masks[row])
            _ban(target[start : start + width], masks[row], banned)
            if _is_stuck(target[start : start + width], masks[row], banned, lowest):
                _fill(target[start : start + width], masks[row], True, 0, last_resort)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _copy_allowed(source: Scores, target: Scores, mask: ConstIntView) -> cython.int:
    """Copy the scores of the words that allow some token, and those of short gaps between them."""
    words: cython.Py_ssize_t = (len(source) + 31) >> 5
    first: cython.Py_ssize_t = -1
    last: cython.Py_ssize_t = 0
    word: cython.Py_ssize_t
    for word in range(words + 1):
        if first >= 0 and (word == words or word - last > 16):
            stop: cython.Py_ssize_t = min(32 * (last + 1), len(source))
            target[32 * first : stop] = source[32 * first : stop]
            first = -1
        if word < words and mask[word]:
            first, last = word if first < 0 else first, word
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _ban(scores: Scores, mask: ConstIntView, banned: cython.int) -> cython.int:
    """Its inner loops have a fixed length and no branch or shift, so that any C compiler makes them vector code."""
    bits: Any = cython.declare(cython.ushort[16])  # type: ignore[misc, valid-type]
    word: cython.Py_ssize_t
    half: cython.Py_ssize_t
    index: cython.Py_ssize_t
    for index in range(16):
        bits[index] = 1 << index
    for word in range(len(scores) >> 5):
        if mask[word] == 0:
            for index in range(32):
                scores[32 * word + index] = banned
        elif mask[word] != -1:
            for half in range(2):
                allowed: cython.ushort = mask[word] >> 16 * half & 0xFFFF
                start: cython.Py_ssize_t = 32 * word + 16 * half
                for index in range(16):
                    kept: cython.int = -1 if allowed & bits[index] else 0
                    scores[start + index] = scores[start + index] & kept | banned & ~kept
    return _fill(scores, mask, False, len(scores) >> 5 << 5, banned)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _fill(
    scores: Scores, mask: ConstIntView, is_allowed: cython.bint, start: cython.Py_ssize_t, value: cython.int
) -> cython.int:
    """Give a value to each token from `start` on that the mask allows, or to each that it does not."""
    token: cython.Py_ssize_t
    for token in range(start, len(scores)):
        if mask[token >> 5] >> (token & 31) & 1 == is_allowed:
            scores[token] = value
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _is_stuck(scores: Scores, mask: ConstIntView, banned: cython.int, lowest: cython.int) -> cython.bint:
    """Whether a masked row has no score left."""
    word: cython.Py_ssize_t
    token: cython.Py_ssize_t
    for word in range((len(scores) + 31) >> 5):
        if mask[word]:
            for token in range(32 * word, min(32 * word + 32, len(scores))):
                if scores[token] != banned and scores[token] != lowest:
                    return False
    return True
