"""For servers, where no request should wait for the kernels that the engine loads on first use."""

import numpy as np

import enforcer


def load_kernels() -> None:
    """Those of grammars, token budgets and batches. The first time on a machine, they are compiled too."""
    vocabulary = enforcer.Vocabulary([b"(", b")", None], eos_token_ids=[2])
    compiled = enforcer.compile(enforcer.Grammar('root ::= "(" root? ")"', syntax="gbnf"), vocabulary)
    enforcer.fill_masks([compiled.matcher(), compiled.matcher(max_tokens=3)], np.empty((2, 1), np.int32))
