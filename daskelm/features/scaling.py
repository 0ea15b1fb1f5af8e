"""Column means and spreads, gathered in one pass, and the transform that they define."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from daskelm.features.encoding import Encoding
from daskelm.linalg.arrays import Floats, HostArray, Mask, spans
from daskelm.linalg.sparse import SparseRows, dense

_TILE_VALUES = 2**16


@dataclass(frozen=True)
class Scaling:
    """The nodes see (x - mean) / scale. A constant column has an infinite scale, so no effect."""

    mean: Floats
    scale: Floats
    encoding: Encoding | None = None  # for a table

    @property
    def constant(self) -> Mask:
        return np.isinf(self.scale)

    @property
    def n_features(self) -> int:
        """What the nodes see, of which a table has more than it has columns."""
        encoding = self.encoding
        return len(self.mean) if encoding is None else len(encoding.numeric) + encoding.n_extras

    @cached_property
    def suits_float32(self) -> bool:
        """Whether float32 loses nothing: offsets within a few spreads, and spreads in range."""
        in_range = (np.abs(np.log10(self.scale[~self.constant])) < 30).all()
        return bool(in_range and (np.abs(self.mean) < np.minimum(8 * self.scale, 1e30)).all())

    def encoded_by(self, encoding: Encoding) -> "Scaling":
        numeric = np.isin(np.arange(len(self.mean)), encoding.numeric)
        return Scaling(np.where(numeric, self.mean, 0), np.where(numeric, self.scale, 1), encoding)

    def apply(self, x: HostArray, dtype: Any = np.float32, spare: int = 0) -> HostArray:
        """The features of some rows, and then `spare` columns of zeros."""
        features, encoding = np.zeros((len(x), self.n_features + spare), dtype), self.encoding
        numeric = slice(None) if encoding is None else encoding.numeric
        mean, inverse = self.mean[numeric], 1 / self.scale[numeric]
        if dtype == np.float32 and np.can_cast(x.dtype, dtype) and self.suits_float32:
            mean, inverse = mean.astype(dtype), inverse.astype(dtype)
        for rows in spans(len(x), max(16, 2 * _TILE_VALUES // max(x.shape[1], self.n_features))):
            tile = dense(x[rows])
            if encoding is not None:
                encoding.write_extras(tile, features[rows, len(mean) :])
                tile = encoding.filled(tile)
            np.multiply(tile[:, numeric] - mean, inverse, out=features[rows, : len(mean)])
        return features

    def box(self, extent: Floats) -> Floats:
        """The lowest and highest features, from the columns'. Constants get room to vary."""
        box = self.apply(extent, np.float64)
        if self.encoding is not None:
            box[:, len(self.encoding.numeric) :] = [[-1], [1]]
        return np.where(box[1] > box[0], box, box + np.array([[-2], [2]]))

    def updated(self, columns: Mask, other: "Scaling") -> "Scaling":
        """This scaling, with `columns` taken from `other`."""
        mean = np.where(columns, other.mean, self.mean)
        scaling = Scaling(mean, np.where(columns, other.scale, self.scale))
        return scaling.encoded_by(replace(self.encoding, fill=mean)) if self.encoding else scaling


@dataclass(frozen=True)
class Moments:
    """The total weight of some rows, and each column's mean and centred sum of squares."""

    weight: float
    present: Floats  # each column's weight, without its missing cells
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None, *, has_gaps: bool = False) -> Self:
        weights = np.ones(len(x)) if weight is None else weight
        total = float(weights.sum())
        present = np.full(x.shape[1], total)
        with np.errstate(over="ignore", invalid="ignore"):  # callers look for non-finite results
            # Measuring from a row keeps large offsets out of the squares, and constants exact.
            origin = dense(x[[weights.argmax()]])[0].astype(np.float64)
            if isinstance(x, SparseRows):
                return cls(total, present, *_sparse_moments(x.matrix, weights))
            if has_gaps:
                origin = np.where(np.isnan(origin), np.nan_to_num(np.fmax.reduce(x)), origin)
                present[:] = 0
            sums, squares = np.zeros((2, x.shape[1]))
            for rows in spans(len(x), max(16, _TILE_VALUES // x.shape[1])):
                tile = x[rows].astype(np.float64)
                tile -= origin
                if has_gaps:
                    missing = np.isnan(tile)
                    present += weights[rows] @ ~missing
                    tile[missing] = 0
                sums += weights[rows] @ tile
                tile *= tile
                squares += weights[rows] @ tile
            shift = _ratio(sums, present)
            return cls(total, present, origin + shift, np.maximum(squares - sums * shift, 0))

    def __add__(self, other: "Moments") -> "Moments":
        present = self.present + other.present
        share, gap = _ratio(other.present, present), other.mean - self.mean
        squares = self.squares + other.squares + self.present * share * gap**2
        return Moments(self.weight + other.weight, present, self.mean + share * gap, squares)

    @property
    def spread(self) -> Floats:
        return np.sqrt(_ratio(self.squares, self.present))

    def reweighted(self, factor: float) -> "Moments":
        return Moments(
            self.weight * factor, self.present * factor, self.mean, self.squares * factor
        )

    def scaling(self) -> Scaling:
        return Scaling(self.mean, np.where(self.spread > _rounding(self.mean), self.spread, np.inf))

    def departs_from(self, values: Floats) -> Mask:
        """The columns that are not constantly equal to `values`."""
        moved = ~self.scaling().constant | (np.abs(self.mean - values) > _rounding(values))
        return moved & (self.present > 0)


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


def _rounding(values: Floats) -> Floats:
    return 4 * np.spacing(np.abs(values))
