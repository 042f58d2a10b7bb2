"""Sets of characters against Python's own sets."""

import operator

from hypothesis import given
from hypothesis import strategies as st

from enforcer.engine.regular.charsets import END, CharSet, Partition

# Escapes with eight digits are cut out of ranges that run past the last character.
POINTS = [0, 1, 2, 47, 48, 97, 127, 128, 0xD7FF, 0xE000, END - 1, END, END + 1, END + 2, 16**8]
RANGES = st.lists(st.tuples(st.sampled_from(POINTS), st.sampled_from(POINTS)), max_size=4)


def members(ranges):
    return {point for point in POINTS if any(low <= point <= high for low, high in ranges)}


@given(RANGES, RANGES, st.sampled_from([operator.or_, operator.and_, operator.sub]))
def test_operators_agree_with_sets(first, second, combine):
    combined = combine(CharSet.of_ranges(first), CharSet.of_ranges(second))
    assert {point for point in POINTS if point in combined} == combine(members(first), members(second))
    assert combined == CharSet.of_ranges(combined.ranges())


@given(st.lists(RANGES, max_size=4))
def test_characters_share_a_class_if_no_set_tells_them_apart(all_ranges):
    sets = [CharSet.of_ranges(ranges) & CharSet((0, END)) for ranges in all_ranges]
    classes = Partition(frozenset(sets))
    pairs = {(classes.class_of(point), tuple(point in one for one in sets)) for point in POINTS if point < END}
    assert len(pairs) == len(dict(pairs)) == len({inside for _, inside in pairs})
    assert all(best in own for best, own in zip(classes.best, classes.members, strict=True))
