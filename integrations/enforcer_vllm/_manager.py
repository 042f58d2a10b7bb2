"""Give each request in vLLM's scheduler a grammar: ours, or that of the back end which admission handed it to."""

import copy
import functools
from concurrent.futures import Future
from typing import Any

import torch
from vllm.v1.structured_output import StructuredOutputManager

from enforcer_vllm._bitmask import StepRows
from enforcer_vllm._metrics import Counts, send_counts


def wrap_manager() -> None:
    start, grammar_init = StructuredOutputManager.__init__, StructuredOutputManager.grammar_init

    @functools.wraps(start)
    def start_and_warm_up(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        from enforcer.hosting import Background
        from enforcer_vllm._drafts import draft_if_asked
        from enforcer_vllm._warm_up import warm_up

        self._enforcer_background, self._enforcer_rows, self._enforcer_counts = Background(), StepRows(), Counts()
        send_counts()
        if hasattr(self, "backend"):
            self.backend = _ManyBackends(self)
        warm_up(self.vllm_config, getattr(self, "tokenizer", None))
        draft_if_asked(self)

    @functools.wraps(grammar_init)
    def init_by_backend(self: Any, request: Any) -> None:
        if request.structured_output_request is None:
            return
        from enforcer_vllm._settings import BACKEND

        name = request.sampling_params.structured_outputs._backend
        if name == BACKEND:
            request.structured_output_request.grammar = _our_grammar(self, request)
        else:
            grammar_init(self.backend.manager_for(name) if hasattr(self, "backend") else self, request)

    StructuredOutputManager.__init__, StructuredOutputManager.grammar_init = start_and_warm_up, init_by_backend


def _our_grammar(manager: Any, request: Any) -> Future[Any]:
    """Compile a request's grammar. An error travels in the future, so the scheduler fails this request alone."""
    from enforcer_vllm._grammar import RequestGrammar

    grammar: Future[Any] = Future()
    try:
        if manager._use_async_grammar_compilation:
            grammar = manager._enforcer_background.submit(RequestGrammar, manager, request)
        else:
            grammar.set_result(RequestGrammar(manager, request))
    except Exception as error:
        grammar.set_exception(error)
    return grammar


class _ManyBackends:
    """Stands in for vLLM 0.32's one back end, and keeps a copy of the manager for each of vLLM's own.

    Later versions pick a back end for each request, and allocate the bitmask themselves.
    """

    def __init__(self, manager: Any) -> None:
        self._blank = copy.copy(manager)
        self._managers: dict[str, Any] = {}

    def manager_for(self, name: str) -> Any:
        if name not in self._managers:
            self._managers[name] = manager = copy.copy(self._blank)
            manager._create_grammar = functools.partial(self._create_grammar, manager)
        return self._managers[name]

    def allocate_token_bitmask(self, max_num_seqs: int) -> torch.Tensor:
        words = (self._blank.vllm_config.model_config.get_vocab_size() + 31) // 32
        return torch.full((max_num_seqs, words), -1, dtype=torch.int32)

    def destroy(self) -> None:
        for manager in self._managers.values():
            if manager.backend is not None:
                manager.backend.destroy()

    def _create_grammar(self, manager: Any, request: Any) -> Any:
        grammar = StructuredOutputManager._create_grammar(manager, request)
        own_row, fill = manager.backend.allocate_token_bitmask(1), grammar.fill_bitmask

        def fill_through_own_row(bitmask: torch.Tensor, index: int) -> None:
            fill(own_row, 0)
            words = min(own_row.shape[1], bitmask.shape[1])
            bitmask[index, :words], bitmask[index, words:] = own_row[0, :words], 0

        # llguidance's rows follow the tokenizer's size, not the model's, and a row of another width stops the engine.
        if own_row.shape != self.allocate_token_bitmask(1).shape:
            grammar.fill_bitmask = fill_through_own_row
        return grammar
