"""Choose how many nodes, and which, from the summary alone."""

import numpy as np

from daskelm.linalg.alpha import gcv
from daskelm.linalg.arrays import Floats, Integers
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import factorise, held_out_squares, smallest_alpha
from daskelm.linalg.summary import Summary
from daskelm.linalg.validation import Splits


def validate_sizes(
    training: Summary, held_out: Summary, sizes: Integers, alpha: float, backend: Backend
) -> Floats:
    """Held-out sum of squares, over all targets, of the ridge on each number of leading nodes."""
    factor = factorise(training.hh, alpha, backend)
    if factor is None:
        return np.full(len(sizes), np.inf)
    half = backend.get(backend.solve_triangular(factor, backend.put(training.ht)))
    coef = backend.solve_triangular(factor, backend.put(_leading(half, sizes)), transpose=True)
    by_size = backend.get(coef).reshape(len(half), len(sizes), -1)
    squares: Floats = held_out_squares(by_size, training, held_out).sum(axis=1)
    return squares


def gcv_sizes(splits: Splits, sizes: Integers, alpha: float, backend: Backend) -> Floats:
    """The GCV error of the ridge on each number of leading nodes."""
    summary = splits.total
    factor = factorise(summary.hh, alpha, backend)
    if factor is None:
        return np.full(len(sizes), np.inf)
    inverse = backend.get(backend.invert_triangular(factor))
    half = inverse @ summary.ht
    coef = (inverse.T @ _leading(half, sizes)).reshape(len(half), len(sizes), -1)
    explained = np.cumsum((half**2).sum(axis=1))[sizes - 1] + alpha * (coef**2).sum(axis=(0, 2))
    freedom = sizes - alpha * np.cumsum(np.einsum("ij,ij->i", inverse, inverse))[sizes - 1]
    return gcv(summary.tt.sum() - explained, freedom, summary, splits.evidence)


def _leading(half: Floats, sizes: Integers) -> Floats:
    """Copies of L⁻¹HᵀT cut off at each size: a leading block of L factors the leading nodes."""
    within = np.arange(len(half))[:, None] < sizes
    return (half[:, None, :] * within[:, :, None]).reshape(len(half), -1)


def select_greedily(summary: Summary, count: int, alpha: float) -> Integers:
    """Forward selection: each step takes the node that lowers the ridge objective most.

    This is a Cholesky factorisation pivoted on the gain. `unexplained` is what remains of each
    node's variance, and `covariance` of its covariance with the targets, given the chosen nodes.
    """
    ridge = max(alpha, 1e3 * smallest_alpha(summary))
    unexplained, covariance = np.diag(summary.hh) + ridge, summary.ht.copy()
    factor = np.empty((count, summary.n_nodes))
    chosen = np.empty(count, np.int64)
    for step in range(count):
        gain = np.einsum("nt,nt->n", covariance, covariance) / unexplained
        gain[chosen[:step]] = -1
        node = chosen[step] = gain.argmax()
        pivot = np.sqrt(unexplained[node])
        factor[step] = (summary.hh[node] - factor[:step, node] @ factor[:step]) / pivot
        covariance -= np.outer(factor[step], covariance[node] / pivot)
        unexplained = np.maximum(unexplained - factor[step] ** 2, ridge)
    return chosen
