"""A hidden layer: an encoding of the columns, and blocks of nodes."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from daskelm.errors import InputError
from daskelm.features.encoding import Encoding
from daskelm.features.evaluator import Evaluator
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask, Precision
from daskelm.linalg.backends.backend import Backend


@dataclass(frozen=True)
class Layer:
    encoding: Encoding
    blocks: tuple[NodeBlock, ...]

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    @property
    def n_features(self) -> int:
        return self.encoding.n_features

    @property
    def ids(self) -> Integers:
        return np.concatenate([block.ids for block in self.blocks])

    @property
    def kinds(self) -> dict[str, int]:
        """How many nodes have each label."""
        return dict(Counter(block.nodes.label for block in self.blocks for _ in block.ids))

    @property
    def bounded(self) -> bool:
        return all(block.nodes.levels for block in self.blocks)

    @property
    def is_exact(self) -> bool:
        """Whether int8 holds every value of every node, so that it loses nothing."""
        return all(block.nodes.levels and block.nodes.levels.exact for block in self.blocks)

    @property
    def has_exact_nodes(self) -> bool:
        """The guard lets these depend on each other."""
        return any(block.nodes.levels and block.nodes.levels.exact for block in self.blocks)

    def has(self, kind: type) -> bool:
        return any(isinstance(block.nodes, kind) for block in self.blocks)

    def spans(self) -> list[tuple[NodeBlock, slice]]:
        """Each block, with the positions of its nodes."""
        stops = accumulate(map(len, self.blocks))
        return [
            (block, slice(stop - len(block), stop))
            for block, stop in zip(self.blocks, stops, strict=True)
        ]

    def select(self, which: Mask) -> Layer:
        kept = [block.select(which[nodes]) for block, nodes in self.spans() if which[nodes].any()]
        return Layer(self.encoding, tuple(kept))

    def evaluator(self, precision: Precision, backend: Backend) -> Evaluator:
        return Evaluator(self.encoding, self.blocks, precision, backend)

    def for_learned_rows(self) -> Layer:
        """The same on the rows that its scaling covers, and perhaps faster."""
        scaling = self.encoding.scaling.for_learned_rows()
        return Layer(replace(self.encoding, scaling=scaling), self.blocks)

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        inputs = OnnxInputs(raw=x, scaled=self.encoding.to_onnx(graph, x))
        return graph("Concat", *(b.nodes.to_onnx(graph, inputs) for b in self.blocks), axis=1)

    def levels(self) -> tuple[Floats, Floats, Mask]:
        """For each node of a bounded layer: int8's level 0, its step, and whether it is exact."""
        if unbounded := [block.nodes.label for block in self.blocks if not block.nodes.levels]:
            raise InputError(f'precision="int8" needs bounded nodes, not {unbounded[0]}.')
        kinds = (block.nodes.levels for block in self.blocks)
        by_block = [(kind.low, kind.step, kind.exact) for kind in kinds if kind]
        low, step, exact = np.repeat(by_block, list(map(len, self.blocks)), axis=0).T
        return low, step, exact > 0

    def decoded(self, h: HostArray) -> Floats:
        """Kept H, as (node, row), in float64."""
        if h.dtype != np.uint8:
            return h.astype(np.float64, copy=False)
        low, step, _ = self.levels()
        values: Floats = low[:, None] + h * step[:, None]
        return values
