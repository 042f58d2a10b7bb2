"""vLLM's real request and structured-output classes with the plugin, but not its engine, which may need a GPU."""

import random

import numpy as np
import pytest
from vllm import SamplingParams
from vllm.config import ModelConfig, ReasoningConfig, SpeculativeConfig, StructuredOutputsConfig, VllmConfig
from vllm.plugins import load_general_plugins
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.engine.detokenizer import IncrementalDetokenizer
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager
from vllm_support import MODEL

DRAFTS = 3


def plugged_config(structured=None, reasoning=None, **model):
    """A configuration as vLLM's command line makes it, which loads the plugins first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENFORCER_VLLM", "1")
        load_general_plugins()
    parser = (structured or {}).get("reasoning_parser")
    return VllmConfig(
        model_config=ModelConfig(MODEL, **{"max_model_len": 128, "enforce_eager": True, **model}),
        structured_outputs_config=StructuredOutputsConfig(**(structured or {})),
        reasoning_config=parser and ReasoningConfig(reasoning_parser=parser, **(reasoning or {})),
    )


class Host:
    """vLLM's front end and the scheduler's manager, for one configuration."""

    def __init__(self, structured=None, reasoning=None, **model):
        self.config = plugged_config(structured, reasoning, **model)
        self.front = InputProcessor(self.config)
        # Set late: the manager reads only the number of drafts, and a proposer would want a device.
        self.config.speculative_config = SpeculativeConfig(method="ngram", num_speculative_tokens=DRAFTS)
        self.manager, self.tokenizer = StructuredOutputManager(self.config), self.front.tokenizer

    def admit(self, fields, prompt=(1, 500), **options):
        structured = fields and StructuredOutputsParams(**fields)
        params = SamplingParams(**{"max_tokens": 60, **options}, structured_outputs=structured)
        return self.front.process_inputs(
            "r", {"type": "token", "prompt_token_ids": list(prompt)}, params, ("generate",)
        )

    def backend(self, fields, **options):
        return self.admit(fields, **options).sampling_params.structured_outputs._backend

    def start(self, admitted):
        request = Request.from_engine_core_request(admitted, None)
        self.manager.grammar_init(request)
        request.structured_output_request._grammar.exception()  # waits for it
        return request

    def allowed(self, request, drafts=()):
        """The tokens allowed at each draft's position, and after the last."""
        masks = self.manager.grammar_bitmask({"r": request}, ["r"], {"r": list(drafts)})[: len(drafts) + 1]
        return [np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist() for row in masks]

    def write(self, admitted, seed):
        """The text that a user gets when allowed tokens are sampled at random."""
        detokenizer = IncrementalDetokenizer.from_new_request(self.tokenizer, admitted)
        for token in self.sample(admitted, random.Random(seed).choice):
            detokenizer.update([token], token in admitted.sampling_params.all_stop_token_ids)
        return detokenizer.output_text

    def sample(self, admitted, choose):
        """The tokens of a whole output, each of which `choose` takes from those allowed."""
        request, tokens = self.start(admitted), []
        for _ in range(request.max_tokens):
            tokens.append(choose(self.allowed(request)[0]))
            request.append_output_token_ids(tokens[-1])
            assert self.manager.accept_tokens(request, tokens[-1:])
            if tokens[-1] in admitted.sampling_params.all_stop_token_ids:
                return tokens
        pytest.fail("the output did not end")

    def ids(self, text):
        return self.tokenizer.convert_tokens_to_ids(list(text))
