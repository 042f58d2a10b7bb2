"""Refuses terminals that double at each level, which Lark's loader would write out before anyone could count them."""

import re
from collections import defaultdict

from enforcer.grammar.productions import components, error_at

# Strings, regexes and comments are matched only to be passed over.
_PIECE = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(?://|#).*|/(?:[^/\\]|\\[\s\S])*+/?|(%\w+|_?[A-Za-z]\w*+|:)')


def check_terminals(text: str, most: int) -> None:
    uses: dict[str, list[str]] = defaultdict(list)
    offsets: dict[str, int] = {}
    owner, last = "", None
    for piece in _PIECE.finditer(text):
        if piece[1] == ":" and last:
            del uses[owner][-1:]
            owner = last[1]
            offsets[owner] = last.start()
        elif piece[1]:
            owner, last = "" if piece[1][0] == "%" else owner, piece
            uses[owner].append(piece[1])
    edges = {name: [used for used in uses[name] if used in offsets] * name.isupper() for name in offsets}
    sizes: dict[str, int] = {}
    for group in components("", {**edges, "": list(edges)}):
        for name in filter(None, group):
            sizes[name] = 1 + sum(sizes.get(used, 1) for used in edges[name])
            if sizes[name] > most:
                raise error_at(text, offsets[name], f"'{name}' expands past the limit")
