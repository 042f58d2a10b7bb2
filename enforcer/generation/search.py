"""Finds the likeliest valid value where the mask has overruled the model inside one.

The value is first written to its end, as always. It is the one to beat: a best-first search then follows the other
tokens that could have come, by their probability before the mask, for as long as they could still do better. Each pass
weighs several such lines, with a draft after each.

Only the value is weighed, and what ends it counts with all that would end it alike. Beams over a whole output instead
fill up with other layouts of the same start, and judge a value by what the model would have liked to write after it.
"""

import dataclasses
import heapq
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from enforcer.generation.model import Model, Node, Prompt, Read, shared_length
from enforcer.generation.points import Move, Point
from enforcer.generation.values import Phase
from enforcer.hosting import Drafter, Follower, Logits

Pick = tuple[Point, int]  # a token, and where it was picked

_LEAST_DRAFTED = 0.15  # the chance of a guess that is worth its place in a pass
_KEY_STAYS_OUT = math.log(0.05)  # a model that is steered to another key mostly comes back to the one it wanted
_CLOSERS = bytes.maketrans(b"{[(", b"}])")
_IDLE_ZEROS = re.compile(rb"\A(-?\d+)(?:\.0+|(\.\d*?[1-9])0+)\Z")


@dataclasses.dataclass(frozen=True)
class Effort:
    """The bounds of one search."""

    passes: int = 10
    width: int = 4  # lines that each pass follows
    branching: int = 12  # tokens that are weighed at each point
    margin: float = 0.0  # how far below the best a value is still looked for, in nats


class Found(NamedTuple):
    """A whole value, or with no text a way to leave it out."""

    logprob: float
    tokens: Node  # from the search's root
    text: bytes | None
    is_respelled: bool  # the model would write it, but for its letter case or separators


class _Line(NamedTuple):
    """The start of a value. Lines are ordered from the likeliest."""

    cost: float  # the negated logprob
    node: Node  # as the model would write it
    move: Move


def scout_for(model: Model, prompt: Prompt, follower: Follower) -> Follower:
    """A follower at the start that only the context bounds, so that a search finds the same under any budget."""
    room = model.context - len(prompt.tokens) if model.context < sys.maxsize else None
    return Follower(follower.compiled, max_tokens=room, stop_tokens=follower.end_tokens)


class Search:
    """One search, from a root before the value's key.

    Args:
        before: The output's tokens before the root.
        picks: The tokens from the root to the value's end.
        adjust: From an output and its logits, those after the sampler's penalties and biases.
    """

    def __init__(
        self,
        model: Model,
        prompt: Prompt,
        before: list[int],
        picks: Sequence[Pick],
        adjust: Callable[[Sequence[int], Logits], Logits],
        effort: Effort,
    ) -> None:
        self._model, self._prompt, self._before, self._adjust, self._effort = model, prompt, before, adjust, effort
        self._own = tuple(token for _, token in picks)
        self._points = {self._own[:index]: point for index, (point, _) in enumerate(picks)}
        self._found: dict[bytes | None, Found] = {}
        self._lines: list[_Line] = []  # a heap
        self._spellings: dict[tuple[bytes, ...], float] = {}
        start = scout_for(model, prompt, picks[0][0].follower)
        self._drafter = Drafter(start.vocabulary, prompt.tokens, start, most=12)
        self._copier = Drafter(start.vocabulary, prompt.tokens, most=12)  # for a line in the model's own spelling

    def run(self, first: int, discount: float = 0) -> list[Found]:
        """Find some values, the likeliest first.

        Args:
            first: The index of the written value's first token, or of the one with its colon.
            discount: Added to that value's logprob, since the model did not mean it to end there.
        """
        own, scores = self._own, [0.0]
        for index, token in enumerate(own):
            move = self._points[own[:index]].move(token)
            scores.append(scores[-1] + move.logprob)
            self._is_best_spelling(own[: index + 1], scores[-1])
        self._keep(own[:-1], move, scores[-1] + discount)
        for index, token in enumerate(own):
            if index < first:
                self._leave_out(own[:index], scores[index], token)
            else:
                self._expand(own[:index], scores[index], token, discount if index == len(own) - 1 else 0)
        for _ in range(self._effort.passes):
            lines = [heapq.heappop(self._lines) for _ in range(min(self._effort.width, len(self._lines)))]
            if not (lines := [line for line in lines if -line.cost > self._floor]):
                break
            self._follow(lines)
        return sorted(self._found.values(), key=lambda found: -found.logprob)

    def share_of(self, value: Found) -> float:
        """A value's probability among all that were found, and all that the unfinished lines might still give."""
        rivals = [*(found.logprob for found in self._found.values()), *(-line.cost for line in self._lines)]
        return 1 / sum(math.exp(min(logprob - value.logprob, 99)) for logprob in rivals)

    def picks_of(self, value: Found) -> list[Pick]:
        """Each token of a value at its point. One that the model would spell in other letters takes one more pass."""
        tokens = value.tokens
        unknown = [tokens[:size] for size in range(len(tokens)) if tokens[:size] not in self._points]
        for node, logits in self._ask(unknown).items() if unknown else ():
            self._reach(node, self._points[node[:-1]].move(node[-1]), logits)
        return [(self._points[tokens[:size]], token) for size, token in enumerate(tokens)]

    @property
    def _floor(self) -> float:
        return max(found.logprob for found in self._found.values()) - self._effort.margin

    def _keep(self, node: Node, move: Move, logprob: float) -> None:
        """Note the value that a move ends, in its likeliest spelling."""
        text = _IDLE_ZEROS.sub(rb"\1\2", move.ending.text) if move.ending else None
        if text not in self._found or logprob > self._found[text].logprob:
            written = (*self._points[node].follower.tokens()[len(self._before) :], *move.written)
            # The value that was written keeps its tokens, whose last also decides what comes next.
            is_own = text in self._found and self._found[text].tokens == self._own
            self._found[text] = Found(logprob, self._own if is_own else written, text, written != (*node, move.token))

    def _expand(self, node: Node, score: float, taken: int | None, discount: float = 0) -> Move | None:
        """Note the ways on from a point, but for that by `taken`, which is returned if the value goes on after it."""
        point, chosen = self._points[node], None
        if point.is_open:
            return None
        for move in point.moves(self._effort.branching, self._floor - score):
            total = score + move.logprob
            if move.ending:
                self._keep(node, move, total + discount)
            elif move.token == taken:
                chosen = move
            elif move.cursor.is_at_value and move.cursor.brackets == point.cursor.brackets:
                if total > self._floor and self._is_best_spelling((*node, move.token), total):
                    heapq.heappush(self._lines, _Line(-total, (*node, move.token), move))
        return chosen

    def _is_best_spelling(self, node: Node, score: float) -> bool:
        """Whether no likelier line differs only in the whitespace before the value. Those would fill every pass."""
        texts = []
        for index, token in enumerate(node):
            cursor, text = self._points[node[:index]].cursor, self._points[node[:index]].text_of(token)
            texts.append(text if cursor.is_in_value or cursor.phase is Phase.KEY else text.lstrip())
        key = tuple(filter(None, texts)) if texts[-1] else (*texts, self._points[node[:-1]].text_of(node[-1]))
        is_best = self._spellings.get(key, -math.inf) < score
        if is_best:
            self._spellings[key] = score
        return is_best

    def _leave_out(self, node: Node, score: float, taken: int) -> None:
        """Weigh the tokens, at a point before the value, after which its member would not come."""
        point = self._points[node]
        own, depth, vocabulary = point.text_of(taken), len(point.cursor.brackets), point.follower.vocabulary
        for token, logprob in point.logits.likeliest(self._effort.branching, point.follower.mask(point.logits.words)):
            text = point.text_of(token)
            after = point.cursor.after(text)[0]
            if point.cursor.phase is Phase.KEY:
                is_out, logprob = not (text.startswith(own) or own.startswith(text)), logprob + _KEY_STAYS_OUT
            elif not text.startswith(own.partition(b",")[0] if b"," in own else b"") or after.is_in_value:
                is_out = False
            elif b"," in own and b"," not in text and len(after.brackets) == depth:
                is_out = point.follower.fork().accept(
                    [token, *vocabulary.spell(after.brackets[-1:].translate(_CLOSERS))]
                )
            else:
                is_out = len(after.brackets) < depth and (b"," in own or not point.cursor.is_in_value)
            if is_out:
                self._keep(node, Move(token, (token,), logprob, after, None), score + logprob)

    def _follow(self, lines: list[_Line]) -> None:
        """Ask the model about some lines, and about a draft after each, in one pass."""
        drafts = {line.node: self._draft(line) for line in lines}
        rows = self._ask([node + draft[:size] for node, draft in drafts.items() for size in range(len(draft) + 1)])
        for cost, node, move in lines:
            for guess in (*drafts[node], None):
                self._reach(node, move, rows[node])
                if (taken := self._expand(node, -cost, guess)) is None:
                    break
                cost, node, move = cost - taken.logprob, (*node, taken.token), taken

    def _ask(self, nodes: list[Node]) -> dict[Node, Logits]:
        shared = nodes[0][: min(shared_length(nodes[0], node) for node in nodes)]
        root, rests = Read(self._prompt, [*self._before, *shared]), {node[len(shared) :] for node in nodes}
        return {shared + rest: logits for rest, logits in self._model.read_tree(root, rests)}

    def _reach(self, node: Node, move: Move, logits: Logits) -> None:
        follower = self._points[node[:-1]].follower.fork()
        follower.follow(move.written)
        self._points[node] = Point(follower, move.cursor, logits, self._adjust([*self._before, *node], logits))

    def _draft(self, line: _Line) -> Node:
        follower = self._points[line.node[:-1]].follower
        draft, cursor, output = [], line.move.cursor, [*self._before, *line.node]
        drafter = self._drafter if output == [*follower.tokens(), *line.move.written] else self._copier
        for token, chance in drafter.guess(output):
            cursor, ending = cursor.after(follower.vocabulary.token_bytes(token) or b"")
            if ending or chance < _LEAST_DRAFTED:
                break
            draft.append(token)
        return tuple(draft)
