"""Rules for one whole token, which no other way of cutting up its text can stand in for."""

from collections.abc import Collection

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.lexemes.one_token import OneToken
from enforcer.engine.vocabulary.vocabulary import SPECIAL, TokenIndex, Vocabulary
from enforcer.languages.parts.combinators import OneLexeme, one_of_texts


def token_named(vocabulary: Vocabulary, name: str) -> int | None:
    """The special token of that name, or else a token with just that text."""
    data = name.encode(errors="replace")
    spelled = (token for size, token in vocabulary._index.trie.along(data) if size == len(data))
    return vocabulary.special_tokens.get(name, next(spelled, None))


def token_among(index: TokenIndex, tokens: Collection[int]) -> Finishable | None:
    """The rule for one of some tokens, or None if no output can hold any, as none holds an end token."""
    usable = {index.texts[token]: token for token in tokens if index.texts[token]}
    if not usable:
        return None
    if all(text.startswith(SPECIAL) for text in usable):
        return one_of_texts(usable)
    if 2 * len(usable) > len(index.texts):
        return token_but(index, [token for token, text in enumerate(index.texts) if text not in usable])
    return OneLexeme(OneToken(index, frozenset(usable), False, min(usable.values())))


def token_but(index: TokenIndex, tokens: Collection[int]) -> Finishable | None:
    """The rule for any token but some, or None if that leaves no token."""
    texts = frozenset([index.texts[token] for token in tokens])
    example = next((token for token, text in enumerate(index.texts) if text and text not in texts), None)
    return None if example is None else OneLexeme(OneToken(index, texts, True, example))
