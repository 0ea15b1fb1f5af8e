"""A longitude as a point on a circle, so that the last meridian is next to the first."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from daskelm.features.encoders.encoder import ColumnStatistic, Profile
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers

_PHASES = np.array([0, np.pi / 2])  # of the sine and the cosine
_GLOBAL_SCALE = 0.5**0.5
_REACH = 8.0  # in scaled units; a place far from a regional model's rows counts as no farther


@storable("longitude-circle", columns=("feature",), mean=("feature",), scale=("feature",))
@dataclass(frozen=True)
class LongitudeCircle:
    """Each column's sine and cosine, with one scale for both, so that a small region fills it."""

    columns: Integers  # each is here twice
    mean: Floats
    scale: Floats

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = ()

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        """A stream's later rows may lie anywhere, so it is scaled for the whole globe."""
        columns = profile.columns_of("longitude")
        return cls.of(profile.sample[: 0 if profile.is_stream else None], columns)

    @classmethod
    def of(cls, x: HostArray, columns: Integers) -> Self:
        columns = columns.repeat(2)
        mean, scale = np.zeros(len(columns)), np.full(len(columns), _GLOBAL_SCALE)
        if len(columns) and len(x):
            points = np.ma.masked_invalid(_points(x, columns))
            spread = np.sqrt(points.var(axis=0).filled(0).reshape(-1, 2).mean(axis=1)).repeat(2)
            mean, scale = points.mean(axis=0).filled(0), np.where(spread > 1e-9, spread, scale)
        return cls(columns, mean, scale)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def write(self, x: HostArray, out: HostArray) -> None:
        scaled = (_points(x, self.columns) - self.mean) / self.scale
        out[:] = np.nan_to_num(scaled, copy=False).clip(-_REACH, _REACH)

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        degrees, phases = graph.columns(x, self.columns), np.resize(_PHASES, len(self.columns))
        points = graph("Sin", graph("Add", graph("Mul", degrees, np.pi / 180), phases))
        scaled = graph("Div", graph("Sub", points, self.mean), self.scale)
        clipped = graph("Min", graph("Max", scaled, -_REACH), _REACH)
        return graph("Where", graph.is_missing(degrees), 0.0, clipped)


def _points(x: HostArray, columns: Integers) -> Floats:
    angles = np.deg2rad(x[:, columns], dtype=np.float64)
    return np.asarray(np.sin(angles + np.resize(_PHASES, len(columns))))
