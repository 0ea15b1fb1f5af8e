"""Small batches wait, and are summarised together."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.rows import Rows
from daskelm.engine.jobs.sampling import Sample
from daskelm.linalg.arrays import Precision
from daskelm.linalg.summary import Folds, merge_folds
from daskelm.model import passes
from daskelm.model.calibration import sample_size
from daskelm.model.state import Deferred, Model
from daskelm.store.segments import HeldSegment, as_source

BACKLOG_ROWS = 2048


@dataclass(frozen=True)
class _Backlog:
    """Statistics that are yet to take in a few small batches."""

    model: Model  # as it was before them
    precision: Precision
    batches: tuple[Rows, ...] = ()
    n_rows: int = 0

    def __call__(self) -> Folds:
        source = as_source([HeldSegment(Rows.join(self.batches))])
        return merge_folds(
            self.model.folds, passes.summarise(self.model, source, self.precision).folds
        )

    def accepts(self, rows: Rows, precision: Precision) -> bool:
        alike = (rows.fold is None) == (self.batches[0].fold is None)
        return alike and precision == self.precision and self.n_rows < BACKLOG_ROWS


def queued(model: Model, rows: Rows, precision: Precision) -> Model:
    backlog = model.statistics.make
    if not (isinstance(backlog, _Backlog) and backlog.accepts(rows, precision)):
        backlog = _Backlog(replace(model, statistics=Deferred.of(model.folds)), precision)
    backlog = replace(backlog, batches=(*backlog.batches, rows), n_rows=backlog.n_rows + len(rows))
    batch, calibration = model.schema.batch(rows), model.calibration
    sample = Sample(sample_size(model.schema)).adding_learned(rows, batch, calibration.n_offered)
    weightless = 0 if batch.weight is None else len(rows) - np.count_nonzero(batch.weight)
    return model.changed(
        statistics=Deferred(backlog),
        ledger=replace(model.ledger, n_rows=model.ledger.n_rows - int(weightless)),
        calibration=calibration.adding(sample, len(rows)),
    )
