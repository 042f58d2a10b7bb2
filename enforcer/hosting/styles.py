"""Gives tool calls the style of the model that a host runs."""

from enforcer import Constraint, ToolStyle


def in_model_style(constraint: Constraint, style: ToolStyle) -> Constraint:
    """With `style` in each `ToolCalls` that was given none, at any depth. If there is none, it is the same object."""
    return constraint.with_tool_style(style)
