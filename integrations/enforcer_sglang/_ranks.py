"""Makes the ranks of a parallel server agree on which requests have failed.

Each rank has its own grammar for a request, and its own tables. Work that they hold is not done again, so one rank may
meet a limit where another does not. If it ended the request alone, the ranks' batches would part.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed

from enforcer_sglang._grammar import RequestGrammar, inner_grammar

Masks = TypeVar("Masks")


def agreed_masks(build: Callable[[], Masks], grammars: Sequence[Any]) -> Masks:
    """Build a batch's masks, and again whenever a request turns out to have failed on some rank. All ranks call it."""
    shared = [one for one in map(inner_grammar, grammars) if one is not None and one.rank_groups]
    masks = build()
    while shared and _share_failures(shared):
        masks = build()
    return masks


def _share_failures(grammars: list[RequestGrammar]) -> bool:
    """Fail on every rank each request that has newly failed on one. Returns whether there was any."""
    failures = {row: message for row, one in enumerate(grammars) if (message := one.unshared_failure())}
    for group, size in grammars[0].rank_groups:
        count = torch.tensor([len(failures)])
        torch.distributed.all_reduce(count, group=group)  # much quicker than gathering objects
        if count.item():
            gathered: list[Any] = [None] * size
            torch.distributed.all_gather_object(gathered, failures, group=group)
            failures = {row: message for some in gathered for row, message in some.items()}
    for row, message in failures.items():
        grammars[row].fail_with_all_ranks(message)
    return bool(failures)
