"""Fill a step's masks in one call, where vLLM would fill them row by row or, above 128 requests, on many threads.

Those threads suit back ends that work outside Python's lock. Ours would only queue for it.
"""

import functools
import time
from concurrent.futures import Future
from typing import Any

from vllm.v1.structured_output import StructuredOutputManager


class StepRows:
    """Gathers a step's followers by row. Meanwhile our grammars fill nothing."""

    def __init__(self) -> None:
        self.waiting: dict[int, Any] | None = None


def wrap_bitmask() -> None:
    manager = StructuredOutputManager
    grammar_bitmask, submit = manager.grammar_bitmask, manager._async_submit_fill_bitmask
    nothing_left: Future[None] = Future()
    nothing_left.set_result(None)

    @functools.wraps(grammar_bitmask)
    def fill_ours_together(
        self: Any, requests: Any, structured_output_request_ids: Any, scheduled_spec_decode_tokens: Any
    ) -> Any:
        from enforcer.hosting import fill_masks

        step, waiting = self._enforcer_rows, dict[int, Any]()
        # Drafts move a grammar on between its rows, so each of those must be filled when vLLM asks.
        step.waiting = None if any(scheduled_spec_decode_tokens.values()) else waiting
        try:
            bitmask = grammar_bitmask(self, requests, structured_output_request_ids, scheduled_spec_decode_tokens)
        finally:
            step.waiting = None
        if waiting:
            started = time.perf_counter()
            fill_masks([waiting.get(row) for row in range(len(bitmask))], bitmask)
            self._enforcer_counts.seconds += time.perf_counter() - started
        return bitmask

    @functools.wraps(submit)
    def submit_only_theirs(self: Any, batch: list[tuple[Any, ...]]) -> Any:
        from enforcer_vllm._grammar import RequestGrammar

        # Not `isinstance`, which is slow for an abstract class.
        theirs = [entry for entry in batch if type(entry[0]) is not RequestGrammar]
        self._fill_bitmasks([entry for entry in batch if type(entry[0]) is RequestGrammar] if theirs else batch)
        return submit(self, theirs) if theirs else nothing_left

    manager.grammar_bitmask, manager._async_submit_fill_bitmask = fill_ours_together, submit_only_theirs
