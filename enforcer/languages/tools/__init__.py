"""Chat templates, and the styles of tool calls that they show."""
