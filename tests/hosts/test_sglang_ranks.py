"""Two ranks whose tables differ end a request at the same token."""

import multiprocessing
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling import grammar_mask
from sglang.srt.sampling.sampling_params import SamplingParams

import enforcer
from enforcer_sglang._grammar import Counts, GrammarStats, RequestGrammar, Settings

FILLER, END, SIZE = 256, 257, 258
TEXT = b'{"a":{"b":"x"}}'
# Only the inner object's rule is dear, and nothing needs it before its key has been written.
INNER = {"properties": {f"b{number or ''}": {"type": "string"} for number in range(400)}, "type": "object"}
SCHEMA = {"type": "object", "properties": {"a": INNER}}


def compiled_for(is_warm):
    vocabulary = enforcer.Vocabulary([*(bytes([byte]) for byte in range(256)), None, None], eos_token_ids=[END])
    compiled = enforcer.compile(SCHEMA, vocabulary)
    if is_warm:
        matcher = compiled.matcher()
        for byte in TEXT:
            matcher.fill_mask(torch.zeros(9, dtype=torch.int32).numpy())
            assert matcher.advance(byte)
    compiled._store.work = 5000  # as `Limits.work` sets it, but only for steps
    return compiled


def admitted(compiled, groups):
    grammar = RequestGrammar(compiled, Settings(compiled.limits, False, FILLER, False, Counts(None)), GrammarStats())
    manager = GrammarManager.__new__(GrammarManager)
    manager._active_sync_groups = lambda: groups
    manager.scheduler = SimpleNamespace(disaggregation_mode=SimpleNamespace(value="null"))
    request = SimpleNamespace(grammar=grammar, sampling_params=SamplingParams())
    manager._apply_request_reasoning_config(request)
    return grammar


def plain_masks(grammars):
    return grammar_mask.build_grammar_mask(grammars, vocab_size=SIZE, device="cpu")


def draft_masks(grammars):
    none = torch.full((len(grammars), 1), -1)
    tree = SimpleNamespace(resolve=lambda: (none, none, torch.zeros_like(none)))
    return grammar_mask.build_verify_grammar_mask(grammars=grammars, tree=tree, vocab_size=SIZE, device="cpu")


def write(is_warm, build, groups):
    """The tokens that a rank writes beside a request that never fails, and the error that ends them."""
    grammars, tokens = [admitted(compiled_for(True), groups), admitted(compiled_for(is_warm), groups)], []
    for byte in TEXT:
        logits = torch.zeros(2, SIZE)
        logits[:, byte] = 1
        build(grammars).apply(logits)
        healthy, token = logits.argmax(1).tolist()
        assert healthy == byte
        grammars[0].accept_token(healthy)
        tokens.append(token)
        try:
            grammars[1].accept_token(token)
        except ValueError as error:
            return tokens, str(error)
    return tokens, None


def run_rank(rank, build, folder, results):
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2, timeout=timedelta(seconds=60)
    )
    results.put(write(rank == 0, build, [(torch.distributed.group.WORLD, 2)]))


@pytest.mark.parametrize("build", [plain_masks, draft_masks])
def test_a_limit_that_only_the_cold_rank_meets_ends_the_request_on_both(build, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    load_plugins()
    with get_context().override_server_args(grammar_backend="enforcer"):
        assert write(True, build, []) == (list(TEXT), None)
        assert "limit on work" in write(False, build, [])[1]
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        ranks = [
            context.Process(target=run_rank, args=(rank, build, tmp_path, results), daemon=True) for rank in (0, 1)
        ]
        for rank in ranks:
            rank.start()
        first, second = results.get(timeout=90), results.get(timeout=90)
    assert first == second
    assert first[0][-1] == FILLER
    assert "limit on work" in first[1]
