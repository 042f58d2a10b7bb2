"""Questions about a term's language: is it empty, how short is its shortest word, and what are its words?"""

import heapq
import itertools
from collections.abc import Iterator

from enforcer.automata.charsets import ANY, CharSet, Partition, partition, rank
from enforcer.automata.terms import EVERYTHING, NEVER, NOTHING, UNBOUNDED, Term
from enforcer.caches import SHARED, spend


def edges(term: Term) -> tuple[Partition, list[Term]]:
    """The classes that `term` tells apart, and its derivative by each."""
    found: tuple[Partition, list[Term]] | None = term.memo.get("edges")
    if found is None:
        classes = partition(term.firsts)
        targets = [NOTHING, *map(term.derive, classes.best[1:])]
        found = SHARED.keep(term.memo, "edges", (classes, targets), 200 + 8 * len(targets))
    return found


def distance(term: Term) -> int:
    """The length of the shortest word, or NEVER."""
    if term.plain:
        return term.least
    if term.nullable:
        return 0
    found: int | None = term.memo.get("distance")
    return _search(term) if found is None else found


def _search(start: Term) -> int:
    """A* that stops at any term whose distance is known, and records what it learns on the way."""
    reached: dict[Term, tuple[int, Term | None]] = {start: (0, None)}
    order = itertools.count()
    queue = [(start.least, 0, next(order), False, start)]
    while queue:
        total, _, _, known, term = heapq.heappop(queue)
        if known:
            step: Term | None = term
            while step is not None:
                length, before = reached[step]
                SHARED.keep(step.memo, "distance", total - length, 100)
                step = before
            return total
        length = reached[term][0] + 1
        targets = edges(term)[1]
        spend(1000 + 300 * len(targets))
        for target in targets:
            if target is NOTHING or (target in reached and reached[target][0] <= length):
                continue
            known = target.plain or target.nullable or "distance" in target.memo
            rest = distance(target) if known else max(target.least, 1)
            if rest != NEVER:
                reached[target] = (length, term)
                heapq.heappush(queue, (length + rest, -length, next(order), known, target))
    for term in reached:
        SHARED.keep(term.memo, "distance", NEVER, 100)
    return NEVER


def matches(term: Term, text: str) -> bool:
    for character in text:
        if term is NOTHING or term is EVERYTHING:
            break
        term = term.derive(ord(character))
    return term.nullable


def words(term: Term, least: int = 0, most: int = UNBOUNDED, first: CharSet | None = None) -> Iterator[str]:
    """The words of at most `most` characters, shortest first, that open with a character of `first`.

    A positive `least` is for EVERYTHING alone; other terms carry their own lower bound.
    """
    if first is None and term.nullable and not least:
        yield ""
    order = itertools.count()
    queue: list[tuple[int, int, int, int, str, Iterator[int], Term]] = []

    def branch(prefix: str, source: Term, allowed: CharSet) -> None:
        classes, targets = edges(source)
        spend(300 * len(targets) + len(prefix))
        for members, target in zip(classes.members, targets, strict=True):
            total = max(len(prefix) + 1 + distance(target), least)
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


def shortest(term: Term, least: int = 0) -> str:
    """The first of `words`, found without a queue."""
    if term is EVERYTHING:
        return "a" * least
    found: str | None = term.memo.get("shortest")
    if found is None:
        characters, rest = [], term
        for left in reversed(range(distance(term))):
            classes, targets = edges(rest)
            options = zip(classes.best, targets, strict=True)
            character = min((best for best, target in options if distance(target) == left), key=rank)
            characters.append(chr(character))
            rest = rest.derive(character)
        found = SHARED.keep(term.memo, "shortest", "".join(characters), 150 + len(characters))
    return found


def is_infinite(term: Term) -> bool:
    """Whether some live state can be reached from itself."""
    found: bool | None = term.memo.get("infinite")
    if found is not None:
        return found
    on_path, done = {term}, {NOTHING}
    stack = [(term, iter(edges(term)[1]))]
    while stack:
        target = next((end for end in stack[-1][1] if end not in done and distance(end) != NEVER), None)
        if target is None:
            done.add(stack.pop()[0])
        elif target in on_path:
            break
        else:
            on_path.add(target)
            stack.append((target, iter(edges(target)[1])))
    return SHARED.keep(term.memo, "infinite", bool(stack), 100)


def never_narrows(term: Term) -> bool:
    """True only if endless words are left after every prefix. It gives up on a large automaton."""
    found: bool | None = term.memo.get("never narrows")
    if found is None:
        reached = [term]
        for state in reached:
            if len(reached) > 64:
                break
            reached += {end for end in edges(state)[1] if end not in reached and distance(end) != NEVER}
        found = SHARED.keep(term.memo, "never narrows", len(reached) <= 64 and all(map(is_infinite, reached)), 100)
    return found
