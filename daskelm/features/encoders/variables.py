"""The encoding that guided nodes own: the variables that rules test and networks start from."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from daskelm.features.encoders.encoder import Encoder
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import fingerprint, storable
from daskelm.linalg.arrays import HostArray, Integers, spans
from daskelm.linalg.sparse import SparseRows

_TILE_VALUES = 2**18
_TRANSPOSED_ROWS = 500  # so that they stay in the cache


@storable("variables", columns=("column",))
@dataclass(frozen=True)
class Variables:
    """They are float32 in every arithmetic, so a row always falls on one side of a threshold."""

    columns: Integers  # the encoders see only these
    encoders: tuple[Encoder, ...]

    def __len__(self) -> int:
        return sum(encoder.n_features for encoder in self.encoders)

    @cached_property
    def key(self) -> str:
        return fingerprint(self)

    def apply(self, x: HostArray) -> HostArray:
        """(variable, row)."""
        values = np.empty((len(self), len(x)), np.float32)
        edges = list(pairwise(accumulate((each.n_features for each in self.encoders), initial=0)))
        for rows in spans(len(x), max(256, _TILE_VALUES // len(self.columns))):
            cells = by_columns(x[rows], self.columns)
            for encoder, (start, stop) in zip(self.encoders, edges, strict=True):
                encoder.write(cells, values[start:stop, rows].T)
        return values

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        """(variable, row), in float32."""
        return graph.shared(self.key, lambda: self._in_onnx(graph, x))

    def _in_onnx(self, graph: OnnxGraph, x: str) -> str:
        cells = graph.columns(x, self.columns)
        values = graph("Concat", *(each.to_onnx(graph, cells) for each in self.encoders), axis=1)
        return graph("Transpose", graph.cast(values, np.float32))


def by_columns(x: HostArray, columns: Integers) -> HostArray:
    """Some columns of the rows, dense, and each in one run of memory."""
    if isinstance(x, SparseRows):
        cells: HostArray = x.matrix[:, columns].toarray(order="F")
        return cells
    if x.strides[0] == x.itemsize:
        return x if len(columns) == x.shape[1] else x.T[columns].T
    cells = np.empty((len(x), len(columns)), x.dtype, order="F")
    for rows in spans(len(x), _TRANSPOSED_ROWS):
        cells[rows] = x[rows] if len(columns) == x.shape[1] else x[rows, columns]
    return cells
