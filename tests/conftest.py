"""Real tokenizers and their vocabularies, loaded once for the whole run."""

import pytest
from hypothesis import settings

import enforcer
import real_tokenizers

# The same examples on every run and every machine; first calls compile with numba, so no deadline.
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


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
