"""An indicator for each numeric column that had missing cells."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from daskelm.features.encoders.encoder import ColumnStatistic, Kinds, Profile
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers


@dataclass(frozen=True)
class GapCounts:
    counts: Integers  # of each column's missing cells

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None, kinds: Kinds) -> Self:
        has_gaps = kinds and np.isnan(x.min())
        return cls(np.isnan(x).sum(axis=0) if has_gaps else np.zeros(x.shape[1], np.int64))

    def __add__(self, other: GapCounts) -> GapCounts:
        return GapCounts(self.counts + other.counts)


@storable("gap-indicators", columns=("indicator",))
@dataclass(frozen=True)
class GapIndicators:
    columns: Integers

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = (GapCounts,)

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        columns = profile.columns_of("number", "date")
        return cls(columns[profile[GapCounts].counts[columns] > 0])

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def write(self, x: HostArray, out: HostArray) -> None:
        out[:] = np.isnan(x[:, self.columns])

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        return graph.cast(graph.is_missing(graph.columns(x, self.columns)), np.float64)
