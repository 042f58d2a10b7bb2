"""The Python blocks of the README and the docs. Those that need a host other than transformers run from tests/hosts."""

import re

import pytest

from doc_blocks import PATHS, pages_for, read_page
from server_support import served


@pytest.mark.parametrize("page", pages_for(None), ids=str)
def test_a_page_runs(page, smol_tokenizer):
    page.run(tokenizer=smol_tokenizer)


@pytest.mark.parametrize("page", pages_for("openai"), ids=str)
def test_a_page_runs_against_the_server(page, monkeypatch):
    with served("HuggingFaceTB/SmolLM2-135M-Instruct", max_context=512) as client:
        monkeypatch.setattr("openai.OpenAI", lambda base_url, api_key: client)  # on a free port, not the page's
        page.run()


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    prose = re.sub(r"```(?s:.*?)```|`.*?`", "", path.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors_in(target), f"{name}#{anchor}"


def page_of(folder, *blocks):
    path = folder / "page.md"
    path.write_text("".join(f"Some text.\n\n```python\n{block}\n```\n" for block in blocks))
    return read_page(path)


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("missing", NameError),
        ("# A fragment\nmissing(", SyntaxError),
        ("print(known)  # 2", AssertionError),
        ("print(known)\n# 1\n# 2", AssertionError),
    ],
)
def test_a_wrong_block_fails(block, error, tmp_path):
    sound = ["known = 1", "# A fragment\nmissing", "print(known)  # 1"]
    page_of(tmp_path, *sound).run()
    with pytest.raises(error):
        page_of(tmp_path, *sound, block).run()
