"""Hidden nodes, in the immutable blocks by which they are added and stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from zlib import crc32

import numpy as np

from daskelm.linalg.arrays import Floats, Integers, Mask, spans

MAX_BLOCK_NODES = 1024


@dataclass(frozen=True)
class NodeBlock:
    """Nodes h = activation(weights · x + bias - curvatures · x²) of the scaled inputs x.

    With a `box`, x is first clipped to it, and mapped onto [-1/2, 1/2].
    """

    ids: Integers  # ascending
    weights: Floats  # (node, feature)
    biases: Floats
    activation: str
    init: str
    curvatures: Floats | None = None  # (node, feature), or (node, 1) if all features share one
    box: Floats | None = None  # (2, feature): the lowest and highest values

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def key(self) -> str:
        """Identifies the block within a model. The checksum tells a block that was drawn again."""
        checksum = crc32(self.biases.tobytes() + (b"" if self.box is None else self.box.tobytes()))
        return f"{self.ids[0]}-{self.ids[-1]}-{len(self)}-{checksum:08x}"

    @property
    def coefficients(self) -> Floats:
        """For the columns x, 1 and, if there are curvatures, x²."""
        squares = [] if self.curvatures is None else [-self.curvatures]
        return np.column_stack([self.weights, self.biases, *squares])

    @property
    def box_middle_and_width(self) -> tuple[Floats, Floats]:
        assert self.box is not None
        return self.box.mean(axis=0), self.box[1] - self.box[0]

    @cached_property
    def steepness(self) -> Floats:
        """About the size of the terms in each node's sum, to which its rounding is proportional."""
        total: Floats = np.abs(self.biases) + np.linalg.norm(self.weights, axis=1)
        if self.curvatures is not None:
            total += self.curvatures.mean(axis=1) * self.weights.shape[1]
        return total

    def select(self, which: Mask | slice | Integers) -> "NodeBlock":
        return replace(
            self,
            ids=self.ids[which],
            weights=self.weights[which],
            biases=self.biases[which],
            curvatures=None if self.curvatures is None else self.curvatures[which],
        )

    def numbered(self, first_id: int) -> tuple["NodeBlock", ...]:
        """These nodes with consecutive ids, in blocks of a size that the store takes."""
        whole = replace(self, ids=np.arange(first_id, first_id + len(self)))
        return tuple(whole.select(nodes) for nodes in spans(len(self), MAX_BLOCK_NODES))


def ridge_nodes(weights: Floats, biases: Floats, activation: str, init: str) -> NodeBlock:
    return NodeBlock(np.arange(len(biases)), weights, biases, activation, init)


def radial_nodes(centres: Floats, curvatures: Floats, init: str) -> NodeBlock:
    """exp(-Σ curvature · (x - centre)²), with the square multiplied out."""
    pulls = curvatures * centres
    biases = -np.einsum("nf,nf->n", pulls, centres)
    return NodeBlock(np.arange(len(centres)), 2 * pulls, biases, "rbf", init, curvatures)
