"""Rule nodes: the splits of decision trees.

A node is +1 for rows that go left at its split, -1 for those that go right, and 0 for those that
never reach it. A ridge on these shrinks each deep split towards its parent.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from daskelm.features.encoders.variables import Variables
from daskelm.features.nodes.kind import Evaluate, Levels, Tile
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.features.storable import storable
from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, Floats, HostArray, Integers, Mask
from daskelm.linalg.backends.backend import Backend

ROOT = -1


@storable(
    "rules",
    tested=("split",),
    thresholds=("split",),
    parents=("split",),
    on_right=("split",),
    splits=("node",),
)
@dataclass(frozen=True)
class RuleNodes:
    """A row goes left where its variable is at most the threshold."""

    variables: Variables
    tested: Integers  # each split's variable
    thresholds: HostArray  # float32
    parents: Integers  # an earlier split, or ROOT
    on_right: Mask  # of the parent
    splits: Integers  # those that are nodes; the others only lead to them

    label = "rules"
    levels = Levels(-MID_LEVEL, 1.0, exact=True)

    def __len__(self) -> int:
        return len(self.splits)

    @property
    def rounding(self) -> Floats:
        return np.full(len(self), 2.0**-24)  # only their products with the output weights round

    def select(self, which: Mask | Integers | slice) -> Self:
        needed = np.zeros(len(self.parents), np.bool_)
        reached = self.splits[which]
        while len(reached):
            needed[reached] = True
            reached = np.setdiff1d(self.parents[reached], ROOT)
        places = np.append(np.cumsum(needed) - 1, ROOT)
        return replace(
            self,
            tested=self.tested[needed],
            thresholds=self.thresholds[needed],
            parents=places[self.parents[needed]],
            on_right=self.on_right[needed],
            splits=places[self.splits[which]],
        )

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate:
        def evaluate(tile: Tile) -> list[DeviceArray]:
            values = tile.shared(self.variables.key, lambda: self.variables.apply(tile.raw))
            return [backend.put(self._levels(values))]

        return evaluate

    def _levels(self, values: HostArray) -> HostArray:
        """The trees are walked a depth at a time, with eight rows to a byte."""
        plan, n_rows = self._plan, values.shape[1]
        passed = np.concatenate(
            [np.packbits(values[variable] <= limits, axis=1) for variable, limits in plan.tests]
        )
        # Which rows go left at each split, and which right. A last entry holds them all.
        sides = np.full((2, len(self.parents) + 1, passed.shape[1]), 255, np.uint8)
        for splits in plan.depths:
            inside = sides[plan.side[splits], self.parents[splits]]
            sides[0, splits] = left = inside & passed[plan.test[splits]]
            sides[1, splits] = inside ^ left
        levels, right = np.unpackbits(sides[:, self.splits], axis=2, count=n_rows)
        levels -= right
        levels += MID_LEVEL
        return levels  # type: ignore[no-any-return]

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        tested = graph("Gather", self.variables.to_onnx(graph, inputs.raw), self.tested)
        passed = graph("LessOrEqual", tested, self.thresholds[:, None])
        # A row reaches a split if it goes the right way at the parent, and reaches the parent.
        is_root = (self.parents == ROOT)[:, None]
        turn = graph("Xor", graph("Gather", passed, self.parents), self.on_right[:, None])
        inside, ancestors = graph("Or", turn, is_root), self.parents
        while (ancestors != ROOT).any():  # each round doubles the generations that are checked
            above = graph("Or", graph("Gather", inside, ancestors), (ancestors == ROOT)[:, None])
            inside, ancestors = graph("And", inside, above), np.append(ancestors, ROOT)[ancestors]
        signs = graph("Sub", graph("Mul", graph.cast(passed, np.float64), 2.0), 1.0)
        values = graph("Mul", graph.cast(inside, np.float64), signs)
        return graph("Transpose", graph("Gather", values, self.splits))

    @cached_property
    def _plan(self) -> _Plan:
        pairs = np.column_stack([self.tested, self.thresholds])
        distinct, test = np.unique(pairs, axis=0, return_inverse=True)
        variables, starts = np.unique(distinct[:, 0].astype(np.int64), return_index=True)
        limits = np.split(distinct[:, 1:].astype(np.float32), starts[1:])
        depths = [np.flatnonzero(self.parents == ROOT)]
        while len(children := np.flatnonzero(np.isin(self.parents, depths[-1]))):
            depths.append(children)
        tests = list(zip(variables.tolist(), limits, strict=True))
        return _Plan(tests, test.ravel(), self.on_right.astype(np.int64), depths)


@dataclass(frozen=True)
class _Plan:
    tests: list[tuple[int, HostArray]]  # each variable's distinct thresholds, as a column
    test: Integers  # which of them all each split makes
    side: Integers
    depths: list[Integers]  # the splits at each
