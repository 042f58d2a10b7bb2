"""A GGUF that llama.cpp runs."""

import argparse
import secrets

import numpy as np
from numpy.typing import NDArray

import enforcer
import enforcer_llama_cpp
from _enforcer_shared.diagnostics import Step
from _enforcer_shared.gguf_model import GgufModel
from enforcer_cli._model import Prompt, Reply, Trace
from enforcer_llama_cpp._classify import LabelHost


class LlamaCppHost(GgufModel):
    @property
    def has_chat_template(self) -> bool:
        return "tokenizer.chat_template" in self.llm.metadata

    def label_host(self) -> LabelHost:
        return LabelHost(self.llm)

    def reply(self, prompt: Prompt, constraint: enforcer.Constraint, arguments: argparse.Namespace) -> Reply:
        recorder = _Recorder()
        answer = enforcer_llama_cpp.generate(
            self.llm,
            prompt,
            constraint,
            max_tokens=arguments.max_tokens,
            limits=arguments.limits,
            details=True,
            describe=arguments.describe,
            draft=arguments.draft,
            end_loops=arguments.end_loops,
            temperature=arguments.temperature,
            seed=secrets.randbits(31) if arguments.seed is None else arguments.seed,  # the host's default is fixed
            logits_processor=[recorder] * arguments.trace,
        )
        if not arguments.trace:
            return answer, None
        vocabulary = enforcer_llama_cpp.read_vocabulary(self.llm)
        end = Step.of(max(vocabulary.eos_token_ids, key=recorder.logits.item), recorder.logits)  # no step follows it
        budget = min(arguments.max_tokens, self.context - recorder.prompt_length)
        return answer, Trace(vocabulary, budget, [*recorder.steps, end])


class _Recorder:
    """Sees the scores before the constraint does, and learns at the next step which token was picked."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.logits: NDArray[np.single] = np.empty(0, np.single)
        self.prompt_length = 0

    def __call__(self, ids: NDArray[np.intc], scores: NDArray[np.single]) -> NDArray[np.single]:
        if self.logits.size:
            self.steps.append(Step.of(int(ids[-1]), self.logits))
        else:
            self.prompt_length = len(ids)
        self.logits = scores.copy()
        return scores
