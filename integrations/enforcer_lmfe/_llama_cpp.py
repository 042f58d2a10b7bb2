"""Our llama.cpp processor, which already deals with that host's traps, driven by a parser."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer_llama_cpp import ConstraintProcessor, read_vocabulary
from enforcer_llama_cpp._host import Call
from enforcer_llama_cpp._output import Output, Scores
from enforcer_lmfe._analyzer import Analyzer
from enforcer_lmfe._rules import Matcher, Rules


@dataclass(frozen=True)
class _Compiled:
    """Stands in for a `CompiledConstraint`."""

    rules: Rules
    vocabulary: enforcer.Vocabulary

    def matcher(self, *, max_tokens: int | None = None) -> Matcher:
        return self.rules.matcher(self.vocabulary, max_tokens)


class LlamaProcessor(ConstraintProcessor):
    def __init__(self, llm: Any, rules: Rules, analyze: bool, max_tokens: int | None) -> None:
        # A custom parser has no constraint, so each output that the base class begins is replaced in `_step`.
        super().__init__(rules.constraint or enforcer.Choice([""]), llm, max_tokens=max_tokens)
        rules.matcher(self._compiled.vocabulary, max_tokens)  # Fail here, not after the model has read the prompt.
        self._rules = rules
        self.analyzer = Analyzer(read_vocabulary(llm)) if analyze else None

    def _step(self, ids: NDArray[np.intc], scores: Scores, call: Call | None) -> None:
        previous = self._output
        output = self._output_of_loop(ids) if call is None else self._output_of_call(call)
        if output is not previous and self._rules.constraint is None:
            compiled: Any = _Compiled(self._rules, output._vocabulary)
            self._output = Output(compiled, output.length, None)
        if self.analyzer is not None:
            self.analyzer._record(ids if call is None else ids[: call.length], scores, is_first=output is not previous)
        super()._step(ids, scores, call)
