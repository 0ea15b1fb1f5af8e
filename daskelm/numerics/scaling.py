"""Column means and spreads, gathered in one pass, and the standardisation that they define."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.numerics.arrays import Floats, HostArray, Mask, spans

_TILE_VALUES = 2**16


@dataclass(frozen=True)
class Scaling:
    """The nodes see (x - mean) / scale. A constant column has an infinite scale, so no effect."""

    mean: Floats
    scale: Floats

    @property
    def constant(self) -> Mask:
        return np.isinf(self.scale)

    def apply(self, x: HostArray) -> HostArray:
        """A sample of rows as the nodes see it, in float32."""
        scaled = np.empty(x.shape, np.float32)
        for rows in spans(len(x), 1024):
            scaled[rows] = (x[rows] - self.mean) / self.scale
        return scaled

    def box(self, extent: Floats) -> Floats:
        """The lowest and highest inputs, scaled. A constant column gets room to vary."""
        box = (extent - self.mean) / self.scale
        return np.where(box[1] > box[0], box, box + np.array([[-2], [2]]))

    def updated(self, columns: Mask, other: "Scaling") -> "Scaling":
        """This scaling, with `columns` taken from `other`."""
        return Scaling(
            np.where(columns, other.mean, self.mean), np.where(columns, other.scale, self.scale)
        )


@dataclass(frozen=True)
class Moments:
    """The total weight of some rows, and each column's mean and centred sum of squares."""

    weight: float
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None) -> Self:
        # Measuring from a row keeps large offsets out of the squares, and constants exact.
        origin = x[0 if weight is None else weight.argmax()].astype(np.float64)
        weights = np.ones(len(x)) if weight is None else weight
        sums, squares = np.zeros((2, x.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):  # callers look for non-finite results
            for rows in spans(len(x), max(16, _TILE_VALUES // x.shape[1])):
                tile = x[rows].astype(np.float64)
                tile -= origin
                sums += weights[rows] @ tile
                tile *= tile
                squares += weights[rows] @ tile
            total = float(weights.sum())
            shift = sums / total
            return cls(total, origin + shift, np.maximum(squares - sums * shift, 0))

    def __add__(self, other: "Moments") -> "Moments":
        total = self.weight + other.weight
        share, gap = other.weight / total, other.mean - self.mean
        squares = self.squares + other.squares + self.weight * share * gap**2
        return Moments(total, self.mean + share * gap, squares)

    def reweighted(self, factor: float) -> "Moments":
        return Moments(self.weight * factor, self.mean, self.squares * factor)

    def scaling(self) -> Scaling:
        spread = np.sqrt(self.squares / self.weight)
        return Scaling(self.mean, np.where(spread > _rounding(self.mean), spread, np.inf))

    def departs_from(self, values: Floats) -> Mask:
        """The columns that are not constantly equal to `values`."""
        return ~self.scaling().constant | (np.abs(self.mean - values) > _rounding(values))


def _rounding(values: Floats) -> Floats:
    return 4 * np.spacing(np.abs(values))
