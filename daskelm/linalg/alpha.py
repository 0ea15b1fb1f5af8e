"""Choose the ridge from the summary: by k-fold where there are folds, else by modified GCV."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskelm.linalg.arrays import TARGET_RUN, Floats, spans
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.backends.lapack import call
from daskelm.linalg.solvers.ridge import held_out_terms, smallest_alpha
from daskelm.linalg.summary import Diagonal, Summary, Totals
from daskelm.linalg.threads import map_in_threads, thread_count
from daskelm.linalg.validation import Evidence, Splits

_EXPONENT_STEP = 0.25
_EXPONENTS = np.arange(-44, 21) * _EXPONENT_STEP


def choose_alpha(splits: Splits, backend: Backend, least: float = 0.0) -> float:
    alphas, errors = error_curve(splits, backend, least)
    return float(alphas[best_index(errors)])


def error_curve(splits: Splits, backend: Backend, least: float = 0.0) -> tuple[Floats, Floats]:
    """Ascending alphas from `least` up, and the estimated held-out mean squared error at each."""
    total = splits.total
    alphas = grid_of(total, least)
    if splits.held_out:
        squares = sum(splits.map(partial(_fold_squares, alphas=alphas, backend=backend)).values())
        return alphas, mean_square(
            np.asarray(squares) * total.weight / splits.held_out_weight, total
        )
    reduced = backend.reduce_to_band(total.hh, total.n_targets)
    right = reduced.rotate(_condensed(total.ht), True)
    explained, log_determinants = np.empty((2, len(alphas)))
    for index, alpha in enumerate(alphas):
        coef, log_determinants[index] = reduced.solve(alpha, right)
        explained[index] = np.einsum("nt,nt->", coef, right + alpha * coef)
    freedom = total.n_nodes - _slope(log_determinants)
    return alphas, gcv(total.tt.sum() - explained, np.maximum(freedom, 0), total, splits.evidence)


def grid_of(summary: Summary | Diagonal, least: float) -> Floats:
    alphas = max(summary.trace / summary.n_nodes, 1e-20 * summary.weight, least) * 10.0**_EXPONENTS
    usable: Floats = alphas[alphas >= max(smallest_alpha(summary), least)]
    return usable


def _slope(log_determinants: Floats) -> Floats:
    """d log det(HᵀH + alpha·I) / d log alpha, which is L - df, by fourth-order differences."""
    slope: Floats = np.gradient(log_determinants, np.log(10) * _EXPONENT_STEP, edge_order=2)
    slope[1:-1] -= np.diff(slope, 2) / 6
    return slope


def mean_square(squares: Floats, summary: Totals) -> Floats:
    """Sums of squares over all targets as a mean, floored where rounding would decide."""
    floored = np.maximum(squares, 1e-13 * summary.tt.sum())
    mean: Floats = np.where(np.isnan(squares), np.inf, floored) / summary.weight / summary.n_targets
    return mean


def gcv(squares: Floats, freedom: Floats, summary: Totals, evidence: Evidence) -> Floats:
    """RSS / (1 - cost · df / N)², infinite where the model has too much freedom to be judged."""
    spare = 1 - freedom / evidence.most_freedom
    return np.where(spare > 0, mean_square(squares, summary) / np.maximum(spare, 1e-9) ** 2, np.inf)


def best_index(errors: Floats) -> int:
    """The last position of the least error, taking differences of mere rounding as ties."""
    return int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])


def _fold_squares(training: Summary, held_out: Summary, alphas: Floats, backend: Backend) -> Floats:
    reduced = backend.reduce_to_band(training.hh, training.n_targets)
    own_squares = held_out.tt.sum()
    stacked = _condensed(training.ht, held_out.ht, (held_out.t_mean - training.t_mean)[None])
    ht, held_out_ht, (offset,) = np.split(stacked, [training.n_nodes, 2 * training.n_nodes])
    training = replace(training, ht=ht, t_mean=np.zeros_like(offset))
    held_out = replace(held_out, ht=held_out_ht, t_mean=offset)
    right, squares = reduced.rotate(ht, True), np.empty(len(alphas))
    for some in spans(len(alphas), max(1, 1024 // training.n_targets)):
        coef = reduced.rotate(np.hstack([reduced.solve(a, right)[0] for a in alphas[some]]), False)
        by_alpha = coef.reshape(training.n_nodes, -1, training.n_targets)
        change, bias = held_out_terms(by_alpha, training, held_out)
        squares[some] = np.maximum(own_squares + change.sum(axis=1), 0) + bias.sum(axis=1)
    return squares


def _condensed(*matrices: Floats) -> Floats:
    """These one above the other, with no more targets than rows.

    Rotating the targets leaves sums of squares over all of them as they are, and a QR
    factorisation rotates all but the first few to zero. Each ridge then costs the same for any
    number of targets.
    """
    height, n_targets = sum(map(len, matrices)), matrices[0].shape[1]
    if n_targets <= 2 * height:
        return np.vstack(matrices)

    def triangle(targets: slice) -> Floats:
        upper = np.zeros((height, height), order="F")
        for run in spans(targets.stop, TARGET_RUN, targets.start):
            _absorb(upper, np.vstack([matrix[:, run] for matrix in matrices]).T.copy(order="F"))
        return upper

    share = max(-(-n_targets // thread_count()), 4 * height, TARGET_RUN)
    upper, *others = map_in_threads(triangle, spans(n_targets, share))
    for other in others:
        _absorb(upper, other)
    return upper.T


def _absorb(upper: Floats, below: Floats) -> None:
    """Make `upper` the R of itself above `below`, which is overwritten."""
    size = len(upper)
    block = min(size, 64)
    reflectors, work = np.empty((block, size), order="F"), np.empty(block * size)
    call("dtpqrt", len(below), size, 0, block, upper, below, reflectors, work)
