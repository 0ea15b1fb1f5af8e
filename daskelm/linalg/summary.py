"""The summary: all that ridge regression needs from a set of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self, TypeAlias

import numpy as np

from daskelm.linalg.arrays import Floats, Integers, Mask, spans


@dataclass(frozen=True)
class Summary:
    """Weighted means and centred cross-products of H and the targets T, in float64.

    `hh` is all of HᵀH or, while nodes are being added, only its last columns. Where HᵀH is
    kept in tiles, it is one column that holds the diagonal.
    """

    count: int  # rows of positive weight
    weight: float  # Σw
    weight_squares: float  # Σw²
    h_mean: Floats  # (node,)
    t_mean: Floats  # (target,)
    hh: Floats  # (node, node)
    ht: Floats  # (node, target)
    tt: Floats  # (target, target)
    noise: Floats  # (node,): Σw times the variance that low precision has added

    @classmethod
    def empty(cls, n_nodes: int, n_targets: int, n_new: int | None = None) -> Self:
        width = n_nodes if n_new is None else n_new
        shapes = [
            (n_nodes,),
            (n_targets,),
            (n_nodes, width),
            (n_nodes, n_targets),
            (n_targets,) * 2,
        ]
        h_mean, t_mean, hh, ht, tt = map(np.zeros, shapes)
        return cls(0, 0.0, 0.0, h_mean, t_mean, hh, ht, tt, np.zeros(n_nodes))

    @property
    def n_nodes(self) -> int:
        return len(self.h_mean)

    @property
    def n_targets(self) -> int:
        return len(self.t_mean)

    @property
    def trace(self) -> float:
        return float(self.hh.sum() if self.hh.shape[1] == 1 else self.hh.trace())

    @property
    def t_spread(self) -> Floats:
        """Forgetting can leave a constant target's sum of squares a little below 0."""
        return np.sqrt(np.maximum(np.diag(self.tt), 0) / self.weight)

    @property
    def effective_count(self) -> float:
        """How many equally weighted rows would be as informative."""
        return self.weight**2 / self.weight_squares if self.weight_squares > 0 else 0.0

    def __add__(self, other: "Summary") -> "Summary":
        return self.combine(other, 1) if self.count else other

    def __sub__(self, other: "Summary") -> "Summary":
        """Take rows away. Rounding errors stay behind, so the noise does not shrink."""
        if other.count == self.count:
            return Summary.empty(self.n_nodes, self.n_targets)
        return replace(self.combine(other, -1), noise=self.noise + other.noise)

    def combine(self, other: "Summary", sign: int) -> "Summary":
        # Chan, Golub and LeVeque's update; a negative weight undoes it.
        if not other.count:
            return self
        weight = self.weight + sign * other.weight
        share = sign * other.weight / weight
        h_gap, t_gap = other.h_mean - self.h_mean, other.t_mean - self.t_mean
        merge = np.add if sign > 0 else np.subtract
        hh, ht, tt = merge(self.hh, other.hh), merge(self.ht, other.ht), merge(self.tt, other.tt)
        pull = self.weight * share
        add_outer(hh, pull * h_gap, h_gap[-hh.shape[1] :])
        add_outer(ht, pull * h_gap, t_gap)
        add_outer(tt, pull * t_gap, t_gap)
        return Summary(
            self.count + sign * other.count,
            weight,
            self.weight_squares + sign * other.weight_squares,
            self.h_mean + share * h_gap,
            self.t_mean + share * t_gap,
            hh,
            ht,
            tt,
            self.noise + sign * other.noise,
        )

    def select(self, which: Mask | Integers) -> "Summary":
        """The summary of some of the nodes, in the order given."""
        places = np.arange(self.n_nodes)[which]
        if np.array_equal(places, np.arange(self.n_nodes)):
            return self
        return replace(
            self,
            h_mean=self.h_mean[places],
            hh=self.hh[places].take(places, axis=1),
            ht=self.ht[places],
            noise=self.noise[places],
        )

    def extended(self, new: "Summary") -> "Summary":
        """Append the nodes of `new`, which summarises the same rows."""
        n_old = self.n_nodes
        return replace(
            self,
            h_mean=np.concatenate([self.h_mean, new.h_mean[n_old:]]),
            hh=np.block([[self.hh, new.hh[:n_old]], [new.hh.T]]),
            ht=np.concatenate([self.ht, new.ht[n_old:]]),
            noise=np.concatenate([self.noise, new.noise[n_old:]]),
        )

    def with_targets(self, positions: Integers, n_targets: int) -> "Summary":
        """Move the targets to `positions` among `n_targets`; the others are zero on every row."""
        t_mean, ht = np.zeros(n_targets), np.zeros((self.n_nodes, n_targets))
        tt = np.zeros((n_targets, n_targets))
        t_mean[positions], ht[:, positions] = self.t_mean, self.ht
        tt[np.ix_(positions, positions)] = self.tt
        return replace(self, t_mean=t_mean, ht=ht, tt=tt)


Folds: TypeAlias = tuple[Summary, ...]


def pooled(folds: Iterable[Summary]) -> Summary:
    return reduce(add, folds)


def merge_folds(first: Folds, second: Folds) -> Folds:
    return tuple(a + b for a, b in zip(first, second, strict=True))


def add_outer(matrix: Floats, left: Floats, right: Floats) -> None:
    """matrix += left rightᵀ, without a temporary of the matrix's size."""
    for rows in spans(len(left), max(1, 2**15 // len(right))):
        matrix[rows] += left[rows, None] * right
