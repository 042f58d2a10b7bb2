"""A GGUF that llama.cpp runs."""

import argparse
import secrets

import llama_cpp
import numpy as np
from numpy.typing import NDArray

import enforcer
import enforcer_llama_cpp
from enforcer_cli._model import Prompt, Reply, Step, Trace


class LlamaCppModel:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        layers = 0 if arguments.device in (None, "cpu") else -1
        if layers and not llama_cpp.llama_supports_gpu_offload():
            raise ValueError(f"this build of llama.cpp has no GPU support, which --device {arguments.device} needs")
        self._llm = llama_cpp.Llama(arguments.model, n_ctx=arguments.max_context, n_gpu_layers=layers, verbose=False)
        self.has_chat_template = "tokenizer.chat_template" in self._llm.metadata

    def reply(self, prompt: Prompt, constraint: enforcer.Constraint) -> Reply:
        arguments, recorder = self._arguments, _Recorder()
        answer = enforcer_llama_cpp.generate(
            self._llm,
            prompt,
            constraint,
            max_tokens=arguments.max_tokens,
            details=True,
            temperature=arguments.temperature,
            seed=secrets.randbits(31) if arguments.seed is None else arguments.seed,  # the host's default is fixed
            logits_processor=[recorder] * arguments.trace,
        )
        if not arguments.trace:
            return Reply(answer.text, answer.was_cut_short, None)
        vocabulary = enforcer_llama_cpp.read_vocabulary(self._llm)
        recorder.record(max(vocabulary.eos_token_ids, key=recorder.probabilities.item))  # no step follows the end
        budget = min(arguments.max_tokens, self._llm.n_ctx() - recorder.prompt_length)
        return Reply(answer.text, answer.was_cut_short, Trace(vocabulary, budget, recorder.steps))


class _Recorder:
    """Sees the scores before the constraint does, and learns at the next step which token was picked."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.probabilities: NDArray[np.single] = np.empty(0, np.single)
        self.prompt_length = 0

    def __call__(self, ids: NDArray[np.intc], scores: NDArray[np.single]) -> NDArray[np.single]:
        if self.probabilities.size:
            self.record(int(ids[-1]))
        else:
            self.prompt_length = len(ids)
        weights = np.exp(scores - scores.max())
        self.probabilities = weights / weights.sum()
        return scores

    def record(self, token: int) -> None:
        leader = int(self.probabilities.argmax())
        self.steps.append(Step(token, self.probabilities.item(token), leader, self.probabilities.item(leader)))
