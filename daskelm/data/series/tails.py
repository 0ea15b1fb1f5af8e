"""The latest steps of each series, from which its next rows go on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.data.identity import Keys
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray, Integers, Mask


@storable("tails", keys=("series",), counts=("series",), values=("step", "column"))
@dataclass(frozen=True)
class Tails:
    """The sum of two is for the steps of the first, followed by those of the second."""

    keys: Keys  # of the series, ascending
    counts: Integers  # of each one's steps so far
    values: HostArray  # the last `length` of them, series by series
    length: int

    @classmethod
    def empty(cls, n_columns: int, length: int) -> Self:
        return cls(np.empty(0, "u8"), np.empty(0, int), np.empty((0, n_columns), "f4"), length)

    @classmethod
    def of(cls, values: HostArray, keys: Keys, length: int) -> Self:
        """From steps in the order of time, and each one's series."""
        order = np.argsort(keys, kind="stable")
        distinct, counts = runs_of(keys[order])
        n_later = counts.cumsum().repeat(counts) - np.arange(1, len(keys) + 1)
        return cls(distinct, counts, values[order[n_later < length]], length)

    @property
    def lengths(self) -> Integers:
        return np.minimum(self.counts, self.length)

    @property
    def step_keys(self) -> Keys:
        return self.keys.repeat(self.lengths)

    def __add__(self, later: Tails) -> Tails:
        steps = np.concatenate([self.values, later.values])
        both = Tails.of(steps, np.concatenate([self.step_keys, later.step_keys]), self.length)
        keys = np.union1d(self.keys, later.keys)  # with those that have no steps
        return replace(both, keys=keys, counts=self.counts_of(keys) + later.counts_of(keys))

    def __getitem__(self, series: Mask) -> Tails:
        values = self.values[series.repeat(self.lengths)]
        return Tails(self.keys[series], self.counts[series], values, self.length)

    def among(self, keys: Keys) -> Tails:
        return self[np.isin(self.keys, keys)]

    def superseded_by(self, newer: Tails) -> Tails:
        return self[~np.isin(self.keys, newer.keys)] + newer

    def counts_of(self, keys: Keys) -> Integers:
        """0 for a series that it lacks."""
        places = np.searchsorted(self.keys, keys)
        is_known = np.append(self.keys, np.uint64(0))[places] == keys
        counts: Integers = np.where(is_known, np.append(self.counts, 0)[places], 0)
        return counts


def runs_of(ascending: Keys) -> tuple[Keys, Integers]:
    """Each distinct key, and how often it comes."""
    firsts = np.flatnonzero(np.r_[True, ascending[1:] != ascending[:-1]][: len(ascending)])
    return ascending[firsts], np.diff(firsts, append=len(ascending))
