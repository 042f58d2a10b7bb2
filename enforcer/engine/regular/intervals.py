"""Unions of the counts that some repeats in a row may have."""

# mypyc: regular

from collections.abc import Iterable

from enforcer.engine.runtime.operation import Operation

Counts = tuple[tuple[int, int], ...]  # the least and the most rounds of each repeat


def joined(op: Operation, options: Iterable[Counts]) -> list[Counts]:
    """Merge what counts can be merged, so that together they allow just the same."""
    kept: list[Counts] = []
    for counts in sorted(options, key=lambda counts: [(low, -high) for low, high in counts]):
        for index in reversed(range(len(kept))):
            op.spend(len(counts))
            if union := _union(kept[index], counts):
                kept[index] = union
                break
        else:
            kept.append(counts)
    return kept


def _union(first: Counts, second: Counts) -> Counts | None:
    """Their union, if `first` holds `second`, or they differ in one repeat and leave no gap there."""
    wider, differences = None, 0
    for index, ((low, high), (other_low, other_high)) in enumerate(zip(first, second, strict=True)):
        if other_low > high + 1 or low > other_high + 1:
            return None
        differences += low != other_low or high != other_high
        if other_low < low or other_high > high:
            wider = (*first[:index], (min(low, other_low), max(high, other_high)), *first[index + 1 :])
    return first if wider is None else wider if differences == 1 else None
