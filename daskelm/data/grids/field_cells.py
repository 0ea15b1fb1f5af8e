"""The cells of a field of targets that have values, and how their occasional gaps are filled.

All targets share one Gram matrix, so a row is learned for all of them or for none. A gap is
therefore filled from the rest of its row, by regression on the field's leading patterns (EOFs).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.errors import InputError
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Mask, spans

_FEWEST_MAPS = 3
_MOST_PATTERNS = 16
_ROUNDS = 4  # of filling the sample's own gaps
_TILE_VALUES = 2**20


@storable(
    "field-cells",
    learned=("any_cell",),
    mean=("cell",),
    patterns=("pattern", "cell"),
    noise=("cell",),
)
@dataclass(frozen=True)
class Cells:
    learned: Mask  # (cell,): those that ever have a value. The other arrays are of these only.
    mean: Floats
    patterns: HostArray  # (pattern, cell), in units of the noise, for amplitudes of variance 1
    noise: Floats  # the spread that the patterns leave

    @classmethod
    def of(cls, counts: Floats, sums: Floats, sample: HostArray) -> Self:
        """From each cell's count and sum over all rows, and from some whole rows."""
        learned = counts > 0
        if not learned.any():
            raise InputError("y has no value in any cell. There are no rows to learn.")
        if counts.max() < _FEWEST_MAPS:
            raise InputError(
                f"The first rows of a field must be at least {_FEWEST_MAPS} maps. The model keeps "
                "each cell's mean over them for good, and that of fewer would give them away."
            )
        mean, sample = sums[learned] / counts[learned], sample[:, learned]
        anomalies = sample - mean
        present = np.isfinite(anomalies)
        shares = present.mean(axis=1)[present.any(axis=1)]
        if len(shares) and np.median(shares) <= 0.5:
            raise InputError(
                f"y has gaps in {1 - np.median(shares):.0%} of its cells in a typical row, which "
                "is too many to fill. Make each cell a sample instead, by giving X the "
                "coordinates of y as features, or mask the cells that are seldom observed."
            )
        usable = present.mean(axis=1) > 0.5
        return cls(learned, mean, *_patterns(anomalies[usable], present[usable]))

    def taken(self, y: HostArray, *, fills: bool) -> tuple[HostArray, Mask]:
        """The learned cells of some rows, and the rows that have values in most of them."""
        y = y if self.learned.all() else y[:, self.learned]
        if y.dtype.kind != "f" or not (gaps := np.isnan(y)).any():
            return y, np.ones(len(y), bool)
        if not fills:
            return y, gaps.mean(axis=1) < 1
        usable, y = gaps.mean(axis=1) < 0.5, y.copy()
        whole = np.eye(len(self.patterns)) + self.patterns @ self.patterns.T
        for row in np.flatnonzero(usable & gaps.any(axis=1)):
            missing = np.flatnonzero(gaps[row])
            anomalies = (y[row] - self.mean) / self.noise
            anomalies[missing], absent = 0, self.patterns[:, missing]
            amplitudes = np.linalg.solve(whole - absent @ absent.T, self.patterns @ anomalies)
            # Rounded, so that the row has one identity whatever the last bits of the solve.
            guesses = self.mean[missing] + amplitudes @ absent * self.noise[missing]
            y[row, missing] = guesses.astype(np.float32)
        return y, usable


def _patterns(anomalies: Floats, present: Mask) -> tuple[Floats, Floats]:
    """Few enough that they give no row away. `anomalies` is overwritten."""
    n_rows, n_cells = anomalies.shape
    rank = min(_MOST_PATTERNS, n_rows // 4, n_cells // 2)
    if not rank:
        return np.zeros((0, n_cells)), np.ones(n_cells)
    anomalies[~present] = 0
    spread = np.sqrt(np.einsum("rc,rc->c", anomalies, anomalies) / present.sum(axis=0).clip(1))
    spread[spread == 0] = 1
    anomalies /= spread
    left = np.empty(n_cells)
    for _ in range(1 if present.all() else _ROUNDS):
        basis = np.linalg.eigh(anomalies @ anomalies.T)[1][:, -rank:]
        loadings = basis.T @ anomalies
        for cells in spans(n_cells, _TILE_VALUES // n_rows):
            smooth, seen = basis @ loadings[:, cells], present[:, cells]
            squares = np.where(seen, anomalies[:, cells] - smooth, 0) ** 2
            left[cells] = squares.sum(axis=0) / (seen.sum(axis=0) - rank).clip(1)
            anomalies[:, cells] = np.where(seen, anomalies[:, cells], smooth)
    # A cell that the sample seldom has would seem to fit exactly, and outweigh the others.
    left = np.where(present.sum(axis=0) > 2 * rank, left, 1)
    noise = np.sqrt(left.clip(1e-6))
    return loadings / np.sqrt(n_rows) / noise, noise * spread
