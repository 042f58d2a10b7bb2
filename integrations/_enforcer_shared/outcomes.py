"""What the one-call helpers and the command line say of an answer that is not all the model's own."""

from typing import Any

from enforcer.hosting import Answer

_MOST_NAMED = 8


def caution(answer: Answer[Any], budget: str) -> str | None:
    """`budget` is the limit, as the user would name it."""
    if answer.overrides is None:
        return f"the output is valid, but was cut short to fit {budget}" if answer.was_cut_short else None
    parts = []
    for cause, what in (("budget", f"was cut short to fit {budget}"), ("loop", "was stopped from repeating itself")):
        pointers = [repr(pointer) for pointer, one in answer.overrides.items() if one == cause]
        if pointers:
            more = f" and {len(pointers) - _MOST_NAMED} more" * (len(pointers) > _MOST_NAMED)
            parts.append(what if pointers == ["''"] else f"{what} at {', '.join(pointers[:_MOST_NAMED])}{more}")
    return f"the output is valid, but {', and '.join(parts)}" if parts else None
