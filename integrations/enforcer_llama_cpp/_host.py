"""Everything that depends on llama-cpp-python's internals.

A processor is given only ids and scores. They do not say where a call begins, which ids are unchecked drafts, or
what the host will do to the text; and an exception cannot cross the C callback. So we read the host's own frames.
"""

import inspect
import sys
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, NoReturn

import llama_cpp

_GENERATE = llama_cpp.Llama.generate.__code__
_SAMPLE = inspect.unwrap(llama_cpp.Llama.sample).__code__
_COMPLETE = inspect.unwrap(llama_cpp.Llama._create_completion).__code__
_NEEDED = {
    _GENERATE: {"self", "sample_idx", "grammar"},
    _COMPLETE: {"completion_tokens", "returned_tokens", "stop_sequences", "max_tokens", "stream", "logprobs"},
}


@dataclass(frozen=True)
class HostCall:
    """The `Llama.generate` call that is sampling, and the completion around it if there is one."""

    llm: Any
    sampler: Any  # new for each call
    length: int  # how many of the ids are settled; the rest are drafts
    has_grammar: bool
    is_completion: bool = False
    max_tokens: int | None = None  # after the host has fitted it to the context
    stops: tuple[bytes, ...] = ()
    drops_first_space: bool = False
    unsent: tuple[int, ...] = ()  # tokens that a stream is holding back
    streams_single_tokens: bool = False

    def raise_after_sampling(self, error: BaseException) -> None:
        """Have the host raise `error` to its caller, from the next method that it calls outside the callback."""
        llm, sampler = self.llm, self.sampler

        def sample(*args: Any, **kwargs: Any) -> NoReturn:
            raise error

        def detokenize(*args: Any, **kwargs: Any) -> Any:
            del llm.detokenize
            if llm._sampler is sampler:
                raise error
            return llm.detokenize(*args, **kwargs)

        sampler.sample = sample
        if self.is_completion:
            # A completion detokenizes after every token, its last included, and before it hands out any text.
            llm.detokenize = detokenize


def check_host(llm: llama_cpp.Llama) -> None:
    """Refuse a version whose internals have another shape, while an exception can still be seen."""
    missing = [name for code, names in _NEEDED.items() for name in names - _variables(code)]
    if not hasattr(llm, "_sampler"):
        missing.append("_sampler")
    if missing:
        raise RuntimeError(
            f"llama-cpp-python {llama_cpp.__version__} is not supported: it lacks {', '.join(sorted(missing))}"
        )


def current_call() -> HostCall | None:
    """Find the host's call on the stack. None in a hand-written loop."""
    frame = _frame_of(_GENERATE)
    if frame is None:
        return None
    inner = frame.f_locals
    llm = inner["self"]
    sampling = (llm, llm._sampler, inner["sample_idx"] + 1, inner["grammar"] is not None)
    if (frame := _frame_of(_COMPLETE)) is None:
        return HostCall(*sampling)
    outer = frame.f_locals
    tokens, stream = outer["completion_tokens"], outer["stream"]
    # After an empty prompt the host opens the output with BOS, and counts it against the limit.
    has_bos = tokens[:1] == [llm.token_bos()]
    return HostCall(
        *sampling,
        is_completion=True,
        max_tokens=max(outer["max_tokens"] - has_bos, 1),
        stops=tuple(outer["stop_sequences"]),
        drops_first_space=has_bos and not stream,  # a stream detokenizes BOS by itself
        unsent=tuple(tokens[outer["returned_tokens"] :]) if stream else (),
        streams_single_tokens=bool(stream) and outer["logprobs"] is not None,
    )


def raise_at_next_eval(error: BaseException) -> None:
    """Raise `error`; or in a loop over `Llama.sample`, which would ignore it, have the model's next step raise it."""
    if (frame := _frame_of(_SAMPLE)) is None:
        raise error
    llm = frame.f_locals["self"]

    def evaluate(*args: Any, **kwargs: Any) -> NoReturn:
        del llm.eval
        raise error

    llm.eval = evaluate


def _frame_of(code: CodeType) -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return frame


def _variables(code: CodeType) -> set[str]:
    return {*code.co_varnames, *code.co_cellvars}
