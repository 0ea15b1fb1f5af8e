"""Mergeable statistics of numeric columns."""

from dataclasses import dataclass
from math import isqrt
from typing import Any, Self

import numpy as np

from daskelm.features.encoders.encoder import Kinds
from daskelm.linalg.arrays import Floats, HostArray, Mask, spans
from daskelm.linalg.sparse import SparseRows

_TILE_VALUES = 2**16
_WIDE = 2048  # NumPy reduces long rows several times as fast as short ones


@dataclass(frozen=True)
class Extent:
    """Each column's lowest and highest value. Both are NaN where it has had none."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None = None, kinds: Kinds = None) -> Self:
        if isinstance(x, SparseRows):
            ends = (end(axis=0).toarray().ravel() for end in (x.matrix.min, x.matrix.max))
            return cls(*(values.astype(np.float64) for values in ends))
        low: np.ufunc = np.fmin if kinds else np.minimum
        high: np.ufunc = np.fmax if kinds else np.maximum
        height = min(_WIDE // x.shape[1], isqrt(len(x)))
        if height < 2 or not x.flags.c_contiguous:
            return cls(*(end.reduce(x).astype(np.float64) for end in (low, high)))
        # Several rows side by side, a tile at a time, so that the second look is in the cache.
        wide = x[: len(x) - len(x) % height].reshape(-1, height * x.shape[1])
        lows, highs = x[-height:].flatten(), x[-height:].flatten()
        for rows in spans(len(wide), 2 * _TILE_VALUES // _WIDE):
            low(lows, low.reduce(wide[rows]), out=lows)
            high(highs, high.reduce(wide[rows]), out=highs)
        ends = low.reduce(lows.reshape(height, -1)), high.reduce(highs.reshape(height, -1))
        return cls(*(values.astype(np.float64) for values in ends))

    def __add__(self, other: Extent) -> Extent:
        return Extent(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


@dataclass(frozen=True)
class Moments:
    """The total weight of some rows, and each column's mean and centred sum of squares."""

    weight: float
    present: Floats  # each column's weight, without its missing cells
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None, kinds: Kinds = None) -> Self:
        weights = np.ones(len(x)) if weight is None else weight
        total = float(weights.sum())
        present = np.full(x.shape[1], total)
        with np.errstate(over="ignore", invalid="ignore"):  # the scan refuses such values
            if isinstance(x, SparseRows):
                return cls(total, present, *_sparse_moments(x.matrix, weights))
            # Measuring from a row keeps large offsets out of the squares, and constants exact.
            origin = x[weights.argmax()].astype(np.float64)
            if has_gaps := bool(kinds) and bool(np.isnan(x.min())):
                origin = np.where(np.isnan(origin), np.nan_to_num(np.fmax.reduce(x)), origin)
                present[:] = 0
            sums, squares = np.zeros((2, x.shape[1]))
            height = min(len(x), max(16, _TILE_VALUES // x.shape[1]))
            origins = origin[None].repeat(height, axis=0)  # NumPy is slow to repeat a short row
            for rows in spans(len(x), height):
                tile = x[rows].astype(np.float64)
                tile -= origins[: len(tile)]
                if has_gaps:
                    present += weights[rows] @ ~(missing := np.isnan(tile))
                    _zero_where(missing, tile)
                sums += weights[rows] @ tile
                tile *= tile
                squares += weights[rows] @ tile
            shift = _ratio(sums, present)
            return cls(total, present, origin + shift, np.maximum(squares - sums * shift, 0))

    def __add__(self, other: Moments) -> Moments:
        present = self.present + other.present
        share, gap = _ratio(other.present, present), other.mean - self.mean
        squares = self.squares + other.squares + self.present * share * gap**2
        return Moments(self.weight + other.weight, present, self.mean + share * gap, squares)

    @property
    def spread(self) -> Floats:
        return np.sqrt(_ratio(self.squares, self.present))

    def reweighted(self, factor: float) -> Moments:
        return Moments(
            self.weight * factor, self.present * factor, self.mean, self.squares * factor
        )


def _zero_where(missing: Mask, values: HostArray) -> None:
    """In place. Clearing the bits takes no branch, so it is several times as fast as indexing."""
    bits = values.view(f"i{values.dtype.itemsize}")
    bits &= missing.view(np.int8) - np.int8(1)


def _sparse_moments(matrix: Any, weights: Floats) -> tuple[Floats, Floats]:
    columns, values = matrix.indices, matrix.data.astype(np.float64)
    of_entries = np.repeat(weights, np.diff(matrix.indptr))

    def by_column(terms: Floats | None) -> Floats:
        return np.bincount(columns, terms, matrix.shape[1]).astype(np.float64)

    of_zeros = np.where(by_column(None) < len(weights), weights.sum() - by_column(of_entries), 0)
    mean = by_column(of_entries * values) / weights.sum()
    # A second round takes out the first one's rounding, so that constants stay exact.
    mean += (by_column(of_entries * (values - mean[columns])) - of_zeros * mean) / weights.sum()
    return mean, by_column(of_entries * (values - mean[columns]) ** 2) + of_zeros * mean**2


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, 1)
