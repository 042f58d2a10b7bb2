"""The fewest tokens that spell a text. Only a token budget asks."""

from enforcer.engine.vocabulary.trie import Trie


def fewest_tokens(trie: Trie, text: bytes) -> tuple[int, int]:
    """How many (or UNSPELLABLE), and the first of them."""
    return trie.flat.fewest_tokens(text)
