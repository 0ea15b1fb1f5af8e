"""Preconditioned conjugate gradients."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from daskelm.linalg.arrays import DeviceArray, Floats
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.iterative import Iteration
from daskelm.linalg.solvers.ridge import Solution, Start
from daskelm.linalg.summary import Summary


@dataclass(frozen=True)
class ConjugateGradients(Iteration):
    max_iter: int = 20_000
    name = "cg"

    def solve(self, summary: Summary, alpha: float, backend: Backend, start: Start) -> Solution:
        self.require_ridge(alpha)
        return self.follow(_steps(summary, alpha, start.coef, backend), summary, alpha, backend)


def _steps(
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
