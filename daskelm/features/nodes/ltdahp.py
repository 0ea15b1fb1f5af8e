"""Learning through Deterministic Assignment of Hidden Parameters.

Directions are spread evenly over the sphere, and each has equally spaced thresholds.
"""

from dataclasses import dataclass
from math import gcd

import numpy as np
from scipy.linalg import qr

from daskelm.errors import InputError
from daskelm.features.nodes.kind import Tile
from daskelm.features.nodes.projections import DIMENSIONS, ProjectionNodes
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import DeviceArray, Floats, Integers

LEAST_ALPHA = 1e-6  # neighbouring nodes are so alike that a smaller ridge lets outputs run wild
_GOLDEN = (5**0.5 - 1) / 2


@storable("ltdahp", **DIMENSIONS, box=("side", "feature"))
@dataclass(frozen=True)
class LtdahpNodes(ProjectionNodes):
    """They see the scaled inputs clipped to a box, and mapped onto [-1/2, 1/2]."""

    box: Floats  # the lowest and highest values

    def _terms(self, tile: Tile) -> DeviceArray:
        xp = tile.backend.xp
        middle, width = (tile.backend.put(v, tile.dtype) for v in self._middle_and_width)
        boxed = xp.clip((tile.scaled[:, :-1] - middle) / width, -0.5, 0.5)
        return xp.concat([boxed, tile.scaled[:, -1:]], axis=1)

    def _sum_in_onnx(self, graph: OnnxGraph, x: str) -> str:
        middle, width = self._middle_and_width
        boxed = graph("Clip", graph("Div", graph("Sub", x, middle), width), -0.5, 0.5)
        return super()._sum_in_onnx(graph, boxed)

    @property
    def _middle_and_width(self) -> tuple[Floats, Floats]:
        return self.box.mean(axis=0), self.box[1] - self.box[0]


def weights_and_biases(count: int, n_features: int, n_thresholds: int) -> tuple[Floats, Floats]:
    """Weights and biases of sigmoid nodes, for inputs within [-1/2, 1/2]."""
    n_directions = -(-count // n_thresholds)
    if n_features == 1:  # a line has one direction, so all the nodes are thresholds
        n_directions, n_thresholds = 1, max(count, 2)
    directions = equal_area_points(n_features, n_directions)
    if (rank := np.linalg.matrix_rank(directions)) < n_features:
        raise InputError(
            f'With {count:,} nodes, the directions of init="ltdahp" span only {rank:,} of the '
            f"{n_features:,} features, and the model would be blind to the rest. Use at least "
            f'{2 * n_features * n_thresholds:,} nodes, or init="sobol".'
        )
    # Each round chunks every direction, so that the first nodes alone make a sound model too.
    rounds, places = np.divmod(np.arange(count), n_directions)
    thresholds = (_spread_out(n_thresholds)[(rounds + places) % n_thresholds] + 1) / n_thresholds
    slope = n_thresholds * np.log(n_thresholds**2 - 1)
    weights = directions[_spanning_first(directions)[places]] / np.sqrt(n_features)
    return slope * weights, slope * (0.5 - thresholds)


def equal_area_points(n_features: int, count: int) -> Floats:
    """The centres of Leopardi's recursive zonal partition of the unit sphere into equal areas."""
    if n_features == 1:
        return np.ones((1, 1))
    points = np.zeros((count, n_features))
    # Each entry: its first point, its number of points, their radius, and a circle's rotation.
    spheres = [(0, count, 1.0, 0.0)]
    for axis in range(n_features - 1, 1, -1):
        collars = []
        for first, size, radius, _ in spheres:
            points[first + size - 1, axis], points[first, axis] = -radius, radius
            start, turns = first + 1, 0.0
            sizes, angles = _collars(axis, size)
            for here, following, angle in zip(sizes, [*sizes[1:], 1], angles, strict=False):
                points[start : start + here, axis] = radius * np.cos(angle)
                collars.append((start, here, radius * np.sin(angle), turns))
                start += here
                turns += (here - following + gcd(here, following)) / (2 * here * following)
        spheres = collars
    for first, size, radius, turns in spheres:
        angles = 2 * np.pi * (turns + (np.arange(size) + 0.5 * (size > 1)) / size)
        points[first : first + size, :2] = radius * np.c_[np.cos(angles), np.sin(angles)]
    return points


def _collars(dimension: int, count: int) -> tuple[list[int], Floats]:
    """The number of points in each collar between the poles, and its angle from the north pole."""
    from scipy.special import betainc, betaincinv, gammaln

    if count <= 2:
        return [], np.empty(0)
    half = dimension / 2

    def angle_of(share: float | Floats) -> Floats:
        angle: Floats = 2 * np.arcsin(np.sqrt(betaincinv(half, half, share)))
        return angle

    cap = float(angle_of(1 / count))
    log_area = np.log(2) + (half + 0.5) * np.log(np.pi) - gammaln(half + 0.5)
    width = np.exp((log_area - np.log(count)) / dimension)
    edges = np.linspace(cap, np.pi - cap, 1 + max(1, round((np.pi - 2 * cap) / width)))
    above = np.unique(np.floor(count * betainc(half, half, np.sin(edges / 2) ** 2) + 0.5 + 1e-9))
    borders = angle_of(above / count)
    return np.diff(above).astype(int).tolist(), (borders[:-1] + borders[1:]) / 2


def _spanning_first(directions: Floats) -> Integers:
    order = _spread_out(len(directions))
    # A slight preference for earlier directions keeps rounding from breaking the ties.
    leaning = directions[order].T * np.linspace(1, 0.999, len(order))
    basis = qr(leaning, mode="r", pivoting=True)[1][: directions.shape[1]]
    return np.concatenate([order[basis], np.delete(order, basis)])


def _spread_out(count: int) -> Integers:
    """An order in which every leading run covers 0..count evenly."""
    return np.argsort(np.argsort((0.5 + np.arange(count) * _GOLDEN) % 1))
