"""Constrained decoding for llama-cpp-python. It needs neither torch nor transformers."""

from enforcer.hosting import Answer
from enforcer_llama_cpp._generate import classify, generate, load, stream
from enforcer_llama_cpp._processor import ConstraintProcessor
from enforcer_llama_cpp._vocabulary import read_vocabulary

__all__ = ["Answer", "ConstraintProcessor", "classify", "generate", "load", "read_vocabulary", "stream"]
