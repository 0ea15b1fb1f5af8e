"""Merge more rows into the statistics, with any classes, folds and columns that they bring."""

from dataclasses import replace

import numpy as np

from daskelm.data import labels
from daskelm.data.containers.chunking import PART_BYTES
from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData
from daskelm.engine.jobs.scan import Scan, ScanResult
from daskelm.engine.memory import require_room_for_rows
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.scaling import Moments
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.summary import Summary, merge_folds
from daskelm.model import passes
from daskelm.model.fitting import initialisation, scanning
from daskelm.model.fitting.first_fit import SCALING_ROWS
from daskelm.model.rows.backlog import BACKLOG_ROWS, queued
from daskelm.model.state import Deferred, Model
from daskelm.store.items import Writer
from daskelm.store.segments import as_source, hold


def learn(
    model: Model, writer: Writer | None, data: AlignedData, classes: HostArray | None, stale: bool
) -> tuple[Model, bool]:
    source = passes.source_of(data, len(model.layer))
    small = (data.n_rows or np.inf) * source.row_bytes <= PART_BYTES // 8
    waits = small and (data.n_rows or 0) < BACKLOG_ROWS
    keep = hold if waits or model.segments is not None else None
    scan = Scan(model.schema, model.schema.class_weight is not None, 0, keep)
    if keep and writer and not small:
        remedy = "Free some space, or move the store."
        found = scanning.copy_rows(scan, source, writer, source.row_bytes, remedy)
    else:
        require_room_for_rows((data.n_rows or 0) * source.row_bytes if keep else 0)
        found = run_pass(scan, source, "Scanning rows")
    model = _widened(model, _schema_knowing(model.schema, found, classes))
    if omitted := scanning.omissions(found, model.schema):
        model = model.noting("gaps in new rows", **omitted)
    if not found.n_rows:
        return model, stale
    moments = scanning.moments_of(found, model.schema)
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
        return queued(model, Rows.join([s.rows for s in found.segments]), precision), False
    result = passes.summarise(
        model,
        as_source(found.segments) if keep else source,
        precision,
        found=None if keep else found,
        first_position=model.calibration.n_offered,
    )
    folds = merge_folds(model.folds, result.folds)
    return model.changed(
        statistics=Deferred.of(folds),
        ledger=replace(model.ledger, n_rows=sum(fold.count for fold in folds)),
        calibration=model.calibration.adding(result.sample, found.n_rows),
    ), False


def _schema_knowing(schema: Schema, found: ScanResult, classes: HostArray | None) -> Schema:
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
        label = model.schema.columns.label(int(columns.argmax()))
        raise InputError(
            f"Column {label} was constant in the earlier rows, "
            "so the model ignores it, but it varies now. Nothing was changed. Start again with "
            "scaling=(mean, scale), or fit with a store, whose kept rows can be rescaled."
        )
    recipe, layer = initialisation.recipe_for(model.settings), model.layer
    scan = Scan(model.schema, model.schema.class_weight is not None)
    scan = replace(initialisation.surveying(scan, recipe, len(layer)), finds_extent=True)
    found = run_pass(scan, as_source(model.segments), "Rescaling rows")
    scaling = scaling.updated(columns, scanning.moments_of(found, model.schema).scaling())
    return passes.without_hidden(model).changed(
        layer=initialisation.refitted(replace(layer, scaling=scaling), recipe, found, columns),
        provisional=model.provisional and model.ledger.n_rows < SCALING_ROWS,
    )
