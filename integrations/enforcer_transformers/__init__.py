"""Constrained decoding in Hugging Face transformers."""

from enforcer.hosting import Answer
from enforcer_transformers._classify import classify
from enforcer_transformers._continuous import constrained_batching
from enforcer_transformers._generate import generate, stream
from enforcer_transformers._processor import ConstraintProcessor

__all__ = ["Answer", "ConstraintProcessor", "classify", "constrained_batching", "generate", "stream"]
