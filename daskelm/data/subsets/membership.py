"""The rows that belong to each batch."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.typing import Key

from daskelm.data.rows import Rows
from daskelm.data.source import Part, Source
from daskelm.linalg.arrays import HostArray


def by_batch(rows: Rows, default: str) -> Iterator[tuple[Any, Rows]]:
    """Each label with its rows, in ascending order."""
    if rows.batch is None:
        yield default, rows
        return
    labels, places = np.unique(rows.batch, return_inverse=True)
    bare = replace(rows, batch=None)
    if len(labels) == 1:
        yield labels[0], bare
        return
    groups = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
    yield from ((label, bare[group]) for label, group in zip(labels, groups, strict=True))


def only_batches(source: Source, labels: Collection[Any], parts: Collection[int]) -> Source:
    """Its rows with these labels, which lie in those parts."""
    some = source.only(parts)
    wanted = np.array([*labels])
    return replace(some, parts=tuple(_Filtered(p, wanted) for p in some.parts), fingerprint=None)


@dataclass(frozen=True)
class _Filtered:
    part: Part
    labels: HostArray

    @property
    def n_rows(self) -> int | None:
        return self.part.n_rows

    @property
    def chunk_keys(self) -> tuple[Key, ...]:
        return self.part.chunk_keys

    def read(self, *chunks: HostArray) -> Rows:
        rows = self.part.read(*chunks)
        return rows if rows.batch is None else rows[np.isin(rows.batch, self.labels)]
