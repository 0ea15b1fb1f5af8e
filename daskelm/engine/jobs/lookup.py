"""Find given rows among the kept ones, by their identities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from daskelm.data.identity import Keys, salted
from daskelm.data.source import Source
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray, Integers
from daskelm.store.segments import Segment, as_source

_MATCH = np.dtype([("key", "u8"), ("reweighted", "?"), ("segment", "i8"), ("position", "i8")])


def collect_keys(source: Source, also: Sequence[str] = (), among: Keys | None = None) -> Keys:
    """The rows' identities; only those in the ascending `among`, if that is given."""
    return run_pass(_CollectKeys(also, among), source, "Reading rows")


def locate(source: Source, segments: Sequence[Segment], also: Sequence[str]) -> dict[int, Integers]:
    """Positions, by segment, of one kept copy of each row of `source`.

    `also` names the fields, of weight and fold, that must match as well as X and y.
    """
    queries = collect_keys(source, also)
    wanted, copies = np.unique(queries, return_counts=True)
    matches = run_pass(_Match(wanted, also), as_source(segments), "Finding rows")
    matches = matches[np.lexsort([matches["reweighted"], matches["key"]])]
    first = np.searchsorted(matches["key"], wanted)
    found = np.searchsorted(matches["key"], wanted, side="right") - first
    if missing := int(np.maximum(copies - found, 0).sum()):
        fields = " and ".join(["values", *(f"{name}s" for name in also)])
        raise InputError(
            f"{missing:,} of the {len(queries):,} rows were never learned, or are already "
            f"forgotten, so nothing was changed. Pass rows with exactly the {fields} that the "
            "model was given."
        )
    rank = np.arange(len(matches)) - np.repeat(first, found)
    chosen = np.sort(matches[rank < np.repeat(copies, found)], order=["segment", "position"])
    indices, starts = np.unique(chosen["segment"], return_index=True)
    return dict(zip(indices.tolist(), np.split(chosen["position"], starts)[1:], strict=True))


class _Concatenating:
    def merge(self, first: HostArray, second: HostArray) -> HostArray:
        return np.concatenate([first, second])


@dataclass(frozen=True)
class _CollectKeys(_Concatenating):
    also: Sequence[str]
    among: Keys | None

    def run(self, chunks: Iterator[Chunk]) -> HostArray:
        found = []
        for chunk in chunks:
            rows = chunk.read()
            keys = _refined(rows.identities(), [rows.columns()[name] for name in self.also])
            found.append(keys if self.among is None else keys[_is_among(keys, self.among)])
        return np.concatenate(found)


@dataclass(frozen=True)
class _Match(_Concatenating):
    wanted: Keys  # ascending
    also: Sequence[str]

    def run(self, chunks: Iterator[Chunk]) -> HostArray:
        found = [np.empty(0, _MATCH)]
        for chunk in chunks:
            segment = cast(Segment, chunk.part)
            if "fold" in self.also and "fold" not in segment.fields:
                continue
            weight = (
                segment.column("weight") if "weight" in segment.fields else np.ones(segment.n_rows)
            )
            extra = [weight if name == "weight" else segment.column(name) for name in self.also]
            keys = _refined(segment.column("key"), extra)
            positions = np.flatnonzero(_is_among(keys, self.wanted))
            matches = np.empty(len(positions), _MATCH)
            matches["key"], matches["reweighted"] = keys[positions], weight[positions] != 1
            matches["segment"], matches["position"] = chunk.index, positions
            found.append(matches)
        return np.concatenate(found)


def _refined(keys: Keys, columns: Sequence[HostArray]) -> Keys:
    for column in columns:
        keys = salted(keys, column)
    return keys


def _is_among(keys: Keys, ascending: Keys) -> HostArray:
    if not len(ascending):
        return np.zeros(len(keys), bool)
    among: HostArray = ascending[np.searchsorted(ascending[:-1], keys)] == keys
    return among
