"""A bounded random sample of the rows, gathered during a pass."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.identity import Keys, scramble
from daskelm.data.rows import Rows
from daskelm.linalg.arrays import Mask
from daskelm.linalg.kernel import Examples


@dataclass(frozen=True)
class Sample:
    """The rows whose positions hash lowest, so that chunking does not change them."""

    size: int
    rows: Rows | None = None
    priority: Keys | None = None

    def adding(self, rows: Rows, first_position: int | None) -> "Sample":
        """Without a position, rows are drawn by identity: in any order, and each at most once."""
        if not self.size or not len(rows):
            return self
        if first_position is None:
            priority = scramble(rows.identities())
        else:
            priority = scramble(np.uint64(first_position) + np.arange(len(rows), dtype=np.uint64))
        if self.priority is not None and len(self.priority) == self.size:
            contenders = np.flatnonzero(priority < self.priority.max())
            rows, priority = rows[contenders], priority[contenders]
        return self + self._lowest(rows, priority)

    def adding_learned(self, rows: Rows, batch: Examples, first_position: int) -> "Sample":
        """The same, with each row's fold as its index, which labelled rows and others share."""
        return self.adding(replace(rows, fold=batch.fold, key=None), first_position)

    def __getitem__(self, which: Mask) -> "Sample":
        if self.rows is None or self.priority is None or not which.any():
            return Sample(self.size)
        return Sample(self.size, self.rows[which], self.priority[which])

    def __add__(self, other: "Sample") -> "Sample":
        if other.rows is None or other.priority is None:
            return self if self.size else other
        if self.rows is None or self.priority is None:
            return other
        rows = Rows.join([self.rows, other.rows])
        return self._lowest(rows, np.concatenate([self.priority, other.priority]))

    def _lowest(self, rows: Rows, priority: Keys) -> "Sample":
        kept = np.unique(priority, return_index=True)[1][: self.size]
        return Sample(self.size, rows[kept], priority[kept])
