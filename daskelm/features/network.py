"""A fitted network's outputs, hβ + c, a tile of rows at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskelm.features.evaluator import Evaluator
from daskelm.features.layer import Layer
from daskelm.linalg.arrays import DeviceArray, Floats, HostArray, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import Solution
from daskelm.linalg.sparse import SparseRows

# A generous figure for the error of one float32 activation of ordinary steepness.
_FLOAT32_ERROR = 1e-6
# Beyond this many spreads from the mean, float32 projections lose more than that.
_FLOAT32_REACH = 1e3
# Fewer entries of H than this are no faster in float32.
_SMALL = 2**14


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
        narrow &= not isinstance(x, SparseRows)
        evaluator = (self._float32 if narrow else self._float64).evaluator
        for rows in evaluator.tiles(x, self.backend.rows_per_prediction):
            tile = self._float32.outputs(x[rows]) if narrow else None
            result[rows] = self._float64.outputs(x[rows]) if tile is None else tile
        result += self.intercept
        return result

    def hidden(self, x: HostArray) -> Floats:
        return self._float64.evaluator.hidden(x).T

    @cached_property
    def _float32(self) -> "_OnDevice":
        return _OnDevice(self, "float32")

    @cached_property
    def _float64(self) -> "_OnDevice":
        return _OnDevice(self, "float64")


def float32_is_safe(solution: Solution, layer: Layer) -> bool:
    """Whether float32's errors, through the output weights, are under 2% of the residual."""
    steepness = np.concatenate([block.steepness for block in layer.blocks])
    error = (_FLOAT32_ERROR * np.maximum(1, steepness / 4)) ** 2 @ solution.coef**2
    return bool((error <= 0.02**2 * solution.residual).all())


class _OnDevice:
    def __init__(self, network: Network, precision: Precision) -> None:
        self.backend = network.backend
        self.evaluator = Evaluator(network.layer, precision, self.backend)
        self.reach = _FLOAT32_REACH if precision == "float32" else None
        self.unit = np.maximum(np.abs(network.coef).max(axis=0), np.finfo(np.float64).tiny)
        self.coef = self.backend.put((network.coef / self.unit).T.copy(), self.evaluator.dtype)

    def outputs(self, x: HostArray) -> Floats | None:
        """hβ, or None if these rows are out of this arithmetic's reach."""
        xp = self.backend.xp
        if self.reach is None:
            return self._apply(self.evaluator.scaled(x))
        with np.errstate(over="ignore", invalid="ignore"):
            inputs = self.evaluator.scaled(x)
        in_reach = -self.reach < float(xp.min(inputs)) and float(xp.max(inputs)) < self.reach
        return self._apply(inputs) if in_reach else None

    def _apply(self, inputs: DeviceArray) -> Floats:
        panels = self.evaluator.panels(inputs)
        total = sum(self.backend.matmul(self.coef[:, nodes], h) for nodes, h in panels)
        outputs: Floats = self.backend.get(total).T * self.unit
        return outputs
