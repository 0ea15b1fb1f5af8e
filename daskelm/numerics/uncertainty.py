"""Predictive spread for regression, and calibrated probabilities for classification."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_expit, log_softmax

from daskelm.numerics.arrays import Floats, HostArray, spans
from daskelm.numerics.backend import Backend
from daskelm.numerics.kernel import Batch
from daskelm.numerics.outputs import Network
from daskelm.numerics.ridge import Solution, factorise, smallest_alpha, solve_ridge
from daskelm.numerics.summary import Folds, Summary, can_validate, map_splits, pooled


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
        while (factor := factorise(summary.hh, ridge, backend)) is None:
            ridge *= 10  # low precision can leave HᵀH slightly indefinite
        whitening = backend.get(backend.invert_triangular(factor))
        freedom = 1 + summary.n_nodes - ridge * float(np.vdot(whitening, whitening))
        return cls(whitening, summary.h_mean, summary.weight, freedom)

    def at(self, network: Network, x: HostArray) -> Floats:
        leverage = np.full(len(x), 1 / self.weight)
        for rows in spans(len(x), 1024):
            white = (network.hidden(x[rows]) - self.h_mean) @ self.whitening.T
            leverage[rows] += np.einsum("rn,rn->r", white, white)
        return leverage


@dataclass(frozen=True)
class Spread:
    """The standard deviation of a new target about the prediction, for a row of mean weight."""

    network: Network
    leverage: Leverage
    noise_variance: Floats
    mean_weight: float

    @classmethod
    def of(cls, network: Network, summary: Summary, solution: Solution) -> Self:
        leverage = Leverage.of(summary, solution.alpha, network.backend)
        variance = solution.residual * summary.count / max(summary.count - leverage.freedom, 1e-9)
        return cls(network, leverage, variance, summary.weight / summary.count)

    def at(self, x: HostArray) -> Floats:
        inflation = 1 + self.mean_weight * self.leverage.at(self.network, x)
        return np.sqrt(np.outer(inflation, self.noise_variance))


def sharpness_unit(solution: Solution, n_rows: int) -> float:
    """The slope from outputs to log-odds that the summary suggests, as in discriminant analysis.

    A calibrated slope is kept as a multiple of this, so that it follows updates that read no rows.
    """
    optimism = (1 - min(len(solution.coef) / n_rows, 0.5)) ** 2
    return optimism / max(float(solution.residual.mean()), 1e-9)


def held_out_outputs(network: Network, alpha: float, folds: Folds, sample: Batch) -> Floats:
    """Outputs for training rows, as if each row's fold, or else the row itself, were left out."""
    outputs = network.outputs(sample.x)
    if sample.fold is not None and can_validate(folds):
        solved = map_splits(
            lambda training, _: solve_ridge(training, alpha, network.backend)[0], folds
        )
        for index, solution in solved.items():
            rows = sample.fold == index
            outputs[rows] = network.hidden(sample.x[rows]) @ solution.coef + solution.intercept
        return outputs
    total = pooled(folds)
    if total.effective_count >= 64 * total.n_nodes:  # no row matters much: take the mean leverage
        own = np.full(len(sample), total.n_nodes / total.count)
    else:
        own = Leverage.of(total, alpha, network.backend).at(network, sample.x)
        own *= 1 if sample.weight is None else sample.weight
    targets = sample.target_matrix(outputs.shape[1])
    left_out: Floats = targets - (targets - outputs) / np.maximum(1 - own, 1e-9)[:, None]
    return left_out


def log_probabilities(outputs: Floats, sharpness: float, *, multilabel: bool) -> Floats:
    """From outputs fitted to 0 and 1. One slope for all classes keeps their ranking."""
    result: Floats = (
        log_expit(sharpness * (outputs - 0.5))
        if multilabel
        else log_softmax(sharpness * outputs, axis=1)
    )
    return result


def fit_sharpness(outputs: Floats, sample: Batch) -> float:
    """The slope under which held-out `outputs` make the sample's labels most likely."""
    from scipy.optimize import minimize_scalar  # slow to import, and only classifiers need it

    multilabel = sample.targets.ndim == 2
    targets = sample.target_matrix(outputs.shape[1])
    if multilabel:  # score each label by the probability of its true value
        outputs, targets = np.where(targets > 0, outputs, 1 - outputs), np.ones_like(targets)

    def loss(log_sharpness: float) -> float:
        logs = log_probabilities(outputs, np.exp(log_sharpness), multilabel=multilabel)
        mean = np.average(np.einsum("rt,rt->r", logs, targets), weights=sample.weight)
        return 1e-6 * float(np.exp(log_sharpness)) - float(mean)  # bounded if no row is wrong

    best = minimize_scalar(loss, bounds=(-3, 6), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(round(best.x, 2)))  # rounded, so that rounding errors cannot move it
