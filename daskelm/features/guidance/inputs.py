"""Choose the variables that guided nodes see."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.features.encoders.categories import CategoryIndicators
from daskelm.features.encoders.gaps import GapIndicators
from daskelm.features.encoders.longitudes import LongitudeCircle
from daskelm.features.encoders.lookups import Grouping
from daskelm.features.encoders.numbers import CentredNumbers
from daskelm.features.encoders.phases import DatePhases
from daskelm.features.encoders.variables import Variables, by_columns
from daskelm.features.guidance.sample import GuideRows
from daskelm.features.guidance.target_statistics import Grouped, target_statistics
from daskelm.linalg.arrays import HostArray, Integers, Mask
from daskelm.linalg.sparse import SparseRows
from daskelm.linalg.threads import map_in_threads

MOST_COLUMNS = 1024  # of wider rows, those most correlated with the targets are used
_MOST_INDICATORS = 8  # of one column
_LEAST_INDICATED_SHARE = 0.002
_UNITS = {"category": ("category",), "date": ("day", "hour")}


@dataclass(frozen=True)
class GuideInputs:
    variables: Variables
    values: HostArray  # (variable, row) for the sample, with target statistics out of fold
    is_time: Mask  # which variables are a date's absolute time

    @classmethod
    def fit(cls, rows: GuideRows) -> Self:
        columns = _useful_columns(rows)
        x = by_columns(rows.x, columns)
        kinds = np.array(rows.kinds or ["number"] * rows.x.shape[1])[columns]
        numeric = np.flatnonzero(np.isin(kinds, ["number", "date"]))

        def group(pair: tuple[int, str]) -> Grouped:
            grouping = Grouping.fit(x, *pair, rows.copies)
            return Grouped(grouping, grouping.groups(x))

        pairs = [(c, unit) for c, kind in enumerate(kinds) for unit in _UNITS.get(kind, ())]
        grouped = map_in_threads(group, pairs)
        numbers = CentredNumbers.fit(x, numeric)
        plain = (
            numbers,
            GapIndicators(numeric[np.isnan(x.min(axis=0))[numeric]]),
            DatePhases.fit(x, np.flatnonzero(kinds == "date")),
            _indicators(grouped),
            LongitudeCircle.of(x, np.flatnonzero(kinds == "longitude")),
        )
        lookups, looked_up = target_statistics(rows, grouped)
        encoders = tuple(encoder for encoder in plain if encoder.n_features)
        values = Variables(np.arange(len(columns)), encoders).apply(x)
        variables = Variables(columns, encoders)
        if lookups.n_features:
            values = np.concatenate([values, looked_up])
            variables = replace(variables, encoders=(*encoders, lookups))
        is_time = np.zeros(len(values), np.bool_)
        is_time[: numbers.n_features] = kinds[numbers.columns] == "date"
        return cls(variables, values, is_time)

    @property
    def varies(self) -> Mask:
        varies: Mask = self.values.min(axis=1) < self.values.max(axis=1)
        return varies


def correlations(x: HostArray, targets: HostArray) -> HostArray:
    """For each column, in proportion to its summed squared correlations with centred targets."""
    if isinstance(x, SparseRows):
        matrix = x.matrix.astype(np.float64)
        squares = (matrix * matrix).sum(axis=0) - matrix.sum(axis=0) ** 2 / len(x)
    else:
        matrix = np.nan_to_num(x - np.nan_to_num(x[0].astype(np.float64)))
        squares = len(x) * matrix.var(axis=0)
    products = matrix.T @ (targets.T - targets.mean(axis=1))
    scores: HostArray = (products**2).sum(axis=1) / np.where(squares > 0, squares, np.inf)
    return scores


def _useful_columns(rows: GuideRows) -> Integers:
    if rows.x.shape[1] <= MOST_COLUMNS:
        return np.arange(rows.x.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        scores = correlations(rows.x, rows.centred_targets)
    scores[np.flatnonzero(np.isin(rows.kinds or ["number"], ["category", "date", "longitude"]))] = (
        np.inf
    )
    return np.sort(np.argsort(-scores, kind="stable")[:MOST_COLUMNS])


def _indicators(grouped: list[Grouped]) -> CategoryIndicators:
    """For each column's commonest categories. Of two, one is enough."""
    columns, codes = [], []
    for one in grouped:
        shares = np.bincount(one.groups, minlength=len(one.grouping)) / len(one.groups)
        most = _MOST_INDICATORS if one.grouping.unit == "category" else 0
        common = np.argsort(-shares[:-1], kind="stable")[:most]
        common = common[(shares[common] >= _LEAST_INDICATED_SHARE) & (shares[common] < 1)]
        if len(common) == 2 and shares[common].sum() > 1 - _LEAST_INDICATED_SHARE:
            common = common[:1]
        columns += [one.grouping.column] * len(common)
        codes += [*one.grouping.codes[common]]
    return CategoryIndicators(np.array(columns, np.int64), np.array(codes, np.float64))
