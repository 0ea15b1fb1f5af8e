"""Elastic ELM: add, forget and correct rows by merging and subtracting their summaries."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daskelm.engine.lookup import collect_keys, locate
from daskelm.engine.memory import require_disk, require_room_for_rows
from daskelm.engine.reduction import run_pass
from daskelm.engine.sampling import Sample
from daskelm.engine.scan import Findings, Scan
from daskelm.engine.summarise import Draw
from daskelm.errors import InputError, PrecisionError
from daskelm.inputs import labels
from daskelm.inputs.chunking import PART_BYTES
from daskelm.inputs.identity import Keys
from daskelm.inputs.rows import Rows
from daskelm.inputs.schema import Schema
from daskelm.inputs.source import Source, Table
from daskelm.model import passes
from daskelm.model.calibration import Calibration, sample_size
from daskelm.model.fitting import SCALING_ROWS, without_spent_buffer
from daskelm.model.plausibility import magnitudes, subtracted
from daskelm.model.state import Deferred, Model
from daskelm.numerics.arrays import HostArray, Precision
from daskelm.numerics.scaling import Moments
from daskelm.numerics.summary import Folds, Summary, merge_folds
from daskelm.store.items import Writer
from daskelm.store.segments import HeldSegment, as_source, hold, write_segment

_BACKLOG_ROWS = 2048  # smaller batches wait, and are summarised together
_CHECK_SHARE = 1 / 3  # the guard looks again once this share of the weight is new
_SOLVE_ROWS_PER_NODE = 32  # beside a batch this large, a solve costs little
_LEVEL_RESIDUE = 1e-3  # the share of int8's noise that subtracting the same levels leaves behind


def change_rows(
    model: Model,
    writer: Writer | None,
    old: Table | None = None,
    new: Table | None = None,
    classes: HostArray | None = None,
) -> Model:
    """Forget `old`, then learn `new`. After a small batch the result is left unsolved."""
    n_before, stale = model.ledger.n_rows, False
    if old is not None:
        model, stale = _forget(model, old)
    if new is not None:
        model, stale = _learn(model, writer, new, classes, stale)
    if not model.ledger.n_rows:
        raise InputError("That would forget every row. Fit a new model, or use correct().")

    checked = (
        old is not None or stale or model.ledger.unchecked >= _CHECK_SHARE * model.ledger.weight
    )
    if stale or (old is not None and _has_cancelled(model)):
        model = passes.renewed(model, writer)
    elif checked:
        model = _resampled(passes.guarded(model, writer))
    model = without_spent_buffer(model)
    large = abs(model.ledger.n_rows - n_before) >= _SOLVE_ROWS_PER_NODE * len(model.layer)
    return model.solve() if writer and (large or (checked and old is None)) else model


def _forget(model: Model, table: Table) -> tuple[Model, bool]:
    """The model without the rows, and whether its statistics must be made afresh."""
    source, ledger = passes.source_of(table, len(model.layer)), model.ledger
    if model.segments is None and model.schema.fold_labels is not None:
        _require_folds(table)
    model = replace(model, calibration=_calibration_without(model, source))
    if model.segments is not None:
        model, source = _without_kept(model, table, source)
        n_left = sum(segment.n_rows for segment in model.segments or ())
        if (
            ledger.n_forgotten + ledger.n_rows - n_left > n_left
        ):  # less work, and it clears the wear
            return model.changed(ledger=ledger.changed(n_rows=n_left)), True

    # Levels can be taken out exactly. Anything else leaves its rounding behind.
    exact = ledger.precision == "int8" and not ledger.mixed
    arithmetic = ledger.precision if exact or model.settings.precision != "auto" else "float64"
    leaving = passes.summarise(model, source, arithmetic).folds
    peaks = np.maximum(magnitudes(model.folds), ledger.peaks or 0)
    model = replace(model, ledger=replace(ledger, peaks=tuple(peaks.tolist())))
    if model.segments is None:
        folds = subtracted(model, leaving)
    else:
        folds = tuple(fold - gone for fold, gone in zip(model.folds, leaving, strict=True))
    if exact:
        folds = tuple(
            replace(fold, noise=np.maximum(fold.noise - (2 - _LEVEL_RESIDUE) * gone.noise, 0))
            for fold, gone in zip(folds, leaving, strict=True)
        )
    n_rows, weight = sum(fold.count for fold in folds), sum(fold.weight for fold in folds)
    n_forgotten = ledger.n_forgotten + ledger.n_rows - n_rows
    ledger = model.ledger.changed(n_rows=n_rows, weight=weight, n_forgotten=n_forgotten)
    return model.changed(statistics=Deferred.of(folds), ledger=ledger), False


def _without_kept(model: Model, table: Table, source: Source) -> tuple[Model, Source]:
    """Take the rows out of the segments. They leave with the weights and folds they came with."""
    segments = model.segments or ()
    found = locate(source, segments, [name for name in ("weight", "fold") if name in table.columns])
    leaving = [segments[index].take(positions) for index, positions in found.items()]
    rest = (s.without(found[i]) if i in found else s for i, s in enumerate(segments))
    return replace(model, segments=tuple(s for s in rest if s.n_rows)), as_source(leaving)


def _calibration_without(model: Model, source: Source) -> Calibration:
    if model.calibration.sample.rows is None:
        return model.calibration
    among: Keys = np.unique(model.calibration.sample.rows.identities())
    calibration = model.calibration.without(collect_keys(source, among=among))
    return (
        calibration if calibration.speaks_for(model.ledger.n_rows) else model.settled_calibration()
    )


def _has_cancelled(model: Model) -> bool:
    """Whether forgotten rows were so large that their rounding errors swamp the rest."""
    ledger, kept = model.ledger, model.segments is not None
    limit = 1e3 if ledger.precision != "float64" else 1e6 if kept else 1e12
    watched = None if model.schema.task == "regression" and ledger.n_rows > 1 else 2
    now, peaks = magnitudes(model.folds)[:watched], np.array(ledger.peaks[:watched])
    cancelled = bool((peaks > limit * now).any())
    if cancelled and not kept:
        raise PrecisionError(
            "The targets or weights of these rows dwarf the others, so subtracting them would "
            f"leave mostly {ledger.precision}'s rounding errors. Nothing was changed. Fit again "
            'without them, or fit with a store or precision="float64".'
        )
    return cancelled


def _learn(
    model: Model, writer: Writer | None, table: Table, classes: HostArray | None, stale: bool
) -> tuple[Model, bool]:
    source = passes.source_of(table, len(model.layer))
    small = (table.n_rows or np.inf) * source.row_bytes <= PART_BYTES // 8
    waits = small and (table.n_rows or 0) < _BACKLOG_ROWS
    keep = hold if waits or model.segments is not None else None
    size = (table.n_rows or 0) * source.row_bytes
    if keep and writer and not small:
        require_disk(writer.root, size, "Free some space, or move the store.")
        keep = partial(write_segment, writer=writer)  # type: ignore[assignment]
    elif keep and not small:
        require_room_for_rows(size)
    scan = Scan(model.schema.task, model.schema.class_weight is not None, 0, keep)
    found = run_pass(scan, source, "Scanning rows")
    model = _widened(model, _schema_knowing(model.schema, found, classes))
    if not found.n_rows:
        return model, stale
    moments = passes.moments_of(found, model.schema)
    n_rows, weight = model.ledger.n_rows + found.n_rows, model.ledger.weight + moments.weight
    unchecked = model.ledger.unchecked + moments.weight
    ledger = model.ledger.changed(n_rows=n_rows, weight=weight, unchecked=unchecked)
    segments = None if model.segments is None else model.segments + found.segments
    model = model.changed(ledger=ledger, segments=segments)
    if rescaled := _rescaled(model, moments):
        return rescaled, True
    if stale:
        return model, True

    # Rows that will not be seen again could not be summarised again if the guard asked for it.
    unseen = model.segments is None and model.settings.precision == "auto"
    precision = "float64" if unseen else ledger.precision
    model = replace(
        model, ledger=replace(ledger, mixed=ledger.mixed or precision != ledger.precision)
    )
    if waits:
        return _queued(model, Rows.join([s.rows for s in found.segments]), precision), False
    counts = None if keep else found.counts
    result = passes.summarise(
        model,
        as_source(found.segments) if keep else source,
        precision,
        counts=counts,
        first_position=model.calibration.n_offered,
    )
    folds = merge_folds(model.folds, result.folds)
    return model.changed(
        statistics=Deferred.of(folds),
        ledger=replace(model.ledger, n_rows=sum(fold.count for fold in folds)),
        calibration=model.calibration.adding(result.sample, found.n_rows),
    ), False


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
        return alike and precision == self.precision and self.n_rows < _BACKLOG_ROWS


def _queued(model: Model, rows: Rows, precision: Precision) -> Model:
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


def _schema_knowing(schema: Schema, found: Findings, classes: HostArray | None) -> Schema:
    for seen in (found.classes, classes):
        if seen is not None:
            schema = schema.with_classes(seen)
    if found.fold_labels is not None:
        if schema.fold_labels is None:
            raise InputError(
                "The model was fitted without folds=, so its updates cannot have them."
            )
        schema = schema.with_fold_labels(found.fold_labels)
    return schema


def _widened(model: Model, schema: Schema) -> Model:
    """Make room in the statistics for new classes and folds."""
    old = model.schema
    if (old.n_targets, old.n_folds) == (schema.n_targets, schema.n_folds):
        return model
    passes.effort_for(replace(model, schema=schema))
    folds = model.folds
    if old.classes is not None and schema.classes is not None:
        places = labels.positions(old.classes, schema.classes)
        folds = tuple(fold.with_targets(places, schema.n_targets) for fold in folds)
    folds += (Summary.empty(len(model.layer), schema.n_targets),) * (schema.n_folds - old.n_folds)
    ledger = model.ledger.changed(unchecked=model.ledger.weight)
    if ledger.peaks:  # class indicators cannot dwarf each other
        ledger = replace(ledger, peaks=(*ledger.peaks, *[0.0] * (schema.n_targets - old.n_targets)))
    return model.changed(schema=schema, statistics=Deferred.of(folds), ledger=ledger)


def _rescaled(model: Model, batch: Moments) -> Model | None:
    """The model with a new scaling, if the old one was a stopgap or hides a column that varies."""
    scaling = model.layer.scaling
    columns = model.provisional | (scaling.constant & batch.departs_from(scaling.mean))
    if not columns.any():
        return None
    if model.segments is None:
        first, names = int(columns.argmax()), model.schema.feature_names
        raise InputError(
            f"Column {repr(names[first]) if names else first} was constant in the earlier rows, "
            "so the model ignores it, but it varies now. Nothing was changed. Start again with "
            "scaling=(mean, scale), or fit with a store, whose kept rows can be rescaled."
        )
    scan = Scan(model.schema.task, model.schema.class_weight is not None)
    found = run_pass(scan, as_source(model.segments), "Rescaling rows")
    scaling = scaling.updated(columns, passes.moments_of(found, model.schema).scaling())
    return passes.without_hidden(model).changed(
        layer=replace(model.layer, scaling=scaling),
        provisional=model.provisional and model.ledger.n_rows < SCALING_ROWS,
    )


def _resampled(model: Model) -> Model:
    """Calibrate on the kept rows again, once many of them are new."""
    size, n_rows = sample_size(model.schema), model.ledger.n_rows
    if not size or model.segments is None or model.calibration.speaks_for(n_rows):
        return model
    source = as_source(model.segments)
    sample = run_pass(Draw(model.schema, source.first_positions(), size), source, "Sampling rows")
    return replace(model, calibration=Calibration(model.calibration.relative, sample, n_rows))


def _require_folds(table: Table) -> None:
    if "fold" not in table.columns:
        raise InputError(
            "The model keeps no rows, so it cannot tell which folds these were in. Pass folds= "
            "with their labels; for a splitter, those are the numbers of the test sets."
        )
