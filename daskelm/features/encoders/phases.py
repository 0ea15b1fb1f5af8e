"""How far a date is through its day, its week and its year, from 0 to 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers

DAY = 86_400.0
_PERIODS = DAY, 7 * DAY, 365.2425 * DAY
# Within a single turn a phase is only the time again, and it would mislead when it wraps around.
_FEWEST_TURNS = 1.5


@storable("date-phases", columns=("phase",), periods=("phase",))
@dataclass(frozen=True)
class DatePhases:
    columns: Integers
    periods: Floats  # in seconds

    @classmethod
    def fit(cls, x: HostArray, dates: Integers) -> Self:
        pairs = [
            (column, period)
            for column in dates
            for period in _PERIODS
            if np.fmax.reduce(x[:, column]) - np.fmin.reduce(x[:, column]) > _FEWEST_TURNS * period
        ]
        columns, periods = np.reshape(pairs, (-1, 2)).T
        return cls(columns.astype(np.int64), periods.copy())

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def write(self, x: HostArray, out: HostArray) -> None:
        turns = x.T[self.columns] / self.periods[:, None]
        turns -= np.floor(turns)
        np.fmax(turns, 0, out=out.T, casting="same_kind")  # a gap counts as the start

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        turns = graph("Div", graph.columns(x, self.columns), self.periods)
        phases = graph("Sub", turns, graph("Floor", turns))
        return graph("Where", graph.is_missing(turns), 0.0, phases)
