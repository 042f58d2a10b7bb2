"""Where each value stands in a JSON text."""

import json
import re

from enforcer.languages.pointers import pointer_to

# Offsets in the text, by JSON Pointer. A value comes before those inside it.
Places = dict[str, tuple[int, int]]

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}]|[^][{}\s,:"]+')


def json_places(text: str, start: int = 0, root: str = "") -> Places:
    """Find the places within the valid value that opens at `start`, whose own pointer is `root`."""
    places: Places = {}
    pointers: list[str] = []  # of the open objects and arrays
    names: list[int | str | None] = []  # for each, the next index, or the key if it has been read
    for token in _TOKEN.finditer(text, start):
        if token[0] in ("]", "}"):
            closed, _ = pointers.pop(), names.pop()
            places[closed] = places[closed][0], token.end()
        elif (name := names[-1] if names else "") is None:
            names[-1] = json.loads(token[0])
        else:
            pointer = pointer_to(pointers[-1], name) if names else root
            places[pointer] = token.span()
            if names:
                names[-1] = name + 1 if isinstance(name, int) else None
            if token[0] in ("[", "{"):
                pointers.append(pointer)
                names.append(0 if token[0] == "[" else None)
        if not pointers:
            break
    return places
