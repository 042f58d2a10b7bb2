"""Gives tool calls the style of the model that a host runs."""

from enforcer.constraints.base import Constraint
from enforcer.languages.styles import ToolStyle


def in_model_style(constraint: Constraint, style: ToolStyle) -> Constraint:
    """With `style` in each `ToolCalls` that was given none, at any depth. If there is none, it is the same object."""
    return constraint.with_tool_style(style)
