"""The first pass: check the rows, find their scaling and labels, and copy them to the store."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from daskelm.data import labels
from daskelm.data.identity import content_digest
from daskelm.data.rows import Rows
from daskelm.data.schema import MAX_CLASSES, MAX_FOLDS, Schema, Task, require_classes, require_few
from daskelm.engine.graphs import Chunk
from daskelm.engine.jobs.sampling import Sample
from daskelm.errors import InputError
from daskelm.features.encoding import CategoryCounts
from daskelm.features.scaling import Moments
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.linalg.sparse import SparseRows

_LARGEST = 1e60
Keeper = Callable[[int, Rows, Moments | None], tuple[Any, ...]]  # makes a numbered part's segments


@dataclass(frozen=True)
class ScanResult:
    sample: Sample = Sample(0)
    counts: tuple[int, ...] = ()  # of each part's rows
    n_skipped: int = 0
    moments: Mapping[Any, Moments] = field(default_factory=dict)  # by class label, or under None
    gaps: Any = 0  # each column's missing cells
    category_counts: Mapping[int, CategoryCounts] = field(default_factory=dict)  # by column
    extent: Floats | None = None  # (2, column): the lowest and highest values
    classes: HostArray | None = None
    fold_labels: HostArray | None = None
    weight_range: tuple[float, float] = (np.inf, 0.0)
    segments: tuple[Any, ...] = ()
    digests: tuple[str, ...] = ()  # of each part's content
    targets: Moments | None = None

    @property
    def n_rows(self) -> int:
        return sum(self.counts)

    def __add__(self, other: "ScanResult") -> "ScanResult":
        lows, highs = zip(self.weight_range, other.weight_range, strict=True)
        extents = [found.extent for found in (self, other) if found.extent is not None]
        return ScanResult(
            self.sample + other.sample,
            self.counts + other.counts,
            self.n_skipped + other.n_skipped,
            _summed(self.moments, other.moments),
            self.gaps + other.gaps,
            _summed(self.category_counts, other.category_counts),
            _extent(np.concatenate(extents)) if extents else None,
            _few(_union(self.classes, other.classes), MAX_CLASSES, "classes"),
            _few(_union(self.fold_labels, other.fold_labels), MAX_FOLDS, "folds"),
            (min(lows), max(highs)),
            self.segments + other.segments,
            self.digests + other.digests,
            self.targets + other.targets
            if self.targets and other.targets
            else self.targets or other.targets,
        )


@dataclass(frozen=True)
class Scan:
    schema: Schema
    by_class: bool = False  # class weights will be applied to the moments afterwards
    sample_size: int = 0
    keep: Keeper | None = None
    samples_by_identity: bool = False
    finds_extent: bool = False
    counts_categories: bool = False
    digests: bool = False
    measures_targets: bool = False

    def run(self, chunks: Iterator[Chunk]) -> ScanResult:
        found = ScanResult(Sample(self.sample_size))
        for chunk in chunks:
            rows = chunk.read()
            position = None if self.samples_by_identity else chunk.index << 40
            found = replace(found, sample=found.sample.adding(rows, position))
            found += self._examine(chunk.index, rows, getattr(chunk.part, "moments", None))
        return found

    def merge(self, first: ScanResult, second: ScanResult) -> ScanResult:
        return first + second

    def _examine(self, index: int, rows: Rows, known: Moments | None) -> ScanResult:
        digests = (content_digest(rows) if len(rows) else "",) if self.digests else ()
        found = ScanResult(counts=(len(rows),), n_skipped=rows.n_skipped, digests=digests)
        if not len(rows):
            return found
        task, kinds = self.schema.task, self.schema.columns.kinds or ()
        if task != "regression":
            require_classes(rows.y)
        classes = _few(
            np.unique(rows.y) if task == "classification" else None, MAX_CLASSES, "classes"
        )
        folds = _few(None if rows.fold is None else np.unique(rows.fold), MAX_FOLDS, "folds")
        measures = self.measures_targets and task == "regression"
        has_gaps = bool(kinds) and bool(np.isnan(rows.x.min()))
        groups: Iterable[tuple[Any, Rows]] = [(None, rows)]
        if self.by_class and classes is not None:
            groups, known = ((label.item(), rows[rows.y == label]) for label in classes), None
        moments = {c: known or Moments.of(g.x, g.weight, has_gaps=has_gaps) for c, g in groups}
        _require_moderate(rows, moments.values(), task)
        counted = [
            i for i, kind in enumerate(kinds) if kind == "category" and self.counts_categories
        ]
        return replace(
            found,
            moments=moments,
            targets=Moments.of(rows.y.reshape(len(rows), -1), rows.weight) if measures else None,
            gaps=np.isnan(rows.x).sum(axis=0) if has_gaps else 0,
            category_counts={column: CategoryCounts.of(rows.x[:, column]) for column in counted},
            extent=_extent(rows.x) if self.finds_extent else None,
            classes=classes,
            fold_labels=folds,
            weight_range=(1, 1) if rows.weight is None else (rows.weight.min(), rows.weight.max()),
            segments=self.keep(index, rows, moments.get(None)) if self.keep else (),
        )


def _summed(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
    return {**first, **{k: first[k] + more if k in first else more for k, more in second.items()}}


def _extent(x: HostArray) -> Floats:
    if isinstance(x, SparseRows):
        return np.array(
            [ends(axis=0).toarray().ravel() for ends in (x.matrix.min, x.matrix.max)], float
        )
    return np.array([np.fmin.reduce(x), np.fmax.reduce(x)], np.float64)


def _require_moderate(rows: Rows, moments: Iterable[Moments], task: Task) -> None:
    extents = {
        "X": np.max([np.abs(m.mean) + m.spread for m in moments]),
        "y": np.abs(rows.y).max() if task == "regression" else 0,
        "sample_weight": 0 if rows.weight is None else rows.weight.max(),
    }
    for name, extent in extents.items():
        if not float(extent) < _LARGEST:
            raise InputError(
                f"{name} has values beyond {_LARGEST:g}, whose products would overflow. "
                "Rescale it, or drop those rows if they are placeholders."
            )


def _union(*sets: HostArray | None) -> HostArray | None:
    present = [found for found in sets if found is not None]
    return reduce(labels.union, present) if present else None


def _few(found: HostArray | None, limit: int, what: str) -> HostArray | None:
    require_few(0 if found is None else len(found), limit, what)
    return found
