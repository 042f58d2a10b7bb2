"""Fit a grammar to the request that it has just been given to: a back end never sees a request."""

import bisect
from collections.abc import Sequence
from typing import Any

import enforcer
from enforcer_sglang._grammar import RequestGrammar, inner_grammar, printable

_BUDGET = "enforcer_budget"


def adopt(request: Any, rank_groups: Sequence[tuple[Any, int]] = (), *, only_prefills: bool = False) -> None:
    """Give a request's stops, ranks and token budget to its grammar, or make it a 400."""
    params, grammar = request.sampling_params, inner_grammar(request.grammar)
    if grammar is None:
        return
    grammar.rank_groups = rank_groups
    # SGLang would report an output that a stop has cut as a success. A tag or a grammar of the whole turn keeps
    # them: it may hold prose, and tool parsers end theirs with stops.
    if params.structural_tag is None and not params.ebnf_full_assistant:
        params.stop_strs, params.stop_regex_strs = [], []
        if params.stop_token_ids:
            grammar.adopt_stops(params.stop_token_ids)
    wish, metrics = (params.custom_params or {}).get(_BUDGET), grammar.settings.counts.metrics
    try:
        if wish not in (None, 0, 1):
            raise ValueError(f"{_BUDGET} must be 1 or 0, not {wish!r}")
        # A server that only prefills has cut the limit to its one token.
        if (grammar.settings.has_budget if wish is None else wish) and not only_prefills:
            _keep_budget(request.grammar, grammar, params.max_new_tokens)
    except ValueError as error:
        if wish is not None:  # the server's setting must fail no request
            if metrics:
                metrics.refused(error)
            request.set_finish_with_abort(printable(error))
            return
    if metrics:
        metrics.served(grammar.compiled, grammar.seconds)


def _keep_budget(outer: Any, grammar: RequestGrammar, room: int) -> None:
    """Have the output complete within `room` tokens, those of the reasoning too. Changes nothing if it raises."""
    if outer is grammar or outer.reasoning_in_grammar or outer._is_generation():
        return grammar.keep_budget(room)
    marks = len(outer.think_end_ids) + outer._awaits_opener
    try:
        grammar.compiled.matcher(max_tokens=room - marks)
    except enforcer.ConstraintError as error:
        raise ValueError(f"the reasoning's markers take {marks} of the {room} tokens, and {error}") from None
    most = room - len(outer.think_end_ids) - _least_room(grammar.compiled, room - marks)
    grammar.keep_budget(room, reasoning=outer)
    if not outer.enable_token_filter or not 0 <= outer.max_think_tokens < most:
        outer.max_think_tokens = most
    # The wrapper's own means of strict thinking close the reasoning, and keep the request from ending inside it.
    outer.enable_token_filter = True
    outer.think_excluded_token_ids = [*(outer.think_excluded_token_ids or ()), *grammar.end_tokens]


def _least_room(compiled: enforcer.CompiledConstraint, enough: int) -> int:
    def fits(room: int) -> bool:
        try:
            compiled.matcher(max_tokens=room)
        except enforcer.ConstraintError:
            return False
        return True

    return bisect.bisect_left(range(enough), True, key=fits)
