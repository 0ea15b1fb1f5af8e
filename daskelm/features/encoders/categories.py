"""Categories as indicators or, where they cannot be listed, as hashed buckets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from daskelm.features.encoders.encoder import ColumnStatistic, Kinds, Profile
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers

MAX_INDICATORS = 128  # of one column: its commonest categories
MAX_COUNTED = 50_000  # categories in one column
HASH_BUCKETS = 64
_NO_CATEGORY = -1.0


@storable("category-tally", codes=("category",), counts=("category",))
@dataclass(frozen=True)
class CategoryTally:
    """How often each category of one column occurs."""

    codes: Floats  # ascending
    counts: Integers

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0), np.empty(0, np.int64))

    def __sub__(self, other: CategoryTally) -> CategoryTally:
        return self + CategoryTally(other.codes, -other.counts)

    def __add__(self, other: CategoryTally) -> CategoryTally:
        codes, places = np.unique(np.r_[self.codes, other.codes], return_inverse=True)
        return CategoryTally(
            codes, np.bincount(places, np.r_[self.counts, other.counts]).astype(int)
        )

    def counts_of(self, codes: Floats) -> Integers:
        if not len(self.codes):
            return np.zeros(len(codes), np.int64)
        places = np.searchsorted(self.codes[:-1], codes)
        return np.where(self.codes[places] == codes, self.counts[places], 0)

    @property
    def looks_like_ids(self) -> bool:
        return bool(len(self.codes) > max(MAX_INDICATORS, self.counts.sum() / 2))

    def commonest(self) -> Floats:
        if len(self.codes) <= MAX_INDICATORS:
            return self.codes
        best = np.argsort(-self.counts, kind="stable")[:MAX_INDICATORS]
        return self.codes[np.sort(best[self.counts[best] > 1])]  # so an id column gets none


@dataclass(frozen=True)
class CategoryCounts:
    """A tally for each column of categories that has few enough."""

    tallies: Mapping[int, CategoryTally]

    @classmethod
    def of(cls, x: HostArray, weight: Floats | None, kinds: Kinds) -> Self:
        columns = (place for place, kind in enumerate(kinds or ()) if kind == "category")
        return cls._of_few(
            {c: CategoryTally(*np.unique(coded(x[:, c]), return_counts=True)) for c in columns}
        )

    def __add__(self, other: CategoryCounts) -> CategoryCounts:
        both = (column for column in self.tallies if column in other.tallies)
        return self._of_few({c: self.tallies[c] + other.tallies[c] for c in both})

    @classmethod
    def _of_few(cls, tallies: Mapping[int, CategoryTally]) -> Self:
        return cls({c: tally for c, tally in tallies.items() if len(tally.codes) <= MAX_COUNTED})


@storable("category-indicators", columns=("indicator",), codes=("indicator",))
@dataclass(frozen=True)
class CategoryIndicators:
    columns: Integers
    codes: Floats

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = (CategoryCounts,)

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        listed = {column: tally.commonest() for column, tally in _listed(profile).items()}
        return cls(
            np.repeat(np.array([*listed], np.int64), [len(codes) for codes in listed.values()]),
            np.concatenate([np.empty(0), *listed.values()]),
        )

    @property
    def n_features(self) -> int:
        return len(self.codes)

    @property
    def category_codes(self) -> Floats:
        return self.codes

    def write(self, x: HostArray, out: HostArray) -> None:
        # Comparing with every category costs little beside projecting the indicators.
        out[:] = coded(x).take(self.columns, axis=1) == self.codes

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        cells = _coded_in_onnx(graph, graph.columns(x, self.columns))
        return graph.cast(graph("Equal", cells, self.codes), np.float64)


@storable("hashed-categories", columns=("column",))
@dataclass(frozen=True)
class HashedCategories:
    """Each value lights two of its column's buckets, so that values yet to come count too."""

    columns: Integers

    statistics: ClassVar[tuple[type[ColumnStatistic], ...]] = (CategoryCounts,)

    @classmethod
    def fit(cls, profile: Profile) -> Self:
        columns = profile.columns_of("category")
        return cls(columns[~np.isin(columns, [*_listed(profile)])])

    @property
    def n_features(self) -> int:
        return HASH_BUCKETS * len(self.columns)

    def write(self, x: HostArray, out: HostArray) -> None:
        out[:], rows = 0, np.arange(len(x))
        for place, column in enumerate(self.columns):
            codes = coded(x[:, column]).astype(np.int64)
            for bits in (codes, codes // HASH_BUCKETS):
                out[rows, HASH_BUCKETS * place + bits % HASH_BUCKETS] += 0.5**0.5

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        cells = _coded_in_onnx(graph, graph.columns(x, self.columns.repeat(HASH_BUCKETS)))
        bits = graph("Mod", graph.cast(cells, np.int64), HASH_BUCKETS**2)
        buckets = np.tile(np.arange(HASH_BUCKETS), len(self.columns))
        lit = (graph("Equal", graph(op, bits, HASH_BUCKETS), buckets) for op in ("Mod", "Div"))
        return graph("Mul", graph("Add", *(graph.cast(each, np.float64) for each in lit)), 0.5**0.5)


def coded(categories: HostArray) -> HostArray:
    """With a code for a missing cell. All others are at least 0."""
    codes: HostArray = np.fmax(categories, _NO_CATEGORY)
    return codes


def _coded_in_onnx(graph: OnnxGraph, categories: str) -> str:
    return graph("Where", graph.is_missing(categories), _NO_CATEGORY, categories)


def _listed(profile: Profile) -> Mapping[int, CategoryTally]:
    """The columns that get indicators. The others are hashed, which ONNX cannot follow."""
    tallies = profile[CategoryCounts].tallies
    if not profile.avoids_hashing:
        return {} if profile.is_stream else tallies
    if profile.is_stream:  # what looks like ids so far may yet recur
        return {column: tally for column, tally in tallies.items() if not tally.looks_like_ids}
    if len(tallies) == len(profile.columns_of("category")):
        return tallies
    return {**CategoryCounts.of(profile.sample, None, profile.kinds).tallies, **tallies}
