"""ROC and precision-recall curves in flat memory: exact for few rows, and else from histograms.

The bins are fixed before the pass, so that the chunking does not change them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.linalg.arrays import Floats, Integers, Mask

# Odds span 2**7 octaves, up to where a probability rounds to 1.
_LOWEST_ODDS, _HIGHEST_ODDS = np.float32(2.0**-74), np.nextafter(np.float32(2.0**54), 0)
_ODDS_BITS = 7 + 23  # with float32's mantissa
_MOST_BITS, _FEWEST_BITS, _TOTAL_BITS = 17, 10, 19  # of the number of bins: a curve's, and all
_MOST_LISTED = 2**15  # rows times curves


@dataclass(frozen=True)
class Curve:
    """The weights of the rows at or above each threshold, from the highest down."""

    true_positives: Floats
    false_positives: Floats

    @property
    def is_defined(self) -> bool:
        """Whether there are rows both in the class and out of it."""
        return bool(self.true_positives[-1] > 0 and self.false_positives[-1] > 0)

    @property
    def recall(self) -> Floats:
        return np.asarray(self.true_positives / self.true_positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.false_positives / self.false_positives[-1])

    @property
    def precision(self) -> Floats:
        return self.true_positives / (self.true_positives + self.false_positives)

    @property
    def roc_auc(self) -> float:
        if not self.is_defined:
            return np.nan
        return float(np.trapezoid(np.r_[0, self.recall], np.r_[0, self.false_positive_rate]))

    @property
    def average_precision(self) -> float:
        if not self.is_defined:
            return np.nan
        return float(np.diff(self.recall, prepend=0) @ self.precision)


@dataclass(frozen=True)
class _Listed:
    proba: Floats  # (row, curve)
    is_member: Mask
    weight: Floats | None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.proba)) if self.weight is None else self.weight


@dataclass
class Ranking:
    """How a probability ranks the rows in and out of its class, for each of several classes."""

    listed: tuple[_Listed, ...] = ()  # while the rows are few
    histogram: Floats | None = None  # from then on: weights by (curve, bin, out or in)

    def add(self, proba: Floats, is_member: Mask, weight: Floats | None) -> None:
        self.listed += (_Listed(proba, is_member, weight),)
        self._settle()

    def __add__(self, other: Self) -> Self:
        total = replace(self, listed=self.listed + other.listed, histogram=None)
        if histograms := [each.histogram for each in (self, other) if each.histogram is not None]:
            total.histogram = np.add(*histograms) if histograms[1:] else histograms[0].copy()
        total._settle()
        return total

    def curves(self) -> list[Curve]:
        curves = []
        for bins in self._exact_bins() if self.histogram is None else self.histogram:
            used = bins[np.flatnonzero(bins[:, 0] + bins[:, 1])[::-1]].cumsum(axis=0)
            curves.append(Curve(true_positives=used[:, 1], false_positives=used[:, 0]))
        return curves

    def _exact_bins(self) -> list[Floats]:
        """A bin for each distinct probability."""
        proba = np.concatenate([rows.proba for rows in self.listed])
        is_member = np.concatenate([rows.is_member for rows in self.listed])
        weights = np.concatenate([rows.weights for rows in self.listed])
        ranks = (np.unique(column, return_inverse=True)[1] for column in proba.T)
        return [
            np.bincount(2 * rank + member, weights, 2 * len(proba)).reshape(-1, 2).astype(float)
            for rank, member in zip(ranks, is_member.T, strict=True)
        ]

    def _settle(self) -> None:
        if self.histogram is None:
            if sum(rows.proba.size for rows in self.listed) <= _MOST_LISTED:
                return
            n_curves = self.listed[0].proba.shape[1]
            self.histogram = np.zeros((n_curves, 2 ** _bin_bits(n_curves), 2))
        for rows in self.listed:
            amounts = 1.0 if rows.weight is None else rows.weight.repeat(len(self.histogram))
            np.add.at(self.histogram.reshape(-1), _places(rows).reshape(-1), amounts)
        self.listed = ()


def _bin_bits(n_curves: int) -> int:
    return min(max(_TOTAL_BITS - (n_curves - 1).bit_length(), _FEWEST_BITS), _MOST_BITS)


def _places(rows: _Listed) -> Integers:
    """In the flat histogram. A positive float's leading bits rise with it, in even ratios."""
    bits = _bin_bits(rows.proba.shape[1])
    odds = np.subtract(1, rows.proba, out=np.empty(rows.proba.shape, np.float32))
    with np.errstate(divide="ignore"):
        np.divide(rows.proba.astype(np.float32), odds, out=odds)
    places = np.clip(odds, _LOWEST_ODDS, _HIGHEST_ODDS, out=odds).view(np.int32)
    places -= _LOWEST_ODDS.view(np.int32)
    places >>= _ODDS_BITS - bits
    places += np.arange(np.size(odds, 1), dtype=np.int32) << bits
    places += places
    places += rows.is_member
    return places.astype(np.int64)
