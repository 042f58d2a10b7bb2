"""Do at start-up what would otherwise hold up the first constrained request, and everything beside it."""

import logging
from typing import Any

from enforcer.hosting import fill_shared_tables
from enforcer_vllm import _admission  # noqa: F401 (so that no request waits for an import)
from enforcer_vllm._settings import check_settings
from enforcer_vllm._vocabulary import read_vocabularies


def warm_up(vllm_config: Any, tokenizer: Any) -> None:
    limits = check_settings()
    if tokenizer is None or vllm_config.model_config.runner_type != "generate":
        return
    vocabularies = read_vocabularies(tokenizer)
    try:
        for vocabulary in vocabularies:
            fill_shared_tables(vocabulary, tokenizer, limits)
    except Exception as error:  # a server whose constraints all go to vLLM's own back ends still works
        logging.getLogger("vllm.enforcer").warning("byte-enforcer could not prepare for this tokenizer: %s", error)
