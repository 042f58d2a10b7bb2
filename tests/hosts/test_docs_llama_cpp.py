"""The Python blocks of the pages that import llama.cpp."""

import pytest
from gguf_models import smollm2

from doc_blocks import pages_for


@pytest.mark.parametrize("page", pages_for("llama_cpp"), ids=str)
def test_a_page_runs(page, monkeypatch):
    monkeypatch.chdir(smollm2().parent)  # pages name the file without a folder
    page.run()
