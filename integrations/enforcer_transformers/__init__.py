"""Constrained decoding in Hugging Face transformers."""

from enforcer.hosting import Answer
from enforcer_transformers._continuous import constrained_batching
from enforcer_transformers._generate import classify, generate, stream
from enforcer_transformers._loading import load
from enforcer_transformers._processor import ConstraintProcessor

__all__ = ["Answer", "ConstraintProcessor", "classify", "constrained_batching", "generate", "load", "stream"]
