"""How weighted rows get integer products, for which all the rows of a tile must weigh the same.

Rows that share a weight, as a class's do, go in tiles of their own. Where the weights are many,
each row joins the band of the next power of two. Its levels are shrunk by the root of what its
weight falls short of that, and rounded again. This depends on the row alone, so it can be undone.
Exact nodes are not rounded: that shortfall is multiplied in a digit at a time, to seven places.
"""

import numpy as np

from daskelm.linalg.arrays import Floats, Integers

_FEW_WEIGHTS = 32
_FEWEST_SHARERS = 128  # rows, for which a tile of their own is faster than floats


def are_many(weights: Floats | None) -> bool:
    """Whether they take too many values for each to have its own tiles."""
    return weights is not None and len(np.unique(weights)) > _FEW_WEIGHTS


def band_tops(weights: Floats) -> Floats:
    """The least power of two that is at least each weight; 0 for 0."""
    fractions, exponents = np.frexp(weights)
    return np.where(fractions > 0.5, np.ldexp(1.0, exponents), weights)


def second_rounding(weights: Floats) -> float:
    """The weight with which the error of rounding shrunk levels enters the sums."""
    tops = band_tops(weights)
    return float(tops[weights < tops].sum())


def groups(weights: Floats, *, in_bands: bool) -> Integers:
    """A number for each row, equal for rows that can share a tile. Rare weights all get 0."""
    shared = band_tops(weights) if in_bands else weights
    _, places, counts = np.unique(shared, return_inverse=True, return_counts=True)
    is_grouped = in_bands | (counts >= _FEWEST_SHARERS)
    numbers: Integers = (np.cumsum(is_grouped) * is_grouped)[places]
    return numbers
