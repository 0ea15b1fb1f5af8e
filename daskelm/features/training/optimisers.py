"""The training loop, and the rules by which a batch moves the parameters."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from daskelm.features.training.layers import Layers, Signal
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.kernel import Examples


class Optimiser(Protocol):
    def step(self, parameters: Sequence[HostArray], signals: Sequence[Signal]) -> None:
        """Move the parameters, in place."""


def descend(
    layers: Layers, batches: Iterable[Examples], optimiser: Optimiser
) -> Iterator[tuple[float, float]]:
    """Train `layers` in place. After each step, gives the batch's weight and its mean cost."""
    for batch in batches:
        weight = np.ones(len(batch)) if batch.weight is None else batch.weight
        if total := float(weight.sum()):
            cost, signals = layers.backward(batch.x, batch.targets, weight)
            optimiser.step(layers.parameters, signals)
            yield total, cost


@dataclass(frozen=True)
class Momentum:
    """Plain descent with momentum, and a penalty of `alpha` on the weights."""

    velocities: Sequence[HostArray]
    learning_rate: float
    momentum: float
    alpha: float

    def step(self, parameters: Sequence[HostArray], signals: Sequence[Signal]) -> None:
        gradients = (gradient for signal in signals for gradient in signal.gradients())
        for p, v, g in zip(parameters, self.velocities, gradients, strict=True):
            if self.alpha and p.ndim == 2:
                g += self.alpha * p
            g *= self.learning_rate
            v *= self.momentum
            v -= g
            p += v


class Kronecker:
    """A short run of K-FAC (Martens and Grosse, 2015) on the hidden weights, and Adam on the rest.

    The gradient is divided by the covariances of a layer's inputs and of its deltas, and the step
    is brought to a set length. The rate rises briefly, and then falls to 0 at the last step.
    """

    _RATE, _ADAM_RATE, _MOMENTUM, _SQUARES_MOMENTUM, _WARM_UP = 0.08, 0.015, 0.85, 0.99, 0.05
    _INPUT_DAMPING, _DELTA_DAMPING = 0.3, 2.0
    _REFRESH_STEPS = 15

    def __init__(
        self, layers: Layers, inputs: HostArray, groups: HostArray, *, n_steps: int, decay: float
    ) -> None:
        """`inputs` is a sample of the first layer's, and `groups` numbers what each comes from."""
        self._n_steps, self._decay, self._done = n_steps, decay, 0
        self._groups, self._counts = groups, np.bincount(groups)
        self._means = [np.zeros_like(p) for p in layers.parameters]
        self._squares = [np.zeros_like(p) for p in layers.parameters]
        # Of many inputs, most directions are noise, which should not be amplified.
        damping = self._INPUT_DAMPING * max(1, inputs.shape[1] / 160)
        self._first = _inverse_covariance(inputs, damping)
        self._inverses: dict[int, tuple[HostArray, HostArray]] = {}  # by a parameter's place

    def step(self, parameters: Sequence[HostArray], signals: Sequence[Signal]) -> None:
        if not self._done % self._REFRESH_STEPS:
            self._refresh(signals[:-1])
        pace = min((self._done + 1) / self._WARM_UP, self._n_steps - self._done) / self._n_steps
        self._done += 1
        gradients = (gradient for signal in signals for gradient in signal.gradients())
        for place, (p, g) in enumerate(zip(parameters, gradients, strict=True)):
            mean = self._means[place]
            mean *= self._MOMENTUM
            mean += g
            if place in self._inverses:
                of_inputs, of_deltas = self._inverses[place]
                g += self._MOMENTUM * mean  # Nesterov's look ahead
                move = of_inputs @ g @ of_deltas
                decay: float | HostArray = self._decay
                if not place:
                    relevance = self._relevance(p)
                    move *= np.sqrt(relevance)
                    decay = self._decay / relevance
                length = 0.8 * min(p.shape) ** 0.5 * pace * self._RATE
                move *= length / (float(np.linalg.norm(move)) + 1e-20)
                p *= 1 - pace * self._RATE * decay
                p -= move
            else:
                squares = self._squares[place]
                squares += (g * g - squares) * max(1 - self._SQUARES_MOMENTUM, 1 / self._done)
                p -= (
                    pace * self._ADAM_RATE * (1 - self._MOMENTUM) * mean / (np.sqrt(squares) + 1e-8)
                )

    def _relevance(self, weights: HostArray) -> HostArray:
        """For each input, the size of its group's weights beside the usual size.

        Small groups learn more slowly and decay faster, so that noise in inputs that do not
        matter cannot be used to memorise the rows.
        """
        squares = np.bincount(self._groups, np.einsum("iu,iu->i", weights, weights)) / self._counts
        relevance: HostArray = (np.sqrt(squares / squares.mean()) + 0.05).astype(np.float32)
        return relevance[self._groups, None]

    def _refresh(self, signals: Sequence[Signal]) -> None:
        for layer, signal in enumerate(signals):
            self._inverses[2 * layer] = (
                _inverse_covariance(signal.inputs, self._INPUT_DAMPING) if layer else self._first,
                _inverse_covariance(signal.deltas, self._DELTA_DAMPING),
            )
        for running in (*self._means, *self._squares):  # a dead unit's would become subnormal
            running[np.abs(running) < 1e-20] = 0


def _inverse_covariance(values: HostArray, damping: float) -> HostArray:
    """Of the covariance scaled to a mean variance of 1, plus `damping`."""
    covariance = values.T @ values
    covariance /= covariance.trace() / len(covariance) + 1e-30
    covariance.flat[:: len(covariance) + 1] += damping
    inverse: HostArray = np.linalg.inv(covariance)
    return inverse
