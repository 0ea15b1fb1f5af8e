"""Evaluate a hidden layer on a tile of rows.

Tiles of H are node-major, (node, row), so that a run of nodes is contiguous.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from daskelm.features.layer import Layer
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.linalg.arrays import DeviceArray, HostArray, Precision, spans
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.sparse import SparseRows, dense

_TILE_VALUES = 2**22
_SPARSE_SHARE = 0.03  # of the entries; above it, dense tiles are faster


class Evaluator:
    """A layer's weights on a device, ready to evaluate tiles in one arithmetic."""

    def __init__(self, layer: Layer, precision: Precision, backend: Backend) -> None:
        self.backend = backend
        self.precision = precision
        self.n_nodes = len(layer)
        self._layer = layer
        self.dtype = np.float64 if precision == "float64" else np.float32
        # A last input that is always 1 carries the biases.
        mean, inverse = np.append(layer.scaling.mean, 0), np.append(1 / layer.scaling.scale, 1)
        self._scalings: dict[type, Any] = {np.float64: (backend.put(mean), backend.put(inverse))}
        if self.dtype == np.float32 and layer.scaling.suits_float32:
            self._scalings[np.float32] = tuple(backend.put(v, np.float32) for v in (mean, inverse))
        self._runs = list(self._cut_runs(layer))

    def _cut_runs(self, layer: Layer) -> Iterator["_Run"]:
        first = 0
        for _, alike in groupby(layer.blocks, key=_form):
            blocks = list(alike)
            weights = np.concatenate([block.coefficients for block in blocks])
            panels = [
                (slice(first + s.start, first + s.stop), self.backend.put(weights[s], self.dtype))
                for s in spans(len(weights), self.backend.nodes_per_projection)
            ]
            yield _Run(blocks[0], panels)
            first += len(weights)

    def tiles(self, x: HostArray, most: int) -> list[slice]:
        """Runs of at most `most` rows, and fewer where the features are many."""
        fitting = most if self._stays_sparse(x) else _TILE_VALUES // (self._layer.n_features + 1)
        return spans(len(x), max(1, min(most, fitting)))

    def _stays_sparse(self, x: HostArray) -> bool:
        if not isinstance(x, SparseRows) or x.matrix.nnz > _SPARSE_SHARE * len(x) * x.shape[1]:
            return False
        is_plain = all(
            block.box is None and block.curvatures is None for block in self._layer.blocks
        )
        return is_plain and self._layer.scaling.encoding is None and self._folded is not None

    @cached_property
    def _folded(self) -> dict[int, tuple[HostArray, HostArray]] | None:
        """Each panel's (feature, node) weights and biases for unscaled rows, unless they cancel."""
        mean, inverse = self._layer.scaling.mean, 1 / self._layer.scaling.scale
        if not self._layer.scaling.suits_float32:
            return None
        folded = {}
        for nodes, panel in (pair for run in self._runs for pair in run.panels):
            coefficients = self.backend.get(panel)
            weights = coefficients[:, :-1] * inverse
            biases = (coefficients[:, -1] - weights @ mean).astype(self.dtype)
            folded[nodes.stop] = weights.T.astype(self.dtype, order="C"), biases
        return folded

    def _project(self, nodes: slice, weights: DeviceArray, columns: DeviceArray) -> DeviceArray:
        """For the last nodes of a panel."""
        count = nodes.stop - nodes.start
        if not isinstance(columns, SparseRows):
            return self.backend.product(weights[weights.shape[0] - count :, :], columns)
        assert self._folded is not None
        folded, biases = self._folded[nodes.stop]
        z = columns.matrix.astype(self.dtype, copy=False) @ folded + biases
        return self.backend.put(z.T[-count:].copy())

    def scaled(self, x: HostArray) -> DeviceArray:
        """The features, with a last column of ones. Very sparse rows are left as they are."""
        xp, scaling = self.backend.xp, self._layer.scaling
        if self._stays_sparse(x):
            return x
        if scaling.encoding and not scaling.encoding.only_fills:
            features = scaling.apply(x, self.dtype, spare=1)
            features[:, -1] = 1
            return self.backend.put(features)
        x = scaling.encoding.filled(dense(x)) if scaling.encoding else dense(x)
        narrow = np.float32 in self._scalings and np.can_cast(x.dtype, np.float32)
        mean, inverse = self._scalings[np.float32 if narrow else np.float64]
        inputs = xp.empty((len(x), x.shape[1] + 1), dtype=mean.dtype)
        inputs[:, :-1] = xp.astype(self.backend.put(x), mean.dtype, copy=False)
        inputs[:, -1] = 1.0
        inputs -= mean
        inputs *= inverse
        return xp.astype(inputs, self._runs[0].panels[0][1].dtype, copy=False)

    def panels(self, inputs: DeviceArray, first: int = 0) -> Iterator[tuple[slice, DeviceArray]]:
        """H from node `first` on, a few nodes at a time; in int8, as levels."""
        for run in self._runs:
            wanted = [(nodes, weights) for nodes, weights in run.panels if nodes.stop > first]
            activation = ACTIVATIONS[run.sample.activation]
            columns = self._columns(run.sample, inputs) if wanted else None
            for nodes, weights in wanted:
                start = max(first, nodes.start)
                z = self._project(slice(start, nodes.stop), weights, columns)
                h = activation.apply(self.backend, z)
                if self.precision == "int8":
                    h = self.backend.round_to_levels(h, *activation.levels)
                yield slice(start, nodes.stop), h

    def _columns(self, block: NodeBlock, inputs: DeviceArray) -> DeviceArray:
        """What the block's coefficients multiply."""
        xp = self.backend.xp
        if block.box is not None:
            middle, width = (self.backend.put(v, self.dtype) for v in block.box_middle_and_width)
            boxed = xp.clip((inputs[:, :-1] - middle) / width, -0.5, 0.5)
            return xp.concat([boxed, inputs[:, -1:]], axis=1)
        if block.curvatures is None:
            return inputs
        squares = inputs[:, :-1] ** 2
        if block.curvatures.shape[1] == 1:
            squares = xp.sum(squares, axis=1, keepdims=True)
        return xp.concat([inputs, squares], axis=1)

    def hidden(self, x: HostArray) -> HostArray:
        """H on the host, as (node, row)."""
        h = np.empty((self.n_nodes, len(x)), hidden_dtype(self.precision))
        for rows in self.tiles(x, self.backend.rows_per_prediction):
            for nodes, panel in self.panels(self.scaled(x[rows])):
                h[nodes, rows] = self.backend.get(panel)
        return h


@dataclass(frozen=True)
class _Run:
    """Neighbouring blocks of one form."""

    sample: NodeBlock
    panels: list[tuple[slice, DeviceArray]]


def _form(block: NodeBlock) -> tuple[object, ...]:
    box = None if block.box is None else block.box.tobytes()
    return block.activation, box, np.shape(block.curvatures)[1:]  # type: ignore[arg-type]


def hidden_dtype(precision: Precision) -> np.dtype[np.generic]:
    """The type in which an arithmetic holds H."""
    return np.dtype("uint8" if precision == "int8" else precision)
