"""The numbers behind the plots."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskelm.data.cells import labels
from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData
from daskelm.engine.jobs.tabulating import Tabulate
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.linalg.solvers.ridge import regularised_factor, smallest_alpha
from daskelm.linalg.summary import pooled
from daskelm.model.evaluation import prediction
from daskelm.model.predictor import Predictor
from daskelm.model.state import Model

_CONFIDENCE_BINS = 10
_FINENESS = 28  # bins to each factor of e, far from the mean
_REACH = 1024  # bins to either side, or 10¹⁶ spreads


def usefulness(model: Model) -> Floats:
    """For each active node, the share by which removing it alone would raise the objective."""
    summary, solution = pooled(model.folds_of(model.active)), model.solution
    ridge = max(solution.alpha, smallest_alpha(summary))
    factor, _ = regularised_factor(summary.hh, ridge, model.backend)
    inverse = model.backend.get(model.backend.invert_triangular(factor))
    objective = summary.tt.sum() - np.vdot(solution.coef, summary.ht)
    rises: Floats = (solution.coef**2).sum(axis=1) / (inverse**2).sum(axis=0)
    return rises / max(float(objective), 1e-300)


def spectrum(model: Model) -> Floats:
    """The eigenvalues of the centred HᵀH, largest first."""
    return np.linalg.eigvalsh(pooled(model.folds_of(model.active)).hh)[::-1].astype(np.float64)


@dataclass(frozen=True)
class Bins:
    """Even near the mean and ever wider beyond it, so that any value has one."""

    mean: Any
    spread: Any

    def place_of(self, values: Floats) -> Floats:
        return np.asarray(_FINENESS * np.arcsinh((values - self.mean) / (2 * self.spread)))

    def value_at(self, places: Floats) -> Floats:
        return np.asarray(self.mean + 2 * self.spread * np.sinh(places / _FINENESS))


@dataclass(frozen=True)
class Density:
    """Of predicted against true values."""

    name: str
    weights: Floats  # (true, predicted)
    edges: Floats
    bins: Bins


def predicted_against_true(model: Predictor, data: AlignedData, target: int | None) -> Density:
    """Without a target, all of them together."""
    _require(model, "regression")
    count = partial(_count_values, Bins(*model.target_scaling), target)
    return _density(model, _tabulate(model, data, model.network.outputs, count), target)


def density_of(model: Predictor, outputs: Floats, rows: Rows) -> Density:
    return _density(model, _count_values(Bins(*model.target_scaling), None, outputs, rows), None)


def confusion(model: Predictor, data: AlignedData) -> Floats:
    _require(model, "classification")
    counts = _tabulate(model, data, model.network.outputs, partial(count_classes, model.schema))
    return np.asarray(counts)


def count_classes(schema: Schema, outputs: Floats, rows: Rows) -> Floats:
    """Weights by (true, predicted) class. A last row is for classes that the model lacks."""
    counts = np.zeros((schema.n_targets + 1, schema.n_targets))
    true = labels.positions(rows.y, np.asarray(schema.classes))
    np.add.at(counts, (true, outputs.argmax(axis=1)), rows.weights())
    return counts


def calibration(model: Predictor, data: AlignedData) -> Floats:
    """For each bin of confidence: its weight, and its weighted sums of confidence and of hits."""
    _require(model, "classification")
    apply = prediction.probabilities(model, log=False).apply
    count = partial(_count_confidence, np.asarray(model.schema.classes))
    return np.asarray(_tabulate(model, data, apply, count))


def _require(model: Predictor, task: str) -> None:
    if model.schema.task != task:
        raise InputError(f"That plot is for {task}, and this model is for {model.schema.task}.")


def _tabulate(
    model: Predictor,
    data: AlignedData,
    apply: Callable[[HostArray], HostArray],
    count: Callable[[Floats, Rows], Any],
) -> Any:
    job = Tabulate(apply, count, max(64, min(2**14, 2**20 // model.schema.n_targets)))
    counts = run_pass(job, prediction.source_for(model, data), "Counting rows")
    if not np.sum(counts):
        raise InputError("There are no rows to plot: X is empty, or every weight is zero.")
    return counts


def _count_values(bins: Bins, target: int | None, outputs: Floats, rows: Rows) -> Any:
    """A sparse array, with the mean in the middle of each axis."""
    from scipy.sparse import csr_array

    places = np.floor(bins.place_of(np.array([rows.y.reshape(outputs.shape), outputs])))
    places = places if target is None else places[..., [target]]
    weights = np.repeat(rows.weights() / places.shape[2], places.shape[2])
    indices = places.clip(-_REACH, _REACH - 1).astype(int).reshape(2, -1) + _REACH
    return csr_array((weights, tuple(indices)), (2 * _REACH, 2 * _REACH))


def _density(model: Predictor, counts: Any, target: int | None) -> Density:
    schema, used = model.schema, np.concatenate(counts.nonzero())
    if target is None and schema.n_targets > 1:
        name, bins = "value, in each target's spreads", Bins(0, 1)
    else:
        target = target or 0
        is_named = schema.target_names or schema.n_targets > 1
        name = str(schema.target_labels[target]) if is_named else "y"
        bins = Bins(*(values[target] for values in model.target_scaling))
    span = slice(max(0, used.min() - 1), min(used.max() + 2, 2 * _REACH))
    edges = bins.value_at(np.arange(span.start, span.stop + 1.0) - _REACH)
    return Density(name, counts[span, span].toarray(), edges, bins)


def _count_confidence(classes: HostArray, proba: Floats, rows: Rows) -> Floats:
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == labels.positions(rows.y, classes)
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    sums = (np.bincount(bins, rows.weights() * v, _CONFIDENCE_BINS) for v in (1, confidence, right))
    return np.array([*sums])
