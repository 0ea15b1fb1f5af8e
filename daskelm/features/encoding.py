"""From a table's columns to the features that the nodes see.

A table's rows are held as numbers: a date as seconds since 1970, a category as a hash of its
text, and a missing cell as NaN.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from daskelm.linalg.arrays import Floats, HostArray, Integers

Kind: TypeAlias = Literal["number", "date", "category"]
MAX_INDICATORS = 128  # of one column: its commonest categories
MAX_COUNTED = 50_000  # categories in one column; more are hashed, and not counted
HASH_BUCKETS = 64
_NO_CATEGORY = -1.0
_DAY = 86_400.0
_PERIODS = np.array([1, 7, 365.2425]) * _DAY


@dataclass(frozen=True)
class CategoryCounts:
    """How often each category of a column occurs. Both are None once there are too many."""

    codes: Floats | None
    counts: Integers | None

    @classmethod
    def of(cls, codes: Floats, counts: Integers | None = None) -> Self:
        codes = _coded(codes)
        if counts is None:
            distinct, counts = np.unique(codes, return_counts=True)
        else:
            distinct, places = np.unique(codes, return_inverse=True)
            counts = np.bincount(places, counts).astype(np.int64)
        return cls(distinct, counts) if len(distinct) <= MAX_COUNTED else cls(None, None)

    def __add__(self, other: "CategoryCounts") -> "CategoryCounts":
        if self.codes is None or other.codes is None:
            return CategoryCounts(None, None)
        return CategoryCounts.of(np.r_[self.codes, other.codes], np.r_[self.counts, other.counts])

    def commonest(self) -> Floats:
        assert self.codes is not None
        assert self.counts is not None
        if len(self.codes) <= MAX_INDICATORS:
            return self.codes
        best = np.argsort(-self.counts, kind="stable")[:MAX_INDICATORS]
        return self.codes[np.sort(best[self.counts[best] > 1])]  # so an id column gets none


@dataclass(frozen=True)
class Encoding:
    """The features are the scaled numbers and dates, and then the extras, which are not scaled."""

    fill: Floats  # (column,): what stands in for a missing number
    numeric: Integers  # the columns of numbers and dates
    gapped: Integers  # those that get an indicator of being missing
    dates: Integers  # each gets a sine and cosine of the day, the week and the year
    hashed: Integers  # each value of these lights two of a few buckets
    owners: Integers  # (indicator,): its column, ascending
    codes: Floats  # (indicator,): its category, ascending within a column

    @classmethod
    def of(
        cls,
        kinds: Sequence[Kind],
        means: Floats,
        gaps: Integers,
        category_counts: Mapping[int, CategoryCounts],
    ) -> Self:
        """Category columns without a full census are hashed."""
        counted = {
            i: c.commonest() for i, c in sorted(category_counts.items()) if c.codes is not None
        }
        is_category = np.array(kinds) == "category"
        return cls(
            means,
            np.flatnonzero(~is_category),
            np.flatnonzero(~is_category & (gaps > 0)),
            np.flatnonzero(np.array(kinds) == "date"),
            np.setdiff1d(np.flatnonzero(is_category), np.array(list(counted), np.int64)),
            np.repeat(np.array(list(counted), np.int64), [len(c) for c in counted.values()]),
            np.concatenate([np.empty(0), *counted.values()]),
        )

    @cached_property
    def n_extras(self) -> int:
        cycles = 2 * len(_PERIODS) * len(self.dates)
        return len(self.gapped) + cycles + HASH_BUCKETS * len(self.hashed) + len(self.codes)

    @property
    def only_fills(self) -> bool:
        return not self.n_extras and len(self.numeric) == len(self.fill)

    def filled(self, x: HostArray) -> HostArray:
        return np.where(missing, self.fill, x) if (missing := np.isnan(x)).any() else x

    def write_extras(self, x: HostArray, extras: HostArray) -> None:
        """`extras` starts as zeros."""
        rows, start = np.arange(len(x)), len(self.gapped)
        extras[:, :start] = np.isnan(x[:, self.gapped])
        for column in self.dates:
            angles = (x[:, column, None] / _PERIODS % 1 * (2 * np.pi)).astype(extras.dtype)
            cycles = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
            extras[:, start : start + cycles.shape[1]] = cycles
            start += cycles.shape[1]
        for column in self.hashed:
            codes = _coded(x[:, column]).astype(np.int64)
            for bits in (codes, codes // HASH_BUCKETS):
                extras[rows, start + bits % HASH_BUCKETS] += 0.5**0.5
            start += HASH_BUCKETS
        # Comparing with every category costs little beside projecting the indicators.
        indicators = _coded(x).take(self.owners, axis=1) == self.codes
        extras[:, start : start + len(self.codes)] = indicators


def _coded(categories: HostArray) -> HostArray:
    """With a code for a missing cell. All others are at least 0."""
    coded: HostArray = np.fmax(categories, _NO_CATEGORY)
    return coded
