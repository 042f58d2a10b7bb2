"""Everything that reaches into vLLM's private parts, since vLLM has no registry of structured-output back ends.

The engine is imported at the first constrained request: vLLM 0.32's CPU worker fails to start if numba is loaded.
"""

import functools
import inspect
from concurrent.futures import Future
from typing import Any

import torch
from vllm.sampling_params import SamplingParams
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

# Each method that is replaced or relied on: its first parameters, and the attributes that it must touch.
_SHAPE: list[tuple[type, str, list[str], list[str]]] = [
    (SamplingParams, "verify", ["self"], ["_validate_structured_outputs"]),
    (InputProcessor, "process_inputs", ["self", "request_id", "prompt", "params"], ["update_from_generation_config"]),
    (StructuredOutputManager, "__init__", ["self"], ["tokenizer", "executor", "_use_async_grammar_compilation"]),
    (StructuredOutputManager, "grammar_init", ["self", "request"], ["structured_output_request", "grammar"]),
    (StructuredOutputManager, "accept_tokens", ["self", "request"], ["grammar", "accept_tokens"]),
]
_GRAMMAR = {
    "accept_tokens": ["request_id", "tokens"],
    "validate_tokens": ["tokens"],
    "rollback": ["num_tokens"],
    "fill_bitmask": ["bitmask", "batch_index"],
    "is_terminated": [],
    "reset": [],
}


def install() -> None:
    """Take over structured outputs in this process. Raises ImportError, and changes nothing, if vLLM differs."""
    if StructuredOutputManager.grammar_init is _grammar_init:
        return
    _check_shape()
    process_inputs = InputProcessor.process_inputs

    # Admission waits until here because only the finished request has its end tokens, prompt and token limit.
    @functools.wraps(process_inputs)
    def process_and_admit(self: Any, *args: Any, **kwargs: Any) -> Any:
        request = process_inputs(self, *args, **kwargs)
        if request.sampling_params is not None and request.sampling_params.structured_outputs is not None:
            from enforcer_vllm._admission import admit

            admit(request, self.vllm_config, self.tokenizer)
        return request

    InputProcessor.process_inputs = process_and_admit
    # vLLM's own back ends would refuse schemas that the engine serves, and rewrite choices as grammars.
    SamplingParams._validate_structured_outputs = lambda *args, **kwargs: None
    StructuredOutputManager.grammar_init = _grammar_init


def _check_shape() -> None:
    for owner, name, parameters, attributes in _SHAPE:
        method = inspect.unwrap(getattr(owner, name, lambda: None))
        has_parameters = list(inspect.signature(method).parameters)[: len(parameters)] == parameters
        if not has_parameters or not set(attributes) <= set(method.__code__.co_names):
            raise ImportError(f"{owner.__name__}.{name} is missing or has changed")
    for name in StructuredOutputGrammar.__abstractmethods__:
        if list(inspect.signature(getattr(StructuredOutputGrammar, name)).parameters)[1:] != _GRAMMAR.get(name):
            raise ImportError(f"StructuredOutputGrammar.{name} is new or has changed")


def _grammar_init(self: Any, request: Any) -> None:
    if request.structured_output_request is None:
        return
    if getattr(self, "backend", ...) is None:
        self.backend = _Bitmasks(self.vllm_config.model_config.get_vocab_size())

    def create() -> Any:
        from enforcer_vllm._grammar import RequestGrammar

        return RequestGrammar(request.sampling_params, request.prompt_token_ids, self.vllm_config, self.tokenizer)

    # An error must travel in a future: the scheduler then fails this request alone.
    grammar: Future[Any] = Future()
    try:
        if self._use_async_grammar_compilation:
            grammar = self.executor.submit(create)
        else:
            grammar.set_result(create())
    except Exception as error:
        grammar.set_exception(error)
    request.structured_output_request.grammar = grammar


class _Bitmasks:
    """What vLLM 0.32 still asks of its one back end. Later versions allocate the bitmask themselves."""

    def __init__(self, vocab_size: int) -> None:
        self._words = (vocab_size + 31) // 32

    def allocate_token_bitmask(self, max_num_seqs: int) -> torch.Tensor:
        return torch.full((max_num_seqs, self._words), -1, dtype=torch.int32)

    def destroy(self) -> None:
        """There is nothing to release."""
