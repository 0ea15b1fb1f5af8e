"""The values that a model's rows have covered: each number's range, and the categories."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from daskelm.features.encoders.categories import (
    CategoryCounts,
    CategoryTally,
    coded,
)
from daskelm.features.encoders.moments import Extent
from daskelm.features.encoders.scaling import Scaling, varies
from daskelm.features.storable import storable
from daskelm.features.vocabulary import Vocabulary
from daskelm.linalg.arrays import Floats, HostArray, Mask, spans
from daskelm.linalg.sparse import SparseRows


@storable("domain", low=("column",), high=("column",))
@dataclass(frozen=True)
class Domain:
    """It only grows: rows that are forgotten leave it as it is."""

    low: Floats  # NaN for categories, and for columns that have had no value
    high: Floats
    counted: tuple[int, ...] = ()  # the columns whose categories are all known
    tallies: tuple[CategoryTally, ...] = ()
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    to_count: tuple[int, ...] = ()  # columns whose rows were learned without a tally

    @classmethod
    def of(cls, scaling: Scaling, extent: Extent, counts: CategoryCounts) -> Self:
        """Columns of ids are not listed: no category of theirs comes again."""
        low, high = np.full((2, len(extent.low)), np.nan)
        rounded = scaling.rounded(extent)
        low[scaling.columns], high[scaling.columns] = rounded.low, rounded.high
        tallies = {c: tally for c, tally in counts.tallies.items() if not tally.looks_like_ids}
        return cls(low, high, tuple(tallies), tuple(tallies.values()))

    @property
    def extent(self) -> Extent:
        return Extent(self.low, self.high)

    @property
    def categories(self) -> CategoryCounts:
        return CategoryCounts(dict(zip(self.counted, self.tallies, strict=True)))

    def covers(self, extent: Extent) -> bool:
        within = (extent.low >= self.low) & (extent.high <= self.high)
        return bool((within | np.isnan(extent.low)).all())

    def without_rows(self) -> Domain:
        """The same ranges and counted columns, with no category seen."""
        nothing = (CategoryTally.empty(),) * len(self.counted)
        return replace(self, tallies=nothing, vocabulary=Vocabulary())

    def covering(self, scaling: Scaling, extent: Extent, counts: CategoryCounts) -> Domain:
        both = Domain.of(scaling, self.extent + extent, CategoryCounts({}))
        tallies = (self.categories + counts).tallies
        return replace(self, low=both.low, high=both.high).counting(tallies)

    def counting(self, tallies: Mapping[int, CategoryTally]) -> Domain:
        return replace(self, counted=tuple(tallies), tallies=tuple(tallies.values()))

    def awakening(self, scaling: Scaling, extent: Extent) -> Mask:
        """Which of the scaling's columns were constant so far, and vary with these rows."""
        both, columns = self.extent + extent, scaling.columns
        is_first = varies(both.low, both.high) & ~varies(self.low, self.high)
        begins: Mask = is_first | (np.isnan(self.low) & ~np.isnan(extent.low))
        return scaling.constant & begins[columns]

    def awakened(self, scaling: Scaling, sample: HostArray, extent: Extent) -> Scaling:
        """With a scale for each of those columns."""
        which = self.awakening(scaling, extent)
        return scaling.awakened(which, sample, extent, self.extent) if which.any() else scaling

    def count_outside(self, x: HostArray) -> int:
        """The cells beyond their column's range, or of an unknown category."""
        if isinstance(x, SparseRows):
            values, columns = x.matrix.data, x.matrix.indices
            return int(((values < self.low[columns]) | (values > self.high[columns])).sum())
        tiles = (x[rows] for rows in spans(len(x), max(1, 2**16 // x.shape[1])))
        count = sum(np.count_nonzero((tile < self.low) | (tile > self.high)) for tile in tiles)
        for column, tally in self.categories.tallies.items():
            count += np.count_nonzero(tally.counts_of(coded(x[:, column])) == 0)
        return int(count)
