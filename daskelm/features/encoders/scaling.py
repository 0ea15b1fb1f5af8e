"""Numbers and dates as (x - mean) / scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from daskelm.features.encoders.encoder import ColumnStatistic, Profile
from daskelm.features.encoders.moments import Extent, Moments
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask
from daskelm.linalg.sparse import SparseRows, dense

DIMENSIONS = dict.fromkeys(["columns", "mean", "scale", "fill"], ("number",))
_STEPS_PER_SCALE = 8
_NORMAL_DEVIATIONS = 1.48  # median deviations in a normal's standard deviation


@storable("scaling", **DIMENSIONS)
@dataclass(frozen=True)
class Scaling:
    """A constant column has an infinite scale, and so no effect."""

    columns: Integers
    mean: Floats
    scale: Floats
    fill: Floats  # stands in for a missing cell; empty where the rows can have no gaps

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = (Moments,)
    is_bounded: ClassVar[bool] = False

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        """Standardise."""
        columns, moments = profile.columns_of("number", "date"), profile[Moments]
        mean = moments.mean[columns]
        return cls(columns, mean, unless_constant(moments.spread[columns], mean), mean)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    @property
    def constant(self) -> Mask:
        return np.isinf(self.scale)

    @cached_property
    def suits_float32(self) -> bool:
        """Whether float32 loses nothing: offsets within a few spreads, and spreads in range."""
        in_range = (np.abs(np.log10(self.scale[~self.constant])) < 30).all()
        return bool(in_range and (np.abs(self.mean) < np.minimum(8 * self.scale, 1e30)).all())

    def write(self, x: HostArray, out: HostArray) -> None:
        values = x if x.shape[1] == len(self.columns) else x.take(self.columns, axis=1)
        if len(self.fill) and (missing := np.isnan(values)).any():
            values = np.where(missing, self.fill, values)
        is_narrow = out.dtype == np.float32 and np.can_cast(values.dtype, np.float32)
        dtype = np.float32 if is_narrow and self.suits_float32 else np.float64
        out[:] = self._scaled(values, dtype)

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        values = graph.columns(x, self.columns)
        if len(self.fill):
            values = graph("Where", graph.is_missing(values), self.fill, values)
        return graph("Mul", graph("Sub", values, self.mean), 1 / self.scale)

    def sparse_inputs(self, x: SparseRows) -> SparseRows | None:
        """Rows for which (x - mean) / scale gives these features, if they can be as sparse."""
        return x if self.suits_float32 else None

    def covering(self, extent: Extent) -> Self:
        """For a model that has learned rows of this extent too. Earlier rows keep their values."""
        return self

    def for_learned_rows(self) -> Scaling:
        """The same on the rows that it covers, and perhaps faster."""
        return self

    def without_range(self) -> Self:
        """What two scalings must share to agree on each other's rows."""
        return self

    def awakened(self, which: Mask, sample: HostArray, extent: Extent, known: Extent) -> Self:
        """With scales for constant columns that have begun to vary, from a sample of those rows.

        The constant stays the mean, so the earlier rows stay at 0 and need no pass.
        """
        mean, scale = self.mean.copy(), self.scale.copy()
        for place in np.flatnonzero(which):
            column = self.columns[place]
            values = dense(sample[:, [column]])[:, 0].astype(np.float64)
            if not (values := values[~np.isnan(values) & (values != mean[place])]).size:
                ends = np.array([extent.low[column], extent.high[column]])
                values = ends[[np.abs(ends - mean[place]).argmax()]]
            middle = np.median(values)
            mean[place] = middle if np.isnan(known.low[column]) else mean[place]
            distance, deviation = (np.median(np.abs(values - at)) for at in (mean[place], middle))
            scale[place] = max(distance / 2, _NORMAL_DEVIATIONS * deviation) or np.ptp(values)
        fill = np.where(which, mean, self.fill) if len(self.fill) else self.fill
        return replace(self, mean=mean, scale=unless_constant(scale, mean), fill=fill)

    def rounded(self, extent: Extent) -> Extent:
        """These columns' extent, widened to whole steps, so that it gives no row's cell away."""
        step = self.scale / _STEPS_PER_SCALE
        low, high = extent.low[self.columns], extent.high[self.columns]
        varied = np.where(varies(low, high), np.inf, 0)
        with np.errstate(invalid="ignore"):
            lower = self.mean + step * np.floor((low - self.mean) / step + 1e-9)
            higher = self.mean + step * np.ceil((high - self.mean) / step - 1e-9)
        return Extent(
            np.where(self.constant, low - varied, np.minimum(lower, low)),
            np.where(self.constant, high + varied, np.maximum(higher, high)),
        )

    def _scaled(self, values: HostArray, dtype: Any) -> HostArray:
        """In an array of its own, since NumPy is slow to work on some columns of a wider one."""
        mean, inverse = self._mean_and_inverse[dtype]
        scaled: HostArray = values - mean
        scaled *= inverse
        return scaled

    @cached_property
    def _mean_and_inverse(self) -> dict[Any, HostArray]:
        both = np.array([self.mean, 1 / self.scale])
        return {np.float64: both, np.float32: both.astype("f4") if self.suits_float32 else both}


def varies(low: Floats, high: Floats) -> Mask:
    """By more than rounding."""
    with np.errstate(invalid="ignore"):
        return np.isinf(high) | (high - low > 8 * np.spacing(np.abs(high)))


def unless_constant(spread: Floats, mean: Floats) -> Floats:
    return np.where(spread > 4 * np.spacing(np.abs(mean)), spread, np.inf)
