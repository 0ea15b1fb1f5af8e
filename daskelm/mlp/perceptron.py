"""A multilayer perceptron: its outputs, and rounds of descent with momentum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from daskelm.features.encoding import Encoding
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.features.training.layers import Layers, activated_in_onnx
from daskelm.features.training.optimisers import Momentum, descend
from daskelm.linalg.arrays import Floats, HostArray, spans
from daskelm.linalg.kernel import Examples

_SMOOTHING_STEPS = 8  # between the points of a running mean; momentum makes nearer ones alike


@storable("perceptron", offset=("target",), unit=("target",))
@dataclass(frozen=True)
class Perceptron:
    """Its targets are (y - offset) / unit."""

    encoding: Encoding
    parameters: tuple[HostArray, ...]  # for each layer, (input, unit) weights and then biases
    activations: tuple[str, ...]  # the last may be "softmax"
    loss: str
    offset: Floats
    unit: Floats

    @classmethod
    def random(
        cls,
        encoding: Encoding,
        sizes: Sequence[int],
        activations: tuple[str, ...],
        loss: str,
        seed: int,
    ) -> Self:
        """Glorot's uniform weights, and a wider range for the sigmoid's gentler slope."""
        random, parameters = np.random.default_rng(seed), []
        for shape, name in zip(pairwise([encoding.n_features, *sizes]), activations, strict=True):
            reach = np.sqrt(6 / sum(shape)) * (2 if name == "sigmoid" else 1)
            parameters += [random.uniform(-reach, reach, size) for size in (shape, shape[1])]
        offset, unit = np.zeros(sizes[-1]), np.ones(sizes[-1])
        return cls(encoding, tuple(parameters), activations, loss, offset, unit)

    @property
    def n_nodes(self) -> int:
        return sum(map(len, self.parameters[1::2]))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.parameters[0].dtype

    def astype(self, dtype: Any) -> Perceptron:
        return replace(self, parameters=tuple(p.astype(dtype) for p in self.parameters))

    def outputs(self, x: HostArray) -> Floats:
        result = np.empty((len(x), len(self.unit)))
        for rows in spans(len(x), int(np.clip(2**22 // self.encoding.n_features, 1, 2048))):
            result[rows] = self.layers.values(self.encoding.apply(x[rows], self.dtype))[-1]
        return result * self.unit + self.offset

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        values, parameters = self.encoding.to_onnx(graph, x), self.astype(np.float64).parameters
        for layer, name in enumerate(self.activations):
            weights, biases = parameters[2 * layer : 2 * layer + 2]
            z = graph("Add", graph("MatMul", values, weights), biases)
            values = activated_in_onnx(graph, name, z)
        return graph("Add", graph("Mul", values, self.unit), self.offset)

    def examples(self, batch: Examples) -> Examples:
        """Rows as its layers take them."""
        targets = (batch.target_matrix(len(self.unit)) - self.offset) / self.unit
        features = self.encoding.apply(batch.x, self.dtype)
        return Examples(features, targets.astype(self.dtype), batch.weight)

    @property
    def layers(self) -> Layers:
        """They share its parameters."""
        return Layers(self.parameters, self.activations, self.loss)


@dataclass(frozen=True)
class Descent:
    """A perceptron in training. Two of them add up to their mean, weighted by the rows behind."""

    network: Perceptron
    velocities: tuple[HostArray, ...]
    smoothed: tuple[HostArray, ...]  # the parameters' mean over the last round
    weight: float = 0.0  # of the rows in that round
    cost: float = 0.0  # their mean

    @classmethod
    def at_rest(cls, network: Perceptron) -> Self:
        return cls(network, tuple(map(np.zeros_like, network.parameters)), network.parameters)

    @property
    def result(self) -> Perceptron:
        return replace(self.network, parameters=self.smoothed)

    def after(
        self, batches: Iterable[Examples], learning_rate: float, momentum: float, alpha: float
    ) -> Descent:
        network = self.network.astype(self.network.dtype)
        velocities, sums = [*map(np.copy, self.velocities)], [*map(np.zeros_like, self.velocities)]
        optimiser = Momentum(velocities, learning_rate, momentum, alpha)
        total = costs = n_summed = 0.0
        with np.errstate(all="ignore"):  # the caller looks at the cost
            for step, (weight, cost) in enumerate(descend(network.layers, batches, optimiser), 1):
                total, costs = total + weight, costs + weight * cost
                if not step % _SMOOTHING_STEPS:
                    sums = [
                        running + p for running, p in zip(sums, network.parameters, strict=True)
                    ]
                    n_summed += 1
            pairs = zip(sums, network.parameters, strict=True)
            smoothed = tuple((running + p) / (n_summed + 1) for running, p in pairs)
        return Descent(network, tuple(velocities), smoothed, total, costs / (total or 1))

    def __add__(self, other: Descent) -> Descent:
        total = self.weight + other.weight
        share = other.weight / (total or 1)

        def mean(ours: Sequence[Any], theirs: Sequence[Any]) -> tuple[Any, ...]:
            with np.errstate(all="ignore"):
                return tuple(a + share * (b - a) for a, b in zip(ours, theirs, strict=True))

        return Descent(
            replace(
                self.network, parameters=mean(self.network.parameters, other.network.parameters)
            ),
            mean(self.velocities, other.velocities),
            mean(self.smoothed, other.smoothed),
            total,
            *mean([self.cost], [other.cost]),
        )
