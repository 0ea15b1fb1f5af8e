"""Relaxed ADMM over partitions of the nodes, in the form that needs only G = HᵀH and C = HᵀT.

With P partitions, D = alpha·I + rho·blockdiag(G) and the residual R = GB - C, a step is

    B -= relaxation · D⁻¹(alpha·B + Q + rho/P · (R - Q))
    Q += rho/(P + rho) · (R - Q)
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from daskelm.linalg.arrays import DeviceArray, Floats
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.iterative import Iteration
from daskelm.linalg.solvers.ridge import Solution, Start
from daskelm.linalg.summary import Summary

_SHARE_OF_BOUND = 0.9
_RESTARTS_BELOW = 0.1  # of rho/P; above it, restarts can make the iteration diverge


@dataclass(frozen=True)
class Admm(Iteration):
    """What is None is chosen from the system."""

    restart: bool = False
    n_partitions: int | None = None
    rho: float | None = None
    relaxation: float | None = None
    name = "admm"

    def solve(self, summary: Summary, alpha: float, backend: Backend, start: Start) -> Solution:
        self.require_ridge(alpha)
        n_partitions = min(self.n_partitions or summary.n_nodes, summary.n_nodes)
        system = Partitioned(summary.hh, alpha, n_partitions)
        if self.rho:
            rho, relaxation = self.rho, self.relaxation or system.relaxation_for(self.rho)
        else:
            rho, relaxation = system.automatic(self.relaxation)
        steps = system.steps(summary.ht, start.coef, rho, relaxation, self.restart, backend)
        record = {"n_partitions": n_partitions, "rho": rho, "relaxation": relaxation}
        return self.follow(steps, summary, alpha, backend, **record)


@dataclass(frozen=True)
class Partitioned:
    """The system, with the nodes in contiguous partitions of nearly equal size."""

    hh: Floats
    alpha: float
    n_partitions: int

    def automatic(self, relaxation: float | None) -> tuple[float, float]:
        """rho and, unless it is given, the relaxation, which balance the two slowest modes."""
        typical = float(np.concatenate([values[:, -1] for values, _ in self._spectra]).mean())
        typical, factor = max(typical, 1e-12 * self.alpha), relaxation or 1.0
        for _ in range(1 if relaxation else 3):
            lead = self.alpha * (factor - 1)
            root = np.sqrt(lead**2 + 4 * typical * factor * self.alpha * self.n_partitions)
            rho = float(lead + root) / (2 * typical)
            factor = relaxation or self.relaxation_for(rho)
        return rho, factor

    def relaxation_for(self, rho: float) -> float:
        return _SHARE_OF_BOUND * self.bound(rho, tolerance=1e-3)

    def bound(self, rho: float, tolerance: float = 1e-6) -> float:
        """The iteration converges from every start if and only if the relaxation is below this."""
        size, pull = len(self.hh), 3 * rho / (2 * self.n_partitions + rho)
        whiten = self._blockwise(np, self._powers(rho, -0.5))

        def apply(vectors: Floats) -> Any:
            white = whiten(vectors.reshape(size, -1))
            return whiten(self.alpha * white + pull * (self.hh @ white))

        if size <= 32:
            return 2 / float(np.linalg.eigvalsh(apply(np.eye(size)))[-1])
        operator = LinearOperator((size, size), apply, dtype=np.float64)
        start = np.random.default_rng(0).standard_normal(size)
        return 2 / float(eigsh(operator, 1, which="LA", v0=start, tol=tolerance)[0][0])

    def rate(self, rho: float, relaxation: float) -> float:
        """The factor by which a step shrinks the error in the end. It takes O(L³) time."""
        theta, one = rho / (self.n_partitions + rho), np.eye(len(self.hh))
        inverse = relaxation * self._blockwise(np, self._powers(rho, -1))(one)
        linear = (theta - 2) * one + self.alpha * inverse + 2 * theta * inverse @ self.hh
        constant = (1 - theta) * (one - self.alpha * inverse) - theta * inverse @ self.hh
        companion = np.block([[-linear, -constant], [one, 0 * one]])
        return float(np.abs(np.linalg.eigvals(companion)).max())

    def steps(
        self, ht: Floats, start: Floats, rho: float, relaxation: float, restart: bool, on: Backend
    ) -> Iterator[tuple[DeviceArray, DeviceArray]]:
        """The coefficients and the objective's gradient, at the start and after each step."""
        xp, alpha, share = on.xp, self.alpha, rho / self.n_partitions
        inverse = self._blockwise(xp, [on.put(-relaxation * p) for p in self._powers(rho, -1)])
        hh, right, coef = on.put(self.hh), on.put(ht), on.put(start)
        residual, dual = hh @ coef - right, -alpha * coef
        yield coef, residual + alpha * coef
        while True:
            step = inverse(alpha * coef + dual + share * (residual - dual))
            coef = coef + step
            residual = hh @ coef - right
            dual = dual + share / (1 + share) * (residual - dual)
            gradient = residual + alpha * coef
            if restart and share < _RESTARTS_BELOW:
                dual = xp.where(xp.sum(step * gradient, axis=0) > 0, -alpha * coef, dual)
            yield coef, gradient

    @cached_property
    def _spectra(self) -> list[tuple[Floats, Floats]]:
        """Eigenvalues and eigenvectors of G's diagonal blocks: of the longer, then the shorter."""
        size, n_longer = divmod(len(self.hh), self.n_partitions)
        longer, shorter = np.split(np.arange(len(self.hh)), [n_longer * (size + 1)])
        groups = [longer.reshape(-1, size + 1), shorter.reshape(-1, size)]
        return [np.linalg.eigh(self.hh[g[:, :, None], g[:, None, :]]) for g in groups if g.size]

    def _powers(self, rho: float, exponent: float) -> list[Floats]:
        """D's blocks to that power."""
        return [
            (vectors * (self.alpha + rho * values.clip(0))[:, None, :] ** exponent) @ vectors.mT
            for values, vectors in self._spectra
        ]

    @staticmethod
    def _blockwise(xp: Any, groups: list[DeviceArray]) -> Callable[[DeviceArray], DeviceArray]:
        def times(blocks: DeviceArray, columns: DeviceArray) -> DeviceArray:
            count, size, _ = blocks.shape
            if size == 1:  # the scalarwise forms need no matrix product
                return blocks[:, 0, :] * columns
            stacked = xp.reshape(columns, (count, size, -1))
            if size == 2:
                stacked = blocks[..., :1] * stacked[:, :1, :] + blocks[..., 1:] * stacked[:, 1:, :]
            else:
                stacked = blocks @ stacked
            return xp.reshape(stacked, columns.shape)

        def apply(columns: DeviceArray) -> DeviceArray:
            if len(groups) == 1:
                return times(groups[0], columns)
            cut = groups[0].shape[0] * groups[0].shape[1]
            return xp.concat(
                [times(groups[0], columns[:cut, :]), times(groups[1], columns[cut:, :])]
            )

        return apply
