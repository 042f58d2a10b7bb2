"""A model that transformers runs."""

import argparse
import sys
from typing import Any

import torch
import transformers

import enforcer
import enforcer_transformers
from enforcer_cli._model import Prompt, Reply, Step, Trace


class TransformersModel:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        device = torch.device(arguments.device or "cpu")
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
        # Most CPUs only emulate half precision.
        dtype = torch.float32 if device.type == "cpu" else "auto"
        self._model: Any = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
        self._model.to(device)
        own_limit = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        self._context = min(arguments.max_context, own_limit or arguments.max_context)
        self._ends = self._model.generation_config.eos_token_id
        self.has_chat_template = bool(self._tokenizer.chat_template)

    def reply(self, prompt: Prompt, constraint: enforcer.Constraint) -> Reply:
        arguments, inputs = self._arguments, self._encode(prompt)
        length = inputs["input_ids"].shape[1]
        if length >= self._context:
            raise ValueError(f"the prompt has {length} tokens, and the context holds {self._context}")
        budget = min(arguments.max_tokens, self._context - length)
        options: dict[str, Any] = {"max_new_tokens": budget, "do_sample": arguments.temperature > 0}
        if arguments.temperature > 0:
            options["temperature"] = arguments.temperature
        if arguments.seed is None:
            torch.seed()
        else:
            torch.manual_seed(arguments.seed)
        if arguments.trace:
            return self._traced(inputs, constraint, options)
        answer = enforcer_transformers.generate(
            self._model, self._tokenizer, prompt, constraint, details=True, **options
        )
        return Reply(answer.text, answer.was_cut_short, None)

    def _traced(self, inputs: Any, constraint: enforcer.Constraint, options: dict[str, Any]) -> Reply:
        """Diagnostics need the processor and the logits, which the one-call helper keeps to itself."""
        budget = options["max_new_tokens"]
        processor = enforcer_transformers.ConstraintProcessor(
            constraint, self._tokenizer, max_new_tokens=budget, eos_token_ids=self._ends
        )
        options = {**options, "logits_processor": [processor], "return_dict_in_generate": True, "output_logits": True}
        output = self._model.generate(**inputs.to(self._model.device), **options)
        (report,), (was_cut_short,) = processor.diagnostics(output), processor.was_cut_short(output.sequences)
        columns = ("generated_token_idx", "generated_score", "leading_token_idx", "leading_score")
        steps = list(map(Step, *(report[column] for column in columns)))
        vocabulary = enforcer.Vocabulary.from_tokenizer(self._tokenizer, eos_token_ids=self._ends)
        return Reply(vocabulary.decode(step.token for step in steps), was_cut_short, Trace(vocabulary, budget, steps))

    def _encode(self, prompt: Prompt) -> Any:
        if isinstance(prompt, str):
            return self._tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
        return self._tokenizer.apply_chat_template(
            prompt, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
