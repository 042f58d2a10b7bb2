"""The `enforcer` command: check a schema, generate under a constraint, or serve a model."""

from enforcer_cli._main import main

__all__ = ["main"]
