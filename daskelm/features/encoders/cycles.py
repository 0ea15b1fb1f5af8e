"""A date's place in the day, the week and the year."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from daskelm.features.encoders.encoder import ColumnStatistic, Profile
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray, Integers

_PERIODS = np.array([1, 7, 365.2425]) * 86_400
_WIDTH = 2 * len(_PERIODS)


@storable("date-cycles", columns=("date",))
@dataclass(frozen=True)
class DateCycles:
    """For each column the sines, and then the cosines. A missing date has zeros."""

    columns: Integers

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = ()

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        return cls(profile.columns_of("date"))

    @property
    def n_features(self) -> int:
        return _WIDTH * len(self.columns)

    def write(self, x: HostArray, out: HostArray) -> None:
        for place, column in enumerate(self.columns):
            turns = x[:, column] / _PERIODS[:, None]
            angles = ((turns - np.floor(turns)) * (2 * np.pi)).astype(out.dtype)
            cycles = np.concatenate([np.sin(angles), np.cos(angles)])
            cycles[:, np.isnan(x[:, column])] = 0
            out[:, _WIDTH * place : _WIDTH * (place + 1)] = cycles.T

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        times = graph.columns(x, self.columns.repeat(_WIDTH))
        turns = graph("Div", times, np.tile(_PERIODS, 2 * len(self.columns)))
        phases = np.tile(np.repeat([0, np.pi / 2], len(_PERIODS)), len(self.columns))
        angles = graph("Add", graph("Mul", graph("Mod", turns, 1.0, fmod=1), 2 * np.pi), phases)
        return graph("Where", graph.is_missing(times), 0.0, graph("Sin", angles))
