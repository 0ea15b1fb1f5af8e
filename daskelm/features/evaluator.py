"""Evaluate blocks of nodes on rows.

Tiles of H are node-major, (node, row), so that a run of nodes is contiguous.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from daskelm.features.encoding import Encoding
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.nodes.kind import Levels, Tile
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.reservoirs.steps import Steps, StepTile
from daskelm.linalg.arrays import DeviceArray, HostArray, Precision, hidden_dtype, spans
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.sparse import SparseRows

_TILE_VALUES = 2**22
_CACHED_VALUES = 2**18  # levels become floats a few nodes at a time


class Evaluator:
    """A layer's weights on a device, ready to evaluate tiles in one arithmetic."""

    def __init__(
        self,
        encoding: Encoding,
        blocks: Sequence[NodeBlock],
        precision: Precision,
        backend: Backend,
    ) -> None:
        self.backend, self.precision, self.n_nodes = backend, precision, sum(map(len, blocks))
        self.dtype = np.float64 if precision == "float64" else np.float32
        self._encoding = encoding
        self._kinds = [(b.nodes, b.nodes.evaluator(self.dtype, backend)) for b in blocks]
        self._takes_sparse = all(type(block.nodes) is ProjectionNodes for block in blocks)

    def tiles(self, x: HostArray, most: int) -> Iterator[tuple[slice, Tile]]:
        """Runs of at most `most` rows, and fewer where the features are many."""
        fitting = max(1, min(most, _TILE_VALUES // (self._encoding.n_features + 1)))
        for rows in spans(len(x), most if isinstance(x, SparseRows) else fitting):
            tile = self._tile(x[rows])
            if len(tile.raw) <= fitting or (self._takes_sparse and tile.sparse is not None):
                yield rows, tile
            else:
                yield from ((s, self._tile(x[s])) for s in spans(rows.stop, fitting, rows.start))

    def panels(self, tile: Tile, first: int = 0) -> Iterator[tuple[slice, DeviceArray]]:
        """H from the block that starts at node `first` on, a few nodes at a time."""
        start = 0
        for nodes, evaluate in self._kinds:
            if start < first:
                start += len(nodes)
                continue
            for h in evaluate(tile):
                is_widened = h.dtype == self.backend.xp.uint8 and self.precision != "int8"
                most = max(32, _CACHED_VALUES // h.shape[1]) if is_widened else h.shape[0]
                for some in spans(h.shape[0], most):
                    values = self._in_arithmetic(h[some, :], nodes.levels)
                    yield slice(start + some.start, start + some.stop), values
                start += h.shape[0]

    def fill(self, h: DeviceArray, x: HostArray, first: int = 0) -> None:
        """Write H from node `first` on into an array on the device."""
        for rows, tile in self.tiles(x, len(x)):
            for nodes, panel in self.panels(tile, first):
                h[nodes, rows] = panel

    def hidden(self, x: HostArray) -> HostArray:
        """H on the host, as (node, row); in int8, as levels."""
        h = np.empty((self.n_nodes, len(x)), hidden_dtype(self.precision))
        for rows, tile in self.tiles(x, self.backend.rows_per_prediction):
            for nodes, panel in self.panels(tile):
                h[nodes, rows] = self.backend.get(panel)
        return h

    def _tile(self, x: HostArray) -> Tile:
        if isinstance(x, Steps):
            forms = x.rows, self._encoding, self.dtype, self.backend
            return StepTile(*forms, steps=x, n_nodes=self.n_nodes)
        return Tile(x, self._encoding, self.dtype, self.backend)

    def _in_arithmetic(self, h: DeviceArray, levels: Levels | None) -> DeviceArray:
        xp = self.backend.xp
        if levels is None or (h.dtype == xp.uint8) == (self.precision == "int8"):
            return h
        if self.precision == "int8":
            return self.backend.round_to_levels(h, levels.low, levels.step)
        values = xp.astype(h, xp.float64 if self.precision == "float64" else xp.float32)
        if levels.low:
            values += round(levels.low / levels.step)
        if levels.step != 1:
            values /= 1 / levels.step
        return values
