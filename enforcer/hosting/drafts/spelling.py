"""Cuts a text into tokens as its tokenizer most likely would.

Nearly every tokenizer numbers its tokens in the order in which it merges them, so this needs only the vocabulary.
Where that is not so, more drafts are rejected, and nothing else changes.
"""

# mypyc: hosting

import re

from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.vocabulary.vocabulary import BY_ID, TokenIndex

# A space goes with the word after it, and digits are cut from the left.
_WORD = re.compile(rb"\xff\d+;|\d+| +(?= )|.[^ \d\xff]{0,40}(?:(?<=\n) +(?= ))?", re.DOTALL)


def spelled(op: Operation, index: TokenIndex, text: bytes) -> list[int]:
    """Spell a text in tokens, stopping where the vocabulary has none."""
    tokens, ids = list[int](), index.by_text
    for word in _WORD.findall(text):
        if word in ids:
            tokens.append(ids[word])
        else:
            tokens += _word(op, index, word)
    return tokens[: tokens.index(-1)] if -1 in tokens else tokens


@shared(lambda key, _: 200 + len(key[1]))
def _word(op: Operation, index: TokenIndex, word: bytes) -> tuple[int, ...]:
    ids = index.by_text
    if BY_ID.match(word):
        return (-1,)
    if word.isdigit():
        size = next((size for size in (3, 2) if len(word) > size and word[:size] in ids), 1)
        return tuple([ids.get(word[start : start + size], -1) for start in range(0, len(word), size)])
    # A tokenizer that falls back on bytes does so only for a character that it lacks.
    characters = [one.encode(errors="surrogateescape") for one in word.decode(errors="surrogateescape")]
    parts = [part for one in characters for part in ([one] if one in ids else re.findall(b".", one, re.DOTALL))]
    while merges := [(ids[both], at) for at in range(len(parts) - 1) if (both := parts[at] + parts[at + 1]) in ids]:
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return tuple([ids.get(part, -1) for part in parts])
