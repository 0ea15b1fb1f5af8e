"""The functions that a hidden node can apply to its projection."""

from collections.abc import Callable
from dataclasses import dataclass

from daskelm.linalg.arrays import MID_LEVEL, DeviceArray
from daskelm.linalg.backends.backend import Backend


@dataclass(frozen=True)
class Activation:
    apply: Callable[[Backend, DeviceArray], DeviceArray]  # may overwrite its argument
    bounds: tuple[float, float] | None  # int8 needs them

    @property
    def levels(self) -> tuple[float, float]:
        """The value of int8's level 0, and the step between levels."""
        assert self.bounds is not None
        low, high = self.bounds
        return low, (high - low) / (2 * MID_LEVEL)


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


ACTIVATIONS = {
    "tanh": Activation(_tanh, (-1.0, 1.0)),
    "sigmoid": Activation(_sigmoid, (0.0, 1.0)),
    "relu": Activation(_relu, None),
    "fourier": Activation(_cosine, (-1.0, 1.0)),
    "rbf": Activation(_exponential, (0.0, 1.0)),
    "identity": Activation(lambda _, z: z, None),
}
