"""The numbers behind the plots."""

from collections.abc import Callable
from functools import partial

import numpy as np

from daskelm.data import labels
from daskelm.data.rows import Rows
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
_VALUE_BINS = 80
_MOST_SPREADS = 6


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


def predicted_against_true(
    model: Predictor, data: AlignedData, target: int
) -> tuple[Floats, Floats]:
    """Weights by (true, predicted) bin, and the bins' edges. The outer bins take all beyond."""
    _require(model, "regression")
    mean, spread = (values[target] for values in model.target_scaling)
    edges = mean + spread * np.linspace(-_MOST_SPREADS, _MOST_SPREADS, 3 * _VALUE_BINS + 1)
    count = partial(_count_values, model.network.outputs, target, edges)
    return _tabulate(model, data, count, (len(edges) - 1,) * 2), edges


def confusion(model: Predictor, data: AlignedData) -> Floats:
    """Weights by (true, predicted) class. A last row is for classes that the model lacks."""
    _require(model, "classification")
    count = partial(_count_classes, model.network.outputs, np.asarray(model.schema.classes))
    return _tabulate(model, data, count, (model.schema.n_targets + 1, model.schema.n_targets))


def calibration(model: Predictor, data: AlignedData) -> Floats:
    """For each bin of confidence: its weight, and its weighted sums of confidence and of hits."""
    _require(model, "classification")
    apply = prediction.probabilities(model, log=False).apply
    count = partial(_count_confidence, apply, np.asarray(model.schema.classes))
    return _tabulate(model, data, count, (3, _CONFIDENCE_BINS))


def _require(model: Predictor, task: str) -> None:
    if model.schema.task != task:
        raise InputError(f"That plot is for {task}, and this model is for {model.schema.task}.")


def _tabulate(
    model: Predictor, data: AlignedData, count: Callable[[Rows], Floats], shape: tuple[int, ...]
) -> Floats:
    counts = run_pass(Tabulate(count, shape), prediction.source_for(model, data), "Counting rows")
    if not counts.any():
        raise InputError("There are no rows to plot: X is empty, or every weight is zero.")
    return counts


_Apply = Callable[[HostArray], HostArray]


def _count_values(apply: _Apply, target: int, edges: Floats, rows: Rows) -> Floats:
    true, predicted = (
        v.clip(edges[0], edges[-1]) for v in (rows.y.reshape(len(rows), -1), apply(rows.x))
    )
    counts: Floats = np.histogram2d(
        true[:, target], predicted[:, target], edges, weights=rows.weight
    )[0]
    return counts


def _count_classes(apply: _Apply, classes: HostArray, rows: Rows) -> Floats:
    counts = np.zeros((len(classes) + 1, len(classes)))
    np.add.at(counts, (labels.positions(rows.y, classes), apply(rows.x).argmax(1)), rows.weights())
    return counts


def _count_confidence(apply: _Apply, classes: HostArray, rows: Rows) -> Floats:
    proba = apply(rows.x)
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == labels.positions(rows.y, classes)
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    sums = (np.bincount(bins, rows.weights() * v, _CONFIDENCE_BINS) for v in (1, confidence, right))
    return np.array([*sums])
