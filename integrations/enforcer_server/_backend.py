"""What the server needs of a model."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import enforcer

Logits = NDArray[np.float32]


class Backend(Protocol):
    """One model, writing one sequence at a time. `render` and `encode` may be called while it does."""

    name: str
    context: int  # the most tokens of a prompt and its reply
    most_drafted: int  # the most tokens of one draft; 0 if it was not loaded for drafts
    vocabulary: enforcer.Vocabulary  # for a reply that opens a text
    continuing_vocabulary: enforcer.Vocabulary  # for one whose first space is real

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        """Apply the chat template. Raises ValueError if there is none."""

    def tool_style(self) -> enforcer.ToolStyle:
        """Learn it from the chat template. Raises ConstraintError if that shows none."""

    def encode(self, text: str, *, add_special: bool) -> list[int]:
        """Tokenize, adding what the model expects around a text if `add_special`."""

    def reset(self) -> None:
        """Forget the last sequence."""

    def run(self, tokens: Sequence[int], keep: int) -> Logits:
        """Read more tokens in one pass. A row for each of the last `keep`, valid until the next pass."""

    def drop(self, count: int) -> None:
        """After each pass, forget its last tokens. The count is 0 unless it had a draft."""
