"""Questions about a term's language: is it empty, how short is its shortest word, and what are its words?"""

# mypyc: regular

import heapq
import itertools
from collections.abc import Iterator
from typing import Final, NamedTuple

from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import ANY, CharSet, Partition, partition, rank
from enforcer.engine.regular.terms import EVERYTHING, NEVER, NOTHING, UNBOUNDED, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, shared

_DISTANCES: Final = Table[Term, int](0, is_shared=True)

# The distances of whole automata: with each term, it has all that can be reached from it.
_CHARTED: Final = Table[Term, int](0, is_shared=True)
# A search that has expanded so many states charts its term's patterns, if they have no more states than this.
_MOST_CHARTED: Final = {512: 4096, 2048: 16384}


class Edges(NamedTuple):
    classes: Partition  # those that a term tells apart
    targets: list[Term]  # its derivative by each


_EDGES: Final = Table[Term, Edges](120, is_shared=True)


def edges(op: Operation, term: Term) -> Edges:
    found = _EDGES.get(op, term)
    if found is not None:
        return found
    classes, targets = partition(op, term.firsts), [NOTHING]
    for best in classes.best[1:]:
        targets.append(term.derive(op, best))
    return _EDGES.keep_sized(op, term, Edges(classes, targets), 8 * len(targets))


def distance(op: Operation, term: Term) -> int:
    """The length of the shortest word, or NEVER."""
    if term.plain:
        return term.least
    if term.nullable:
        return 0
    found = _DISTANCES.get(op, term)
    return _search(op, term) if found is None else found


def _search(op: Operation, start: Term) -> int:
    """Find a term's distance by A*, stopping at any term whose distance is known and recording what it learns.

    `least` says little about an intersection of many patterns, and a count multiplies their states. So a search that
    grows long charts the patterns without the counts, and starts again with their distances as its estimate.
    """
    chart = _CHARTED.entries(op)
    is_guided = bool(chart) and _without_counts(op, start)[0] in chart
    reached: dict[Term, tuple[int, Term | None]] = {start: (0, None)}
    order, expanded = itertools.count(), 0
    queue = [(start.least, 0, 0, next(order), False, start)]
    while queue:
        total, _, _, _, known, term = heapq.heappop(queue)
        if known:
            step: Term | None = term
            while step is not None:
                length, before = reached[step]
                _DISTANCES.keep(op, step, total - length)
                step = before
            return total
        expanded += 1
        if expanded in _MOST_CHARTED and not is_guided and isinstance(start, terms.Both):
            if _chart(op, _without_counts(op, start)[0], _MOST_CHARTED[expanded]):
                return _search(op, start)
        length = reached[term][0] + 1
        targets = edges(op, term).targets
        op.spend(100 + 30 * len(targets))
        for target in targets:
            if target is NOTHING or (target in reached and reached[target][0] <= length):
                continue
            known = target.plain or target.nullable or target in _DISTANCES.entries(op)
            rest = distance(op, target) if known else max(target.least, 1)
            needed = 0  # by the patterns alone
            if is_guided and not known:
                patterns, room = _without_counts(op, target)
                needed = chart.get(patterns, 0)
                rest = max(rest, needed) if needed <= room else NEVER
            if rest != NEVER:
                reached[target] = (length, term)
                heapq.heappush(queue, (length + rest, needed, -length, next(order), known, target))
    for term in reached:
        _DISTANCES.keep(op, term, NEVER)
    return NEVER


def _without_counts(op: Operation, term: Term) -> tuple[Term, int]:
    """The parts of an intersection that count no characters, and the longest word that the others allow."""
    parts = list(term.parts) if isinstance(term, terms.Both) else [term]
    lengths = {part: _longest(op, part) for part in parts}
    op.spend(2 * len(lengths))
    patterns = [part for part, length in lengths.items() if length == NEVER and not part.span]
    return terms.both(op, patterns), min(lengths.values())


@shared(0)
def _longest(op: Operation, term: Term) -> int:
    """A length that no word exceeds, or NEVER if none is plain to see."""
    total = 0
    while isinstance(term, terms.Pair):
        op.spend(1)
        total, term = total + _longest(op, term.head), term.tail
    if isinstance(term, terms.Either):
        total += max([_longest(op, option) for option in term.options])
    elif isinstance(term, terms.Repeat) and term.high != UNBOUNDED:
        total += term.high * _longest(op, term.body)
    else:
        total += 1 if isinstance(term, terms.Chars) else NEVER
    return min(total, NEVER)


def _chart(op: Operation, start: Term, most: int) -> bool:
    """Record the distance of every state of a term. Returns False if that would take too much."""
    sources: dict[Term, list[Term]] = {start: []}
    states, work_kept, room_kept = [start], op.work_left // 2, op.room // 2
    for state in states:  # grows as it goes
        if len(states) > most or op.work_left < work_kept or op.room < room_kept:
            return False
        for target in edges(op, state).targets:
            if target not in sources:
                states.append(target)
            sources.setdefault(target, []).append(state)
        op.spend(20)
    nearest = [state for state in states if state.nullable]
    found = dict.fromkeys(nearest, 0)
    for state in nearest:  # grows as it goes
        for source in sources[state]:
            if source not in found:
                found[source] = found[state] + 1
                nearest.append(source)
    for state in reversed(states):  # the start last, since it vouches for the others
        _CHARTED.keep(op, state, _DISTANCES.keep(op, state, found.get(state, NEVER)))
    return True


def matches(op: Operation, term: Term, text: str) -> bool:
    for character in text:
        if term is NOTHING or term is EVERYTHING:
            break
        term = term.derive(op, ord(character))
    return term.nullable


def words(op: Operation, term: Term, least: int, most: int, first: CharSet | None) -> Iterator[str]:
    """The words of at most `most` characters, shortest first, that open with a character of `first`.

    A positive `least` is for EVERYTHING alone; other terms carry their own lower bound.
    """
    if first is None and term.nullable and not least:
        yield ""
    order = itertools.count()
    queue: list[tuple[int, int, int, int, str, Iterator[int], Term]] = []

    def branch(prefix: str, source: Term, allowed: CharSet) -> None:
        classes, targets = edges(op, source)
        op.spend(30 * len(targets) + len(prefix) // 10)
        for members, target in zip(classes.members, targets, strict=True):
            total = max(len(prefix) + 1 + distance(op, target), least)
            if total < NEVER and (most == UNBOUNDED or total <= most):
                offer(total, prefix, iter(members if allowed is ANY else members & allowed), target)

    def offer(total: int, prefix: str, characters: Iterator[int], target: Term) -> None:
        character = next(characters, None)
        if character is not None:
            entry = (total, -len(prefix), rank(character), next(order), prefix + chr(character), characters, target)
            heapq.heappush(queue, entry)

    branch("", term, ANY if first is None else first)
    while queue:
        total, _, _, _, word, characters, target = heapq.heappop(queue)
        offer(total, word[:-1], characters, target)
        if target.nullable and len(word) >= least:
            yield word
        branch(word, target, ANY)


def shortest(op: Operation, term: Term, least: int = 0) -> str:
    """The first of `words`, found without a queue."""
    return "a" * least if term is EVERYTHING else _shortest(op, term)


@shared()
def _shortest(op: Operation, term: Term) -> str:
    characters = []
    for left in range(distance(op, term) - 1, -1, -1):
        classes, targets = edges(op, term)
        character = min([classes.best[i] for i, target in enumerate(targets) if distance(op, target) == left], key=rank)
        characters.append(chr(character))
        term = term.derive(op, character)
    return "".join(characters)


@shared(0)
def is_infinite(op: Operation, term: Term) -> bool:
    """Whether some live state can be reached from itself."""
    on_path, done = {term}, {NOTHING}
    stack = [(term, iter(edges(op, term).targets))]
    while stack:
        target = next((end for end in stack[-1][1] if end not in done and distance(op, end) != NEVER), None)
        if target is None:
            done.add(stack.pop()[0])
        elif target in on_path:
            break
        else:
            on_path.add(target)
            stack.append((target, iter(edges(op, target).targets)))
    return bool(stack)


@shared(0)
def never_narrows(op: Operation, term: Term) -> bool:
    """Whether endless words are left after every prefix. It gives up, with False, on a large automaton."""
    reached = [term]
    for state in reached:
        if len(reached) > 64:
            return False
        reached += {end for end in edges(op, state).targets if end not in reached and distance(op, end) != NEVER}
    return all(is_infinite(op, state) for state in reached)
