"""Constrained decoding in Hugging Face transformers."""

from enforcer_transformers._generate import Answer, generate
from enforcer_transformers._processor import ConstraintProcessor

__all__ = ["Answer", "ConstraintProcessor", "generate"]
