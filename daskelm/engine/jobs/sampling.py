"""Bounded random samples of the rows, gathered during a pass."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.identity import Keys, scramble
from daskelm.data.rows import Rows
from daskelm.linalg.arrays import Floats, Mask
from daskelm.linalg.kernel import Examples


@dataclass(frozen=True)
class Sample:
    """The rows of lowest priority, in that order, so that chunking does not change them."""

    size: int
    rows: Rows | None = None
    priority: Keys | None = None
    weight: Floats | None = None  # of all the copies of each row together

    def adding(self, index: int, rows: Rows) -> "Sample":
        """Draw by identity: in any order, and each distinct row at most once."""
        if not self.size or not len(rows):
            return self
        return self._offered(replace(rows, batch=None), scramble(rows.identities()))

    def adding_at(self, rows: Rows, first_position: int) -> "Sample":
        """Draw by position."""
        if not self.size or not len(rows):
            return self
        positions = np.uint64(first_position) + np.arange(len(rows), dtype=np.uint64)
        return self._offered(rows, scramble(positions))

    def adding_learned(self, rows: Rows, examples: Examples, first_position: int) -> "Sample":
        """The same, with each row's fold as its index, which rows without labels have too."""
        bare = replace(rows, fold=examples.fold, key=None, batch=None) if self.size else rows
        return self.adding_at(bare, first_position)

    def __getitem__(self, which: Mask) -> "Sample":
        if self.rows is None or self.priority is None or self.weight is None or not which.any():
            return Sample(self.size)
        return Sample(self.size, self.rows[which], self.priority[which], self.weight[which])

    def __add__(self, other: "Sample") -> "Sample":
        if other.rows is None:
            return self if self.size else other
        if self.rows is None:
            return other
        priority, weight = np.r_[self.priority, other.priority], np.r_[self.weight, other.weight]
        return self._lowest(Rows.join([self.rows, other.rows]), priority, weight)

    def _offered(self, rows: Rows, priority: Keys) -> "Sample":
        if self.priority is not None and len(self.priority) == self.size:
            contenders = np.flatnonzero(priority <= self.priority[-1])
            if not len(contenders):
                return self
            rows, priority = rows[contenders], priority[contenders]
        return self + self._lowest(rows, priority, rows.weights())

    def _lowest(self, rows: Rows, priority: Keys, weight: Floats) -> "Sample":
        order = np.arange(len(priority))
        if len(priority) > 4 * self.size:  # sorting values is far faster than sorting places
            ascending = np.sort(priority)
            order = np.flatnonzero(priority <= ascending[_starts(ascending)[: self.size][-1]])
        order = order[np.argsort(priority[order])]
        starts = _starts(priority[order])
        kept = order[starts[: self.size]]
        totals = np.add.reduceat(weight[order], starts)[: self.size]
        return Sample(self.size, rows[kept], priority[kept], totals)


def _starts(ascending: Keys) -> np.ndarray:
    """Where each distinct value begins."""
    is_new = np.ones(len(ascending), bool)
    is_new[1:] = ascending[1:] != ascending[:-1]
    return np.flatnonzero(is_new)
