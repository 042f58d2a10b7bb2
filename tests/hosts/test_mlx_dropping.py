"""Calls in which mlx-lm would leave a processor out."""

import mlx.core as mx
import mlx_lm
import pytest
from mlx_lm.utils import load_tokenizer
from test_mlx import SMOL, random_model

from enforcer import Choice
from enforcer_mlx import ConstraintProcessor


def test_embeddings_need_their_prompt():
    model, tokenizer = random_model(0), load_tokenizer(SMOL)
    processors = [ConstraintProcessor(Choice(["yes"]), tokenizer)]
    options = {"input_embeddings": mx.ones((2, 8)), "logits_processors": processors}
    assert mlx_lm.generate(model, tokenizer, [5, 6], **options).strip() == "yes"
    with pytest.raises(ValueError, match="no processor on the first token"):
        next(mlx_lm.stream_generate(model, tokenizer, [], **options))
