"""The Python blocks of the pages that import vLLM."""

import contextlib

import pytest
from vllm import LLM
from vllm_support import ENGINE

from doc_blocks import pages_for


@pytest.mark.parametrize("page", pages_for("vllm"), ids=str)
def test_a_page_runs(page, monkeypatch):
    with contextlib.ExitStack() as engines:

        def fitted_to_a_cpu(*arguments, **options):
            llm = LLM(*arguments, **ENGINE | {"enforce_eager": True} | options)
            engines.callback(llm.llm_engine.engine_core.shutdown)
            return llm

        monkeypatch.setattr("vllm.LLM", fitted_to_a_cpu)
        page.run()
