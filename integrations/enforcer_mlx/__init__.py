"""Constrained decoding for mlx-lm. It needs no torch."""

from enforcer.hosting import Answer
from enforcer_mlx._generate import classify, generate, stream
from enforcer_mlx._processor import ConstraintProcessor

__all__ = ["Answer", "ConstraintProcessor", "classify", "generate", "stream"]
