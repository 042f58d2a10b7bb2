"""Constrained decoding in Hugging Face transformers."""

from enforcer.hosting import Answer
from enforcer_transformers._continuous import constrained_batching
from enforcer_transformers._generate import classify, generate, stream
from enforcer_transformers._host import (
    GenerateCall,
    current_call,
    diagnostics_of,
    end_tokens,
    refuse_dropped_processors,
)
from enforcer_transformers._loading import load
from enforcer_transformers._processor import ConstraintProcessor

__all__ = [
    "Answer",
    "ConstraintProcessor",
    "GenerateCall",
    "classify",
    "constrained_batching",
    "current_call",
    "diagnostics_of",
    "end_tokens",
    "generate",
    "load",
    "refuse_dropped_processors",
    "stream",
]
