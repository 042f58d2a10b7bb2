"""The few tokens of a vocabulary that can end a value."""

import re
import weakref

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.hosting.logits import Mask, mask_of

_ENDS_VALUE = re.compile(rb'[]",}]|\A\s+\Z')
_ENDS_WORD = re.compile(rb"[\s.,;:!?]")
_KNOWN: weakref.WeakKeyDictionary[Vocabulary, dict[int, bytes]] = weakref.WeakKeyDictionary()
_MASKS: weakref.WeakKeyDictionary[Vocabulary, dict[object, Mask]] = weakref.WeakKeyDictionary()


def punctuation_of(vocabulary: Vocabulary) -> dict[int, bytes]:
    """Find the tokens with a quote, a comma or a closing bracket, and those of whitespace."""
    if (known := _KNOWN.get(vocabulary)) is None:
        texts = enumerate(map(vocabulary.token_bytes, range(len(vocabulary))))
        known = _KNOWN[vocabulary] = {token: text for token, text in texts if text and _ENDS_VALUE.search(text)}
    return known


def opening_with(vocabulary: Vocabulary, heads: tuple[bytes, ...], words: int) -> Mask:
    """The mask of those tokens that open with any of some texts."""
    known = _MASKS.setdefault(vocabulary, {})
    if (heads, words) not in known:
        tokens = [token for token, text in punctuation_of(vocabulary).items() if text.startswith(heads)]
        known[heads, words] = mask_of(tokens, words)
    return known[heads, words]


def after_a_word(vocabulary: Vocabulary, words: int) -> Mask:
    """The mask of the tokens that open with whitespace, or with the punctuation of prose."""
    known = _MASKS.setdefault(vocabulary, {})
    if words not in known:
        texts = enumerate(map(vocabulary.token_bytes, range(len(vocabulary))))
        known[words] = mask_of([token for token, text in texts if text and _ENDS_WORD.match(text)], words)
    return known[words]
