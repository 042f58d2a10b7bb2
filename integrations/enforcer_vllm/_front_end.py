"""Put admission into vLLM's front end, and keep it off the HTTP event loop."""

import asyncio
import contextlib
import contextvars
import functools
from typing import Any

from vllm.sampling_params import SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.input_processor import InputProcessor

# Set while `add_request` runs on the event loop: empty at first, and then holding the admitted request.
_ADMITTED: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("enforcer_admitted", default=None)


class _AwaitsAdmission(Exception):
    """Carries a finished request out of `add_request`, which has changed nothing yet, to where it can be awaited."""

    def __init__(self, request: Any) -> None:
        self.request = request


def wrap_front_end() -> None:
    validate, process_inputs = SamplingParams._validate_structured_outputs, InputProcessor.process_inputs
    start, add_request = AsyncLLM.__init__, AsyncLLM.add_request

    def admit(processor: Any, request: Any, has_reasoned: bool = False) -> None:
        from enforcer_vllm import _admission

        _admission.admit(request, processor.vllm_config, processor.tokenizer, validate, has_reasoned=has_reasoned)

    # Admission waits until here because only the finished request has its end tokens, prompt and token limit.
    @functools.wraps(process_inputs)
    def process_and_admit(self: Any, *args: Any, **kwargs: Any) -> Any:
        if admitted := _ADMITTED.get():
            return admitted.pop()
        request = process_inputs(self, *args, **kwargs)
        if (params := request.sampling_params) is not None and params.extra_args:
            from enforcer_vllm._dropping import check_processor_is_loaded

            check_processor_is_loaded(params, self.vllm_config.model_config)
        if params is not None and params.structured_outputs is not None:
            if admitted is not None:
                raise _AwaitsAdmission(request)
            admit(self, request)
        return request

    @functools.wraps(start)
    def start_and_warm_up(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        from enforcer.hosting import Background
        from enforcer_vllm._dropping import refuse_constrained_beams
        from enforcer_vllm._metrics import metrics
        from enforcer_vllm._tools_and_format import join_tools_and_formats
        from enforcer_vllm._warm_up import warm_up

        refuse_constrained_beams()
        join_tools_and_formats()
        metrics()  # so that they show before any request, and no two threads register them
        self._enforcer_background, self._enforcer_media_order = Background(), asyncio.Lock()
        warm_up(self.vllm_config, self.input_processor.tokenizer)

    @functools.wraps(add_request)
    async def admit_and_add(self: Any, request_id: str, prompt: Any, params: Any, *args: Any, **kwargs: Any) -> Any:
        add = functools.partial(add_request, self, request_id, prompt, params, *args, **kwargs)
        if not (isinstance(prompt, dict) and "type" in prompt):  # not rendered, so not from an HTTP endpoint
            return await add()
        # Only the first request with an image carries its data to the engine, so no later one may overtake it.
        has_media = prompt.get("encoder_prompt", prompt)["type"] == "multimodal"
        async with self._enforcer_media_order if has_media else contextlib.nullcontext():
            admitted: list[Any] = []
            outer = _ADMITTED.set(admitted)
            try:
                try:
                    return await add()
                except _AwaitsAdmission as waiting:
                    request, has_reasoned = waiting.request, bool(kwargs.get("reasoning_ended"))
                job = self._enforcer_background.submit(admit, self.input_processor, request, has_reasoned)
                await asyncio.wrap_future(job)
                admitted.append(request)
                return await add()
            finally:
                _ADMITTED.reset(outer)

    # vLLM's own back ends would refuse schemas that the engine serves, and rewrite choices as grammars.
    SamplingParams._validate_structured_outputs = lambda *args, **kwargs: None
    InputProcessor.process_inputs = process_and_admit
    AsyncLLM.__init__, AsyncLLM.add_request = start_and_warm_up, admit_and_add
