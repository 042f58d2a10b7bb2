"""Tries a constraint where there is no tokenizer."""

import functools

import enforcer


def compile_for_bytes(constraint: enforcer.Constraint, limits: enforcer.Limits) -> enforcer.CompiledConstraint:
    """Each token is the byte of its own number."""
    return enforcer.compile(constraint, _vocabulary(), limits=limits)


@functools.cache
def _vocabulary() -> enforcer.Vocabulary:
    return enforcer.Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])
