"""What an echo-state network remembers of its series, beside their summary."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from daskelm.data.identity import Keys
from daskelm.data.series.stepping import Stepping
from daskelm.data.series.tails import Tails
from daskelm.data.subsets.batch_names import batch_name
from daskelm.features.reservoirs.dynamics import Design
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Integers

_DIGESTS_KEPT = 1000
_EDGES = 0.6, 0.8  # of the folds in a series, as shares of the length that it first had
FIRST_FOLDS = np.arange(len(_EDGES) + 1)


@storable("series-memory", sizes=("batch",))
@dataclass(frozen=True)
class SeriesMemory:
    """Each batch has the tails that it left, so that it can be dropped, replaced or run again."""

    design: Design
    stepping: Stepping
    washout: int  # the first steps of each series, which are not learned
    first: Tails  # only counts: each series' length when it was first met
    batches: tuple[str, ...]
    sizes: Integers  # of each batch's series
    stacked: Tails  # all the batches' tails, end to end, so that a store has few arrays
    digests: tuple[int, ...] = ()  # of the latest calls' rows, by which a retried job is known

    @classmethod
    def blank(cls, design: Design, stepping: Stepping, washout: int, width: int) -> SeriesMemory:
        first, tails = Tails.empty(width, 0), Tails.empty(width, stepping.reach)
        return cls(design, stepping, washout, first, (), np.empty(0, int), tails)

    def cleared(self) -> SeriesMemory:
        return self.blank(self.design, self.stepping, self.washout, self.stacked.values.shape[1])

    def by_batch(self) -> dict[str, Tails]:
        tails, edges = self.stacked, self.sizes.cumsum()
        keys, counts = np.split(tails.keys, edges), np.split(tails.counts, edges)
        values = np.split(tails.values, np.r_[0, tails.lengths.cumsum()][edges])
        pieces = zip(self.batches, keys, counts, values, strict=False)
        return {name: Tails(k, c, v, tails.length) for name, k, c, v in pieces}

    def before(self, names: Collection[str] = ()) -> Tails:
        """The tails as they were before the earliest of those batches; by default, the latest."""
        known = [place for place, name in enumerate(self.batches) if name and name in names]
        earlier = [*self.by_batch().values()][: known[0] if known else None]
        return reduce(Tails.superseded_by, earlier, self.cleared().stacked)

    def after(self, tails: Mapping[str, Tails]) -> SeriesMemory:
        """A known batch keeps its place. Unnamed rows are the latest as soon as they have more."""
        batches = self.by_batch()
        for name, newer in tails.items():
            is_extended = not name and name in batches
            batches[name] = batches.pop(name).superseded_by(newer) if is_extended else newer
        return self._holding(batches)

    def noting(self, digest: int) -> SeriesMemory:
        return replace(self, digests=(*self.digests[1 - _DIGESTS_KEPT :], digest))

    def without_steps(self) -> SeriesMemory:
        """Holds no row. Its series start from rest."""
        tails = self.stacked
        bare = replace(tails, counts=0 * tails.counts, values=tails.values[:0])
        return replace(self, stacked=bare, digests=())

    def merged(self, part: SeriesMemory, unnamed: str) -> SeriesMemory:
        """With a part's batches as the latest. That is the name of its unnamed rows."""
        tails = {name or unnamed: each for name, each in part.by_batch().items()}
        return self.meeting(part.first).after(tails)

    def without(self, labels: Collection[Any]) -> SeriesMemory:
        names = {*map(batch_name, labels)}
        return self._holding({n: tails for n, tails in self.by_batch().items() if n not in names})

    def meeting(self, tails: Tails) -> SeriesMemory:
        """With the lengths of those series that are new."""
        lengths = replace(tails, values=tails.values[:0], length=0)
        return replace(self, first=lengths.superseded_by(self.first))

    def folds(self, keys: Keys, ages: Integers) -> Integers:
        """Stretches of time: three in a series' first length, and one more each time it doubles."""
        shares = ages / self.first.counts_of(keys)
        later = len(FIRST_FOLDS) + np.log2(np.maximum(shares, 1)).astype(int)
        return np.where(shares < 1, np.searchsorted(_EDGES, shares, side="right"), later)

    def _holding(self, batches: Mapping[str, Tails]) -> SeriesMemory:
        every = [self.cleared().stacked, *batches.values()]
        arrays = zip(*((tails.keys, tails.counts, tails.values) for tails in every), strict=True)
        keys, counts, values = map(np.concatenate, arrays)
        sizes = np.array([len(tails.keys) for tails in batches.values()], int)
        stacked = Tails(keys, counts, values, self.stepping.reach)
        return replace(self, batches=(*batches,), sizes=sizes, stacked=stacked)
