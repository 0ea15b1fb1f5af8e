"""Random nodes for columns that were constant when the guided nodes were chosen, and now vary.

Each is what those columns change in a random tanh node. That is 0 on every earlier row, so its
statistics for them are known without a pass.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from daskelm.features.nodes.kind import Evaluate, Levels, Tile
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.features.storable import storable
from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, Floats, Integers, Mask
from daskelm.linalg.backends.backend import Backend


@storable("departures", features=("later_feature",))
@dataclass(frozen=True)
class DepartureNodes:
    whole: ProjectionNodes
    features: Integers  # which are 0 on the earlier rows

    label = "later columns"
    levels = Levels(-1.0, 1 / MID_LEVEL)

    @classmethod
    def random(
        cls, count: int, features: Integers, *, n_features: int, random: np.random.Generator
    ) -> Self:
        """The later features weigh as much as all the others together."""
        weights = random.normal(0, n_features**-0.5, (count, n_features))
        weights[:, features] = random.normal(0, len(features) ** -0.5, (count, len(features)))
        return cls(ProjectionNodes(weights, random.normal(size=count), "tanh", "random"), features)

    def __len__(self) -> int:
        return len(self.whole)

    @property
    def rounding(self) -> Floats:
        return self.whole.rounding

    def select(self, which: Mask | Integers | slice) -> Self:
        return replace(self, whole=self.whole.select(which))

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate:
        whole, blind = (each.evaluator(dtype, backend) for each in (self.whole, self._blind))

        def evaluate(tile: Tile) -> list[DeviceArray]:
            return [(a - b) / 2 for a, b in zip(whole(tile), blind(tile), strict=True)]

        return evaluate

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        both = (each.to_onnx(graph, inputs) for each in (self.whole, self._blind))
        return graph("Mul", graph("Sub", *both), 0.5)

    @property
    def _blind(self) -> ProjectionNodes:
        weights = self.whole.weights.copy()
        weights[:, self.features] = 0
        return replace(self.whole, weights=weights)
