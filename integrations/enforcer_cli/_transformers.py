"""A model that transformers runs."""

import argparse
import sys
from typing import Any

import torch
import transformers

import enforcer
from _enforcer_shared.transformers_model import TransformersModel
from enforcer.hosting import described
from enforcer_cli._model import Prompt, Reply, Trace
from enforcer_transformers._answers import Job
from enforcer_transformers._classify import LabelHost
from enforcer_transformers._diagnostics import steps_of
from enforcer_transformers._prompts import encode


class TransformersHost(TransformersModel):
    def __init__(self, name: str, device: str | None, max_context: int) -> None:
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        super().__init__(name, device, max_context)
        self.has_chat_template = bool(self.tokenizer.chat_template)

    def label_host(self) -> LabelHost:
        return LabelHost(self.model, self.tokenizer, self.context)

    def reply(self, prompt: Prompt, constraint: enforcer.Constraint, arguments: argparse.Namespace) -> Reply:
        prompt = described(prompt, constraint) if arguments.describe else prompt
        length = len(ids := encode(self.tokenizer, prompt, constraint))
        if length >= self.context:
            raise ValueError(f"the prompt has {length} tokens, and the context holds {self.context}")
        budget = min(arguments.max_tokens, self.context - length)
        options: dict[str, Any] = {"eos_token_id": list(self.vocabulary.eos_token_ids), "do_sample": False}
        if arguments.temperature > 0:
            options.update(do_sample=True, temperature=arguments.temperature)
        if arguments.trace:
            options.update(return_dict_in_generate=True, output_logits=True)
        if arguments.seed is None:
            torch.seed()
        else:
            torch.manual_seed(arguments.seed)
        ways = {"draft": arguments.draft, "end_loops": arguments.end_loops, "probabilities": True}
        job = Job(self.model, self.tokenizer, budget, options, arguments.limits, **ways)
        (answer,), output = job.run([ids], [constraint])
        if answer.error:
            raise answer.error
        return answer, Trace(self.vocabulary, budget, *steps_of(output, self.vocabulary)) if arguments.trace else None
