"""A hidden layer: a transform of the inputs, and blocks of nodes."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.scaling import Scaling
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask


@dataclass(frozen=True)
class Layer:
    scaling: Scaling
    blocks: tuple[NodeBlock, ...]

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    @property
    def n_features(self) -> int:
        return self.scaling.n_features

    @property
    def ids(self) -> Integers:
        return np.concatenate([block.ids for block in self.blocks])

    @property
    def bounded(self) -> bool:
        return all(ACTIVATIONS[block.activation].bounds for block in self.blocks)

    def spans(self) -> list[tuple[NodeBlock, slice]]:
        """Each block, with the positions of its nodes."""
        stops = accumulate(map(len, self.blocks))
        return [
            (block, slice(stop - len(block), stop))
            for block, stop in zip(self.blocks, stops, strict=True)
        ]

    def select(self, which: Mask) -> "Layer":
        kept = [block.select(which[nodes]) for block, nodes in self.spans() if which[nodes].any()]
        return Layer(self.scaling, tuple(kept))

    def levels(self) -> tuple[Floats, Floats]:
        """For each node, the value of int8's level 0 and the step between levels."""
        by_block = [ACTIVATIONS[block.activation].levels for block in self.blocks]
        low, step = np.repeat(by_block, list(map(len, self.blocks)), axis=0).T
        return low, step

    def decoded(self, h: HostArray) -> Floats:
        """Kept H, as (node, row), in float64."""
        if h.dtype != np.uint8:
            return h.astype(np.float64, copy=False)
        low, step = self.levels()
        values: Floats = low[:, None] + h * step[:, None]
        return values
