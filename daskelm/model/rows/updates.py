"""Elastic ELM: add, forget and correct rows by merging and subtracting their summaries."""

from dataclasses import replace

from daskelm.data.source import AlignedData
from daskelm.engine.jobs.summarise import Draw
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray
from daskelm.model import passes
from daskelm.model.calibration import Calibration, sample_size
from daskelm.model.fitting.first_fit import without_spent_buffer
from daskelm.model.rows.forgetting import forget, has_cancelled
from daskelm.model.rows.learning import learn
from daskelm.model.state import Model
from daskelm.store.items import Writer
from daskelm.store.segments import as_source

_CHECK_SHARE = 1 / 3  # the guard looks again once this share of the weight is new
_SOLVE_ROWS_PER_NODE = 32  # beside a batch this large, a solve costs little


def change_rows(
    model: Model,
    writer: Writer | None,
    old: AlignedData | None = None,
    new: AlignedData | None = None,
    classes: HostArray | None = None,
) -> Model:
    """Forget `old`, then learn `new`. After a small batch the result is left unsolved."""
    model.require_whole_matrix()
    n_before, stale = model.ledger.n_rows, False
    if old is not None:
        model, stale = forget(model, old)
    if new is not None:
        model, stale = learn(model, writer, new, classes, stale)
    if not model.ledger.n_rows:
        raise InputError("That would forget every row. Fit a new model, or use correct().")

    checked = (
        old is not None or stale or model.ledger.unchecked >= _CHECK_SHARE * model.ledger.weight
    )
    if stale or (old is not None and has_cancelled(model)):
        model = passes.renewed(model, writer)
    elif checked:
        model = _resampled(passes.guarded(model, writer))
    model = without_spent_buffer(model)
    large = abs(model.ledger.n_rows - n_before) >= _SOLVE_ROWS_PER_NODE * len(model.layer)
    return model.solve() if writer and (large or (checked and old is None)) else model


def _resampled(model: Model) -> Model:
    """Calibrate on the kept rows again, once many of them are new."""
    size, n_rows = sample_size(model.schema), model.ledger.n_rows
    if not size or model.segments is None or model.calibration.speaks_for(n_rows):
        return model
    source = as_source(model.segments)
    sample = run_pass(Draw(model.schema, source.first_positions(), size), source, "Sampling rows")
    return replace(
        model, calibration=Calibration(model.calibration.inverse_temperature, sample, n_rows)
    )
