"""Take rows out of the statistics and out of the kept segments."""

from dataclasses import replace

import numpy as np

from daskelm.data.identity import Keys
from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.lookup import collect_keys, locate
from daskelm.errors import InputError, PrecisionError
from daskelm.model import passes
from daskelm.model.calibration import Calibration
from daskelm.model.rows.plausibility import magnitudes, subtracted
from daskelm.model.state import Deferred, Model
from daskelm.store.segments import as_source

_LEVEL_RESIDUE = 1e-3  # the share of int8's noise that subtracting the same levels leaves behind


def forget(model: Model, data: AlignedData) -> tuple[Model, bool]:
    """The model without the rows, and whether its statistics must be made afresh."""
    source, ledger = passes.source_of(data, len(model.layer)), model.ledger
    if model.segments is None and model.schema.fold_labels is not None:
        _require_folds(data)
    model = replace(model, calibration=_calibration_without(model, source))
    if model.segments is not None:
        model, source = _without_kept(model, data, source)
        n_left = sum(segment.n_rows for segment in model.segments or ())
        # Starting afresh is then less work, and it clears the wear.
        if ledger.n_forgotten + ledger.n_rows - n_left > n_left:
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


def _without_kept(model: Model, data: AlignedData, source: Source) -> tuple[Model, Source]:
    """Take the rows out of the segments. They leave with the weights and folds they came with."""
    segments = model.segments or ()
    found = locate(source, segments, [name for name in ("weight", "fold") if name in data.columns])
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


def has_cancelled(model: Model) -> bool:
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


def _require_folds(data: AlignedData) -> None:
    if "fold" not in data.columns:
        raise InputError(
            "The model keeps no rows, so it cannot tell which folds these were in. Pass folds= "
            "with their labels; for a splitter, those are the numbers of the test sets."
        )
