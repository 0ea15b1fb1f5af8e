"""Piecewise-linear encoding (Gorishniy, Rubachev and Babenko, 2022), in whole numbers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray, Integers

TOP = 255
_PIECES = 128  # shared among the variables that have more than two values
_MOST_PIECES = 48  # of one variable
_QUANTILE_ROWS = 16_384


@storable("ramps", sources=("ramp",), starts=("ramp",), slopes=("ramp",))
@dataclass(frozen=True)
class Ramps:
    """Each rises from 0 to TOP over a stretch of one variable, and is flat outside it."""

    sources: Integers  # ascending; a variable's first ramp spans nearly all its range
    starts: HostArray  # float32
    slopes: HostArray  # float32

    @classmethod
    def fit(cls, values: HostArray, sources: Integers) -> Self:
        """From a shuffled sample, as (variable, row), in which the `sources` all vary."""
        ordered = np.sort(values[sources, :_QUANTILE_ROWS])
        n_distinct = 1 + np.count_nonzero(np.diff(ordered), axis=1)
        n_graded = max(1, int(np.count_nonzero(n_distinct > 2)))
        n_pieces = min(_MOST_PIECES, max(_PIECES // n_graded, 3 if n_graded <= _PIECES else 1))
        quantiles = np.linspace(0.001, 0.999, n_pieces + 1) * (ordered.shape[1] - 1)
        ramps: list[tuple[int, float, float]] = []
        for source, column, count in zip(sources, ordered, n_distinct, strict=True):
            knots = np.unique(
                column if count <= n_pieces + 1 else column[np.rint(quantiles).astype(int)]
            )
            if len(knots) == 1:
                knots = np.array([values[source].min(), values[source].max()])
            stretches = [(knots[0], knots[-1]), *(pairwise(knots) if len(knots) > 2 else ())]
            ramps += [(source, low, high) for low, high in stretches]
        owners, lows, highs = np.array(ramps, np.float64).T
        slopes = (TOP + 0.5) / np.maximum(highs - lows, 1e-15)
        return cls(owners.astype(np.int64), lows.astype(np.float32), slopes.astype(np.float32))

    def __len__(self) -> int:
        return len(self.sources)

    def apply(self, values: HostArray) -> HostArray:
        """(ramp, row), in float32."""
        ramps: HostArray = values[self.sources]
        ramps -= self.starts[:, None]
        ramps *= self.slopes[:, None]
        np.floor(ramps.clip(0, TOP, out=ramps), out=ramps)
        return ramps

    def to_onnx(self, graph: OnnxGraph, values: str) -> str:
        beyond = graph("Sub", graph("Gather", values, self.sources), self.starts[:, None])
        rising = graph("Mul", beyond, self.slopes[:, None])
        return graph("Floor", graph("Clip", rising, np.float32(0), np.float32(TOP)))
