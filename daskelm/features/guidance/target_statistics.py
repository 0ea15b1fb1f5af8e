"""Target statistics: the shrunk mean target of each category, and of useful pairs of them.

A row's own target is part of its category's mean. Trees and networks would learn to read it back,
so while they are chosen each row gets the mean of the other folds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np

from daskelm.features.encoders.lookups import FEWEST_ROWS, Grouping, Lookups, LookupTable
from daskelm.features.guidance.sample import GuideRows
from daskelm.linalg.arrays import Floats, HostArray, Integers

_FEWEST_GROUPS = 6  # with fewer, indicators say it all
_MANY_GROUPS = 18  # columns with as many are tried in pairs, which trees cannot take apart
_MOST_PAIRED = 6
_MOST_CELLS = 2**18
_N_FOLDS = 5
_N_DIRECTIONS = 3
_LEAST_GAIN = 0.003  # of the variance
# Later rows fall on days that have no value, so a model must not lean on the days' means.
_MOST_GAIN_BY_DAY = 0.1


@dataclass(frozen=True)
class Grouped:
    grouping: Grouping
    groups: Integers  # of the sample's rows


@dataclass(frozen=True)
class _Effect:
    axes: tuple[Grouped, ...]
    table: Floats
    values: Floats  # for the sample's rows, out of fold


def target_statistics(rows: GuideRows, grouped: Sequence[Grouped]) -> tuple[Lookups, HostArray]:
    """An encoder, and its (feature, row) values for the sample."""
    directions = rows.main_directions(_N_DIRECTIONS).astype(np.float64)
    weight = rows.weight * (rows.copies.sum() / rows.weight.sum())  # a row's is about 1
    effects: list[_Effect] = []
    for one in grouped:
        if one.grouping.unit == "category" and len(one.grouping) >= _FEWEST_GROUPS:
            cells = _Cells((one,), weight, rows.copies)
            effects += [cells.frequency(), *filter(None, map(cells.effect, directions))]
    effects += _paired_effects(grouped, directions[0], weight, rows.copies)
    used = list({id(axis): axis for effect in effects for axis in effect.axes}.values())
    places = {id(axis): place for place, axis in enumerate(used)}
    tables = tuple(
        LookupTable(tuple(places[id(axis)] for axis in each.axes), each.table.astype(np.float32))
        for each in effects
    )
    values = np.array([effect.values for effect in effects], np.float32).reshape(-1, len(rows))
    return Lookups(tuple(axis.grouping for axis in used), tables), values


def _paired_effects(
    grouped: Sequence[Grouped], target: Floats, weight: Floats, copies: Integers
) -> Iterator[_Effect]:
    """Each is fitted to what the earlier ones leave, and kept if it helps out of fold."""
    many = [one for one in grouped if len(one.grouping) >= _MANY_GROUPS]
    many = sorted(many, key=lambda one: -len(one.grouping))[:_MOST_PAIRED]
    if len(many) < 2:
        return
    total = left = weight @ target**2
    uses_days = True
    for axes in (*combinations(many, 1), *combinations(many, 2)):
        units = [axis.grouping.unit for axis in axes]
        if prod(len(axis.grouping) for axis in axes) > _MOST_CELLS or (
            "day" in units and not uses_days
        ):
            continue
        if not (effect := _Cells(axes, weight, copies).effect(target)):
            continue
        gain = left - weight @ (target - effect.values) ** 2
        if "day" in units and gain > _MOST_GAIN_BY_DAY * total:
            uses_days = False
        elif gain > _LEAST_GAIN * total:
            target, left = target - effect.values, left - gain
            if units != ["category"]:  # which has its mean already
                yield effect


class _Cells:
    """The sample's rows, by the groups of one column or of two."""

    def __init__(self, axes: tuple[Grouped, ...], weight: Floats, copies: Integers) -> None:
        self._axes, self._weight = axes, weight
        self._shape = tuple(len(axis.grouping) for axis in axes)
        self._cells = np.ravel_multi_index([axis.groups for axis in axes], self._shape)
        self._counts, self._weights = self._by_cell(copies), self._by_cell(weight)
        listed = np.zeros(self._shape, np.bool_)
        listed[(slice(-1),) * len(axes)] = True
        self._has_value = listed.ravel() & (self._counts >= FEWEST_ROWS)
        # A repeated row is in no fold: it may be all that its cell has of its target.
        self._folds = self._cells * _N_FOLDS + np.arange(len(weight)) % _N_FOLDS
        self._fold_weight = weight * (copies == 1)

    def frequency(self) -> _Effect:
        table = np.log(np.where(self._has_value, self._counts, 1))
        return _Effect(self._axes, table.reshape(self._shape), table[self._cells])

    def effect(self, target: Floats) -> _Effect | None:
        """None if the cells' means differ by no more than chance."""
        sums = self._by_cell(self._weight * target)
        if (prior := self._prior_rows(sums, float(self._weight @ target**2))) is None:
            return None
        table = self._has_value * sums / (self._weights + prior)
        own_sums, own_weights = (
            np.bincount(self._folds, terms)[self._folds]
            for terms in (self._fold_weight * target, self._fold_weight)
        )
        values = (sums[self._cells] - own_sums) / (self._weights[self._cells] - own_weights + prior)
        return _Effect(
            self._axes, table.reshape(self._shape), values * self._has_value[self._cells]
        )

    def _prior_rows(self, sums: Floats, squares: float) -> float | None:
        """The variance within cells over that between them, which is the best shrinkage."""
        filled = self._weights > 0
        weights, n_cells = self._weights[filled], np.count_nonzero(filled)
        between, n_rows = (sums[filled] ** 2 / weights).sum(), weights.sum()
        within = max(squares - between, 0) / max(n_rows - n_cells, 1)
        excess = between - within * (n_cells + 2 * np.sqrt(2 * n_cells))
        if n_cells < 2 or excess <= 0:
            return None
        return max(1.0, float(within * (n_rows - weights @ weights / n_rows) / excess))

    def _by_cell(self, terms: HostArray) -> HostArray:
        return np.bincount(self._cells, terms, prod(self._shape))
