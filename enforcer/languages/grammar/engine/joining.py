"""Which terminals can be written one after another, so that the lexer reads them as they were meant.

Under a lexer that takes the longest match, the parser's allowing a terminal does not show that the output can go on:
two names need something between them. Here each terminal gets a word that is sure to be read as it, and each pattern
the characters that must not come next. Whatever cannot be shown safe is marked, and a search decides when it comes up.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.search import distance
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, NEVER
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.engine.patterns import OTHERS, Pattern, bit_of, may_be_last
from enforcer.languages.grammar.engine.records import LINE, UNSURE
from enforcer.languages.grammar.engine.symbols import Symbols
from enforcer.languages.grammar.productions import Lexer

_SEPARATORS = " \n\t"
_WORDS_TRIED = 40

Productions = Sequence[tuple[int, Sequence[int]]]


class Word(NamedTuple):
    text: str
    extenders: int = 0
    is_sure: bool = True
    needs_separator: bool = False  # after some terminals


def members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


def _followers(op: Operation, symbols: Symbols, costs: Sequence[int | None] | None) -> list[int]:
    """For each terminal those that may come next, as bits, and last those that may open the output.

    With costs, only those that may come next in a cheapest way to finish.
    """
    productions, nullable, count = symbols.productions, symbols.nullable, symbols.leaves
    dearer = () if costs is None else _dearer_ways(productions, costs)
    # By each index that gives bits, those that take them: a symbol's for its firsts, and past those for its followers.
    offset = symbols.count
    takers: list[set[int]] = [set() for _ in range(2 * offset)]
    op.spend(10 * len(productions))
    for number, (rule, body) in enumerate(productions):
        sources = [offset + rule]
        for index in reversed(range(len(body))):
            if (number, index + 1) not in dearer:
                for source in sources:
                    takers[source].add(offset + body[index])
            sources = [body[index], *sources] if nullable[body[index]] else [body[index]]
        if (number, 0) not in dearer:
            for source in sources:
                if source < offset:
                    takers[source].add(rule)
    bits, changed = [1 << index if index < count else 0 for index in range(2 * offset)], dict.fromkeys(range(count))
    while changed:
        givers, changed = changed, {}
        op.spend(len(givers))
        for giver in givers:
            for taker in takers[giver]:
                if bits[giver] & ~bits[taker]:
                    bits[taker], changed[taker] = bits[taker] | bits[giver], None
    return [*bits[offset : offset + count], bits[productions[0][0]]]


def _dearer_ways(productions: Productions, costs: Sequence[Any]) -> set[tuple[int, int]]:
    """The places in productions from which another that opens alike has a cheaper rest."""
    prefixes: dict[tuple[int, int], int] = {}
    least: dict[int, int] = {}
    places = []
    for number, (rule, body) in enumerate(productions):
        prefix, rest = -1 - rule, sum(map(costs.__getitem__, body))
        for index, symbol in enumerate((*body, -1)):
            # To go round a left recursion once more is never cheaper than to leave it.
            if index == 1 and body[0] == rule:
                least[prefix] = 0
            elif prefix not in least or rest < least[prefix]:
                least[prefix] = rest
            places.append((number, index, prefix, rest))
            prefix, rest = prefixes.setdefault((prefix, symbol), len(prefixes)), rest - (costs[symbol] or 0)
    return {(number, index) for number, index, prefix, rest in places if rest > least[prefix]}


def _check_lookaheads(op: Operation, symbols: Symbols) -> None:
    """With no ignored text to put between them, a terminal that leaves a lookahead unsettled could not be written."""
    read = [pattern for pattern in symbols.patterns if not pattern.is_ignored]
    unsettled = {pattern: bits for pattern in read if pattern.is_watching and (bits := pattern.unsettled_bits(op))}
    follow = _followers(op, symbols, None) if unsettled else []
    for pattern, bits in unsettled.items():
        op.spend(len(read))
        for other in read:
            if follow[pattern.terminal] >> other.terminal & 1 and other.onward(op, other.start) & bits:
                first, second = (next(one.examples(op, 1))[:40] for one in (pattern, other))
                raise ConstraintError(
                    "a lookahead that needs more than one character past its terminal is not supported: "
                    f"the terminal for {first!r} has one, and that for {second!r} may follow it"
                )


class Joining:
    def __init__(self, op: Operation, symbols: Symbols, lexer: Lexer, newline: int, *, is_picky: bool) -> None:
        """Unless the lexer is picky, any text of a terminal may come after any other."""
        patterns, self._lexer, self._newline, self._terminals = symbols.patterns, lexer, newline, len(symbols.terminals)
        self._rivals: dict[Pattern, list[Pattern]] = {pattern: [] for pattern in patterns}
        self._externals = [max(len(rule.ending(op, None, None)), 1) for rule in symbols.externals]
        self.has_beaten = False  # whether some pattern's match can lose to ignored text or to a lazy one
        self.separators: list[Word] = []
        self.words: dict[int, Word] = {}
        self.stand_ins: dict[tuple[Pattern, int], str] = {}
        for pattern in patterns if is_picky else ():
            pattern.find_own_extenders(op, takes_longest=lexer != "anywhere")
        if lexer != "anywhere":
            self._find_rivals(op, patterns, _followers(op, symbols, None))
        for pattern in patterns:
            if pattern.is_ignored:
                texts = (text for text in _SEPARATORS if is_picky and pattern.match_lengths(op, text))
                self.separators += [self._word(op, pattern, text) for text in texts if self._wins(op, pattern, text)]
            else:
                self._offer_word(op, pattern)
        if not self.separators:
            _check_lookaheads(op, symbols)
        costs: list[int] = []
        while is_picky and costs != (costs := self.costs()):  # what is cheapest depends on what is sure, and back
            self._check_pairs(patterns, _followers(op, symbols, symbols.costs(op, costs)))

    def costs(self) -> list[int]:
        """Of each terminal, and each rule from outside. An indent or a dedent has no word."""
        found = [1] * self._terminals
        for terminal, word in self.words.items():
            size = LINE if terminal == self._newline else len(word.text.encode()) + word.needs_separator
            found[terminal] = size + UNSURE * (not word.is_sure)
        return found + self._externals

    def _find_rivals(self, op: Operation, patterns: list[Pattern], follow: list[int]) -> None:
        """Two patterns are rivals if they may begin at one place, with one character."""
        openers = [pattern.onward(op, pattern.start) for pattern in patterns]
        op.spend(len(patterns) ** 2 // 20)
        pending = [
            (patterns[one], patterns[other])
            for one, other in itertools.combinations(range(len(patterns)), 2)
            if openers[one] & openers[other]
        ]
        while True:
            beside = [0] * len(follow)
            for context in set(follow):
                for terminal in members(context):
                    beside[terminal] |= context
            before, apart = list(follow), []
            for first, second in pending:
                if first.is_ignored or second.is_ignored or beside[first.terminal] >> second.terminal & 1:
                    self._compare(op, first, second, follow)
                else:
                    apart.append((first, second))
            if follow == before:
                return
            pending = apart

    def _compare(self, op: Operation, first: Pattern, second: Pattern, follow: list[int]) -> None:
        """The first has the better rank."""
        self._rivals[second].append(first)
        self._rivals[first] += [second] * bool(self._lexer == "greedy" or first.hosts & second.hosted_by)
        if self._lexer == "greedy":
            is_shared = second.add_rival(op, first) | first.add_rival(op, second)
            self.has_beaten |= is_shared and (first.is_ignored, first.is_lazy) != (second.is_ignored, second.is_lazy)
            if is_shared and not (first.is_ignored or second.is_ignored):  # the parser then goes on from both
                follow[first.terminal] = follow[second.terminal] = follow[first.terminal] | follow[second.terminal]

    def hiders(self, op: Operation, pattern: Pattern) -> Iterator[Pattern]:
        """The rivals that take every text of the pattern, wherever both may begin."""
        example = next(pattern.examples(op, 1))
        for rival in () if pattern.hosted_by else self._rivals[pattern]:  # a keyword may win with its host's rank
            if self._beats(op, pattern, example, [rival]):
                continue
            if (own := pattern.language(op)) is None or (other := rival.language(op)) is None:
                continue
            if self._lexer == "ranked" and not pattern.hosts & rival.hosted_by:
                other = terms.then(op, terms.without(op, other, [EMPTY_TEXT]), EVERYTHING)
            elif not rival.is_ignored or pattern.is_lazy:
                continue
            if distance(op, terms.without(op, own, [other, EMPTY_TEXT])) == NEVER:
                yield rival

    def _wins(self, op: Operation, pattern: Pattern, text: str) -> bool:
        return self._beats(op, pattern, text, self._rivals[pattern])

    def _beats(self, op: Operation, pattern: Pattern, text: str, rivals: list[Pattern]) -> bool:
        for rival in rivals:
            lengths = rival.match_lengths(op, text)
            if self._lexer == "greedy":
                is_lost = rival.is_lazy and lengths and (lengths[0] < len(text) or not pattern.is_lazy)
                is_lost = is_lost or (rival.is_ignored > pattern.is_ignored and len(text) in lengths)
            elif pattern.hosts & rival.hosted_by:
                is_lost = len(text) in lengths
            else:
                is_lost = lengths and not rival.hosts & pattern.hosted_by
            if is_lost:
                return False
        return True

    def _word(self, op: Operation, pattern: Pattern, text: str) -> Word:
        state = pattern.state_after(op, text)
        extenders = pattern.extenders_at(op, state, takes_longest=self._lexer != "anywhere")
        extenders |= pattern.barred_bits(op)
        for rival in self._rivals[pattern]:
            extenders |= rival.onward(op, rival.state_after(op, text))
        return Word(text, extenders, may_be_last(state))

    def _offer_word(self, op: Operation, pattern: Pattern) -> None:
        texts = pattern.examples(op, _WORDS_TRIED)
        if pattern.terminal == self._newline and pattern.match_lengths(op, "\n"):
            texts = iter(["\n"])
            if 3 not in pattern.match_lengths(op, "\n \n"):  # a line that is indented wrongly cannot be left blank
                pattern.doubt = UNSURE
        first = next(texts)
        won = next((text for text in itertools.chain([first], texts) if self._wins(op, pattern, text)), None)
        word, best = (
            self._word(op, pattern, won) if won else Word(first, is_sure=False),
            self.words.get(pattern.terminal),
        )
        if best is None or _weight(word) < _weight(best):
            self.words[pattern.terminal] = word

    def separator(self, extenders: int, text: str) -> str | None:
        """What to write between a match and the next text, or None if nothing is known to do."""
        first = bit_of(text)
        if not extenders & first:
            return ""
        for one in self.separators:
            if not extenders & bit_of(one.text) and not one.extenders & first:
                return one.text
        return None

    def successors(self, op: Operation, pattern: Pattern, patterns: list[Pattern]) -> tuple[dict[int, bool], bool]:
        """The terminals that may follow it at once, each with whether it surely can; and whether ignored text may."""
        found = dict.fromkeys(range(self._terminals, len(self.costs())), True)
        possible = [other for other in patterns if other.onward(op, other.start) & ~pattern.absorbed]
        for terminal, word in self.words.items():
            if (separator := self.separator(pattern.extenders, word.text)) is not None:
                found[terminal] = True
                self.words[terminal] = word._replace(needs_separator=True) if separator else word
        for other in possible:
            if not other.is_ignored and not found.get(other.terminal):
                found[other.terminal] = self._find_stand_in(op, pattern, other)
        return found, any(other.is_ignored for other in possible)

    def _find_stand_in(self, op: Operation, pattern: Pattern, other: Pattern) -> bool:
        """Another word of the other's terminal, for after this pattern."""
        usual, firsts = self.words[other.terminal], (c for c in range(OTHERS) if not pattern.extenders >> c & 1)
        for text in other.examples(op, 1, CharSet.of(map(chr, firsts))) if not isinstance(other.start, str) else ():
            if self._wins(op, other, text) and not self._word(op, other, text).extenders & ~usual.extenders:
                self.stand_ins[pattern, other.terminal] = text
                return True
        return False

    def _check_pairs(self, patterns: list[Pattern], follow: list[int]) -> None:
        for pattern in patterns:
            if pattern.terminal == self._newline and not pattern.is_ignored:
                pattern.doubt |= UNSURE * (
                    not self._can_precede(pattern.extenders, members(follow[pattern.terminal]), blames_them=False)
                )
                continue
            following = [*self.words] if pattern.is_ignored else members(follow[pattern.terminal])
            pattern.is_sure &= self._can_precede(pattern.extenders, following, blames_them=not pattern.is_ignored)
        for terminal in self.words:
            if not self._can_precede(self.words[terminal].extenders, members(follow[terminal]), blames_them=True):
                self.words[terminal] = self.words[terminal]._replace(is_sure=False)

    def _can_precede(self, extenders: int, terminals: Iterable[int], *, blames_them: bool) -> bool:
        """Where a separator could come but would not help, the fault is the later word's."""
        words, can = self.words, True
        for terminal in terminals if extenders else ():
            if (word := words.get(terminal)) and word.is_sure:
                separator = self.separator(extenders, word.text)
                if separator and not word.needs_separator:
                    words[terminal] = word._replace(needs_separator=True)
                elif separator is None and blames_them and self._can_separate(extenders):
                    words[terminal] = word._replace(is_sure=False)
                elif separator is None:
                    can = False
        return can

    def _can_separate(self, extenders: int) -> bool:
        return any(not extenders & bit_of(one.text) for one in self.separators)


def _weight(word: Word) -> tuple[bool, int, int]:
    return not word.is_sure, len(word.text.encode()), word.extenders.bit_count()
