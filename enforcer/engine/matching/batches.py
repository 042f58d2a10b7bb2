"""The masks of many matchers in one call."""

# mypyc: machine

from collections.abc import Sequence
from typing import Any

from enforcer.engine.kernels.rows import write_all
from enforcer.engine.lexemes.lexeme import Split
from enforcer.engine.matching.matcher import Matcher, check_rows
from enforcer.engine.runtime.native import Ints


def fill_masks(matchers: Sequence[Matcher | None], rows: Ints) -> None:
    """Fill each row with its matcher's mask, quicker than one by one. Other threads may run meanwhile.

    Args:
        matchers: A row whose matcher is None is left as it is.
        rows: A contiguous int32 array with a row for each matcher.

    >>> import enforcer
    >>> import numpy as np
    >>> vocabulary = enforcer.Vocabulary([b"a", b"b", None], eos_token_ids=[2])
    >>> rows = np.zeros((2, vocabulary.mask_words), np.int32)
    >>> fill_masks([enforcer.compile(enforcer.Choice([text]), vocabulary).matcher() for text in "ab"], rows)
    >>> rows.tolist()
    [[1], [2]]
    """
    check_rows(rows, 2, 0)
    if len(rows) != len(matchers):
        raise ValueError(f"there are {len(matchers)} matchers and {len(rows)} rows")
    words = rows.shape[1]
    write_all(rows, [_mask_or_fill(matcher, rows, index, words) for index, matcher in enumerate(matchers)])


def _mask_or_fill(matcher: Any, rows: Ints, index: int, words: int) -> Split | None:
    """The state's own mask, if that is the matcher's. Otherwise it fills the row itself."""
    if matcher is None:
        return None
    if isinstance(matcher, Matcher) and (mask := matcher._state.mask) is not None and mask.doubtful is None:
        if matcher._words <= words and matcher.is_budget_slack():
            matcher._steps.hits += 1
            return mask
    matcher.fill_mask(rows[index])
    return None
