"""A fitted network's outputs, hβ + c, a tile of rows at a time."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np

from daskelm.features.layer import Layer
from daskelm.features.nodes.kind import Tile
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.nodes.rules import RuleNodes
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import TARGET_RUN, Floats, HostArray, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import Solution
from daskelm.linalg.sparse import SparseRows

# Beyond this many spreads from the mean, float32 projections err more than nodes allow for.
_FLOAT32_REACH = 1e3
# Fewer entries of H than this are no faster in float32.
_SMALL = 2**14
_RULE_ROWS = 4096  # rules take many small steps, which only a tall tile repays


@dataclass(frozen=True)
class Network:
    """The active nodes and their output weights: all that prediction needs."""

    layer: Layer
    coef: Floats  # (node, output)
    intercept: Floats
    float32_is_safe: bool
    backend: Backend

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.layer, self.coef, self.intercept, self.float32_is_safe, self.backend)

    @property
    def n_nodes(self) -> int:
        return len(self.coef)

    def outputs(self, x: HostArray) -> Floats:
        result = np.empty((len(x), len(self.intercept)))
        narrow = self.float32_is_safe and len(x) * len(self.coef) >= _SMALL
        usual = self._float32 if narrow and not isinstance(x, SparseRows) else self._float64
        most = max(self.backend.rows_per_prediction, _RULE_ROWS * self.layer.has(RuleNodes))
        for rows, tile in usual.evaluator.tiles(x, most):
            if tile.dtype == np.float64 or self._is_in_reach(tile):
                result[rows] = usual.outputs(tile)
            else:
                result[rows] = self._float64.outputs(replace(tile, dtype=np.float64))
        result += self.intercept
        return result

    def hidden(self, x: HostArray) -> Floats:
        return self._float64.evaluator.hidden(x).T

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        hidden = self.layer.to_onnx(graph, x)
        return graph("Add", graph("MatMul", hidden, self.coef), self.intercept)

    @cached_property
    def _float32(self) -> _OnDevice:
        return _OnDevice(self, "float32")

    @cached_property
    def _float64(self) -> _OnDevice:
        return _OnDevice(self, "float64")

    @cached_property
    def _can_be_out_of_reach(self) -> bool:
        return self.layer.has(ProjectionNodes) and not self.layer.encoding.scaling.is_bounded

    def _is_in_reach(self, tile: Tile) -> bool:
        if not self._can_be_out_of_reach:
            return True
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = self.backend.xp.min(tile.scaled), self.backend.xp.max(tile.scaled)
        return float(low) > -_FLOAT32_REACH and float(high) < _FLOAT32_REACH


def float32_is_safe(solution: Solution, layer: Layer) -> bool:
    """Whether float32's errors, through the output weights, are under 2% of the residual."""
    rounding = np.concatenate([block.nodes.rounding for block in layer.blocks])
    error = np.einsum("n,nt,nt->t", rounding**2, solution.coef, solution.coef)
    return bool((error <= 0.02**2 * solution.residual).all())


class _OnDevice:
    def __init__(self, network: Network, precision: Precision) -> None:
        self.backend = network.backend
        self.evaluator = network.layer.evaluator(precision, self.backend)
        coef, self.unit = network.coef.T, np.ones(len(network.intercept))
        if precision != "float64" or len(coef) <= TARGET_RUN:  # a field's are too many to copy
            largest = np.maximum(coef.max(axis=1), -coef.min(axis=1))
            self.unit = np.maximum(largest, np.finfo(np.float64).tiny)
            coef = np.divide(
                coef, self.unit[:, None], out=np.empty(coef.shape, self.evaluator.dtype)
            )
        self.coef = self.backend.put(coef, self.evaluator.dtype)

    def outputs(self, tile: Tile) -> Floats:
        panels = self.evaluator.panels(tile)
        total = reduce(iadd, (self.backend.matmul(self.coef[:, nodes], h) for nodes, h in panels))
        outputs: Floats = self.backend.get(total).T * self.unit
        return outputs
