"""Predictive spread for regression, and held-out outputs to calibrate probabilities on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from daskelm.features.network import Network
from daskelm.linalg.arrays import Floats, HostArray, spans
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.kernel import Examples
from daskelm.linalg.solvers.ridge import (
    Solution,
    held_out_squares,
    regularised_factor,
    smallest_alpha,
    solve_ridge,
)
from daskelm.linalg.summary import Summary
from daskelm.linalg.validation import Splits

_LEVERAGE_WORK = 2**32  # multiplications
# A sketch may put a standard deviation off by this share, for at most that share of the rows.
_STD_TOLERANCE, _MISS_RATE = 0.01, 1e-4
_SKETCH_STEP = 16  # directions
_SKETCH_ROWS = 4096
_TYPICAL_LEVERAGE = 2  # times the mean: rows up to this should not need the exact form


class RowLeverage(Protocol):
    def at(self, network: Network, x: HostArray) -> Floats: ...


@dataclass(frozen=True)
class Leverage:
    """How much the fit at a row rests on one unit of weight there: 1/Σw + hᵀ(HᵀH + alpha·I)⁻¹h."""

    whitening: Floats  # the inverse of the Cholesky factor
    h_mean: Floats
    weight: float
    freedom: float  # the fit's degrees of freedom, intercept included

    @classmethod
    def of(cls, summary: Summary, alpha: float, backend: Backend) -> Self:
        ridge = max(alpha, smallest_alpha(summary))
        factor, multiple = regularised_factor(summary.hh, ridge, backend)
        whitening = backend.get(backend.invert_triangular(factor))
        freedom = 1 + summary.n_nodes - multiple * ridge * float(np.vdot(whitening, whitening))
        return cls(whitening, summary.h_mean, summary.weight, freedom)

    def at(self, network: Network, x: HostArray) -> Floats:
        leverage = np.full(len(x), 1 / self.weight)
        # An arithmetic below float64 was allowed only because HᵀH is well conditioned.
        is_guarded = network.float32_is_safe and not network.layer.has_exact_nodes
        dtype: Any = np.float32 if is_guarded else np.float64
        triangle = [self.whitening[s, : s.stop].astype(dtype) for s in spans(network.n_nodes, 128)]
        for rows in spans(len(x), 1024):
            h = np.subtract(network.hidden(x[rows]), self.h_mean).T.astype(dtype, copy=False)
            for panel in triangle:
                white = panel @ h[: panel.shape[1]]
                leverage[rows] += np.einsum("nr,nr->r", white, white)
        return leverage


@dataclass(frozen=True)
class SketchedLeverage:
    """Leverage from a few random directions of the whitened H, and exactly where it is large.

    With many rows to a node, leverage is a small part of the spread, so a rough figure will do.
    The directions are orthonormal, so the estimate over the truth has one Beta law for any row.
    """

    exact: Leverage
    sketch: Network  # whose outputs' squares add up to the estimate
    limit: float  # a greater estimate may be too far off

    @classmethod
    def if_faster(cls, exact: Leverage, network: Network, mean_weight: float) -> RowLeverage:
        from scipy.special import betaincinv  # slow to import, and seldom needed

        n_nodes = network.n_nodes
        sizes = np.arange(2 * _SKETCH_STEP, n_nodes // 2 + 1, _SKETCH_STEP)
        lowest = betaincinv(sizes / 2, (n_nodes - sizes) / 2, _MISS_RATE) * n_nodes / sizes
        limits = 2 * _STD_TOLERANCE / mean_weight / (1 / lowest - 1)
        if not (enough := limits >= _TYPICAL_LEVERAGE * exact.freedom / exact.weight).any():
            return exact
        size, limit = sizes[enough][0], float(limits[enough][0])
        directions, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(n_nodes, size)))
        coef = exact.whitening.T @ directions * np.sqrt(n_nodes / size)
        rounding = np.concatenate([block.nodes.rounding for block in network.layer.blocks])
        is_safe = bool(np.einsum("n,nk,nk->", rounding**2, coef, coef) <= 1e-6 * limit)
        sketch = Network(network.layer, coef, -exact.h_mean @ coef, is_safe, network.backend)
        return cls(exact, sketch, limit)

    def at(self, network: Network, x: HostArray) -> Floats:
        leverage = np.empty(len(x))
        for rows in spans(len(x), _SKETCH_ROWS):
            white = self.sketch.outputs(x[rows])
            leverage[rows] = np.vecdot(white, white)
        large = np.flatnonzero(~(leverage <= self.limit))
        leverage += 1 / self.exact.weight
        if len(large):
            leverage[large] = self.exact.at(network, x[large])
        return leverage


@dataclass(frozen=True)
class Spread:
    """The standard deviation of a new target about the prediction, for a row of mean weight."""

    network: Network
    leverage: Leverage
    noise_variance: Floats
    mean_weight: float

    @classmethod
    def of(
        cls, network: Network, summary: Summary, solution: Solution, n_independent: float
    ) -> Self:
        leverage = Leverage.of(summary, solution.alpha, network.backend)
        variance = solution.residual * n_independent / max(n_independent - leverage.freedom, 1e-9)
        return cls(network, leverage, variance, summary.weight / n_independent)

    def judged(self, splits: Splits, alpha: float) -> Self:
        """With the noise that held-out rows show. Rows that chose the nodes understate it."""

        def squares(training: Summary, held_out: Summary) -> Floats:
            coef = solve_ridge(training, alpha, self.network.backend).coef
            by_target: Floats = held_out_squares(coef[:, None], training, held_out)[0]
            return by_target

        errors = np.sum([*splits.map(squares).values()], axis=0) / splits.held_out_weight
        inflation = 1 + self.mean_weight * self.leverage.freedom / splits.total.weight
        return replace(self, noise_variance=np.maximum(errors, 0) / inflation)

    def at(self, x: HostArray) -> Floats:
        return self._given(self.leverage.at(self.network, x))

    def near(self, x: HostArray) -> Floats:
        """The same to within 1%, and far sooner if the model has many rows to a node."""
        return self._given(self._sketched.at(self.network, x))

    @cached_property
    def _sketched(self) -> RowLeverage:
        return SketchedLeverage.if_faster(self.leverage, self.network, self.mean_weight)

    def _given(self, leverage: Floats) -> Floats:
        inflation = 1 + self.mean_weight * leverage
        return np.sqrt(np.outer(inflation, self.noise_variance))


def held_out_outputs(
    network: Network, alpha: float, splits: Splits, sample: Examples
) -> tuple[Floats, Examples]:
    """Outputs for some training rows, as if each one's fold, or else the row, were left out."""
    if sample.fold is not None and np.isin(sample.fold, splits.held_out).any():
        solved = splits.map(lambda training, _: solve_ridge(training, alpha, network.backend))
        places = {index: np.flatnonzero(sample.fold == index) for index in solved}
        outputs = [
            replace(network, coef=each.coef, intercept=each.intercept).outputs(sample.x[places[i]])
            for i, each in solved.items()
        ]
        return np.concatenate(outputs), sample[np.concatenate([*places.values()])]
    total = splits.total
    if total.effective_count >= 64 * total.n_nodes:  # no row matters much: take the mean leverage
        own = np.full(len(sample), total.n_nodes / total.count)
    else:
        sample = sample[: max(4096, _LEVERAGE_WORK // total.n_nodes**2)]
        own = Leverage.of(total, alpha, network.backend).at(network, sample.x)
        own *= 1 if sample.weight is None else sample.weight
    return left_out(network.outputs(sample.x), sample, own), sample


def left_out(outputs: Floats, sample: Examples, leverage: Floats) -> Floats:
    targets = sample.target_matrix(outputs.shape[1])
    result: Floats = targets - (targets - outputs) / np.maximum(1 - leverage, 1e-9)[:, None]
    return result
