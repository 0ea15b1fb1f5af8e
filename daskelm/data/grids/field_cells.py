"""The cells of a field of targets that have values, and how their occasional gaps are filled.

All targets share one Gram matrix, so a row is learned for all of them or for none. A gap is
therefore filled from the rest of its row, by regression on the field's leading patterns (EOFs).
The regression's own scatter is added to it (stochastic imputation). A smooth guess would be easier
to predict than a real value, and so would flatter every error that the summary gives.
"""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.data.identity import row_keys, scramble
from daskelm.errors import InputError
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask, spans

logger = logging.getLogger("daskelm")

_FEWEST_MAPS = 3
_MOST_PATTERNS = 16
_ENOUGH_VALUES = 2 * _MOST_PATTERNS  # for a cell's regression, however many maps lack it
# The sample's own gaps are filled with ever more patterns, since all at once would fit the zeros.
_RANKS, _MOST_ROUNDS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16), 12
_TILE_VALUES = 2**20


@storable(
    "field-cells",
    learned=("any_cell",),
    mean=("cell",),
    patterns=("pattern", "cell"),
    noise=("cell",),
    slopes=("term", "cell"),
    scatter=("cell",),
)
@dataclass(frozen=True)
class Cells:
    learned: Mask  # (cell,): those that have values enough. The other arrays are of these only.
    mean: Floats  # of the values that there are
    patterns: HostArray  # (pattern, cell), in units of the noise, for amplitudes of variance 1
    noise: Floats  # the spread that the patterns leave
    # A gap's anomaly, in units of the noise: its slope on each amplitude, and then an intercept.
    slopes: Floats
    scatter: Floats  # of real values around that

    @classmethod
    def of(cls, counts: Floats, sums: Floats, sample: HostArray) -> Self:
        """From each cell's count and sum over all rows, and from some whole rows."""
        if not counts.any():
            raise InputError("y has no value in any cell. There are no rows to learn.")
        if counts.max() < _FEWEST_MAPS:
            raise InputError(
                f"The first rows of a field must be at least {_FEWEST_MAPS} maps. The model keeps "
                "each cell's mean over them for good, and that of fewer would give them away."
            )
        _require_few_gaps(np.isfinite(sample[:, counts > 0]))
        fewest = int(np.clip(np.ceil(counts.max() / 2), _FEWEST_MAPS, _ENOUGH_VALUES))
        learned = counts >= fewest
        if n_seldom := np.count_nonzero(counts[~learned]):
            logger.warning(
                "%d cell(s) of y have values in fewer than %d maps, which is too few to learn "
                "from. They are left out for good, and predicted as NaN.",
                n_seldom,
                fewest,
            )
        mean = sums[learned] / counts[learned]
        anomalies = sample[:, learned] - mean
        present = np.isfinite(anomalies)
        usable = present.mean(axis=1) > 0.5
        patterns, noise = _patterns(anomalies[usable], present[usable])
        slopes = np.vstack([patterns, np.zeros(len(mean))])
        return cls(learned, mean, patterns, noise, slopes, np.ones(len(mean)))

    def taken(self, y: HostArray, *, fills: bool) -> tuple[HostArray, Mask]:
        """The learned cells of some rows, and the rows that have values in most of them."""
        y = y if self.learned.all() else y[:, self.learned]
        if y.dtype.kind != "f" or not (gaps := np.isnan(y)).any():
            return y, np.ones(len(y), bool)
        if not fills:
            return y, gaps.mean(axis=1) < 1
        usable, y, precision = gaps.mean(axis=1) < 0.5, y.copy(), self._precision()
        for row in np.flatnonzero(usable & gaps.any(axis=1)):
            missing = np.flatnonzero(gaps[row])
            terms, _ = self._terms(y[row], missing, precision)
            anomalies = terms @ self.slopes[:, missing]
            anomalies += self.scatter[missing] * _deviates(y[row], missing)
            # Rounded, so that the row has one identity whatever the last bits of the solve.
            y[row, missing] = (self.mean[missing] + anomalies * self.noise[missing]).astype("f4")
        return y, usable

    def products(self, y: HostArray, cells: Integers) -> Floats:
        """For those cells, the sums over these rows from which `regressed` finds their slopes.

        They are the upper triangle of the products of the amplitudes, 1 and the cell's anomaly,
        over the rows that have the cell, as (cell, entry).
        """
        y, precision, size = y[:, self.learned], self._precision(), len(self.slopes)
        upper = np.triu_indices(size + 1)
        found, is_own = np.zeros((len(cells), len(upper[0]))), upper[1] == size
        usable = np.flatnonzero(np.isnan(y).mean(axis=1) < 0.5)
        for rows in spans(len(usable), max(1, 4 * _TILE_VALUES // len(cells))):
            some = usable[rows]
            terms, anomalies = np.empty((len(some), size)), np.empty((len(some), len(cells)))
            for place, row in enumerate(y[index] for index in some):
                terms[place], every = self._terms(row, np.flatnonzero(np.isnan(row)), precision)
                anomalies[place] = every[cells]
            pairs = terms[:, upper[0][~is_own]] * terms[:, upper[1][~is_own]]
            found[:, ~is_own] += ~np.isnan(y[np.ix_(some, cells)]).T @ pairs
            found[:, is_own] += np.c_[anomalies.T @ terms, (anomalies**2).sum(axis=0)]
        return found

    def regressed(self, cells: Integers, products: Floats) -> Self:
        """With those cells' slopes from every row that has them, since the sample has too few."""
        slopes, scatter, size = self.slopes.copy(), self.scatter.copy(), len(self.slopes)
        upper, patterns = np.triu_indices(size + 1), self.patterns.T
        shares = products[:, (upper[0] == size - 1) & (upper[1] == size - 1)].ravel()
        absences = patterns[cells].T * (1 - shares / max(shares.max(), 1))
        gains = patterns @ np.linalg.inv(self._precision() - absences @ patterns[cells])
        # The other cells' slopes are the prior for this one's.
        ridge = np.diag(np.r_[1 / np.mean(patterns**2, axis=0).clip(1e-9), 1e-3])
        for some in spans(len(cells), 4096):
            own, grams = cells[some], np.empty((some.stop - some.start, size + 1, size + 1))
            grams[:, upper[0], upper[1]] = grams[:, upper[1], upper[0]] = products[some]
            grams = _without_own_part(grams, patterns[own], gains[own])
            gram, right, squares = grams[:, :-1, :-1], grams[:, :-1, -1], grams[:, -1, -1]
            inverse = np.linalg.inv(gram + ridge)
            found = np.einsum("cij,cj->ci", inverse, right)
            left = squares - np.einsum("ci,ci->c", found, right + found @ ridge)
            n_free = gram[:, -1, -1] - np.einsum("cij,cji->c", inverse, gram)
            slopes[:, own] = found.T
            scatter[own] = np.sqrt(np.where(n_free > 1, left.clip(0) / n_free.clip(1), 1))
        return replace(self, slopes=slopes, scatter=scatter)

    def _precision(self) -> Floats:
        """Of the amplitudes of a row without gaps."""
        return np.asarray(np.eye(len(self.patterns)) + self.patterns @ self.patterns.T)

    def _terms(self, row: HostArray, missing: Integers, precision: Floats) -> tuple[Floats, Floats]:
        """The patterns' amplitudes and 1. Also the anomalies, with 0 for a gap."""
        anomalies = (row - self.mean) / self.noise
        anomalies[missing], absent = 0, self.patterns[:, missing]
        amplitudes = np.linalg.solve(precision - absent @ absent.T, self.patterns @ anomalies)
        return np.append(amplitudes, 1), anomalies


def _require_few_gaps(present: Mask) -> None:
    shares = present.mean(axis=1)[present.any(axis=1)]
    if len(shares) and np.median(shares) <= 0.5:
        raise InputError(
            f"y has gaps in {1 - np.median(shares):.0%} of its cells in a typical row, which "
            "is too many to fill. Make each cell a sample instead, by giving X the "
            "coordinates of y as features, or mask the cells that are seldom observed."
        )


def _without_own_part(grams: Floats, patterns: Floats, gains: Floats) -> Floats:
    """The products for the amplitudes that the other cells give, which are all that a gap has."""
    n_cells, rank = patterns.shape
    leverages = np.einsum("cp,cp->c", patterns, gains).clip(max=0.99)
    residuals = np.c_[-patterns, np.zeros(n_cells), np.ones(n_cells)] / (1 - leverages[:, None])
    changes = np.tile(np.eye(rank + 2), (n_cells, 1, 1))
    changes[:, :rank] -= gains[:, :, None] * residuals[:, None, :]
    return np.asarray(changes @ grams @ changes.transpose(0, 2, 1))


def _deviates(row: HostArray, missing: Integers) -> Floats:
    """Of variance 1, and settled by the row's values, so that `forget` meets the same row again."""
    (key,) = row_keys(np.nan_to_num(row.astype(np.float32))[None])
    uniform = (scramble(key + missing.astype(np.uint64)) >> np.uint64(11)) / 2.0**53
    return np.asarray(np.sqrt(12) * (uniform - 0.5))


def _patterns(anomalies: Floats, present: Mask) -> tuple[Floats, Floats]:
    """Few enough that they give no row away. `anomalies` is overwritten."""
    n_rows, n_cells = anomalies.shape
    rank = min(_MOST_PATTERNS, n_rows // 4, n_cells // 2)
    anomalies[~present] = 0
    spread = np.sqrt(np.einsum("rc,rc->c", anomalies, anomalies) / present.sum(axis=0).clip(1))
    spread[spread == 0] = spread.max() / 1e3 or 1e-9
    if not rank:
        return np.zeros((0, n_cells)), spread
    anomalies /= spread
    counts = [rank] if present.all() else sorted({min(count, rank) for count in _RANKS})
    for count in counts:
        before = np.inf
        for _ in range(1 if present.all() else _MOST_ROUNDS):
            loadings, squares = _refill(anomalies, present, count)
            if squares.sum() > 0.9 * before:
                break
            before = squares.sum()
    left = squares / (present.sum(axis=0) - rank).clip(1)
    # A cell that the sample seldom has would seem to fit exactly, and outweigh the others.
    left = np.where(present.sum(axis=0) > 2 * rank, left, 1)
    noise = np.sqrt(left.clip(1e-6))
    return loadings / np.sqrt(n_rows) / noise, noise * spread


def _refill(anomalies: Floats, present: Mask, rank: int) -> tuple[Floats, Floats]:
    """Write the leading patterns into the gaps. Gives them, and each cell's squared misfit."""
    basis = np.linalg.eigh(anomalies @ anomalies.T)[1][:, -rank:]
    loadings, squares = basis.T @ anomalies, np.empty(anomalies.shape[1])
    for cells in spans(len(squares), _TILE_VALUES // len(anomalies)):
        smooth = basis @ loadings[:, cells]
        misfit = (anomalies[:, cells] - smooth) * present[:, cells]
        squares[cells] = np.einsum("rc,rc->c", misfit, misfit)
        anomalies[:, cells] = smooth + misfit
    return loadings, squares
