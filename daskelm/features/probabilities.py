"""From a classifier's outputs, which are fitted to 0 and 1, to probabilities.

One rising, piecewise-linear function turns every output into a logit, so the classes keep their
ranking. It can be steep near 0, where a rare class lives, and gentle elsewhere.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.training.layers import activated_in_onnx
from daskelm.linalg.arrays import Floats
from daskelm.linalg.kernel import Examples

_KNOTS = np.array([-0.1, 0.0, 0.02, 0.05, 0.15, 0.4, 0.6, 1.0])
_LOWS, _HIGHS = np.r_[-np.inf, _KNOTS], np.r_[_KNOTS, np.inf]
_USUAL_SLOPE = 5.0
_LEAST_SLOPE = 0.1
# Penalties on a slope's distance from its neighbour's and from the usual one, in rows' log loss.
_ROUGHNESS, _PULL = 1e-3, 1e-3
_MOST_ROUNDS = 40


@dataclass(frozen=True)
class ProbabilityLink:
    slopes: tuple[float, ...]  # between fixed knots; the logit of an output of one half is 0
    is_multilabel: bool

    @property
    def middle_slope(self) -> float:
        return self.slopes[np.searchsorted(_KNOTS, 0.5)]

    @classmethod
    def fit(cls, outputs: Floats, sample: Examples) -> Self:
        """The likeliest link for held-out `outputs`, by Newton's method."""
        loss = _LogLoss(outputs, sample)
        slopes = np.array(straight_slopes())
        value, gradient, hessian = loss.at(slopes)
        from scipy.optimize import nnls  # which would add a tenth to every command's start

        for _ in range(_MOST_ROUNDS):
            factor = np.linalg.cholesky(hessian)
            aim = factor.T @ (slopes - _LEAST_SLOPE) - np.linalg.solve(factor, gradient)
            step = nnls(factor.T, aim, maxiter=1000)[0] + _LEAST_SLOPE - slopes
            if -gradient @ step < 1e-9:
                slopes += step
                break
            while (trial := loss.at(slopes + step))[0] > value * (1 + 1e-10):
                step /= 2
            slopes, (value, gradient, hessian) = slopes + step, trial
        return cls(tuple(slopes.tolist()), is_multilabel=sample.targets.ndim == 2)

    def log_probabilities(self, outputs: Floats) -> Floats:
        from scipy.special import log_expit, log_softmax

        logits = np.zeros_like(outputs)
        for slope, low, high in zip(self.slopes, _LOWS, _HIGHS, strict=True):
            logits += slope * _piece(outputs, low, high)
        result: Floats = log_expit(logits) if self.is_multilabel else log_softmax(logits, axis=1)
        return result

    def to_onnx(self, graph: OnnxGraph, outputs: str) -> str:
        """The probabilities."""
        pieces = graph("Min", graph("Max", graph("Unsqueeze", outputs, [2]), _LOWS), _HIGHS)
        logits = graph("MatMul", graph("Sub", pieces, np.clip(0.5, _LOWS, _HIGHS)), self.slopes)
        return activated_in_onnx(graph, "sigmoid" if self.is_multilabel else "softmax", logits)


def straight_slopes(slope: float = _USUAL_SLOPE) -> tuple[float, ...]:
    return (slope,) * len(_LOWS)


def _piece(outputs: Floats, low: float, high: float) -> Floats:
    piece: Floats = outputs.clip(low, high) - min(max(0.5, low), high)
    return piece


class _LogLoss:
    """The penalised log loss of a sample, as a function of the slopes. It is convex."""

    def __init__(self, outputs: Floats, sample: Examples) -> None:
        self._multilabel = sample.targets.ndim == 2
        self._targets = sample.target_matrix(outputs.shape[1]).T.copy()
        weight = np.ones(len(sample)) if sample.weight is None else sample.weight
        self._weight = weight / weight.mean()
        by_class = outputs.T.copy()
        self._pieces = np.array(
            [_piece(by_class, *ends) for ends in zip(_LOWS, _HIGHS, strict=True)]
        )
        differences = np.diff(np.eye(len(_LOWS)), axis=0)
        self._penalty = _ROUGHNESS * differences.T @ differences + _PULL * np.eye(len(_LOWS))

    def at(self, slopes: Floats) -> tuple[float, Floats, Floats]:
        """Its value, gradient and Hessian."""
        from scipy.special import expit, log_expit, log_softmax

        flat = self._pieces.reshape(len(slopes), -1)
        logits = (slopes @ flat).reshape(self._targets.shape)
        if self._multilabel:
            chances = expit(logits)
            costs = (1 - self._targets) * logits - log_expit(logits)
            hessian = (flat * (chances * (1 - chances) * self._weight).ravel()) @ flat.T
        else:
            logs = log_softmax(logits, axis=0)
            chances, costs = np.exp(logs), -self._targets * logs
            means = np.einsum("pcr,cr->pr", self._pieces, chances)
            hessian = (flat * (chances * self._weight).ravel()) @ flat.T
            hessian -= (means * self._weight) @ means.T
        pull = self._penalty @ (slopes - _USUAL_SLOPE)
        value = float((costs @ self._weight).sum() + pull @ (slopes - _USUAL_SLOPE) / 2)
        gradient = flat @ ((chances - self._targets) * self._weight).ravel() + pull
        return value, gradient, hessian + self._penalty
