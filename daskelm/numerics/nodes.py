"""Hidden nodes, in the immutable blocks by which they are added and stored."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.numerics.arrays import Floats, Integers, Mask, spans

MAX_BLOCK_NODES = 1024
_PAGE_NODES = 128  # nodes drawn from one random stream; changing it changes every seeded model
_MAX_BIAS = 2.0  # larger biases give near-constant nodes, which low precision cannot resolve


@dataclass(frozen=True)
class NodeBlock:
    """Nodes h = activation(weights · scaled x + bias), with ascending ids."""

    ids: Integers
    weights: Floats  # (node, feature)
    biases: Floats
    activation: str
    init: str

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def key(self) -> str:
        """Identifies the block within a model, since ids are never reused."""
        return f"{self.ids[0]}-{self.ids[-1]}-{len(self)}"

    def select(self, which: Mask) -> "NodeBlock":
        return replace(
            self, ids=self.ids[which], weights=self.weights[which], biases=self.biases[which]
        )


def draw_blocks(
    seed: int, first_id: int, count: int, n_features: int, activation: str
) -> tuple[NodeBlock, ...]:
    """Random nodes. Node i depends on the seed and i alone."""
    first_page, skipped = divmod(first_id, _PAGE_NODES)
    pages = range(first_page, -(-(first_id + count) // _PAGE_NODES))
    shape = (_PAGE_NODES, n_features + 1)
    draws = np.concatenate(
        [np.random.default_rng([seed, page]).standard_normal(shape) for page in pages]
    )[skipped : skipped + count]
    ids = np.arange(first_id, first_id + count)
    weights, biases = draws[:, 1:] / np.sqrt(n_features), np.fmod(draws[:, 0], _MAX_BIAS)
    return tuple(
        NodeBlock(ids[nodes], weights[nodes], biases[nodes], activation, "random")
        for nodes in spans(count, MAX_BLOCK_NODES)
    )
