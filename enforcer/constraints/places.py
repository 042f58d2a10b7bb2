"""Where each value stands in a JSON text."""

import json
import re

# Offsets in the text, by JSON Pointer. A value comes before those inside it.
Places = dict[str, tuple[int, int]]

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}]|[^][{}\s,:"]+')


def json_places(text: str, start: int = 0, root: str = "") -> Places:
    """Of the valid value that opens at `start`, whose own pointer is `root`."""
    places: Places = {}
    pointers: list[str] = []  # of the open objects and arrays
    names: list[int | str | None] = []  # for each, the next index, or the key if it has been read
    for token in _TOKEN.finditer(text, start):
        if token[0] in ("]", "}"):
            closed, _ = pointers.pop(), names.pop()
            places[closed] = places[closed][0], token.end()
        elif names and names[-1] is None:
            names[-1] = json.loads(token[0]).replace("~", "~0").replace("/", "~1")
        else:
            pointer = f"{pointers[-1]}/{names[-1]}" if names else root
            places[pointer] = token.span()
            if names:
                names[-1] = names[-1] + 1 if isinstance(names[-1], int) else None
            if token[0] in ("[", "{"):
                pointers.append(pointer)
                names.append(0 if token[0] == "[" else None)
        if not pointers:
            break
    return places
