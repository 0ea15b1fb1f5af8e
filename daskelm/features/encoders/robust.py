"""The default scaling, which outliers cannot set and new rows cannot leave."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from daskelm.features.encoders.encoder import ColumnStatistic, Profile
from daskelm.features.encoders.moments import Extent, Moments
from daskelm.features.encoders.scaling import DIMENSIONS, Scaling, unless_constant
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask, spans
from daskelm.linalg.sparse import SparseRows

_FENCE = 15  # median deviations, or about ten standard deviations of normal values
_LEAST_KNEE = 8.0  # standard deviations
_MARGIN = 1.0  # beyond the values of a column with no outliers, which stay as they are
_MEDIAN_ROWS = 512  # the first of the sample, which is in a random order
_TILE_VALUES = 2**20


@storable("robust-scaling", **DIMENSIONS, knee=("number",), low=("number",), high=("number",))
@dataclass(frozen=True)
class RobustScaling(Scaling):
    """Values are clipped to the range learned so far, scaled, and logarithmic beyond a knee."""

    knee: Floats  # in scaled units
    low: Floats
    high: Floats

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = (Extent, Moments)
    is_bounded: ClassVar[bool] = True

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        """Standardise, but a column with values beyond a fence by a sample pulled in to that."""
        standard, extent = Scaling.fit(profile), profile[Extent]
        columns, mean, scale = standard.columns, standard.mean.copy(), standard.scale.copy()
        low, high = extent.low[columns], extent.high[columns]
        reach = np.fmax(high - mean, mean - low)
        for places, values in _by_column(profile.sample, columns):
            median, deviation = _median_and_deviation(values[:, :_MEDIAN_ROWS])
            lowest, highest = median - _FENCE * deviation, median + _FENCE * deviation
            is_wild = (deviation > 0) & ((low[places] < lowest) | (high[places] > highest))
            if not is_wild.any():
                continue
            pulled = values[is_wild].clip(lowest[is_wild, None], highest[is_wild, None])
            moments, wild = (
                Moments.of(pulled.T, profile.sample_weight, profile.kinds),
                places[is_wild],
            )
            spread = unless_constant(moments.spread, moments.mean)
            mean[wild], scale[wild] = moments.mean, np.minimum(spread, scale[wild])
            reach[wild] = np.maximum(highest[is_wild] - mean[wild], mean[wild] - lowest[is_wild])
        knee = np.fmax(reach / scale + _MARGIN, _LEAST_KNEE)
        return cls(columns, mean, scale, mean, knee, mean, mean).covering(extent)

    def covering(self, extent: Extent) -> Self:
        seen = self.rounded(extent)
        return replace(
            self,
            low=np.where(self.constant, self.mean, np.fmin(self.low, seen.low)),
            high=np.where(self.constant, self.mean, np.fmax(self.high, seen.high)),
        )

    def awakened(self, which: Mask, sample: HostArray, extent: Extent, known: Extent) -> Self:
        awake = super().awakened(which, sample, extent, known)
        low, high = (np.where(which, awake.mean, end) for end in (self.low, self.high))
        return replace(awake, low=low, high=high)

    def without_range(self) -> Self:
        return replace(self, low=self.mean, high=self.mean)

    def for_learned_rows(self) -> Scaling:
        return (
            self if len(self._tailed) else Scaling(self.columns, self.mean, self.scale, self.fill)
        )

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        low, high = self._scaled_range
        z = graph("Min", graph("Max", super().to_onnx(graph, x), low), high)
        if not len(self._tailed):
            return z
        within = graph("Min", graph("Max", z, -self.knee), self.knee)
        beyond = graph("Sub", z, within)
        size = graph("Log", graph("Add", graph("Abs", beyond), 1.0))
        return graph("Add", within, graph("Mul", graph("Sign", beyond), size))

    def sparse_inputs(self, x: SparseRows) -> SparseRows | None:
        if not (self.suits_float32 and self._keeps_zeros):
            return None
        matrix = x.matrix.astype(np.float64)
        mean, scale, knee, low, high = (
            values[matrix.indices]
            for values in (self.mean, self.scale, self.knee, self.low, self.high)
        )
        matrix.data = matrix.data.clip(low, high)
        z = (matrix.data - mean) / scale
        far = np.abs(z) > knee
        matrix.data[far] = mean[far] + scale[far] * _compressed(z[far], knee[far])
        return SparseRows(matrix)

    @np.errstate(over="ignore")  # what overflows is clipped
    def _scaled(self, values: HostArray, dtype: Any) -> HostArray:
        z = super()._scaled(values, dtype)
        low, high = self._scaled_range.astype(z.dtype, copy=False)
        np.minimum(np.maximum(z, low, out=z), high, out=z)
        if len(tailed := self._tailed):
            tails = values[:, tailed].clip(self.low[tailed], self.high[tailed]) - self.mean[tailed]
            z[:, tailed] = _compressed(tails / self.scale[tailed], self.knee[tailed])
        return z

    @cached_property
    def _scaled_range(self) -> Floats:
        ends: Floats = (np.array([self.low, self.high]) - self.mean) * (1 / self.scale)
        return ends

    @cached_property
    def _tailed(self) -> Integers:
        return np.flatnonzero(np.abs(self._scaled_range).max(axis=0) > self.knee)

    @cached_property
    def _keeps_zeros(self) -> bool:
        covered = (self.low <= 0) & (self.high >= 0) & (np.abs(self.mean) / self.scale <= self.knee)
        return bool((covered | self.constant).all())


def _compressed(z: Floats, knee: Floats) -> Floats:
    within = np.minimum(np.maximum(z, -knee), knee)
    beyond = z - within
    far = beyond != 0
    within[far] += np.copysign(np.log1p(np.abs(beyond[far])), beyond[far])
    return within


def _by_column(sample: HostArray, columns: Integers) -> Iterator[tuple[Integers, Floats]]:
    """Tiles of (column, row), with their places among `columns`. Columns of zeros may be absent."""
    places, width = np.arange(len(columns)), max(1, _TILE_VALUES // len(sample))
    if isinstance(sample, SparseRows):
        matrix = sample.matrix.T.tocsr()[columns]
        places = np.flatnonzero(np.diff(matrix.indptr))
        for some in spans(len(places), width):
            yield places[some], matrix[places[some]].toarray().astype(np.float64)
        return
    for some in spans(len(places), width):
        yield places[some], sample.T[columns[some]].astype(np.float64, order="C", copy=False)


def _median_and_deviation(values: Floats) -> tuple[Floats, Floats]:
    """The deviation is the median of those that are not 0, so that flags and counts have one."""
    rows, ordered = np.arange(len(values)), np.sort(values)  # which puts gaps last
    n_present = values.shape[1] - np.count_nonzero(np.isnan(ordered), axis=1)
    median = np.where(n_present, ordered[rows, (n_present - 1) // 2], 0)
    ordered -= median[:, None]
    np.abs(ordered, out=ordered).sort()
    n_equal = np.count_nonzero(ordered == 0, axis=1)
    return median, np.fmax(ordered[rows, (n_equal + n_present - 1) // 2], 0)
