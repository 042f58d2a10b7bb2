"""Makes at start-up the tables that the engine makes on first use, so that no request waits for them."""

from typing import Any

from enforcer.constraints.compiler import compile
from enforcer.constraints.composite import Reasoning
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.runtime.limits import Limits
from enforcer.hosting.follower import Follower

# Free text and each kind of JSON value, whose tables all constraints share.
_SAMPLE = '<a>Some text</a>{"a": "some text", "b": [-12.5, true, null]}'


def fill_shared_tables(vocabulary: Vocabulary, tokenizer: Any, limits: Limits) -> None:
    """Fill a vocabulary's tables for free text and JSON values."""
    constraint = Reasoning({"type": "object"}, style=("<a>", "</a>"))
    follower = Follower(compile(constraint, vocabulary, limits=limits))
    for token in tokenizer.encode(_SAMPLE, add_special_tokens=False):
        follower.allowed()
        follower.follow([token])
