"""Centres for radial nodes. Each is a mean of several rows, so that none holds a training row."""

import numpy as np
from scipy.sparse import csr_array

from daskelm.linalg.arrays import Floats, HostArray, Integers, spans
from daskelm.linalg.threads import map_in_threads

_FEWEST_ROWS = 3
_ROUNDS = 2


def sample_size(count: int) -> int:
    return max(4096, 8 * count)


def find(sample: HostArray, count: int, random: np.random.Generator) -> Floats:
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
