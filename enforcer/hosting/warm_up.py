"""Makes at start-up the kernels and tables that the engine makes on first use, so that no request waits for them."""

from typing import Any

import numpy as np

from enforcer.constraints.compiler import compile
from enforcer.constraints.composite import Reasoning
from enforcer.constraints.texts import Grammar
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.matching.batches import fill_masks
from enforcer.engine.runtime.limits import Limits
from enforcer.hosting.follower import Follower

# Free text and each kind of JSON value, whose tables all constraints share.
_SAMPLE = '<a>Some text</a>{"a": "some text", "b": [-12.5, true, null]}'


def load_kernels() -> None:
    """Load the kernels of grammars, token budgets and batches. The first time on a machine, they are compiled too."""
    vocabulary = Vocabulary([b"(", b")", None], eos_token_ids=[2])
    compiled = compile(Grammar('root ::= "(" root? ")"', syntax="gbnf"), vocabulary)
    fill_masks([compiled.matcher(), compiled.matcher(max_tokens=3)], np.empty((2, 1), np.int32))


def fill_shared_tables(vocabulary: Vocabulary, tokenizer: Any, limits: Limits) -> None:
    """Fill a vocabulary's tables for free text and JSON values."""
    constraint = Reasoning({"type": "object"}, style=("<a>", "</a>"))
    follower = Follower(compile(constraint, vocabulary, limits=limits))
    for token in tokenizer.encode(_SAMPLE, add_special_tokens=False):
        follower.allowed()
        follower.follow([token])
