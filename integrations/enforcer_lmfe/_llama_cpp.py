"""Our llama.cpp processor, which already deals with that host's traps, driven by a parser."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer_llama_cpp import ConstraintProcessor, read_vocabulary
from enforcer_lmfe._analyzer import Analyzer
from enforcer_lmfe._rules import compile_rules


class LlamaProcessor(ConstraintProcessor):
    def __init__(self, rules: Any, llm: Any, analyze: bool, **options: Any) -> None:
        super().__init__(rules, llm, **options)
        self.analyzer = Analyzer(read_vocabulary(llm)) if analyze else None

    def _compile(self, constraint: Any, vocabulary: enforcer.Vocabulary) -> enforcer.CompiledConstraint:
        return compile_rules(constraint, vocabulary)

    def _see(self, ids: NDArray[np.intc], scores: NDArray[np.single], *, is_first: bool) -> None:
        if self.analyzer is not None:
            self.analyzer._record(ids, scores, is_first=is_first)
