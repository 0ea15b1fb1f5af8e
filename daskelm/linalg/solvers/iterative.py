"""The iterative solvers: conjugate gradients, and the loop that it shares with ADMM."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from daskelm.errors import ConvergenceError, InputError
from daskelm.linalg.arrays import DeviceArray, Floats
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.admm import Partitioned
from daskelm.linalg.solvers.ridge import Solution, solution_from
from daskelm.linalg.summary import Summary

OPTIONS: dict[str, dict[str, Any]] = {
    "cg": {"tol": 1e-10, "max_iter": 20_000},
    "admm": {"tol": 1e-10, "max_iter": 100_000, "restart": False}
    | dict.fromkeys(["n_partitions", "rho", "relaxation"]),
}
_DIVERGED = 1e12
_POINTS_KEPT = 200


@dataclass(frozen=True)
class Convergence:
    """How an iterative solve went. The last four fields are ADMM's."""

    n_iter: int
    converged: bool
    residuals: list[tuple[int, float]] = field(repr=False)  # |gradient| / |HᵀT|, at some steps
    n_partitions: int | None = None
    rho: float | None = None
    relaxation: float | None = None
    system: Partitioned | None = field(default=None, repr=False)

    @cached_property
    def relaxation_bound(self) -> float | None:
        """ADMM converges if and only if the relaxation is below this."""
        return self.system.bound(self.rho) if self.system and self.rho else None

    @cached_property
    def predicted_rate(self) -> float | None:
        """The factor by which a late step of ADMM, without restarts, shrinks the error."""
        if self.system and self.rho and self.relaxation:
            return self.system.rate(self.rho, self.relaxation)
        return None


def solve_iteratively(
    summary: Summary,
    alpha: float,
    solver: str,
    options: dict[str, Any],
    start: Floats,
    backend: Backend,
) -> Solution:
    if not alpha:
        raise InputError(f'solver="{solver}" needs an alpha above 0.')
    options, record = OPTIONS[solver] | options, {}
    if solver == "admm":
        n_partitions = min(options["n_partitions"] or summary.n_nodes, summary.n_nodes)
        system, rho = Partitioned(summary.hh, alpha, n_partitions), options["rho"]
        if rho:
            relaxation = options["relaxation"] or system.relaxation_for(rho)
        else:
            rho, relaxation = system.automatic(options["relaxation"])
        record = {"n_partitions": n_partitions, "rho": rho, "relaxation": relaxation}
        steps = system.steps(summary.ht, start, rho, relaxation, options["restart"], backend)
    else:
        steps = _conjugate_gradients(summary, alpha, start, backend)
    coef, residuals = iterate(steps, summary.ht, options["tol"], options["max_iter"], backend)
    n_iter, converged = len(residuals) - 1, residuals[-1] <= options["tol"]
    if not converged:
        warn_unconverged(
            f'solver="{solver}" stopped after {n_iter:,} iterations, with a residual of '
            f'{residuals[-1]:.2g}. Raise max_iter in solver_options or alpha, or use "cholesky".'
        )
    kept = np.unique(np.linspace(0, n_iter, _POINTS_KEPT).astype(int)).tolist()
    record |= {"n_iter": n_iter, "converged": converged}
    record["residuals"] = [(step, residuals[step]) for step in kept]
    return solution_from(summary, coef, alpha, solver, record)


def iterate(
    steps: Iterator[tuple[DeviceArray, DeviceArray]],
    right: Floats,
    tol: float,
    max_iter: int,
    backend: Backend,
) -> tuple[Floats, list[float]]:
    """The last coefficients, and the worst target's relative residual after each step."""
    xp, residuals = backend.xp, []
    sizes = np.linalg.norm(right, axis=0)
    inverse_sizes = backend.put(1 / np.where(sizes > 0, sizes, np.inf))
    while True:
        coef, gradient = next(steps)
        relative = gradient * inverse_sizes
        residuals.append(float(xp.max(xp.sum(relative * relative, axis=0))) ** 0.5)
        if not residuals[-1] < _DIVERGED * max(1.0, residuals[0]):
            raise ConvergenceError(
                f"The solver diverged after {len(residuals):,} iterations, so nothing was changed. "
                "Lower the relaxation, or leave it and rho automatic."
            )
        if residuals[-1] <= tol or len(residuals) > max_iter:
            return backend.get(coef) * (sizes > 0), residuals


def warn_unconverged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _conjugate_gradients(
    summary: Summary, alpha: float, start: Floats, backend: Backend
) -> Iterator[tuple[DeviceArray, DeviceArray]]:
    """The preconditioner flattens the largest eigenvalues, which a random sketch finds."""
    xp, hh, coef = backend.xp, backend.put(summary.hh), backend.put(start)
    rank = int(np.clip(summary.n_nodes // 8, 1, 512))
    sketch = np.random.default_rng(0).standard_normal((summary.n_nodes, rank))
    basis, _ = xp.linalg.qr(hh @ backend.put(sketch))
    values, rotation = xp.linalg.eigh(basis.T @ (hh @ basis))
    values, basis = xp.abs(values) + alpha, basis @ rotation
    flattening = basis * (xp.min(values) / values - 1)

    def ratio(top: DeviceArray, bottom: DeviceArray) -> DeviceArray:
        return top / xp.where(bottom > 0, bottom, xp.ones_like(bottom))

    gradient = hh @ coef + alpha * coef - backend.put(summary.ht)
    direction, before = xp.zeros_like(coef), xp.ones_like(coef[0, :])
    while True:
        yield coef, gradient
        descent = gradient + flattening @ (basis.T @ gradient)
        now = xp.sum(gradient * descent, axis=0)
        direction, before = ratio(now, before) * direction - descent, now
        change = hh @ direction + alpha * direction
        length = ratio(now, xp.sum(direction * change, axis=0))
        coef, gradient = coef + length * direction, gradient + length * change
