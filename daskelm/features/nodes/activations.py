"""The functions that a hidden node can apply to its projection."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskelm.features.nodes.kind import Levels
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import MID_LEVEL, DeviceArray
from daskelm.linalg.backends.backend import Backend


@dataclass(frozen=True)
class Activation:
    apply: Callable[[Backend, DeviceArray], DeviceArray]  # may overwrite its argument
    to_onnx: Callable[[OnnxGraph, str], str]
    levels: Levels | None = None


def _tanh(backend: Backend, z: DeviceArray) -> DeviceArray:
    return backend.tanh(z)


def _sigmoid(backend: Backend, z: DeviceArray) -> DeviceArray:
    z *= 0.5
    h = backend.tanh(z)
    h *= 0.5
    h += 0.5
    return h


def _relu(backend: Backend, z: DeviceArray) -> DeviceArray:
    return backend.overwrite("maximum", z, 0.0)


def _cosine(backend: Backend, z: DeviceArray) -> DeviceArray:
    return backend.overwrite("cos", z)


def _exponential(backend: Backend, z: DeviceArray) -> DeviceArray:
    # The floor keeps out subnormal numbers, on which processors are many times slower.
    return backend.overwrite("exp", backend.overwrite("clip", z, -40.0, 0.0))


def _sigmoid_in_onnx(graph: OnnxGraph, z: str) -> str:
    return graph("Mul", graph("Add", graph("Tanh", graph("Mul", z, 0.5)), 1.0), 0.5)


def _cosine_in_onnx(graph: OnnxGraph, z: str) -> str:
    """Runtimes have a float64 sine, but not all a cosine."""
    return graph("Sin", graph("Add", z, np.pi / 2))


def _exponential_in_onnx(graph: OnnxGraph, z: str) -> str:
    return graph("Exp", graph("Clip", z, -40.0, 0.0))


_SIGNED, _UNSIGNED = Levels(-1.0, 1 / MID_LEVEL), Levels(0.0, 0.5 / MID_LEVEL)

ACTIVATIONS = {
    "tanh": Activation(_tanh, lambda graph, z: graph("Tanh", z), _SIGNED),
    "sigmoid": Activation(_sigmoid, _sigmoid_in_onnx, _UNSIGNED),
    "relu": Activation(_relu, lambda graph, z: graph("Relu", z)),
    "fourier": Activation(_cosine, _cosine_in_onnx, _SIGNED),
    "rbf": Activation(_exponential, _exponential_in_onnx, _UNSIGNED),
    "identity": Activation(lambda _, z: z, lambda _, z: z),
}
