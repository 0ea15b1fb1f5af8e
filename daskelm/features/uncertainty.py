"""Predictive spread for regression, and calibrated probabilities for classification."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax

from daskelm.features.network import Network
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import Floats, HostArray, spans
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.kernel import Examples
from daskelm.linalg.solvers.ridge import Solution, regularised_factor, smallest_alpha, solve_ridge
from daskelm.linalg.summary import Summary
from daskelm.linalg.validation import Splits

_SLOPES = np.exp(np.arange(-100, 500) / 100)  # a grid, so that rounding errors cannot move it
_MOST_CONFIDENT = 0.9995  # a sample with no mistakes does not prove that there are none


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
        dtype: Any = np.float32 if network.float32_is_safe else np.float64
        triangle = [self.whitening[s, : s.stop].astype(dtype) for s in spans(network.n_nodes, 128)]
        for rows in spans(len(x), 1024):
            h = np.subtract(network.hidden(x[rows]), self.h_mean).T.astype(dtype, copy=False)
            for panel in triangle:
                white = panel @ h[: panel.shape[1]]
                leverage[rows] += np.einsum("nr,nr->r", white, white)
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

    def at(self, x: HostArray) -> Floats:
        inflation = 1 + self.mean_weight * self.leverage.at(self.network, x)
        return np.sqrt(np.outer(inflation, self.noise_variance))


def held_out_outputs(network: Network, alpha: float, splits: Splits, sample: Examples) -> Floats:
    """Outputs for training rows, as if each row's fold, or else the row itself, were left out."""
    outputs = network.outputs(sample.x)
    if sample.fold is not None and splits.held_out:
        solved = splits.map(lambda training, _: solve_ridge(training, alpha, network.backend))
        for index, solution in solved.items():
            rows = sample.fold == index
            outputs[rows] = network.hidden(sample.x[rows]) @ solution.coef + solution.intercept
        return outputs
    total = splits.total
    if total.effective_count >= 64 * total.n_nodes:  # no row matters much: take the mean leverage
        own = np.full(len(sample), total.n_nodes / total.count)
    else:
        own = Leverage.of(total, alpha, network.backend).at(network, sample.x)
        own *= 1 if sample.weight is None else sample.weight
    return left_out(outputs, sample, own)


def left_out(outputs: Floats, sample: Examples, leverage: Floats) -> Floats:
    targets = sample.target_matrix(outputs.shape[1])
    result: Floats = targets - (targets - outputs) / np.maximum(1 - leverage, 1e-9)[:, None]
    return result


@dataclass(frozen=True)
class Softmax:
    """From outputs fitted to 0 and 1. One slope for all classes keeps their ranking."""

    inverse_temperature: float
    is_multilabel: bool

    def log_probabilities(self, outputs: Floats) -> Floats:
        logits = self.inverse_temperature * (outputs - 0.5)
        result: Floats = log_expit(logits) if self.is_multilabel else log_softmax(logits, axis=1)
        return result

    def to_onnx(self, graph: OnnxGraph, outputs: str) -> str:
        logits = graph("Mul", graph("Sub", outputs, 0.5), self.inverse_temperature)
        if self.is_multilabel:
            return ACTIVATIONS["sigmoid"].to_onnx(graph, logits)
        return graph("Softmax", logits)


def fit_inverse_temperature(outputs: Floats, sample: Examples) -> float:
    """The slope at which the mean confidence of held-out `outputs` equals their accuracy.

    The likeliest slope is steeper, and left twice the calibration error on some tables.
    """
    if multilabel := sample.targets.ndim == 2:
        right = ((outputs > 0.5) == sample.targets).mean(axis=1)
        gaps = -np.abs(outputs - 0.5)
    else:
        right = outputs.argmax(axis=1) == sample.targets
        gaps = outputs - outputs.max(axis=1, keepdims=True)
    accuracy = min(float(np.average(right, weights=sample.weight)), _MOST_CONFIDENT)

    def is_confident_enough(inverse_temperature: float) -> bool:
        odds = np.exp(inverse_temperature * gaps)
        confidence = (1 / (1 + odds)).mean(axis=1) if multilabel else 1 / odds.sum(axis=1)
        return bool(np.average(confidence, weights=sample.weight) >= accuracy)

    return float(_SLOPES[bisect_left(_SLOPES[:-1], True, key=is_confident_enough)])
