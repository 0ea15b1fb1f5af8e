"""Elastic ELM: add, forget and correct rows by merging and subtracting their summaries."""

from dataclasses import replace

from daskelm.data.source import AlignedData
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray
from daskelm.model.calibration import Calibration, sample_size
from daskelm.model.fitting.first_fit import without_spent_buffer
from daskelm.model.rows import forgetting
from daskelm.model.rows.learning import Repeats, learn
from daskelm.model.rows.recounting import recounted
from daskelm.model.state import Model

_SOLVE_SHARE = 1 / 3  # of the rows
_SOLVE_ROWS_PER_NODE = 32  # beside this many, a solve costs little


def add_rows(model: Model, data: AlignedData, classes: HostArray | None, repeats: Repeats) -> Model:
    """Gives the very same model if there is nothing to learn. Few rows leave it unsolved."""
    model.require_summaries()
    counted = recounted(model)
    after = learn(counted, data, classes, repeats)
    return model if after is counted else _finished(model, after)


def forget_rows(model: Model, data: AlignedData, *, trust: bool) -> Model:
    model.require_summaries()
    return _finished(model, forgetting.settled(*forgetting.forget(model, data, trust=trust)))


def correct_rows(model: Model, old: AlignedData, new: AlignedData, *, trust: bool) -> Model:
    """The new rows join the batch that the old ones were in."""
    model.require_summaries()
    after, names = forgetting.forget(recounted(model), old, trust=trust)
    if not new.has_batches and len(names) > 1:
        raise InputError(
            f"These rows are in several batches, such as {names[0]!r} and {names[1]!r}. Correct "
            "one batch at a time."
        )
    if not new.has_batches and names:
        new = replace(new, batch_name=names[0])
    return _finished(
        model, forgetting.settled(learn(after, new, None, Repeats(extend=True)), names)
    )


def recalibrated(model: Model) -> Model:
    """Calibrate on the kept rows again, once the sample no longer speaks for them."""
    if (
        not sample_size(model.schema)
        or not model.has_rows
        or model.calibration.speaks_for(model.n_rows)
    ):
        return model
    drawn = Calibration.drawn(model.schema, model.segments)
    return replace(model, calibration=replace(drawn, slopes=model.calibration.slopes))


def _finished(before: Model, after: Model) -> Model:
    n_changed = abs(after.n_rows - before.n_rows)
    is_large_share = n_changed >= _SOLVE_SHARE * max(after.n_rows, before.n_rows)
    after = without_spent_buffer(recalibrated(after) if is_large_share else after)
    repays = is_large_share or n_changed >= _SOLVE_ROWS_PER_NODE * len(after.layer)
    return after.solve() if after.writer and repays else after
