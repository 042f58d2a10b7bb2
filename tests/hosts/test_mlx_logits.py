"""The tests of a row of logits, on MLX."""

import mlx.core as mx
import pytest

from enforcer_mlx._logits import MlxLogits
from test_logits import *  # noqa: F403


@pytest.fixture
def row_of():
    return lambda values: MlxLogits(mx.array(values))
