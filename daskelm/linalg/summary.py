"""The summary: all that ridge regression needs from a set of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np

from daskelm.linalg.arrays import Floats, Integers, Mask, spans


@dataclass(frozen=True)
class Totals:
    """Weighted means and centred products of H and the targets T, in float64, but for HᵀH."""

    count: int  # rows of positive weight
    weight: float  # Σw
    weight_squares: float  # Σw²
    t_count: Integers  # (target,): the rows on which it is not 0
    t_mean: Floats  # (target,)
    tt: Floats  # (target,): the diagonal of TᵀT
    h_mean: Floats  # (node,)
    ht: Floats  # (node, target)
    noise: Floats  # (node,): Σw times the variance that low precision has added

    @property
    def n_nodes(self) -> int:
        return len(self.h_mean)

    @property
    def n_targets(self) -> int:
        return len(self.t_mean)

    @property
    def t_spread(self) -> Floats:
        """Forgetting can leave a constant target's sum of squares a little below 0."""
        return np.sqrt(np.maximum(self.tt, 0) / self.weight)

    @property
    def effective_count(self) -> float:
        """How many equally weighted rows would be as informative."""
        return self.weight**2 / self.weight_squares if self.weight_squares > 0 else 0.0

    def totals(self, nodes: Mask | Integers | slice = slice(None)) -> dict[str, Any]:
        """This class's fields, for some of the nodes."""
        values = {field.name: getattr(self, field.name) for field in fields(Totals)}
        return values | {name: values[name][nodes] for name in BY_NODE}


BY_NODE = "h_mean", "ht", "noise"


@dataclass(frozen=True)
class Diagonal(Totals):
    """For an HᵀH that is too large to hold."""

    diagonal: Floats

    @property
    def trace(self) -> float:
        return float(self.diagonal.sum())


@dataclass(frozen=True)
class Border(Totals):
    """What a pass finds: the products of all the nodes with the last few, which are new."""

    hh: Floats  # (node, new node)

    @classmethod
    def empty(cls, n_nodes: int, n_targets: int, first_new: int = 0) -> Self:
        return cls(
            count=0,
            weight=0.0,
            weight_squares=0.0,
            t_count=np.zeros(n_targets, np.int64),
            t_mean=np.zeros(n_targets),
            tt=np.zeros(n_targets),
            h_mean=np.zeros(n_nodes),
            ht=np.zeros((n_nodes, n_targets)),
            noise=np.zeros(n_nodes),
            hh=np.zeros((n_nodes, n_nodes - first_new)),
        )

    def __add__(self, other: Self) -> Self:
        return self.combine(other, 1) if self.count else other

    def combine(self, other: Self, sign: int, *, in_place: bool = False) -> Self:
        """`in_place` reuses this one's matrices for the result, and so spoils it."""
        # Chan, Golub and LeVeque's update; a negative weight undoes it.
        if not other.count:
            return self
        weight = self.weight + sign * other.weight
        share = sign * other.weight / weight
        h_gap, t_gap = other.h_mean - self.h_mean, other.t_mean - self.t_mean
        merge, pull = np.add if sign > 0 else np.subtract, self.weight * share
        hh = merge(self.hh, other.hh, out=self.hh if in_place else None)
        ht = merge(self.ht, other.ht, out=self.ht if in_place else None)
        add_outer(hh, pull * h_gap, h_gap[-hh.shape[1] :])
        add_outer(ht, pull * h_gap, t_gap)
        return type(self)(
            count=self.count + sign * other.count,
            weight=weight,
            weight_squares=self.weight_squares + sign * other.weight_squares,
            t_count=self.t_count + sign * other.t_count,
            t_mean=self.t_mean + share * t_gap,
            tt=merge(self.tt, other.tt) + pull * t_gap**2,
            h_mean=self.h_mean + share * h_gap,
            ht=ht,
            noise=self.noise + sign * other.noise,
            hh=hh,
        )


@dataclass(frozen=True)
class Summary(Border):
    """Every node is new to it, so `hh` is the whole of HᵀH."""

    @property
    def trace(self) -> float:
        return float(self.hh.trace())

    def __sub__(self, other: Summary) -> Summary:
        """Take rows away. Rounding errors stay behind, so the noise does not shrink."""
        if other.count == self.count:
            return Summary.empty(self.n_nodes, self.n_targets)
        return replace(self.combine(other, -1), noise=self.noise + other.noise)

    def select(self, which: Mask | Integers) -> Summary:
        """The summary of some of the nodes, in the order given."""
        places = np.arange(self.n_nodes)[which]
        if np.array_equal(places, np.arange(self.n_nodes)):
            return self
        return Summary(**self.totals(places), hh=self.hh[places].take(places, axis=1))

    def extended(self, new: Border) -> Summary:
        """Append the new nodes of a border that summarises the same rows."""
        n_old = self.n_nodes
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(new, name)[n_old:]])
            for name in BY_NODE
        }
        return replace(self, **joined, hh=np.block([[self.hh, new.hh[:n_old]], [new.hh.T]]))

    def padded(self, n_nodes: int) -> Summary:
        """With further nodes that are 0 on every row."""
        if n_nodes == self.n_nodes:
            return self
        return self.extended(Border.empty(n_nodes, self.n_targets, self.n_nodes))

    def with_targets(self, positions: Integers, n_targets: int) -> Summary:
        """Move the targets to `positions` among `n_targets`; the others are 0 on every row."""
        moved = {}
        for name in ("t_count", "t_mean", "tt", "ht"):
            values = getattr(self, name)
            moved[name] = np.zeros((*values.shape[:-1], n_targets), values.dtype)
            moved[name][..., positions] = values
        return replace(self, **moved)  # type: ignore[arg-type]


type Folds = tuple[Summary, ...]


def whole(borders: Iterable[Border]) -> Folds:
    """From a pass in which every node was new."""
    return tuple(Summary(**border.totals(), hh=border.hh) for border in borders)


def pooled[B: Border](folds: Iterable[B]) -> B:
    return reduce(add, folds)


def merge_folds[B: Border](first: tuple[B, ...], second: tuple[B, ...]) -> tuple[B, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))


def add_outer(matrix: Floats, left: Floats, right: Floats) -> None:
    """matrix += left rightᵀ, without a temporary of the matrix's size."""
    for rows in spans(len(left), max(1, 2**15 // len(right))):
        matrix[rows] += left[rows, None] * right
