"""An OpenAI-style server with structured outputs, over transformers or llama.cpp."""

from enforcer_server._serve import serve

__all__ = ["serve"]
