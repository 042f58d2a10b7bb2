"""For servers, where no request should wait for the kernels and tables that the engine makes on first use."""

from typing import Any

import numpy as np

import enforcer
from enforcer.hosting import Follower

# Free text and each kind of JSON value, whose tables all constraints share.
_SAMPLE = '<a>Some text</a>{"a": "some text", "b": [-12.5, true, null]}'


def load_kernels() -> None:
    """Those of grammars, token budgets and batches. The first time on a machine, they are compiled too."""
    vocabulary = enforcer.Vocabulary([b"(", b")", None], eos_token_ids=[2])
    compiled = enforcer.compile(enforcer.Grammar('root ::= "(" root? ")"', syntax="gbnf"), vocabulary)
    enforcer.fill_masks([compiled.matcher(), compiled.matcher(max_tokens=3)], np.empty((2, 1), np.int32))


def fill_shared_tables(vocabulary: enforcer.Vocabulary, tokenizer: Any, limits: enforcer.Limits) -> None:
    constraint = enforcer.Reasoning({"type": "object"}, style=("<a>", "</a>"))
    follower = Follower(enforcer.compile(constraint, vocabulary, limits=limits))
    for token in tokenizer.encode(_SAMPLE, add_special_tokens=False):
        follower.allowed()
        follower.follow([token])
