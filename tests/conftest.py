"""The checked build, the fast tier, and real tokenizers and their vocabularies, loaded once for the whole run."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Before the engine is imported. With `ENFORCER_BUILD=` the tests take the build that users get, as it is.
if "ENFORCER_BUILD" not in os.environ:
    for options in ([], ["--checked"]):
        subprocess.run([sys.executable, Path(__file__).parents[1] / "compile_engine.py", *options], check=True)
    os.environ["ENFORCER_BUILD"] = "checked"

import enforcer
import real_tokenizers

# The same examples on every run and every machine; first calls fill tables, so no deadline.
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.register_profile("fast", settings.get_profile("repeatable"), max_examples=20)
settings.register_profile("thorough", settings.get_profile("repeatable"), max_examples=1000, derandomize=False)
settings.load_profile("repeatable")

pytest.register_assert_rewrite("cli_support", "doc_blocks", "outputs")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="only the engine's tests, on fewer examples and without torch")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes many seconds, so `--fast` leaves it out")
    if config.getoption("fast"):
        settings.load_profile("fast")
        sys.modules["torch"] = None  # importing it now fails, and transformers offers only its tokenizers


def pytest_collection_modifyitems(config, items):
    if config.getoption("fast"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_ignore_collect(collection_path, config):
    """The tests of `integrations/enforcer_x` are `test_x*.py`."""
    names = [folder.name.removeprefix("enforcer_") for folder in config.rootpath.glob("integrations/enforcer_*")]
    is_outside = collection_path.name.startswith(tuple(f"test_{name}" for name in (*names, "docs")))
    return True if is_outside and config.getoption("fast") else None


@pytest.fixture(autouse=True)
def _seed_torch():
    """No test depends on chance."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector(pytestconfig):
    """It would walk every earlier module's tokenizers again and again. Not with models, which must be freed."""
    if pytestconfig.getoption("fast"):
        gc.freeze()


@pytest.fixture(scope="session")
def llama3_tokenizer():
    return real_tokenizers.llama3()


@pytest.fixture(scope="session")
def mistral_tokenizer():
    return real_tokenizers.mistral()


@pytest.fixture(scope="session")
def smol_tokenizer():
    return real_tokenizers.from_hub("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def llama3(llama3_tokenizer):
    return enforcer.Vocabulary.from_tokenizer(llama3_tokenizer)


@pytest.fixture(scope="session")
def mistral(mistral_tokenizer):
    return enforcer.Vocabulary.from_tokenizer(mistral_tokenizer)
