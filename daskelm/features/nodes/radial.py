"""Radial nodes. Each centre is a mean of several rows, so that none holds a training row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from daskelm.features.nodes.kind import Tile
from daskelm.features.nodes.projections import DIMENSIONS, ProjectionNodes
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import DeviceArray, Floats, HostArray, Integers, Mask, spans
from daskelm.linalg.threads import map_in_threads

_FEWEST_ROWS = 3
_ROUNDS = 2


@storable("radial", **DIMENSIONS, curvatures=("node", "curved_feature"))
@dataclass(frozen=True)
class RadialNodes(ProjectionNodes):
    """h = exp(-Σ curvature · (x - centre)²), with the square multiplied out."""

    curvatures: Floats  # (node, feature), or (node, 1) if all features share one

    @classmethod
    def around(cls, centres: Floats, curvatures: Floats, init: str) -> Self:
        pulls = curvatures * centres
        return cls(2 * pulls, -np.einsum("nf,nf->n", pulls, centres), "rbf", init, curvatures)

    def select(self, which: Mask | Integers | slice) -> Self:
        return replace(super().select(which), curvatures=self.curvatures[which])

    @property
    def _coefficients(self) -> Floats:
        return np.column_stack([self.weights, self.biases, -self.curvatures])

    def _terms(self, tile: Tile) -> DeviceArray:
        xp, squares = tile.backend.xp, tile.scaled[:, :-1] ** 2
        if self.curvatures.shape[1] == 1:
            squares = xp.sum(squares, axis=1, keepdims=True)
        return xp.concat([tile.scaled, squares], axis=1)

    def _sum_in_onnx(self, graph: OnnxGraph, x: str) -> str:
        squares = graph("Mul", x, x)
        if self.curvatures.shape[1] == 1:
            squares = graph("ReduceSum", squares, np.array([1]))
        linear = super()._sum_in_onnx(graph, x)
        return graph("Sub", linear, graph("MatMul", squares, self.curvatures.T))

    @property
    def _steepness(self) -> Floats:
        total: Floats = super()._steepness + self.curvatures.mean(axis=1) * self.weights.shape[1]
        return total


def sample_size(count: int) -> int:
    return max(4096, 8 * count)


def find_centres(sample: HostArray, count: int, random: np.random.Generator) -> Floats:
    """A few rounds of k-means, started at random rows."""
    centres = sample[np.resize(random.permutation(len(sample)), count)].astype(np.float64)
    sizes = np.zeros(count)
    for _ in range(_ROUNDS if len(sample) >= 2 * count else 0):
        owners = nearest(sample, centres, 1)[:, 0]
        members = csr_array(
            (np.ones(len(sample), np.float32), (owners, np.arange(len(sample)))),
            (count, len(sample)),
        )
        sizes = members.sum(axis=1)
        centres[sizes > 0] = (members @ sample)[sizes > 0] / sizes[sizes > 0, None]
    if (lonely := sizes < _FEWEST_ROWS).any():
        centres[lonely] = local_means(sample, centres[lonely], random)
    return centres


def local_means(
    sample: HostArray,
    points: HostArray,
    random: np.random.Generator,
    curvatures: Floats | None = None,
) -> Floats:
    """For each point, a mean with random weights of the rows that are nearest to it."""
    neighbours = np.sort(nearest(points, sample, min(_FEWEST_ROWS, len(sample)), curvatures))
    shares = random.uniform(1, 2, neighbours.shape)
    shares /= shares.sum(axis=1, keepdims=True)
    means: Floats = np.einsum("pn,pnf->pf", shares, sample[neighbours])
    return means


def nearest(
    points: HostArray, among: HostArray, count: int, curvatures: Floats | None = None
) -> Integers:
    """(point, count) positions in `among`. `curvatures` weighs the features, for each point."""
    origin = among.mean(axis=0)
    others = (among - origin).astype(np.float32)
    squares = others**2
    squares = squares.sum(axis=1, keepdims=True) if curvatures is None else squares
    columns = np.hstack([others, squares])

    def search(some: slice) -> Integers:
        weights = np.ones((some.stop - some.start, 1)) if curvatures is None else curvatures[some]
        terms = np.hstack([-2 * weights * (points[some] - origin), weights], dtype=np.float32)
        distances = terms @ columns.T
        found = np.empty((len(terms), count), np.int64)
        for place in range(count):
            found[:, place] = distances.argmin(axis=1)
            distances[np.arange(len(terms)), found[:, place]] = np.inf
        return found

    return np.concatenate(map_in_threads(search, spans(len(points), max(64, 2**22 // len(among)))))
