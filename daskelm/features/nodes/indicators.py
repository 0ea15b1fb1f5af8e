"""A node for each category that first came after the other nodes were chosen.

It is 0 on every earlier row, so its statistics for them are known without a pass.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from daskelm.features.encoders.categories import CategoryIndicators
from daskelm.features.nodes.kind import Evaluate, Levels, Tile
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.features.storable import storable
from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, Floats, Integers, Mask
from daskelm.linalg.backends.backend import Backend


@storable("indicators")
@dataclass(frozen=True)
class IndicatorNodes:
    categories: CategoryIndicators

    label = "later categories"
    levels = Levels(0.0, 0.5 / MID_LEVEL, exact=True)

    def __len__(self) -> int:
        return self.categories.n_features

    @property
    def rounding(self) -> Floats:
        return np.zeros(len(self))

    def select(self, which: Mask | Integers | slice) -> Self:
        columns, codes = self.categories.columns, self.categories.codes
        return type(self)(CategoryIndicators(columns[which], codes[which]))

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate:
        def evaluate(tile: Tile) -> list[DeviceArray]:
            h = np.empty((len(self), len(tile.raw)), dtype)
            self.categories.write(tile.raw, h.T)
            return [backend.put(h)]

        return evaluate

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        return self.categories.to_onnx(graph, inputs.raw)
