"""Do at start-up what would otherwise hold up the first constrained request, and everything beside it."""

import logging
from typing import Any

import enforcer
from _enforcer_shared.kernels import load_kernels
from _enforcer_shared.limits import limits_in_environment
from enforcer.hosting import Follower
from enforcer_vllm import _admission  # noqa: F401 (so that no request waits for an import)
from enforcer_vllm._vocabulary import vocabulary_for

# Free text and each kind of JSON value, whose tables all constraints share.
_SAMPLE = '<a>Some text</a>{"a": "some text", "b": [-12.5, true, null]}'


def warm_up(vllm_config: Any, tokenizer: Any) -> None:
    if tokenizer is None or vllm_config.model_config.runner_type != "generate":
        return
    limits = enforcer.Limits(**limits_in_environment())
    load_kernels()
    try:
        constraint = enforcer.Reasoning({"type": "object"}, style=("<a>", "</a>"))
        tokens = tokenizer.encode(_SAMPLE, add_special_tokens=False)
        for vocabulary in {vocabulary_for(tokenizer, prompt, skip_special_tokens=False) for prompt in (None, [0])}:
            follower = Follower(enforcer.compile(constraint, vocabulary, limits=limits))
            for token in tokens:
                follower.allowed()
                follower.follow([token])
    except Exception as error:  # a server whose constraints all go to vLLM's own back ends still works
        logging.getLogger("vllm.enforcer").warning("byte-enforcer could not prepare for this tokenizer: %s", error)
