"""The first pass over new rows, which feeds each part to a list of accumulators."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from daskelm.data.cells import labels
from daskelm.data.identity import content_digest
from daskelm.data.rows import Rows
from daskelm.data.schema import MAX_CLASSES, MAX_FOLDS, Task, require_classes, require_few
from daskelm.engine.graphs import Chunk
from daskelm.errors import InputError
from daskelm.features.encoders.encoder import ColumnStatistic, Kinds
from daskelm.features.encoders.moments import Extent, Moments
from daskelm.linalg.arrays import HostArray

_LARGEST = 1e60


class Accumulator(Protocol):
    """An immutable value. The sum of two speaks for the rows of both."""

    def adding(self, index: int, rows: Rows) -> Self:
        """With the part of that index, which has rows."""

    def __add__(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class ScanResult:
    accumulators: tuple[Any, ...]
    counts: Mapping[int, int] = field(default_factory=dict)  # of each part's rows
    n_skipped: int = 0

    @property
    def n_rows(self) -> int:
        return sum(self.counts.values())

    def __getitem__[A: Accumulator](self, kind: type[A]) -> A:
        return next(each for each in self.accumulators if isinstance(each, kind))

    def __contains__(self, kind: type) -> bool:
        return any(isinstance(each, kind) for each in self.accumulators)

    def adding(self, index: int, rows: Rows) -> ScanResult:
        accumulators = self.accumulators
        if len(rows):
            accumulators = tuple(each.adding(index, rows) for each in accumulators)
        counts = {**self.counts, index: len(rows)}
        return ScanResult(accumulators, counts, self.n_skipped + rows.n_skipped)

    def __add__(self, other: ScanResult) -> ScanResult:
        pairs = zip(self.accumulators, other.accumulators, strict=True)
        return ScanResult(
            tuple(ours + theirs for ours, theirs in pairs),
            {**self.counts, **other.counts},
            self.n_skipped + other.n_skipped,
        )


@dataclass(frozen=True)
class Scan:
    accumulators: tuple[Accumulator, ...]  # empty ones, of different classes

    def run(self, chunks: Iterator[Chunk]) -> ScanResult:
        found = ScanResult(self.accumulators)
        for chunk in chunks:
            found = found.adding(chunk.index, chunk.read())
        return found

    def merge(self, first: ScanResult, second: ScanResult) -> ScanResult:
        return first + second


@dataclass(frozen=True)
class Labels:
    """Checks the targets and weights, and lists the classes and folds."""

    task: Task
    classes: HostArray | None = None
    folds: HostArray | None = None

    def adding(self, index: int, rows: Rows) -> Labels:
        if self.task == "regression":
            _require_moderate("y", np.abs(rows.y).max())
        else:
            require_classes(rows.y)
        if rows.weight is not None:
            _require_moderate("sample_weight", rows.weight.max())
        classes = np.unique(rows.y) if self.task == "classification" else None
        folds = None if rows.fold is None else np.unique(rows.fold)
        return self + Labels(self.task, classes, folds)

    def __add__(self, other: Labels) -> Labels:
        return Labels(
            self.task,
            _union(self.classes, other.classes, MAX_CLASSES, "classes"),
            _union(self.folds, other.folds, MAX_FOLDS, "folds"),
        )


@dataclass(frozen=True)
class ColumnStatistics:
    """What encoders want to know, by its class. `Extent` must be among them."""

    kinds: Kinds
    wanted: frozenset[type[ColumnStatistic]]
    found: Mapping[type, Any] = field(default_factory=dict)

    def adding(self, index: int, rows: Rows) -> ColumnStatistics:
        found = {kind: kind.of(rows.x, rows.weight, self.kinds) for kind in self.wanted}
        extent: Any = found[Extent]
        _require_moderate("X", np.fmax.reduce(np.fmax(extent.high, -extent.low), initial=0))
        return self + replace(self, found=found)

    def __add__(self, other: ColumnStatistics) -> ColumnStatistics:
        return replace(self, found=summed(self.found, other.found))

    @property
    def extent(self) -> Extent:
        extent: Extent = self.found[Extent]
        return extent


@dataclass(frozen=True)
class ClassMoments:
    """Each class's moments, to which class weights can be applied once they are known."""

    kinds: Kinds
    by_class: Mapping[Any, Moments] = field(default_factory=dict)

    def adding(self, index: int, rows: Rows) -> ClassMoments:
        groups = {label.item(): rows[rows.y == label] for label in np.unique(rows.y)}
        found = {label: Moments.of(g.x, g.weight, self.kinds) for label, g in groups.items()}
        return self + replace(self, by_class=found)

    def __add__(self, other: ClassMoments) -> ClassMoments:
        return replace(self, by_class=summed(self.by_class, other.by_class))


@dataclass(frozen=True)
class Digests:
    """Of each part's content, by which a later attempt can recognise it."""

    by_part: Mapping[int, str] = field(default_factory=dict)

    def adding(self, index: int, rows: Rows) -> Digests:
        return self + Digests({index: content_digest(rows)})

    def __add__(self, other: Digests) -> Digests:
        return Digests({**self.by_part, **other.by_part})


def summed(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
    return {**first, **{k: first[k] + more if k in first else more for k, more in second.items()}}


def _require_moderate(name: str, largest: Any) -> None:
    if not float(largest) < _LARGEST:
        raise InputError(
            f"{name} has values beyond {_LARGEST:g}, whose products would overflow. "
            "Rescale it, or drop those rows if they are placeholders."
        )


def _union(ours: HostArray | None, theirs: HostArray | None, limit: int, what: str) -> Any:
    if theirs is None:
        return ours
    both = theirs if ours is None else labels.union(ours, theirs)
    require_few(len(both), limit, what)
    return both
