"""Tables stay within their limits, say what they hold, and make no thread wait."""

import dataclasses
import gc
import itertools
import pickle
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import enforcer
from enforcer import Limits
from enforcer.engine.runtime.recent import Recent
from enforcer.engine.runtime.stores import ConstraintStore, Store
from enforcer.engine.runtime.tables import Table
from support import AWKWARD, BYTES, SINGLE_BYTES, allowed, vocabulary_of

RECORDS = {
    "type": "array",
    "uniqueItems": True,
    "items": {
        "type": "object",
        "properties": {"id": {"enum": [7, 14]}, "to": {"type": "string", "pattern": "^a[b-z]+$"}},
        "additionalProperties": {"type": "string", "maxLength": 9},
    },
}
RECORDS_TEXT = b'[{"id": 14, "to": "ab", "c": "x"}, {"id": 7}]'
CONSTRAINTS = [
    (RECORDS, RECORDS_TEXT),
    (enforcer.JsonSchema(RECORDS, key_order="any"), RECORDS_TEXT),
    (enforcer.Regex(r"([a-z]+ ){2,9}[ab]*a[ab]{4}"), b"one two abbabbab"),
    (enforcer.Grammar('start: NUMBER | "(" start ("+" start)* ")"\nNUMBER: /[0-9]+/'), b"((1+22)+(3+(4)))"),
]


@pytest.fixture
def vocabulary():
    """With tables of its own."""
    return vocabulary_of(SINGLE_BYTES + AWKWARD)


def masks(compiled, text, max_tokens=None):
    matcher, found = compiled.matcher(max_tokens=max_tokens), []
    for byte in text:
        found.append(allowed(matcher, compiled.vocabulary))
        assert matcher.advance(byte)
    assert matcher.can_end
    return found


def held_after(action):
    """The bytes that an action leaves allocated."""
    gc.collect()  # also clears the lists of free objects, whose reuse is not traced
    tracemalloc.start()
    try:
        action()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_limits_are_a_frozen_record_with_named_fields():
    limits = Limits(memory=np.int64(5), work=7)
    assert (limits, hash(limits)) == (Limits(work=7, memory=5), hash(Limits(work=7, memory=5)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        limits.memory = 6
    with pytest.raises(TypeError):
        Limits(5, 7)


@pytest.mark.parametrize("name", ["memory", "work"])
@pytest.mark.parametrize(("value", "error"), [(-1, ValueError), ("1G", TypeError), (1.5, TypeError), (True, TypeError)])
def test_a_bad_limit_is_named(name, value, error):
    with pytest.raises(error, match=f"^{name} must be"):
        Limits(**{name: value})


def test_compile_names_limits_of_the_wrong_type():
    with pytest.raises(TypeError, match=r"limits must be an enforcer\.Limits, not dict"):
        enforcer.compile(RECORDS, BYTES, limits={"memory": 1})


def test_limits_are_part_of_what_is_cached_and_pickled(vocabulary):
    plain, small = enforcer.compile(RECORDS, vocabulary), enforcer.compile(RECORDS, vocabulary, limits=Limits(memory=9))
    assert plain is enforcer.compile(RECORDS, vocabulary, limits=Limits()) is not small
    copy = pickle.loads(pickle.dumps(small))
    with pytest.warns(RuntimeWarning, match="outgrowing"):
        assert masks(copy, RECORDS_TEXT) == masks(plain, RECORDS_TEXT)


def test_the_limit_on_work_names_its_setting_and_can_be_raised(vocabulary):
    pattern = enforcer.Regex("(?=[ab]*a[ab]{8}$)[ab]*b[ab]{7}")
    with pytest.raises(enforcer.ConstraintError, match=r"limit on work, which enforcer\.Limits\(work=\.\.\.\) sets"):
        enforcer.compile(pattern, vocabulary, limits=Limits(work=2000))
    assert masks(enforcer.compile(pattern, vocabulary), b"abaaaaaaa")


@pytest.mark.filterwarnings("ignore:a constraint keeps outgrowing")
@pytest.mark.parametrize(("constraint", "text"), CONSTRAINTS, ids=range(4))
@pytest.mark.parametrize("max_tokens", [None, 70])
def test_emptying_changes_no_mask(constraint, text, max_tokens, vocabulary):
    roomy = enforcer.compile(constraint, vocabulary_of(SINGLE_BYTES + AWKWARD))
    cramped = enforcer.compile(constraint, vocabulary, limits=Limits(memory=0))
    assert masks(cramped, text, max_tokens) == masks(roomy, text, max_tokens)
    assert cramped.stats().times_emptied >= len(text)
    assert roomy.stats().times_emptied == 0


def test_stats_count_what_is_looked_up_and_what_is_worked_out(vocabulary):
    compiled = enforcer.compile(enforcer.Regex("ab[0-9]"), vocabulary)
    assert compiled.stats()[2:] == (0, 0, 0)
    masks(compiled, b"ab1")
    first = compiled.stats()
    assert (first.hits, first.misses) == (0, 3)
    assert 3 <= first.states <= 6
    masks(compiled, b"ab1")
    assert compiled.stats() == first._replace(hits=3)


@pytest.mark.parametrize(("constraint", "text"), CONSTRAINTS, ids=range(4))
@pytest.mark.parametrize("max_tokens", [None, 70])
def test_stats_give_the_bytes_that_are_really_held(constraint, text, max_tokens, vocabulary):
    masks(enforcer.compile(constraint, vocabulary), text, max_tokens)  # fills the vocabulary's tables
    compiled = enforcer.compile(constraint, vocabulary, limits=Limits(work=Limits().work + 1))
    before = compiled.stats().bytes
    held = held_after(lambda: masks(compiled, text, max_tokens))
    # More, where a mask is also in the vocabulary's tables: the constraint would keep it alive alone.
    assert 0.7 < (compiled.stats().bytes - before) / held < 4


def test_a_constraint_that_keeps_overflowing_warns_once(vocabulary):
    compiled = enforcer.compile(RECORDS, vocabulary, limits=Limits(memory=20_000))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            masks(compiled, RECORDS_TEXT)
    assert compiled.stats().times_emptied > 10
    assert [(one.category, "enforcer.Limits(memory=" in str(one.message)) for one in caught] == [(RuntimeWarning, True)]


@pytest.mark.parametrize("build", [lambda: RECORDS, lambda: enforcer.Regex("a+"), lambda: enforcer.Choice(["a", "b"])])
def test_hits_of_the_compile_cache_keep_nothing(build, vocabulary):
    def reuse():
        for _ in range(2000):
            enforcer.compile(build(), vocabulary)

    reuse()
    assert held_after(reuse) < 10_000


def test_a_costly_compilation_outlasts_the_next_one(vocabulary):
    costly = enforcer.compile({"enum": [f"kept value {i}" for i in range(50_000)]}, vocabulary)
    size = costly.stats().bytes
    enforcer.compile({"title": "the next one"}, vocabulary)
    assert costly.stats().bytes == size > 500_000


def test_the_vocabulary_is_charged_for_long_examples(vocabulary):
    def compile_many():
        for shorter in range(60):
            schema = {"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 1_000_000 - shorter}}
            enforcer.compile(schema, vocabulary, limits=Limits(memory=2 << 20))

    assert held_after(compile_many) < 30 << 20


@pytest.mark.filterwarnings("ignore:a constraint keeps outgrowing")
@pytest.mark.parametrize("memory", [100_000, 48 << 20])
def test_threads_share_tables_that_are_being_filled_and_emptied(memory, vocabulary):
    def run(number, vocabulary=vocabulary, memory=memory):
        constraint, text = CONSTRAINTS[number % 4]
        compiled = enforcer.compile(constraint, vocabulary, limits=Limits(memory=memory))
        return masks(compiled, text, 70 if number & 4 else None)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(run, sorted([*range(8)] * 2)))
    finally:
        sys.setswitchinterval(interval)
    alone = vocabulary_of(SINGLE_BYTES + AWKWARD)
    assert found == [expected for number in range(8) for expected in [run(number, alone, 48 << 20)] * 2]


@pytest.mark.parametrize("entries_before", [0, 20, 400])
def test_no_thread_waits_for_one_that_is_in_the_middle_of_building(entries_before, vocabulary, monkeypatch):
    keep, entries, is_stopped, may_go_on = Table.keep, iter(range(10**9)), threading.Event(), threading.Event()

    def stopping_keep(*arguments):
        if threading.current_thread().name.startswith("slow") and next(entries) == entries_before:
            is_stopped.set()
            may_go_on.wait()
        return keep(*arguments)

    def run_all():
        return [masks(enforcer.compile(constraint, vocabulary), text, 70) for constraint, text in CONSTRAINTS]

    monkeypatch.setattr(Table, "keep", stopping_keep)
    with ThreadPoolExecutor(1, "slow") as slow, ThreadPoolExecutor(1) as other:
        try:
            stopped = slow.submit(run_all)
            assert is_stopped.wait(60)
            meanwhile = other.submit(run_all).result(60)
        finally:
            may_go_on.set()
    assert stopped.result() == meanwhile


def test_a_constraint_lets_go_of_rows_with_its_vocabulary_and_is_warned_for_filling_it():
    words = [bytes(word) for word in itertools.product(b"abcdefghijklmn", repeat=3)]  # enough to be kept as rows
    vocabulary = vocabulary_of(SINGLE_BYTES + words + [b"\x01%d" % number for number in range(40_000)])
    compiled = enforcer.compile(enforcer.Regex("[a-z]{0,5000}"), vocabulary, limits=Limits(memory=1 << 18))
    masks(compiled, b"a")
    with pytest.warns(RuntimeWarning, match="outgrowing"):
        assert held_after(lambda: write_letters(compiled, 1200)) < 6 << 18


def write_letters(compiled, count):
    matcher, row = compiled.matcher(), np.empty(compiled.vocabulary.mask_words, np.int32)
    for _ in range(count):
        matcher.fill_mask(row)
        assert matcher.advance(ord("a"))


def test_a_mask_under_a_budget_counts_once(vocabulary):
    compiled = enforcer.compile(enforcer.Regex("[a-z]{3}"), vocabulary)
    allowed(compiled.matcher(max_tokens=2), vocabulary)
    assert compiled.stats().hits + compiled.stats().misses == 1


def test_the_limit_on_work_bounds_a_mask():
    pairs = [a + b for a in "abcdef" for b in ["", *"abcdef"]]
    vocabulary = vocabulary_of(SINGLE_BYTES + [(a + b + c).encode() for a in pairs for b in pairs for c in "ab"])
    matcher = enforcer.compile(
        enforcer.Concat(*[enforcer.Choice(pairs)] * 8), vocabulary, limits=Limits(work=130)
    ).matcher()
    with pytest.raises(enforcer.ConstraintError, match="limit on work"):
        allowed(matcher, vocabulary)


def test_reused_constraints_that_grow_are_soon_let_go():
    shared = Store()
    recent = Recent(shared)

    def get(key):
        return recent.get(key, lambda: SimpleNamespace(_store=ConstraintStore(Limits(), shared)))

    kept = [get(key) and get(key) for key in range(100)]
    assert get(0) is kept[0]
    for entry in kept:
        entry._store.nbytes = shared.limit // 8
    for key in range(100, 116):
        get(key)
    assert get(1) is not kept[1]
    assert get(0) is kept[0]
