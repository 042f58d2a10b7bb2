"""A slow, plain matcher to hold the engine against: one symbol at a time, and no tables.

A symbol is a byte or the name of a special token. A *place* in a language has `is_complete`, and `after(symbol)`,
which is None unless the text can still be finished. `Earley` shares no code with the engine.
"""

from functools import cached_property
from typing import NamedTuple


class Rule:
    """Any one of its options. An option is a sequence of rules and of frozen sets of symbols."""

    def __init__(self, *options):
        self.options = [tuple(option) for option in options]


class Earley:
    """A place in a grammar: items of (rule, what is left of one option, the place where it began)."""

    def __init__(self, seeds):
        self._seeds = seeds

    @cached_property
    def items(self):
        """The seeds, with each rule that may begin here opened, and each that ends here stepped over."""
        items, ended_empty = set(), set()
        pending = [(rule, rest, origin or self) for rule, rest, origin in self._seeds]
        while pending:
            rule, rest, origin = item = pending.pop()
            if item in items:
                continue
            items.add(item)
            if not rest:
                if origin is self:
                    ended_empty.add(rule)
                before = items if origin is self else origin.items
                pending += [(outer, left[1:], began) for outer, left, began in before if left and left[0] is rule]
            elif isinstance(rest[0], Rule):
                pending += [(rest[0], option, self) for option in rest[0].options]
                if rest[0] in ended_empty:
                    pending.append((rule, rest[1:], origin))
        return items

    @property
    def is_complete(self):
        return any(rule is None and not rest for rule, rest, _ in self.items)

    def after(self, symbol):
        seeds = [
            (rule, rest[1:], origin)
            for rule, rest, origin in self.items
            if rest and isinstance(rest[0], frozenset) and symbol in rest[0]
        ]
        return Earley(seeds) if seeds else None


def start_of(root):
    """The place before the first symbol, or None if there is no text. Options that never end are dropped first."""
    rules = [root]
    for rule in rules:
        rules += {part for option in rule.options for part in option if isinstance(part, Rule)} - set(rules)
    ending = set()

    def ends(option):
        return all(part in ending if isinstance(part, Rule) else part for part in option)

    while fresh := {rule for rule in rules if rule not in ending and any(map(ends, rule.options))}:
        ending |= fresh
    for rule in rules:
        rule.options = list(filter(ends, rule.options))
    return Earley([(None, (root,), None)]) if root in ending else None


class Bytewise(NamedTuple):
    """A place kept by the engine's own `advance` over single bytes, for languages too intricate to write twice."""

    matcher: object

    @property
    def is_complete(self):
        return self.matcher.fork().advance(256)

    def after(self, symbol):
        twin = self.matcher.fork()
        return Bytewise(twin) if isinstance(symbol, int) and twin.advance(symbol) else None


class Reference(NamedTuple):
    """What a matcher with no budget must say after `tokens`. It never changes: `after` gives the next one."""

    vocabulary: object
    place: object
    tokens: tuple = ()

    @property
    def can_end(self):
        return self.place.is_complete

    @property
    def is_finished(self):
        return any(token in self.vocabulary.eos_token_ids for token in self.tokens)

    def symbols_of(self, token):
        """None for an id that is neither text nor named."""
        data = self.vocabulary.token_bytes(token)
        if data is None:
            return [name for name, special in self.vocabulary.special_tokens.items() if special == token] or None
        return data.removeprefix(b" ") if self.vocabulary.dummy_prefix and not self.tokens else data

    def after(self, token):
        """None if the token is not allowed."""
        place = self.place
        if token in self.vocabulary.eos_token_ids:
            place = place if self.can_end else None
        elif self.is_finished or (symbols := self.symbols_of(token)) is None:
            place = None
        else:
            for symbol in symbols:
                place = place and place.after(symbol)
        return place and Reference(self.vocabulary, place, (*self.tokens, token))

    def mask(self):
        texts = [self.vocabulary.token_bytes(token) or token for token in range(len(self.vocabulary))]
        one_for_each = {text: token for token, text in enumerate(texts)}
        taken = {text for text, token in one_for_each.items() if self.after(token)}
        return [token for token, text in enumerate(texts) if text in taken]

    def forced_bytes(self):
        place, text = self.place, b""
        while not place.is_complete:
            following = (symbol for symbol in (*self.vocabulary.special_tokens, *range(256)) if place.after(symbol))
            symbol = next(following)
            if isinstance(symbol, str) or next(following, None) is not None:
                break
            place, text = place.after(symbol), text + bytes([symbol])
        return text
