"""Drives a matcher through its operations in random order, and checks each answer against the reference matcher."""

from typing import NamedTuple

import enforcer
from reference import Reference
from support import allowed

AMPLE = 100_000  # a budget that never binds


def _is_closer(data):
    """Tokens that tend to bring the end nearer: special ones, punctuation and pieces of markers."""
    return data in (None, b'"', b"}", b"]", b",", b":") or b">" in data or b"</" in data


def _is_telling(data):
    """Tokens that cross borders, and the characters that the random constraints are made of."""
    return data is None or len(data) > 1 or data in b'abc012"[{,'


class Output(NamedTuple):
    """A matcher beside the reference after each of its tokens."""

    matcher: enforcer.Matcher
    history: list
    max_tokens: int | None
    stride: int  # `advance` is tried on one token in so many, where trying all would be slow

    @property
    def reference(self):
        return self.history[-1]

    @property
    def is_tight(self):
        return self.max_tokens not in (None, AMPLE)

    @property
    def where(self):
        tokens = self.reference.tokens
        return f"after {[self.reference.vocabulary.token_bytes(token) or token for token in tokens]}"

    def check_mask(self):
        vocabulary = self.reference.vocabulary
        mask, expected = allowed(self.matcher, vocabulary), self.reference.mask()
        assert mask, self.where
        assert set(mask) <= set(expected), self.where
        assert mask == expected or self.matcher.was_cut_short, self.where
        assert self.is_tight or not self.matcher.was_cut_short, self.where
        tried = range(len(self.history) % self.stride, len(vocabulary), self.stride)
        taken = [token for token in tried if self.matcher.fork().advance(token)]
        assert taken == [token for token in mask if token in tried], self.where

    def check_ending(self):
        assert self.matcher.can_end == self.reference.can_end, self.where
        assert self.matcher.is_finished == self.reference.is_finished, self.where

    def check_forced_bytes(self):
        forced = self.matcher.forced_bytes()
        assert forced == self.reference.forced_bytes() or (self.is_tight and not forced), self.where
        if forced:
            self._check_spellings(forced)

    def _check_spellings(self, text):
        """Spellings that reach one byte in as many tokens, and by the same last token, are followed as one."""
        vocabulary = self.reference.vocabulary
        texts = {data: token for token in range(len(vocabulary)) if (data := vocabulary.token_bytes(token))}.values()
        spellings = {(text, None): (self.matcher, self.reference)}
        while spellings:
            longer = {}
            for (rest, _), (matcher, reference) in spellings.items():
                for token in texts if rest else ():
                    if rest.startswith(data := reference.symbols_of(token)):
                        twin = matcher.fork()
                        assert twin.advance(token), f"{self.where}, {text!r} is forced but {data!r} is refused"
                        longer[rest[len(data) :], token] = twin, reference._replace(tokens=(*reference.tokens, token))
            spellings = longer

    def offer(self, token):
        following = self.reference.after(token)
        if self.matcher.advance(token):
            assert following, f"{self.where}, {token} is taken"
            self.history.append(following)
        else:
            assert not following or self.is_tight, f"{self.where}, {token} is refused"
            assert token not in allowed(self.matcher, self.reference.vocabulary), self.where

    def write(self, chance, hurry=0.3):
        vocabulary = self.reference.vocabulary
        mask = allowed(self.matcher, vocabulary)
        assert mask, self.where
        taste = _is_closer if chance.random() < hurry else _is_telling if chance.random() < 0.8 else bool
        liked = [token for token in mask if taste(vocabulary.token_bytes(token))]
        self.offer(chance.choice(liked or mask))

    def fork(self):
        return self._replace(matcher=self.matcher.fork(), history=list(self.history))

    def rollback(self, count):
        self.matcher.rollback(count)
        del self.history[len(self.history) - count :]

    def finish(self, chance, judge):
        most = self.max_tokens if self.is_tight else 50
        while not self.reference.is_finished and len(self.reference.tokens) < most:
            self.write(chance, hurry=0.2 if self.is_tight else 0.7)
            self.check_ending()
        assert self.reference.is_finished or not self.is_tight, f"over budget {self.where}"
        if self.reference.is_finished:
            assert judge(self.reference.vocabulary.decode(self.reference.tokens, keep_special=True)), self.where


def start(compiled, place, max_tokens, stride=1):
    return Output(compiled.matcher(max_tokens=max_tokens), [Reference(compiled.vocabulary, place)], max_tokens, stride)


def exercise(first, chance, judge, rounds):
    """Checks come in any order or not at all, since the engine builds what it is first asked for."""
    outputs = [first]
    for _ in range(rounds):
        output = chance.choice(outputs)
        for check in chance.sample([output.check_mask, output.check_ending, output.check_forced_bytes], 3):
            if chance.random() < 0.6:
                check()
        taken = len(output.reference.tokens)
        action = chance.choice(["write"] * 5 + ["offer", "offer", "fork", "rollback"])
        if action == "rollback" or (output.reference.is_finished and chance.random() < 0.7):
            output.rollback(chance.randint(0, min(taken, chance.choice([2, taken]))))
        elif action == "fork":
            outputs.append(output.fork())
        elif action == "offer":
            strays = chance.choices(range(len(output.reference.vocabulary)), k=5)
            output.offer(chance.choice([*output.reference.mask(), *strays]))
        else:
            for _ in range(chance.choice([1, 1, 2, 6])):
                if not output.reference.is_finished:
                    output.write(chance)
    for output in outputs[-2:]:
        output.finish(chance, judge)
        output.check_mask()
