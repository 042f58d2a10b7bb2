"""A row of logits that stays on MLX's device."""

import mlx.core as mx

from enforcer.hosting import Logits


class MlxLogits(Logits):
    """`Logits` for a one-dimensional array, which it reads as float32."""

    library = mx

    def __init__(self, values: mx.array) -> None:
        super().__init__(values.astype(mx.float32))
