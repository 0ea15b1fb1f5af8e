"""Nodes with their ids, in the immutable blocks by which they are added and stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from daskelm.features.nodes.kind import Nodes
from daskelm.features.storable import INLINE, fingerprint, storable
from daskelm.linalg.arrays import Integers, Mask, spans

MAX_BLOCK_NODES = 1024


@storable("block", ids=("node",), nodes=INLINE)
@dataclass(frozen=True)
class NodeBlock:
    ids: Integers  # ascending
    nodes: Nodes

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def key(self) -> str:
        """Changes with anything about the block."""
        return f"{self.ids[0]}-{fingerprint(self)[:12]}"

    def select(self, which: Mask) -> NodeBlock:
        return self if which.all() else NodeBlock(self.ids[which], self.nodes.select(which))


def numbered(first_id: int, *kinds: Nodes) -> tuple[NodeBlock, ...]:
    """Nodes with consecutive ids, in blocks of a size that the store takes."""
    blocks: list[NodeBlock] = []
    for nodes in kinds:
        ids = np.arange(first_id, first_id + len(nodes))
        blocks += (NodeBlock(ids[s], nodes.select(s)) for s in spans(len(ids), MAX_BLOCK_NODES))
        first_id += len(nodes)
    return tuple(blocks)
