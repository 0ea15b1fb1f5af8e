"""Residuals and degrees of freedom at nearby ridges, from solves at one ridge alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh_tridiagonal

from daskelm.linalg.arrays import Floats

_PROBES = 32
_STEPS = 12


@dataclass(frozen=True)
class Spectrum:
    """Gauss rules over the eigenvalues of HᵀH, from Lanczos steps on (HᵀH + alpha·I)⁻¹."""

    alpha: float
    values: Floats  # (column, step)
    masses: Floats  # the same; the columns are the coefficients', and then random probes'

    @classmethod
    def of(cls, solve: Callable[[Floats], Floats], alpha: float, coef: Floats) -> Self:
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(coef), _PROBES))
        vectors = np.hstack([coef, probes])
        squares = (vectors**2).sum(axis=0)
        vectors, previous = vectors / np.sqrt(squares + 1e-300), np.zeros_like(vectors)
        diagonal, below = np.zeros((2, min(_STEPS, len(coef)), vectors.shape[1]))
        for step in range(len(diagonal)):
            following = solve(vectors) - below[step - 1] * previous
            diagonal[step] = np.einsum("nc,nc->c", following, vectors)
            following -= diagonal[step] * vectors
            below[step] = np.linalg.norm(following, axis=0)
            previous, vectors = vectors, following / (below[step] + 1e-300)
        rules = [eigh_tridiagonal(d, b[:-1]) for d, b in zip(diagonal.T, below.T, strict=True)]
        inverses = np.array([points for points, _ in rules]).clip(1e-30 / alpha, 1 / alpha)
        masses = np.array([rotation[0] ** 2 for _, rotation in rules]) * squares[:, None]
        return cls(alpha, 1 / inverses - alpha, masses)

    def freedom(self, alphas: Floats) -> Floats:
        values, masses = self.values[-_PROBES:].ravel(), self.masses[-_PROBES:].ravel()
        freedom: Floats = values / (values + alphas[:, None]) @ masses / _PROBES
        return freedom

    def added_squares(self, alphas: Floats) -> Floats:
        """The residual sum of squares at each ridge, less that at this one."""
        values, masses = self.values[:-_PROBES].ravel(), self.masses[:-_PROBES].ravel()
        new, old = alphas[:, None], self.alpha
        rises = (new - old) * (values * (new + old) + 2 * new * old) / (values + new) ** 2
        total: Floats = rises @ masses
        return total
