"""Choose the ridge from the summary: by k-fold where there are folds, else by modified GCV."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from daskelm.numerics.arrays import Floats, spans
from daskelm.numerics.backend import Backend, Tridiagonal
from daskelm.numerics.ridge import held_out_squares, smallest_alpha
from daskelm.numerics.summary import Folds, Summary, can_validate, pooled, splits

# Plain GCV picks far too small a ridge on some real tables; each degree of freedom counts more.
_FREEDOM_COST = 1.4
_EXPONENTS = np.arange(-44, 21) / 4


def choose_alpha(folds: Folds, backend: Backend) -> float:
    alphas, errors = error_curve(folds, backend)
    return float(alphas[best_index(errors)])


def error_curve(folds: Folds, backend: Backend) -> tuple[Floats, Floats]:
    """Ascending alphas, and the estimated held-out mean squared error at each."""
    total = pooled(folds)
    alphas = max(total.hh.trace() / total.n_nodes, 1e-20 * total.weight) * 10.0**_EXPONENTS
    alphas = alphas[alphas >= smallest_alpha(total)]
    if can_validate(folds):
        squares = sum(_fold_squares(*split[1:], alphas, backend) for split in splits(folds))
        return alphas, mean_square(np.asarray(squares), total)
    reduced = backend.tridiagonalise(total.hh)
    right = reduced.rotate(total.ht, transpose=True)
    explained = [
        np.vdot(coef, right + alpha * coef)
        for alpha, coef in zip(alphas, _solve_each(reduced, right, alphas), strict=True)
    ]
    spectrum = np.maximum(eigvalsh_tridiagonal(reduced.diagonal, reduced.off_diagonal), 0)
    freedom = (spectrum / (spectrum + alphas[:, None])).sum(axis=1)
    return alphas, gcv(total.tt.trace() - np.array(explained), freedom, total)


def mean_square(squares: Floats, summary: Summary) -> Floats:
    """Sums of squares over all targets as a mean, floored where rounding would decide."""
    floored = np.maximum(squares, 1e-13 * summary.tt.trace())
    mean: Floats = np.where(np.isnan(squares), np.inf, floored) / summary.weight / summary.n_targets
    return mean


def gcv(squares: Floats, freedom: Floats, summary: Summary) -> Floats:
    """RSS / (1 - 1.4 df / N)², infinite where the model has too much freedom to be judged."""
    spare = 1 - _FREEDOM_COST * freedom / summary.count
    return np.where(spare > 0, mean_square(squares, summary) / np.maximum(spare, 1e-9) ** 2, np.inf)


def best_index(errors: Floats) -> int:
    """The last position of the least error, taking differences of mere rounding as ties."""
    return int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])


def _fold_squares(training: Summary, held_out: Summary, alphas: Floats, backend: Backend) -> Floats:
    reduced = backend.tridiagonalise(training.hh)
    right = reduced.rotate(training.ht, transpose=True)
    squares = np.empty(len(alphas))
    for some in spans(len(alphas), max(1, 1024 // training.n_targets)):
        coef = reduced.rotate(np.hstack(list(_solve_each(reduced, right, alphas[some]))))
        by_alpha = coef.reshape(training.n_nodes, -1, training.n_targets)
        squares[some] = held_out_squares(by_alpha, training, held_out).sum(axis=1)
    return squares


def _solve_each(reduced: Tridiagonal, right: Floats, alphas: Floats) -> Iterator[Floats]:
    """(T + alpha·I)⁻¹ right for each alpha; NaN where rounding leaves T + alpha·I indefinite."""
    off_diagonal = reduced.off_diagonal if len(right) > 1 else np.zeros(1)
    for alpha in alphas:
        *_, coef, failed = lapack.dptsv(reduced.diagonal + alpha, off_diagonal, right)
        yield np.full_like(right, np.nan) if failed else coef
