"""Bounded random samples of the rows, gathered during a pass."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from daskelm.data.identity import Keys, salted, scramble
from daskelm.data.rows import Rows
from daskelm.linalg.arrays import Floats, Integers, Mask
from daskelm.linalg.kernel import Examples

_SLACK = 1.25  # a guide sample holds up to this many times its size before it is trimmed


@dataclass(frozen=True)
class Sample:
    """The rows of lowest priority, in that order, so that chunking does not change them."""

    size: int
    rows: Rows | None = None
    priority: Keys | None = None
    weight: Floats | None = None  # of all the copies of each row together

    def adding(self, index: int, rows: Rows) -> Self:
        """Draw by identity: in any order, and each distinct row at most once."""
        if not self.size or not len(rows):
            return self
        return self._offered(replace(rows, batch=None, key=None, steps=None), self._priority(rows))

    def _priority(self, rows: Rows) -> Keys:
        return scramble(rows.identities())

    def adding_at(self, rows: Rows, first_position: int, among: Mask | None = None) -> Self:
        """Draw by position."""
        if not self.size or not len(rows):
            return self
        positions = np.uint64(first_position) + np.arange(len(rows), dtype=np.uint64)
        if among is None:
            return self._offered(rows, scramble(positions))
        return self._offered(rows[among], scramble(positions[among])) if among.any() else self

    def adding_learned(
        self, rows: Rows, examples: Examples, first_position: int, *, judges_only: bool = False
    ) -> Self:
        """The same, with each row's fold as its index, which rows without labels have too."""
        if not self.size:
            return self
        bare = replace(rows, fold=examples.fold, key=None, batch=None)
        return self.adding_at(
            bare, first_position, np.asarray(examples.fold) == 1 if judges_only else None
        )

    def __getitem__(self, which: Mask) -> Self:
        if self.rows is None or self.priority is None or self.weight is None or not which.any():
            return type(self)(self.size)
        return type(self)(self.size, self.rows[which], self.priority[which], self.weight[which])

    def __add__(self, other: Self) -> Self:
        if other.rows is None or other.priority is None or other.weight is None:
            return self if self.size else other
        if self.rows is None or self.priority is None or self.weight is None:
            return other
        priority = np.append(self.priority, other.priority)
        weight = np.append(self.weight, other.weight)
        return self._lowest(Rows.join([self.rows, other.rows]), priority, weight)

    def _offered(self, rows: Rows, priority: Keys) -> Self:
        if self.priority is not None and len(self.priority) == self.size:
            contenders = np.flatnonzero(priority <= self.priority[-1])
            if not len(contenders):
                return self
            rows, priority = rows[contenders], priority[contenders]
        return self + self._lowest(rows, priority, rows.weights())

    def _lowest(self, rows: Rows, priority: Keys, weight: Floats) -> Self:
        order = np.arange(len(priority))
        if len(priority) > 4 * self.size:
            order = np.flatnonzero(priority <= _lowest_distinct(priority, self.size)[-1])
        order = order[np.argsort(priority[order])]
        starts = _starts(priority[order])
        kept = order[starts[: self.size]]
        totals = np.add.reduceat(weight[order], starts)[: self.size]
        return type(self)(self.size, rows[kept], priority[kept], totals)


@dataclass(frozen=True)
class QuickSample(Sample):
    """For uses in which no seeded model depends on just which rows are drawn."""

    def _priority(self, rows: Rows) -> Keys:
        return ~rows.quick_keys


@dataclass(frozen=True)
class WeightedRun:
    rows: Rows
    priority: Keys
    weight: Floats  # of all the copies of each row together
    copies: Integers

    def __getitem__(self, which: Mask) -> WeightedRun:
        return WeightedRun(*(column[which] for column in vars(self).values()))


@dataclass(frozen=True)
class GuideSample:
    """A large sample by identity. Sorting it is costly, so runs wait until they are many.

    Copies of a row under different fold labels count as different rows.
    """

    size: int
    salt: int = 0  # each gives another sample
    runs: tuple[WeightedRun, ...] = ()
    bound: int = 2**64 - 1  # no row of a higher priority can be among the lowest

    @cached_property
    def drawn(self) -> WeightedRun | None:
        """The rows of lowest priority, in that order."""
        if not self.runs:
            return None
        priority, weight, copies = (
            np.concatenate([getattr(run, name) for run in self.runs])
            for name in ("priority", "weight", "copies")
        )
        order = np.argsort(priority)
        starts = _starts(priority[order])
        kept = order[starts[: self.size]]
        weight, copies = (
            np.add.reduceat(each[order], starts)[: self.size] for each in (weight, copies)
        )
        return WeightedRun(
            Rows.join([run.rows for run in self.runs])[kept], priority[kept], weight, copies
        )

    def adding(self, index: int, rows: Rows) -> GuideSample:
        keys = rows.identities() if rows.fold is None else salted(rows.identities(), rows.fold)
        priority = scramble(keys + np.uint64(self.salt))
        if not len(some := np.flatnonzero(priority <= self.bound)):
            return self
        if len(some) > self.size:
            some = some[priority[some] <= _lowest_distinct(priority[some], self.size)[-1]]
        offered = replace(rows, batch=None)[some]
        run = WeightedRun(offered, priority[some], offered.weights(), np.ones(len(some), np.int64))
        return self + replace(self, runs=(run,))

    def __add__(self, other: GuideSample) -> GuideSample:
        both = replace(self, runs=self.runs + other.runs, bound=min(self.bound, other.bound))
        if both._n_held <= _SLACK * self.size:
            return both
        both = both._trimmed()
        has_many_copies = both._n_held > (1 + _SLACK) / 2 * self.size
        return replace(both, runs=(both.drawn,)) if has_many_copies and both.drawn else both

    @property
    def _n_held(self) -> int:
        return sum(len(run.rows) for run in self.runs)

    def _trimmed(self) -> GuideSample:
        """Run by run, since joining them would hold every row twice."""
        lowest = _lowest_distinct(np.concatenate([run.priority for run in self.runs]), self.size)
        if len(lowest) < self.size:
            return self
        bound = min(self.bound, int(lowest[-1]))
        runs = (run[run.priority <= bound] for run in self.runs)
        return replace(self, runs=tuple(run for run in runs if len(run.rows)), bound=bound)


def _lowest_distinct(priority: Keys, count: int) -> Keys:
    """At most `count`, ascending. Sorting values is far faster than sorting places."""
    ascending = np.sort(priority)
    lowest: Keys = ascending[_starts(ascending)[:count]]
    return lowest


def _starts(ascending: Keys) -> np.ndarray:
    """Where each distinct value begins."""
    is_new = np.ones(len(ascending), bool)
    is_new[1:] = ascending[1:] != ascending[:-1]
    return np.flatnonzero(is_new)
