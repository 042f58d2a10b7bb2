"""The one type for a set of tokens."""

# mypyc: machine

from typing import Final

import numpy as np

from enforcer.engine.kernels import rows
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.subclassing import mypyc_attr

ROW_THRESHOLD: Final = 2048
NO_ROW: Final[Ints] = rows.NO_ROW


@mypyc_attr(acyclic=True)
class TokenSet:
    """The union of a bit row, for many tokens, and of packed int32 ids, for a few. Neither part ever changes."""

    def __init__(self, ids: bytes = b"", row: Ints = NO_ROW) -> None:
        self.ids, self.row = ids, row

    @staticmethod
    def of(ids: Ints, words: int) -> "TokenSet":
        listed = TokenSet(ids.tobytes())
        return listed if len(ids) < ROW_THRESHOLD else TokenSet(b"", listed.as_row(words))

    @staticmethod
    def union(*parts: "TokenSet") -> "TokenSet":
        """The union of some sets. It shares a part's row, if that will do."""
        row = NO_ROW
        for part in parts:
            if part.row is not NO_ROW and part.row is not row:
                row = part.row if row is NO_ROW else row | part.row
        return TokenSet(b"".join([part.ids for part in parts]), row)

    def __contains__(self, token: int) -> bool:
        if self.row is not NO_ROW and has_token(self.row, token):
            return True
        return bool(self.ids) and token in np.frombuffer(self.ids, np.int32)

    def __sizeof__(self) -> int:
        return 70 + len(self.ids) + self.row.nbytes

    def is_empty(self) -> bool:
        return not self.ids and not self.row.any()

    def listed(self) -> list[int]:
        """Each token once, the packed ones first."""
        tokens = memoryview(self.ids).cast("i").tolist()
        if self.row is not NO_ROW:
            tokens += np.flatnonzero(np.unpackbits(self.row.view(np.uint8), bitorder="little")).tolist()
        return list(dict.fromkeys(tokens))

    def as_row(self, words: int) -> Ints:
        out = np.empty(words, np.int32)
        rows.write(out, words, self.row, self.ids)
        return out

    def within(self, row: Ints) -> "TokenSet":
        ids = np.frombuffer(self.ids, np.int32)
        kept = ids[row[ids >> 5] >> (ids & 31) & 1 == 1]
        return TokenSet(kept.tobytes(), NO_ROW if self.row is NO_ROW else self.row & row)


def has_token(row: Ints, token: int) -> bool:
    return bool(row[token >> 5] >> (token & 31) & 1)
