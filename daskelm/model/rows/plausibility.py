"""What the summary can tell about rows that the model does not keep."""

from collections.abc import Sequence

import numpy as np

from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats, Precision
from daskelm.linalg.guard import UPDATE_LIMITS
from daskelm.linalg.solvers.ridge import factorise, solve_factored
from daskelm.linalg.summary import Border, Folds, Summary
from daskelm.model.partitions.partition import Arithmetic, Partition
from daskelm.model.state import Model

# How far one row's h can move between two evaluations in the same arithmetic, on average.
_REPEATABILITY = {"float64": 1e-8, "float32": 1e-4, "int8": 3e-4}
_ACROSS_ARITHMETICS = 2e-2


def require_same_rows(partition: Partition, again: Sequence[Border], precision: Precision) -> None:
    """`again` summarises rows on the partition's nodes and more; they must be its own rows."""
    alike = precision == partition.precision and not partition.statistics.is_mixed
    error = _REPEATABILITY[precision] if alike else _ACROSS_ARITHMETICS
    error *= np.sqrt(1 + partition.arithmetic.n_forgotten / partition.n_rows)
    pairs = zip(partition.statistics.folds(), again, strict=True)
    if not all(_agree(old, new, error) for old, new in pairs):
        raise other_rows(partition.n_rows)


def other_rows(n_rows: int) -> InputError:
    return InputError(
        f"These are not the {n_rows:,} rows that the model has learned, so nothing was "
        "changed. Pass the same rows, targets, weights, folds and batches, in any order. For a "
        "splitter, folds= takes the number of each row's test set."
    )


def subtracted(model: Model, partition: Partition, leaving: Folds) -> Folds:
    """The statistics without `leaving`, unless no set of rows could have the result."""
    remaining = []
    for fold, gone in zip(partition.statistics.folds(), leaving, strict=True):
        if gone.count == fold.count:
            possible = _agree(fold, gone, _ACROSS_ARITHMETICS)
        else:
            possible = gone.count < fold.count and gone.weight < fold.weight
        if possible:
            remaining.append(fold - gone)
        if not possible or (
            gone.count and not _could_be_rows(remaining[-1], fold, model, partition.arithmetic)
        ):
            raise InputError(
                "The model cannot have learned all of these rows: without them, its summary "
                "would be impossible. Nothing was changed. Pass rows with the values, weights "
                "and folds that it was given, each at most as often."
            )
    return tuple(remaining)


def magnitudes(folds: Folds) -> Floats:
    """The sizes to which rounding errors are proportional: Σw, Σwh², and each target's spread."""
    weights = np.array([fold.weight for fold in folds])
    means = np.array([fold.t_mean for fold in folds])
    between = weights @ (means - weights @ means / weights.sum()) ** 2
    hidden = sum(fold.hh.trace() + fold.weight * fold.h_mean @ fold.h_mean for fold in folds)
    return np.array([weights.sum(), hidden, *(between + sum(f.tt for f in folds))])


def _agree(old: Summary, new: Border, error: float) -> bool:
    if old.count != new.count or not old.count:
        return old.count == new.count
    n_old, reach = old.n_nodes, error * np.sqrt(old.weight_squares)
    h_size = max(1.0, np.sqrt(old.hh.trace() / old.weight / n_old))
    t_size = old.t_spread + 1e-6 * np.abs(old.t_mean) + 1e-6
    h_gap = old.weight * (old.h_mean - new.h_mean[:n_old])
    return bool(
        np.isclose(old.weight, new.weight, rtol=1e-7)
        and np.sqrt(np.mean(h_gap**2)) <= reach * h_size
        and (np.abs(old.t_mean - new.t_mean) <= 1e-6 * t_size).all()
        and (
            np.sqrt(np.mean((old.ht - new.ht[:n_old]) ** 2, axis=0)) <= reach * h_size * t_size
        ).all()
    )


def _could_be_rows(after: Summary, before: Summary, model: Model, arithmetic: Arithmetic) -> bool:
    """Cross-products of real rows are positive semidefinite, and shares of classes are shares."""
    if not after.count:
        return True
    slack = 1e-9 * max(before.weight, *arithmetic.peaks[:1]) / after.weight
    if model.schema.task != "regression" and (np.abs(after.t_mean - 0.5) > 0.5 + slack).any():
        return False
    if after.weight_squares < -slack * before.weight_squares:
        return False
    rounding = 1e-9 if arithmetic.precision == "float64" else 1e-4
    _, hidden_peak, *target_peaks = arithmetic.peaks
    noise = UPDATE_LIMITS.spectrum_margin * np.sqrt(after.n_nodes) * after.noise
    offsets = 1e-20 * before.weight * before.t_mean**2
    if (factor := factorise(after.hh, noise + 1e-11 * hidden_peak + 1e-100, model.backend)) is None:
        return False
    explained = np.einsum("nt,nt->t", solve_factored(factor, after.ht, model.backend), after.ht)
    return bool((explained <= after.tt + rounding * np.array(target_peaks) + offsets).all())
