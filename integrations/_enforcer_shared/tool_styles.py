"""Gives a constraint the model's own tool style, for the one-call helpers."""

from collections.abc import Callable

import enforcer
from enforcer.hosting import in_model_style

_ANY_STYLE = enforcer.ToolStyle("<call>", "NAME ARGUMENTS", "<call>")


def restyled(constraint: enforcer.Constraint, learn: Callable[[], enforcer.ToolStyle]) -> enforcer.Constraint:
    """`learn` is called only if some `ToolCalls` was given no style. If it learns none, nothing changes."""
    if in_model_style(constraint, _ANY_STYLE) is constraint:
        return constraint
    try:
        style = learn()
    except enforcer.ConstraintError:
        return constraint
    return in_model_style(constraint, style)
