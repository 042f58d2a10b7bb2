"""Launch the Triton kernels, and say so when they fail."""

import math
import warnings
from collections.abc import Callable
from types import ModuleType

import torch


class Launcher:
    """Tries Triton's kernels. After failures in a row it rests for 1, 2, 4... calls, since trying may compile."""

    def __init__(self) -> None:
        self.failures = 0  # in a row
        self._calls_to_skip: float = 0

    def attempt(self, launch: Callable[[ModuleType], torch.Tensor]) -> torch.Tensor | None:
        """What `launch` returns when given the kernels' module; or None, and the caller must mask another way."""
        if self._calls_to_skip > 0:
            self._calls_to_skip -= 1
            return None
        try:
            from enforcer_torch import _cuda

            result = launch(_cuda)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton may be absent, or lack a C compiler, or not support this GPU.
            is_absent = isinstance(error, ModuleNotFoundError)
            self._calls_to_skip = math.inf if is_absent else 2**self.failures
            self.failures += 1
            until = "from now on" if is_absent else f"until it is tried again, {self._calls_to_skip + 1} calls from now"
            message = f"The Triton kernel cannot run ({error!r}); slower torch operations will apply masks {until}."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return None
        self.failures = 0
        return result
