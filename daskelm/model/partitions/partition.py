"""A labelled set of rows, with a summary, an arithmetic and kept segments of its own."""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from daskelm.data.subsets.batch_names import UNNAMED
from daskelm.linalg.arrays import Precision
from daskelm.linalg.summary import Folds
from daskelm.model.partitions.receipts import Receipts
from daskelm.model.partitions.statistics import Statistics, Summaries
from daskelm.store.segments import Segment, StoredSegment

_CONTENTS_KEPT = 10_000


@dataclass(frozen=True)
class Batch:
    """What is known of a partition's rows as a whole."""

    name: str = UNNAMED
    sequence: int = -1  # named batches are numbered as they come
    digest: int = 0  # of a named batch's rows, in any order
    contents: tuple[int, ...] = ()  # the digests of the latest runs of unnamed rows
    n_distinct: int = 0  # where a row that comes again in a later run counts again
    error: float | None = None  # the RMSE of the model before it learned these rows
    outside: float | None = None  # the share of their cells that earlier rows had not covered

    def adding(self, digest: int, n_distinct: int) -> Batch:
        grown = replace(self, n_distinct=self.n_distinct + n_distinct)
        if self.name:
            return replace(grown, digest=(self.digest + digest) % 2**64)
        return replace(grown, contents=(*self.contents[1 - _CONTENTS_KEPT :], digest))

    def without(self, digest: int, n_distinct: int) -> Batch:
        """`n_distinct` is what is left."""
        if self.name:
            return replace(self, digest=(self.digest - digest) % 2**64, n_distinct=n_distinct)
        contents = list(self.contents)
        if digest in contents:
            contents.remove(digest)
        return replace(self, contents=tuple(contents), n_distinct=n_distinct)


@dataclass(frozen=True)
class Arithmetic:
    """What the statistics were made in, and what has worn them since."""

    precision: Precision
    checked_noise: float = 0.0  # their total noise when the guard last passed them
    n_forgotten: int = 0
    peaks: tuple[float, ...] = ()  # the largest magnitudes from which rows have been subtracted


@dataclass(frozen=True)
class Partition:
    """The guard judges each on its own, so any of them can be left out of the sum."""

    batch: Batch
    n_rows: int
    arithmetic: Arithmetic
    statistics: Statistics
    weight: float = 0.0  # kept up for named batches
    segments: tuple[Segment, ...] = ()  # all of its rows, where they are kept
    receipts: Receipts = field(default_factory=Receipts)  # `forget` asks these where they are not
    version: str = field(default_factory=lambda: uuid4().hex)  # changes with its old nodes' sums

    @property
    def name(self) -> str:
        return self.batch.name

    @property
    def precision(self) -> Precision:
        return self.arithmetic.precision

    def facts(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "rows": self.n_rows,
            "weight": self.weight,
            "error": self.batch.error,
            "outside": self.batch.outside,
            "precision": self.precision,
        }

    def changed(self, **changes: Any) -> Partition:
        return replace(self, version=uuid4().hex, **changes)

    def holding(self, folds: Folds, **changes: Any) -> Partition:
        """With other statistics, in the same arithmetics."""
        statistics = Summaries.of(folds, self.statistics.is_mixed)
        n_rows, weight = sum(f.count for f in folds), sum(f.weight for f in folds)
        return self.changed(statistics=statistics, n_rows=n_rows, weight=weight, **changes)

    def extended(self, folds: Folds) -> Partition:
        """With statistics that only have further nodes."""
        return replace(
            self, statistics=Summaries.of(folds, self.statistics.is_mixed, self.statistics.items)
        )

    def unmarked(self) -> Partition:
        """Without the hashes by which a guessed row could be confirmed."""
        return replace(self, batch=replace(self.batch, contents=()), receipts=Receipts())

    def without_hidden(self) -> Partition:
        """Drop the kept H, which another arithmetic or scaling would not reproduce."""
        bare = (replace(s, hidden={}) if isinstance(s, StoredSegment) else s for s in self.segments)
        return replace(self, segments=tuple(bare))
