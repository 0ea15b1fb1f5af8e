"""A bounded random sample of the rows, gathered during a pass."""

from dataclasses import dataclass

import numpy as np

from daskelm.inputs.identity import Keys, scramble
from daskelm.inputs.rows import Rows


@dataclass(frozen=True)
class Sample:
    """The rows whose positions hash lowest, so that chunking does not change them."""

    size: int
    rows: Rows | None = None
    priority: Keys | None = None

    def adding(self, rows: Rows, first_position: int) -> "Sample":
        if not self.size:
            return self
        priority = scramble(np.arange(first_position, first_position + len(rows), dtype=np.uint64))
        if self.priority is not None and len(self.priority) == self.size:
            contenders = np.flatnonzero(priority < self.priority.max())
            rows, priority = rows[contenders], priority[contenders]
        return self + self._lowest(rows, priority)

    def __add__(self, other: "Sample") -> "Sample":
        if self.rows is None or self.priority is None:
            return other
        if other.rows is None or other.priority is None:
            return self
        rows = Rows.join([self.rows, other.rows])
        return self._lowest(rows, np.concatenate([self.priority, other.priority]))

    def _lowest(self, rows: Rows, priority: Keys) -> "Sample":
        kept = np.argpartition(priority, min(self.size, len(rows)) - 1)[: self.size]
        return Sample(self.size, rows[kept], priority[kept])
