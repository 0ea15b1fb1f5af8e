"""The scan's account of each batch among the rows: what it holds, and where it lies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskelm.data.distinct import DistinctRows
from daskelm.data.identity import learned_keys, marks_of
from daskelm.data.rows import Rows
from daskelm.data.schema import require_few
from daskelm.data.subsets.batch_names import MAX_BATCHES, UNNAMED, batch_name
from daskelm.data.subsets.membership import by_batch
from daskelm.engine.jobs.scan import summed
from daskelm.linalg.arrays import HostArray

type Keeper = Callable[[int, Rows], tuple[Any, ...]]  # makes a numbered part's segments

MAX_MARKS = 2**20  # that a scan, or a model, holds


@dataclass(frozen=True)
class BatchScan:
    label: Any
    n_rows: int
    digest: int  # of the rows, weights and folds, in any order. Those of two sets add up.
    marks: tuple[HostArray, ...]  # of every row, or of none if the scan has met too many
    distinct: DistinctRows
    n_outside: int  # cells that the model's rows had not covered
    parts: tuple[int, ...]
    segments: tuple[Any, ...]

    @property
    def name(self) -> str:
        return batch_name(self.label)

    @property
    def n_distinct(self) -> int:
        return self.distinct.among(self.n_rows)

    def __add__(self, other: BatchScan) -> BatchScan:
        return BatchScan(
            self.label,
            self.n_rows + other.n_rows,
            (self.digest + other.digest) % 2**64,
            self.marks + other.marks,
            self.distinct + other.distinct,
            self.n_outside + other.n_outside,
            self.parts + other.parts,
            self.segments + other.segments,
        )


def _nothing(index: int, rows: Rows) -> tuple[()]:
    return ()


def _none(x: HostArray) -> int:
    return 0


@dataclass(frozen=True)
class Batches:
    name: str = UNNAMED  # of rows that have no label
    keep: Keeper = _nothing
    count_outside: Callable[[HostArray], int] = _none
    found: Mapping[str, BatchScan] = field(default_factory=dict)

    def adding(self, index: int, rows: Rows) -> Batches:
        if rows.batch is not None:
            require_few(len(np.unique(rows.batch)), MAX_BATCHES, "batches")
        scans = (self._scanned(label, index, own) for label, own in by_batch(rows, self.name))
        return self + replace(self, found={scan.name: scan for scan in scans})

    def __add__(self, other: Batches) -> Batches:
        both = summed(self.found, other.found)
        require_few(len(both), MAX_BATCHES, "batches")
        if sum(scan.n_rows for scan in both.values()) > MAX_MARKS:
            both |= {name: replace(scan, marks=()) for name, scan in both.items() if scan.marks}
        return replace(self, found=both)

    def in_order(self) -> list[BatchScan]:
        return sorted(self.found.values(), key=lambda scan: scan.label)

    def _scanned(self, label: Any, index: int, rows: Rows) -> BatchScan:
        segments = () if self.keep is _nothing else self.keep(index, rows.with_identities())
        keys = learned_keys(rows)
        return BatchScan(
            label=label,
            n_rows=len(rows),
            digest=int(keys.sum()),
            marks=(marks_of(keys),),
            distinct=DistinctRows.of(rows.quick_keys),
            n_outside=self.count_outside(rows.x),
            parts=(index,),
            segments=segments,
        )
