"""Ridge regression on a summary: minimise Σw‖t - hβ - c‖² + alpha‖β‖², with c free."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskelm.linalg.arrays import TARGET_RUN, DeviceArray, Floats, spans
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.summary import Diagonal, Summary, Totals
from daskelm.linalg.threads import map_in_threads

_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Solution:
    coef: Floats  # (node, target)
    intercept: Floats
    alpha: float
    solver: str  # the method that was used
    residual: Floats  # each target's mean squared error on the training rows
    convergence: dict[str, Any] | None = None  # an iterative solver's record
    validation: float | None = None  # the estimated held-out mean squared error, if known
    factor: DeviceArray | None = None  # of HᵀH + alpha·I, for extending when nodes are added


@dataclass(frozen=True)
class Start:
    """What a solver can reuse from the solve before."""

    coef: Floats  # with zeros for new nodes
    leading_factor: DeviceArray | None = None  # if nodes have only been appended since


@dataclass(frozen=True)
class Cholesky:
    def solve(self, summary: Summary, alpha: float, backend: Backend, start: Start) -> Solution:
        return solve_ridge(summary, alpha, backend, start.leading_factor)


def factorise(hh: Floats, shift: float | Floats, backend: Backend) -> DeviceArray | None:
    """The lower Cholesky factor of hh + diag(shift), or None if it is not positive definite."""
    return backend.cholesky(backend.put_shifted(hh, shift))


def regularised_factor(
    hh: Floats, ridge: float | Floats, backend: Backend
) -> tuple[DeviceArray, float]:
    """A factor of hh + multiple · ridge, and that multiple: rounding can leave hh indefinite."""
    multiple = 1.0
    while (factor := factorise(hh, multiple * ridge, backend)) is None:
        multiple *= 10
    return factor, multiple


def extend_factor(
    leading: DeviceArray, hh: Floats, alpha: float, backend: Backend
) -> DeviceArray | None:
    """The factor of hh + alpha·I, given that of its leading block."""
    xp, n_old = backend.xp, leading.shape[0]
    below = backend.solve_triangular(leading, backend.put(hh[:n_old, n_old:])).T
    corner = factorise(hh[n_old:, n_old:] - backend.get(below @ below.T), alpha, backend)
    if corner is None:
        return None
    factor = xp.zeros(hh.shape, dtype=xp.float64)
    factor[:n_old, :n_old], factor[n_old:, :n_old], factor[n_old:, n_old:] = leading, below, corner
    return factor


def solve_factored(factor: DeviceArray, right: Floats, backend: Backend) -> Floats:
    def solve(some: Floats) -> Floats:
        half = backend.solve_triangular(factor, backend.put(some))
        return backend.get(backend.solve_triangular(factor, half, transpose=True))

    if right.shape[1] <= TARGET_RUN:
        return solve(right)
    solved = np.empty(right.shape)

    def fill(targets: slice) -> None:
        solved[:, targets] = solve(right[:, targets])

    map_in_threads(fill, spans(right.shape[1], TARGET_RUN))
    return solved


def smallest_alpha(summary: Summary | Diagonal) -> float:
    """The ridge below which float64's rounding of HᵀH, not the ridge, shapes the solution."""
    return max(64 * _EPS * summary.trace, 1e-30 * summary.weight)


def solve_ridge(
    summary: Summary, alpha: float, backend: Backend, leading: DeviceArray | None = None
) -> Solution:
    """`leading` is the Cholesky factor of the first nodes.

    A singular system gets the solution of least norm.
    """
    if leading is None:
        factor = factorise(summary.hh, alpha, backend)
    else:
        factor = extend_factor(leading, summary.hh, alpha, backend)
    if factor is not None and alpha < smallest_alpha(summary) and _is_singular(factor, backend):
        factor = None
    if factor is None:
        coef, solver = _solve_least_norm(summary, alpha, backend), "eigh"
    else:
        coef, solver = solve_factored(factor, summary.ht, backend), "cholesky"
    return replace(solution_from(summary, coef, alpha, solver), factor=factor)


def solution_from(
    summary: Totals, coef: Floats, alpha: float, solver: str, record: dict[str, Any] | None = None
) -> Solution:
    explained = np.einsum("nt,nt->t", coef, summary.ht) + alpha * np.einsum("nt,nt->t", coef, coef)
    residual = np.maximum(summary.tt - explained, 0) / summary.weight
    return Solution(coef, summary.t_mean - summary.h_mean @ coef, alpha, solver, residual, record)


def held_out_squares(coef: Floats, training: Summary, held_out: Summary) -> Floats:
    """Σw(t - prediction)² on `held_out` for coef (node, model, target); gives (model, target)."""
    change, bias = held_out_terms(coef, training, held_out)
    squares: Floats = np.maximum(held_out.tt + change, 0) + bias
    return squares


def held_out_terms(coef: Floats, training: Summary, held_out: Summary) -> tuple[Floats, Floats]:
    """What those squares add to the targets' own: about the held-out means, and from the means."""
    spread = (held_out.hh @ coef.reshape(len(coef), -1)).reshape(coef.shape)
    centred = np.einsum("nmt,nmt->mt", coef, spread - 2 * held_out.ht[:, None])
    offset = held_out.t_mean - training.t_mean
    bias = offset - np.tensordot(held_out.h_mean - training.h_mean, coef, axes=1)
    return centred, held_out.weight * bias**2


def _is_singular(factor: DeviceArray, backend: Backend) -> bool:
    """Rounding can let a singular matrix factor; its inverse is then as large as 1 / rounding."""
    xp = backend.xp
    condition = xp.sum(factor**2) * xp.sum(backend.invert_triangular(factor) ** 2)
    return not float(condition) < 0.1 / _EPS


def _solve_least_norm(summary: Summary, alpha: float, backend: Backend) -> Floats:
    values, vectors = map(backend.get, backend.xp.linalg.eigh(backend.put(summary.hh)))
    resolved = values > max(16 * _EPS * values[-1], -2 * values[0], 0)
    basis = vectors[:, resolved]
    coef: Floats = basis @ (basis.T @ summary.ht / (values[resolved, None] + alpha))
    return coef
