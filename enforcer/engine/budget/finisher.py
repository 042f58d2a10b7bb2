"""Short texts that finish an output from a thread, and cheap upper bounds on their length."""

import functools
from collections.abc import Hashable

from enforcer.engine.budget.endings import TOO_LONG, Ending, Endings, Finishable
from enforcer.engine.budget.groups import groups_of, reach_of
from enforcer.engine.budget.outlines import LONGEST_SPELLED, Outline, Pieces, Tally, chained, length_of
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Lexeme, Tag
from enforcer.engine.matching.machine import FORK, Machine, State
from enforcer.engine.matching.masks import reached, split_leaf
from enforcer.engine.matching.rules import Frame, Rule
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie


def outline_bytes(outline: Outline) -> int:
    return sum([40 + len(text) for text in outline[::2] if text is not TOO_LONG]) + 200 * (len(outline) // 2)


_ENDINGS = Table[tuple[Rule, Hashable, Tag], Outline](lambda _, found: 50 + outline_bytes(found), is_shared=False)
_RULE_REACHES = Table[tuple[Rule, Hashable], int](0, is_shared=False)
_LEAF_REACHES = Table[tuple[Lexeme, Rule, Trie], int](0, is_shared=True)
# From a return to each frame, to the end of the output.
_LENGTHS = Table[Frame, int](0, is_shared=False)
_TEXTS = Table[Frame, Outline](lambda _, found: 50 + outline_bytes(found), is_shared=False)


class Finisher:
    is_shared = False

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def _is_textless(self, frame: Frame) -> bool:
        return frame is self.machine.bottom or frame.rule is FORK

    def _own_ending(self, op: Operation, frame: Frame, tag: Tag) -> Outline:
        if self._is_textless(frame):
            return (b"",)
        key = (frame.rule, frame.position, tag)
        found = _ENDINGS.entries(op).get(key)
        return _ENDINGS.keep(op, key, _rule_of(frame).outline(op, frame.position, tag)) if found is None else found

    def _length(self, op: Operation, start: Frame) -> int:
        """The bytes from a return to a frame to the end of the output. It loops, as the output may nest deeply."""
        lengths, bottom, stack = _LENGTHS.entries(op), self.machine.bottom, [start]
        while stack and start not in lengths:
            frame = stack[-1]
            parents = () if frame is bottom else frame.position if frame.rule is FORK else (frame.parent,)
            if missing := [parent for parent in parents if parent not in lengths]:
                stack += missing
                continue
            own = length_of(self._own_ending(op, frame, None))
            _LENGTHS.keep(op, stack.pop(), own + min(map(lengths.__getitem__, parents), default=0))
        return lengths[start]

    def _outer(self, frame: Frame) -> Frame:
        """Where the text goes on after the frame's own ending."""
        return frame if self._is_textless(frame) else frame.parent

    def _text(self, op: Operation, start: Frame) -> Outline:
        texts, parts, frame = _TEXTS.entries(op), [], start
        while frame is not self.machine.bottom and frame not in texts:
            if frame.rule is FORK:
                frame = min(frame.position, key=lambda one: (self._length(op, one), self._own_ending(op, one, None)[0]))
            else:
                parts.append(self._own_ending(op, frame, None))
                frame = frame.parent
        text = texts.get(frame, (b"",))
        return text if frame is start else _TEXTS.keep(op, start, functools.reduce(chained, [*parts, text]))

    def finish(self, op: Operation, endings: Endings, frame: Frame) -> Outline | None:
        """The shortest text from a lexeme with these endings to the end of the output, unless it is too long."""
        if not endings:
            return None
        path, tag = endings[0] if len(endings) == 1 else self._best(op, endings, frame)
        own, outer = self._own_ending(op, frame, tag), self._outer(frame)
        if len(path) + length_of(own) + self._length(op, outer) > LONGEST_ENDING:
            return None
        return chained((path + own[0], *own[1:]), self._text(op, outer))

    def _best(self, op: Operation, endings: Endings, frame: Frame) -> Ending:
        for ending in () if self._is_textless(frame) else endings:
            if _rule_of(frame).is_on_the_way(op, frame.position, ending.tag):
                return ending
        return min(endings, key=lambda ending: len(ending.text) + length_of(self._own_ending(op, frame, ending.tag)))

    def groups(self, op: Operation, start: State, whole: Trie) -> dict[Outline, TokenSet]:
        """The tokens that a state surely allows, by the ending that they leave."""
        groups: dict[Outline, list[TokenSet]] = {}
        places = [(start, whole)]
        for state, trie in places:  # grows as it goes
            for lexeme, frame in state.threads:
                for endings, tokens in groups_of(op, lexeme, trie):
                    if outline := self.finish(op, endings, frame):
                        op.spend(10)
                        groups.setdefault(outline, []).append(tokens)
                places += [(self.machine.resume(op, frame, one.tag), one.rest) for one in lexeme.split(op, trie).exits]
        return {outline: TokenSet.union(*parts) for outline, parts in groups.items()}

    @remembered(0)
    def reach(self, op: Operation, state: State, trie: Trie) -> int:
        """A number of tokens in which the output can be finished after any token that the state surely allows."""
        most = 0
        for lexeme, frame in state.threads:
            if frame.rule.is_leaf:
                inside = self._leaf_reach(op, lexeme, frame.rule, trie) + self._most_tokens(op, frame.parent)
                split, frame = split_leaf(op, self.machine, lexeme, frame.rule, trie), frame.parent
            else:
                inside, split = reach_of(op, lexeme, trie) + self._reach_past(op, frame), lexeme.split(op, trie)
            most = max(most, inside)
            for one in split.exits:
                most = max(most, self.reach(op, self.machine.resume(op, frame, one.tag), one.rest))
        return most

    @remembered(0)
    def _reach_past(self, op: Operation, frame: Frame) -> int:
        key = (frame.rule, frame.position)
        own = 0 if self._is_textless(frame) else _RULE_REACHES.entries(op).get(key)
        if own is None:
            own = _rule_of(frame).reach(op, frame.position)
            if own > LONGEST_SPELLED:
                own -= self._saving(op, self._own_ending(op, frame, None))
            own = _RULE_REACHES.keep(op, key, own)
        return own + self._most_tokens(op, self._outer(frame))

    def _most_tokens(self, op: Operation, frame: Frame) -> int:
        length = self._length(op, frame)
        return (
            length - self._saving(op, self._text(op, frame)) if LONGEST_SPELLED < length <= LONGEST_ENDING else length
        )

    def _saving(self, op: Operation, outline: Outline) -> int:
        """How many fewer tokens than bytes its pieces take. The first does not count, as a token may open it."""
        later = [(pieces, chosen & chosen - 1) for pieces, chosen in outline[1::2]]
        return sum([max(pieces.lengths.total(bits) - self.costs(op, pieces).total(bits), 0) for pieces, bits in later])

    @remembered(lambda key, _: 500 + len(key[1].texts))
    def costs(self, op: Operation, pieces: Pieces) -> Tally:
        costs = {text: self.machine.index.spell(text).tokens for text in set(pieces.texts)}
        return Tally([costs[text] for text in pieces.texts])

    def _leaf_reach(self, op: Operation, first: Lexeme, rule: Rule, trie: Trie) -> int:
        """The reach of a leaf, up to its rule's return."""
        found = _LEAF_REACHES.entries(op).get((first, rule, trie))
        if found is None:
            places = reached(op, self.machine, first, rule, trie)
            most = max(reach_of(op, lexeme, part) + self._reach_past(op, frame) for lexeme, frame, part in places)
            found = _LEAF_REACHES.keep(op, (first, rule, trie), most)
        return found


def _rule_of(frame: Frame) -> Finishable:
    assert isinstance(frame.rule, Finishable)
    return frame.rule
