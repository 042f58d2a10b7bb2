"""The tests of a row of logits, on torch."""

import pytest
import torch

from enforcer_torch import TorchLogits
from test_logits import *  # noqa: F403

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", "as on a device", pytest.param("cuda", marks=needs_cuda)])
def row_of(request, monkeypatch):
    if request.param == "as on a device":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    return lambda values: TorchLogits(torch.tensor(values, device="cuda" if request.param == "cuda" else "cpu"))
