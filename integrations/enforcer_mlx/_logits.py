"""A row of logits that stays on MLX's device."""

import mlx.core as mx

from enforcer.hosting import Logits


class MlxLogits(Logits):
    """`Logits` for a one-dimensional array, which it reads as float32."""

    library = mx

    def __init__(self, values: mx.array) -> None:
        super().__init__(values.astype(mx.float32))

    def above(self, values: mx.array, floor: float) -> mx.array:
        return self.largest(values, int((values > floor).sum()))  # no shape in MLX may depend on values

    def find_peak(self) -> tuple[int, float]:
        token, peak = self.values.argmax(), self.values.max()  # its argmax passes over NaN
        mx.eval(token, peak)
        return int(token), float(peak)
