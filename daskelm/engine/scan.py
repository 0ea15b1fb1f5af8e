"""The first pass: check the rows, find their scaling and labels, and copy them to the store."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from daskelm.engine.reduction import Visit
from daskelm.engine.sampling import Sample
from daskelm.errors import InputError
from daskelm.inputs import labels
from daskelm.inputs.chunking import most_rows, row_bytes
from daskelm.inputs.rows import Rows
from daskelm.inputs.schema import MAX_CLASSES, MAX_FOLDS, Task, require_classes, require_few
from daskelm.numerics.arrays import Floats, HostArray, spans
from daskelm.numerics.scaling import Moments

_LARGEST = 1e60


@dataclass(frozen=True)
class Findings:
    sample: Sample
    counts: tuple[int, ...] = ()  # of each part's rows
    moments: Mapping[Any, Moments] = field(default_factory=dict)  # by class label, or under None
    classes: HostArray | None = None
    fold_labels: HostArray | None = None
    weight_range: tuple[float, float] = (np.inf, 0.0)
    segments: tuple[Any, ...] = ()
    extent: Floats | None = None  # (2, column): the lowest and highest values

    @property
    def n_rows(self) -> int:
        return sum(self.counts)


@dataclass(frozen=True)
class Scan:
    task: Task
    by_class: bool = False  # class weights will be applied to the moments afterwards
    sample_size: int = 0
    keep: Callable[[Rows], Any] | None = None  # makes a segment
    samples_by_identity: bool = False
    finds_extent: bool = False

    def run(self, visits: Iterator[Visit]) -> Findings:
        found = Findings(Sample(self.sample_size))
        for visit in visits:
            rows = visit.read()
            sample = found.sample.adding(
                rows, None if self.samples_by_identity else visit.index << 40
            )
            found = self._joined(found, self._examine(rows), sample)
        return found

    def merge(self, first: Findings, second: Findings) -> Findings:
        return self._joined(first, second, first.sample + second.sample)

    def _examine(self, rows: Rows) -> Findings:
        if not len(rows):
            return Findings(Sample(0), (0,))
        if self.task != "regression":
            require_classes(rows.y)
        classes = np.unique(rows.y) if self.task == "classification" else None
        fold_labels = None if rows.fold is None else np.unique(rows.fold)
        _require_few_labels(classes, fold_labels)
        if self.by_class and classes is not None:
            groups = ((label.item(), rows[rows.y == label]) for label in classes)
            moments = {label: Moments.of(group.x, group.weight) for label, group in groups}
        else:
            moments = {None: Moments.of(rows.x, rows.weight)}
        _require_moderate(rows, moments.values(), self.task)
        weight_range = (1, 1) if rows.weight is None else (rows.weight.min(), rows.weight.max())
        segments = ()
        if self.keep:
            runs = spans(len(rows), 2 * most_rows(row_bytes(rows.x) + row_bytes(rows.y)))
            segments = tuple(self.keep(rows[run]) for run in runs)
        extent = _extent(rows.x) if self.finds_extent else None
        return Findings(
            Sample(0), (len(rows),), moments, classes, fold_labels, weight_range, segments, extent
        )

    def _joined(self, first: Findings, second: Findings, sample: Sample) -> Findings:
        moments = dict(first.moments)
        for label, more in second.moments.items():
            moments[label] = moments[label] + more if label in moments else more
        classes = _union(first.classes, second.classes)
        fold_labels = _union(first.fold_labels, second.fold_labels)
        _require_few_labels(classes, fold_labels)
        lows, highs = zip(first.weight_range, second.weight_range, strict=True)
        extents = [found.extent for found in (first, second) if found.extent is not None]
        return Findings(
            sample,
            first.counts + second.counts,
            moments,
            classes,
            fold_labels,
            (min(lows), max(highs)),
            first.segments + second.segments,
            _extent(np.concatenate(extents)) if extents else None,
        )


def _extent(x: HostArray) -> Floats:
    return np.array([np.fmin.reduce(x), np.fmax.reduce(x)], np.float64)


def _require_moderate(rows: Rows, moments: Iterable[Moments], task: Task) -> None:
    extents = {
        "X": np.max([np.abs(m.mean) + np.sqrt(m.squares / m.weight) for m in moments]),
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


def _require_few_labels(classes: HostArray | None, fold_labels: HostArray | None) -> None:
    require_few(0 if classes is None else len(classes), MAX_CLASSES, "classes")
    require_few(0 if fold_labels is None else len(fold_labels), MAX_FOLDS, "folds")
