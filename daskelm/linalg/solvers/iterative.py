"""The loop that the iterative solvers share."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from daskelm.errors import ConvergenceError, InputError
from daskelm.linalg.arrays import DeviceArray, Floats
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import Solution, solution_from
from daskelm.linalg.summary import Summary

_DIVERGED = 1e12
_POINTS_KEPT = 200


@dataclass(frozen=True)
class Iteration:
    tol: float = 1e-10
    max_iter: int = 100_000
    name: ClassVar[str]

    def require_ridge(self, alpha: float) -> None:
        if not alpha:
            raise InputError(f'solver="{self.name}" needs an alpha above 0.')

    def follow(
        self,
        steps: Iterator[tuple[DeviceArray, DeviceArray]],
        summary: Summary,
        alpha: float,
        backend: Backend,
        **record: Any,
    ) -> Solution:
        """The solution to which the steps lead, with a record of how they went."""
        coef, residuals = iterate(steps, summary.ht, self.tol, self.max_iter, backend)
        n_iter, converged = len(residuals) - 1, residuals[-1] <= self.tol
        if not converged:
            warn_unconverged(
                f'solver="{self.name}" stopped after {n_iter:,} iterations, with a residual of '
                f"{residuals[-1]:.2g}. Raise max_iter in solver_options or alpha, or use "
                '"cholesky".'
            )
        kept = np.unique(np.linspace(0, n_iter, _POINTS_KEPT).astype(int)).tolist()
        record |= {"n_iter": n_iter, "converged": converged}
        record["residuals"] = [(step, residuals[step]) for step in kept]
        return solution_from(summary, coef, alpha, self.name, record)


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
