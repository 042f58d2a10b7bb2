"""Check the private parts of vLLM that the plugin relies on, since vLLM has no registry of back ends."""

import inspect

from vllm.sampling_params import SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from enforcer_vllm._bitmask import wrap_bitmask
from enforcer_vllm._front_end import wrap_front_end
from enforcer_vllm._manager import wrap_manager
from enforcer_vllm._metrics import receive_counts

# Each method that is wrapped or relied on: its first parameters, and the attributes that it must touch.
_SHAPE: list[tuple[type, str, list[str], list[str]]] = [
    (SamplingParams, "verify", ["self"], ["_validate_structured_outputs"]),
    (
        SamplingParams,
        "_validate_structured_outputs",
        ["self", "model_config", "structured_outputs_config", "tokenizer"],
        ["_backend"],
    ),
    (InputProcessor, "process_inputs", ["self", "request_id", "prompt", "params"], ["update_from_generation_config"]),
    (AsyncLLM, "add_request", ["self", "request_id", "prompt", "params"], ["input_processor", "process_inputs"]),
    (OutputProcessor, "update_scheduler_stats", ["self", "scheduler_stats"], []),
    (StructuredOutputManager, "__init__", ["self"], ["tokenizer", "_use_async_grammar_compilation"]),
    (StructuredOutputManager, "grammar_init", ["self", "request"], ["_backend", "_create_grammar", "grammar"]),
    (StructuredOutputManager, "accept_tokens", ["self", "request"], ["grammar", "accept_tokens", "reasoning_ended"]),
    (StructuredOutputManager, "_get_reasoner", ["self", "request"], []),
    (
        StructuredOutputManager,
        "grammar_bitmask",
        ["self", "requests", "structured_output_request_ids", "scheduled_spec_decode_tokens"],
        ["_fill_bitmasks", "_async_submit_fill_bitmask", "numpy"],
    ),
    (StructuredOutputManager, "_fill_bitmasks", ["self", "batch"], ["fill_bitmask"]),
    (StructuredOutputManager, "_async_submit_fill_bitmask", ["self", "batch"], ["_fill_bitmasks"]),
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
    if hasattr(StructuredOutputManager, "_enforcer_is_installed"):
        return
    _check_shape()
    wrap_front_end()
    wrap_manager()
    wrap_bitmask()
    receive_counts()
    StructuredOutputManager._enforcer_is_installed = True


def _check_shape() -> None:
    for owner, name, parameters, attributes in _SHAPE:
        method = inspect.unwrap(getattr(owner, name, lambda: None))
        has_parameters = list(inspect.signature(method).parameters)[: len(parameters)] == parameters
        if not has_parameters or not set(attributes) <= set(method.__code__.co_names):
            raise ImportError(f"{owner.__name__}.{name} is missing or has changed")
    for name in StructuredOutputGrammar.__abstractmethods__:
        if list(inspect.signature(getattr(StructuredOutputGrammar, name)).parameters)[1:] != _GRAMMAR.get(name):
            raise ImportError(f"StructuredOutputGrammar.{name} is new or has changed")
