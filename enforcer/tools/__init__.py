"""The formats that models call tools in: structural tags, and styles learned from chat templates."""
