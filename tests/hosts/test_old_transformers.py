"""What transformers 4.57 cannot do. The other tests of transformers run on it as they are."""

import pytest

from enforcer import Choice
from enforcer_transformers import generate
from test_transformers_drafts import tiny, tokenizer  # noqa: F401


def test_continuous_batching_is_refused_and_never_left_unconstrained(tokenizer):  # noqa: F811
    with pytest.raises(ValueError, match="cannot be constrained in this transformers"):
        generate(tiny(tokenizer), tokenizer, "a", Choice(["yes"]), cache_implementation="paged")
