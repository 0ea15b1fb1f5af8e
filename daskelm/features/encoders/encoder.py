"""What a column encoder is, and what it may know of the rows.

Rows reach an encoder as a matrix of numbers: a date as seconds since 1970, a category as a hash
of its text, and a missing cell as NaN.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import Floats, HostArray, Integers

type Kind = Literal["number", "date", "category"]
# On a grid, some numbers are longitudes, and some are cells that no encoder takes.
type Role = Kind | Literal["longitude", "masked"]
type Kinds = Sequence[Role] | None  # None for bare numbers, which have no gaps


class ColumnStatistic(Protocol):
    """Something about the columns that a scan gathers. The sum of two is that of all their rows."""

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None, kinds: Kinds) -> Self: ...

    def __add__(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class Profile:
    """What the first scan has found out about the columns."""

    kinds: Sequence[Role]
    statistics: Mapping[type, Any]
    sample: HostArray  # distinct rows, drawn by their hashes
    sample_weight: Floats  # of each row's copies together
    is_stream: bool = False  # these are only the first rows of many
    avoids_hashing: bool = False  # of categories, even where they are not all known

    def __getitem__[S: ColumnStatistic](self, statistic: type[S]) -> S:
        found: S = self.statistics[statistic]
        return found

    def columns_of(self, *kinds: Role) -> Integers:
        return np.flatnonzero([kind in kinds for kind in self.kinds])


class Encoder(Protocol):
    """Some features of some columns. It is a frozen dataclass, marked as `storable`."""

    @property
    def n_features(self) -> int: ...

    def write(self, x: HostArray, out: HostArray) -> None:
        """Fill `out`, (row, feature), from a dense tile of all the columns."""

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        """The same features, in float64."""


class TableEncoder(Encoder, Protocol):
    """One that a table's first fit sets up from its profile."""

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]]  # that the profile must have

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        """With no features, if the table has no column for it."""
