"""Add rows to a partition in the arithmetic that it has. Small runs wait, and go together."""

from dataclasses import replace

import numpy as np

from daskelm.data.rows import Rows
from daskelm.engine.jobs.summarise import Summarised
from daskelm.linalg.guard import UPDATE_LIMITS
from daskelm.linalg.summary import Folds, merge_folds, whole
from daskelm.model import passes
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.state import Model
from daskelm.store.segments import HeldSegment

BACKLOG_ROWS = 2048
_NOISE_GROWTH = 1.5  # the guard looks again once the noise has grown by this factor


def summed(model: Model, partition: Partition, feed: passes.Feed) -> tuple[Partition, Summarised]:
    """The partition with these rows in its statistics.

    Rows are added as `forget` will subtract them. Where that is unsafe and the earlier rows are
    not kept, these alone are summarised in float64.
    """
    before, is_mixed = partition.statistics.folds(), partition.statistics.is_mixed
    result = passes.summarise(model, feed, "float64" if is_mixed else partition.precision)
    grown = partition.holding(merge_folds(before, whole(result.folds)))
    if is_mixed or partition.segments or not is_due_a_check(model, grown):
        return grown, result
    folds = grown.statistics.folds()
    if not passes.unsafe_because(model, folds, partition.precision, UPDATE_LIMITS):
        checked = replace(grown.arithmetic, checked_noise=passes.total_noise(folds))
        return replace(grown, arithmetic=checked), result
    result = passes.summarise(model, feed, "float64")
    statistics = Summaries.of(merge_folds(before, whole(result.folds)), is_mixed=True)
    return replace(grown, statistics=statistics), result


def is_due_a_check(model: Model, partition: Partition) -> bool:
    """One wild cell can outweigh all the other rows, so the guard goes by noise and not by rows."""
    if not passes.is_guarded(model, partition):
        return False
    folds = partition.statistics.folds()
    is_finite = all(np.isfinite(fold.h_mean).all() for fold in folds)
    limit = _NOISE_GROWTH * partition.arithmetic.checked_noise
    return not (is_finite and passes.total_noise(folds) <= limit)


class _Backlog(Summaries):
    """Statistics that are yet to take in a few small runs of rows."""

    def __init__(
        self, model: Model, before: Partition, runs: tuple[Rows, ...], n_rows: int
    ) -> None:
        super().__init__(self._summed)
        self.model, self.before, self.runs, self.n_rows = model, before, runs, n_rows

    @property
    def is_mixed(self) -> bool:
        self.folds()
        return self._is_mixed

    def accepts(self, rows: Rows) -> bool:
        if self.is_at_hand or self.n_rows >= BACKLOG_ROWS:
            return False
        return (rows.fold is None) == (self.runs[0].fold is None)

    def _summed(self) -> Folds:
        feed = passes.Feed.of([HeldSegment(Rows.join(self.runs))])
        statistics = summed(self.model, self.before, feed)[0].statistics
        self._is_mixed = statistics.is_mixed
        del self.model, self.before, self.runs
        return statistics.folds()


def queued(model: Model, partition: Partition, rows: Rows, n_weighted: int) -> Partition:
    backlog = partition.statistics
    # The latest layer has the widest ranges. Holding no more of the model keeps memory flat.
    bare = replace(model, partitions=(), subtotals={}, total=Summaries(tuple), writer=None)
    if isinstance(backlog, _Backlog) and backlog.accepts(rows):
        longer = _Backlog(bare, backlog.before, (*backlog.runs, rows), backlog.n_rows + len(rows))
    else:
        backlog.folds()
        longer = _Backlog(bare, partition, (rows,), len(rows))
    return partition.changed(statistics=longer, n_rows=partition.n_rows + n_weighted)
