"""Dense layers: their values, and the backward pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.linalg.backends.cpu import CPU

# Each activation's slope, from its value.
SLOPES: dict[str, Any] = {
    "sigmoid": lambda a: a * (1 - a),
    "tanh": lambda a: 1 - a * a,
    "relu": lambda a: a > 0,
    "identity": lambda _: 1,
}


@dataclass(frozen=True)
class Signal:
    """What one layer saw in a batch, and the cost's slope in each of its sums."""

    inputs: HostArray  # (row, input)
    deltas: HostArray  # (row, unit)

    def gradients(self) -> tuple[HostArray, HostArray]:
        """For the weights, and for the biases."""
        return self.inputs.T @ self.deltas, np.ones(
            len(self.deltas), self.deltas.dtype
        ) @ self.deltas


@dataclass(frozen=True)
class Layers:
    parameters: tuple[HostArray, ...]  # for each layer, (input, unit) weights and then biases
    activations: tuple[str, ...]  # the last may be "softmax"
    loss: str  # "squared_error" or "cross_entropy"

    def values(self, inputs: HostArray) -> list[HostArray]:
        """The inputs, and then each layer's units."""
        values = [inputs]
        for layer, name in enumerate(self.activations):
            z = values[-1] @ self.parameters[2 * layer]
            z += self.parameters[2 * layer + 1]
            values.append(activate(name, z))
        return values

    def backward(
        self, inputs: HostArray, targets: HostArray, weight: Floats
    ) -> tuple[float, list[Signal]]:
        """The weighted mean cost of some rows, and each layer's signal."""
        shares = (weight / weight.sum()).astype(inputs.dtype)
        values = self.values(inputs)
        output = values.pop()
        delta = output - targets
        if self.loss == "squared_error":
            costs = delta * delta / 2
            delta *= SLOPES[self.activations[-1]](output)
        else:
            costs = -targets * np.log(np.maximum(output, 1e-30))
            if self.activations[-1] == "sigmoid":
                costs -= (1 - targets) * np.log(np.maximum(1 - output, 1e-30))
        delta *= shares[:, None]
        signals = [Signal(values[-1], delta)]
        for layer in range(len(values) - 1, 0, -1):
            delta = np.dot(delta, self.parameters[2 * layer].T)  # @ is slow with one output
            delta *= SLOPES[self.activations[layer - 1]](values[layer])
            signals.insert(0, Signal(values[layer - 1], delta))
        return float((shares @ costs).sum()), signals


def activate(name: str, z: HostArray) -> HostArray:
    """Of (row, unit) sums, which may be overwritten."""
    if name == "softmax":
        odds: HostArray = np.exp(np.maximum(z - z.max(axis=1, keepdims=True), -50))  # no subnormals
        odds /= odds.sum(axis=1, keepdims=True)
        return odds
    values: HostArray = ACTIVATIONS[name].apply(CPU, z)
    return values


def activated_in_onnx(graph: OnnxGraph, name: str, z: str) -> str:
    return graph("Softmax", z) if name == "softmax" else ACTIVATIONS[name].to_onnx(graph, z)
