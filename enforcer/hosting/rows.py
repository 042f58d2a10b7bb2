"""The masks of many followers in one call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from enforcer.engine.matching import batches
from enforcer.hosting.follower import Follower


def fill_masks(
    followers: Sequence[Follower | None], rows: NDArray[np.int32], *, drafts: Sequence[Sequence[int]] | None = None
) -> None:
    """Fill each row with its follower's mask, after its `drafts`. None leaves its row as it is."""
    if rows.ndim != 2 or len(rows) != len(followers):
        raise ValueError(f"rows must have the shape ({len(followers)}, words), not {rows.shape}")
    words = rows.shape[1]
    # A host may give followers of its own, which only have the public methods.
    plain = [one._plain_matcher(words) if type(one) is Follower else None for one in followers]
    if drafts is not None:
        plain = [None if len(ahead) else matcher for matcher, ahead in zip(plain, drafts, strict=True)]
    try:
        batches.fill_masks(plain, rows)
    except Exception:  # each follower must meet its own error, and fail alone
        plain = [None] * len(plain)
    for index, matcher in enumerate(plain):
        if matcher is None and (follower := followers[index]) is not None:
            follower.fill_mask(rows[index], drafts=() if drafts is None else drafts[index])
