"""The classic ELM's nodes: an activation of a random projection of the scaled inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.kind import Evaluate, Levels, Tile
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.features.storable import storable
from daskelm.linalg.arrays import DeviceArray, Floats, HostArray, Integers, Mask, spans
from daskelm.linalg.backends.backend import Backend

DIMENSIONS = {"weights": ("node", "feature"), "biases": ("node",)}
_FLOAT32_ERROR = 1e-6  # of one activation of ordinary steepness


@storable("projections", **DIMENSIONS)
@dataclass(frozen=True)
class ProjectionNodes:
    """h = activation(weights · x + bias)."""

    weights: Floats
    biases: Floats
    activation: str
    init: str  # how they were drawn

    def __len__(self) -> int:
        return len(self.biases)

    @property
    def label(self) -> str:
        return f"{self.init} {self.activation}"

    @property
    def levels(self) -> Levels | None:
        return ACTIVATIONS[self.activation].levels

    @cached_property
    def rounding(self) -> Floats:
        return _FLOAT32_ERROR * np.maximum(1, self._steepness / 4)

    def select(self, which: Mask | Integers | slice) -> Self:
        return replace(self, weights=self.weights[which], biases=self.biases[which])

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate:
        activate = ACTIVATIONS[self.activation].apply
        runs, coefficients = spans(len(self), backend.nodes_per_projection), self._coefficients
        panels = [backend.put(coefficients[nodes], dtype) for nodes in runs]
        unscaled: list[tuple[HostArray, HostArray]] = []  # made for the first sparse tile

        def evaluate(tile: Tile) -> Iterator[DeviceArray]:
            if type(self) is not ProjectionNodes or tile.sparse is None:
                terms = self._terms(tile)
                return (activate(backend, backend.product(panel, terms)) for panel in panels)
            unscaled[:] = unscaled or [self.select(nodes)._unscaled(tile) for nodes in runs]
            rows = tile.sparse.matrix.astype(dtype, copy=False)
            return (activate(backend, backend.put((rows @ w + b).T.copy())) for w, b in unscaled)

        return evaluate

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        return ACTIVATIONS[self.activation].to_onnx(graph, self._sum_in_onnx(graph, inputs.scaled))

    @property
    def _coefficients(self) -> Floats:
        """(node, term), for the columns of `_terms`."""
        return np.column_stack([self.weights, self.biases])

    def _terms(self, tile: Tile) -> DeviceArray:
        return tile.scaled

    def _sum_in_onnx(self, graph: OnnxGraph, x: str) -> str:
        return graph("Add", graph("MatMul", x, self.weights.T), self.biases)

    @property
    def _steepness(self) -> Floats:
        """About the size of the terms in each node's sum, to which its rounding is proportional."""
        total: Floats = np.abs(self.biases) + np.linalg.norm(self.weights, axis=1)
        return total

    def _unscaled(self, tile: Tile) -> tuple[HostArray, HostArray]:
        """(feature, node) weights and biases that take in the scaling."""
        weights = self.weights / tile.encoding.scaling.scale
        biases = self.biases - weights @ tile.encoding.scaling.mean
        return weights.T.astype(tile.dtype, order="C"), biases.astype(tile.dtype)
