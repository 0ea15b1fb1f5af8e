"""Trained nodes: the outputs and the last hidden layer of a small, frozen network.

Its units take whole numbers, and its weights have so few bits that float32 adds their products
exactly, in any order. So a row has the same nodes in every arithmetic and on every machine.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from daskelm.features.encoders.ramps import Ramps
from daskelm.features.encoders.variables import Variables
from daskelm.features.nodes.kind import Evaluate, Levels, Tile
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.features.storable import storable
from daskelm.features.training.layers import activate, activated_in_onnx
from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, Floats, HostArray, Integers, Mask
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.backends.cpu import CPU

TOP_NODE = 2 * MID_LEVEL
TOP_INNER = 1023
_STEP = 1 / 128  # a node spans 0 to 1.4, which weighs it against the rules in the ridge


@storable("exact-layer", weights=("unit", "input"), biases=("unit",))
@dataclass(frozen=True)
class ExactLayer:
    weights: HostArray  # float32
    biases: HostArray

    @classmethod
    def nearest(
        cls, weights: Floats, biases: Floats, mean_input: HostArray, top_input: int
    ) -> Self:
        """Each unit is rounded to a grid on which none of its sums needs more than 24 bits."""
        largest = 2 * top_input * np.abs(weights).sum(axis=1) + np.abs(biases)
        grid = np.ldexp(1.0, np.frexp(largest)[1].clip(min=-60) - 24)
        rounded = np.rint(weights / grid[:, None]) * grid[:, None]  # at most twice as large
        biases = np.rint((biases + (weights - rounded) @ mean_input) / grid) * grid
        return cls(rounded.astype(np.float32, order="C"), biases.astype(np.float32))

    def sums(self, inputs: HostArray) -> HostArray:
        sums = CPU.matmul(self.weights, inputs)
        sums += self.biases[:, None]
        return sums

    def units(self, inputs: HostArray, top: int) -> HostArray:
        """A rectifier, rounded down and capped."""
        units = self.sums(inputs)
        np.floor(units.clip(0, top, out=units), out=units)
        return units

    def sums_in_onnx(self, graph: OnnxGraph, inputs: str) -> str:
        return graph("Add", graph("MatMul", self.weights, inputs), self.biases[:, None])

    def units_in_onnx(self, graph: OnnxGraph, inputs: str, top: int) -> str:
        sums = self.sums_in_onnx(graph, inputs)
        return graph("Floor", graph("Clip", sums, np.float32(0), np.float32(top)))


@storable("trained", units=("node",))
@dataclass(frozen=True)
class TrainedNodes:
    variables: Variables
    ramps: Ramps
    inner: ExactLayer
    last: ExactLayer
    head: ExactLayer
    link: str  # "softmax", "sigmoid" or "identity": the head's activation, into 0 to 1
    units: Integers  # the nodes, among the head's units and then the last layer's

    label = "trained"
    levels = Levels(0.0, _STEP, exact=True)

    def __len__(self) -> int:
        return len(self.units)

    @property
    def rounding(self) -> Floats:
        return np.full(len(self), 2.0**-22)  # only their products with the output weights round

    def select(self, which: Mask | Integers | slice) -> Self:
        return replace(self, units=self.units[which])

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate:
        def evaluate(tile: Tile) -> list[DeviceArray]:
            values = tile.shared(self.variables.key, lambda: self.variables.apply(tile.raw))
            return [backend.put(self._all_units(values)[self.units])]

        return evaluate

    def _all_units(self, values: HostArray) -> HostArray:
        last = self.last.units(self.inner.units(self.ramps.apply(values), TOP_INNER), TOP_NODE)
        outputs = activate(self.link, self.head.sums(last).astype(np.float64).T).T
        levels = np.floor(outputs.clip(0, 1) * TOP_NODE + 0.5)
        return np.concatenate([levels, last], dtype=np.uint8, casting="unsafe")

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        ramps = self.ramps.to_onnx(graph, self.variables.to_onnx(graph, inputs.raw))
        inner = self.inner.units_in_onnx(graph, ramps, TOP_INNER)
        last = self.last.units_in_onnx(graph, inner, TOP_NODE)
        sums, units = (
            graph("Transpose", graph.cast(values, np.float64))
            for values in (self.head.sums_in_onnx(graph, last), last)
        )
        outputs = graph("Clip", activated_in_onnx(graph, self.link, sums), 0.0, 1.0)
        levels = graph("Floor", graph("Add", graph("Mul", outputs, float(TOP_NODE)), 0.5))
        return graph(
            "Mul", graph.columns(graph("Concat", levels, units, axis=1), self.units), _STEP
        )
