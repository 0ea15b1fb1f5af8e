"""Values that are looked up by a category, by a date's day or hour, or by a pair of these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from daskelm.features.encoders.categories import coded
from daskelm.features.encoders.phases import DAY
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers

FEWEST_ROWS = 5  # with fewer, a value of their own would give their targets away
_FARTHEST = 2.0**53
_SECONDS = {"day": DAY, "hour": 3600.0}


@storable("grouping", codes=("group",))
@dataclass(frozen=True)
class Grouping:
    """Numbers the common values of a column. All other values share the last group."""

    column: int
    unit: str  # "category", or of a date "day" or "hour"
    codes: Floats  # ascending whole numbers

    @classmethod
    def fit(cls, x: HostArray, column: int, unit: str, copies: Integers) -> Self:
        codes, places = np.unique(_codes(x[:, column], unit), return_inverse=True)
        return cls(column, unit, codes[np.bincount(places, copies) >= FEWEST_ROWS])

    def __len__(self) -> int:
        return len(self.codes) + 1

    @property
    def category_codes(self) -> Floats:
        return self.codes if self.unit == "category" else np.empty(0)

    def groups(self, x: HostArray) -> Integers:
        codes, (slots, padded) = _codes(x[:, self.column], self.unit), self._hash_table
        groups: Integers = slots.take(codes.astype(np.int64) & (len(slots) - 1))
        if len(missed := np.flatnonzero(padded.take(groups) != codes)):
            places = np.searchsorted(self.codes, codes[missed])
            groups[missed] = np.where(padded[places] == codes[missed], places, len(self.codes))
        return groups

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        codes = cells = graph.columns(x, [self.column])
        if self.unit != "category":
            codes = graph("Floor", graph("Div", cells, _SECONDS[self.unit]))
        if self.unit == "hour":
            days = graph("Floor", graph("Div", codes, 24.0))
            codes = graph("Sub", codes, graph("Mul", days, 24.0))
        gap = _codes(np.array([np.nan]), self.unit)
        return graph(
            "LabelEncoder",
            graph.cast(graph("Where", graph.is_missing(cells), gap, codes), np.int64),
            domain="ai.onnx.ml",
            keys_int64s=self.codes.astype(np.int64).tolist(),
            values_int64s=list(range(len(self.codes))),
            default_int64=len(self.codes),
        )

    @cached_property
    def _hash_table(self) -> tuple[Integers, Floats]:
        """Most codes are alone in the slot that their low bits pick, which saves a search."""
        slots = np.zeros(16 << len(self.codes).bit_length(), np.int64)
        slots[self.codes.astype(np.int64) & (len(slots) - 1)] = np.arange(len(self.codes))
        return slots, np.append(self.codes, np.nan)


def _codes(values: HostArray, unit: str) -> Floats:
    if unit == "category":
        return coded(values)
    codes = np.floor(values / _SECONDS[unit])
    if unit == "hour":
        codes -= np.floor(codes / 24) * 24
    within: Floats = np.minimum(np.fmax(codes, -_FARTHEST), _FARTHEST)
    return within


@storable("lookup-table")
@dataclass(frozen=True)
class LookupTable:
    groupings: tuple[int, ...]  # which of the encoder's index its one or two axes
    values: HostArray


@storable("lookups")
@dataclass(frozen=True)
class Lookups:
    """A feature for each table."""

    groupings: tuple[Grouping, ...]
    tables: tuple[LookupTable, ...]

    @property
    def n_features(self) -> int:
        return len(self.tables)

    def write(self, x: HostArray, out: HostArray) -> None:
        groups = [grouping.groups(x) for grouping in self.groupings]
        for feature, table in zip(out.T, self.tables, strict=True):
            first, *others = (groups[axis] for axis in table.groupings)
            cells = first * table.values.shape[1] + others[0] if others else first
            feature[:] = table.values.take(cells)

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        groups = [grouping.to_onnx(graph, x) for grouping in self.groupings]
        features = []
        for table in self.tables:
            cells = graph("Concat", *(groups[axis] for axis in table.groupings), axis=1)
            features.append(graph("GatherND", table.values[..., None], cells))
        return graph.cast(graph("Concat", *features, axis=1), np.float64)
