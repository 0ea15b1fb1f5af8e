"""Give each part of some rows the steps before it, so that the parts can be read in any order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from dask.typing import Key

from daskelm.data.cells.labels import checked_labels
from daskelm.data.identity import row_keys
from daskelm.data.intake import require_equal_lengths
from daskelm.data.rows import Rows
from daskelm.data.schema import require_few
from daskelm.data.series.memory_of_series import SeriesMemory
from daskelm.data.series.stepping import Stepping
from daskelm.data.series.tails import Tails
from daskelm.data.source import AlignedData, ArrayPart, Source
from daskelm.data.subsets.batch_names import MAX_BATCHES, batch_name
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray
from daskelm.model import passes


@dataclass(frozen=True)
class OrderedData(AlignedData):
    """Rows that carry their past, and whose folds are stretches of time."""

    parts: Source = field(kw_only=True)
    memory: SeriesMemory = field(kw_only=True)  # once these rows are learned
    longest: int = field(kw_only=True)  # of their series, with the steps that they go on from

    def source(self, n_parts: int) -> Source:
        return self.parts

    def require_rows(self, purpose: str) -> OrderedData:
        if self.longest <= (washout := self.memory.washout):
            raise InputError(
                f"There are no rows to {purpose}: the first {washout:,} steps of each series only "
                f"warm the reservoir up, and the longest has {self.longest:,} sample(s). Pass "
                "longer series, or fit with a lower washout."
            )
        return self


def ordered(data: AlignedData, memory: SeriesMemory, n_nodes: int, *, goes_on: bool) -> OrderedData:
    """With `goes_on`, the series follow those in the memory. Else they start from rest."""
    source = passes.source_of(data, n_nodes)
    ends = run_pass(_FindEnds(memory.stepping, data.batch_name), source, "Ordering rows")
    by_batch: dict[Any, list[Tails]] = {}
    for label, tails in (pair for end in ends for pair in end.by_batch.items()):
        by_batch.setdefault(label, []).append(tails)
    require_few(len(by_batch), MAX_BATCHES, "batches")
    start = memory.before({*map(batch_name, by_batch)}) if goes_on else memory.cleared().stacked
    leads, latest = [], start
    for end in ends:
        leads.append(latest.among(end.tails.keys))
        latest += end.tails
    left, so_far = {}, start
    for label in sorted(by_batch):
        so_far += (own := reduce(add, by_batch[label]))
        left[batch_name(label)] = so_far.among(own.keys)
    memory = replace(memory.meeting(latest), stepping=memory.stepping.spaced_as(latest))
    rules = replace(memory.cleared(), first=memory.first)  # all that a task needs
    parts = tuple(
        _OrderedPart(part, lead, rules)
        for part, lead in zip(source.parts, leads, strict=True)
        if isinstance(part, ArrayPart)
    )
    return OrderedData(
        **vars(data),
        parts=replace(source, parts=parts, fingerprint=None),
        memory=memory.after(left).noting(sum(end.digest for end in ends) % 2**64),
        longest=int(latest.counts.max(initial=0)),
    )


@dataclass(frozen=True)
class _End:
    tails: Tails
    by_batch: Mapping[Any, Tails]
    digest: int


@dataclass(frozen=True)
class _FindEnds:
    stepping: Stepping
    batch: str  # of rows that have no label

    def run(self, chunks: Iterator[Chunk]) -> tuple[_End, ...]:
        return tuple(self._end(chunk.part, chunk.blocks) for chunk in chunks)

    def merge(self, first: tuple[_End, ...], second: tuple[_End, ...]) -> tuple[_End, ...]:
        return first + second

    def _end(self, part: Any, blocks: tuple[HostArray, ...]) -> _End:
        raw = part.raw(*blocks)
        require_equal_lengths(raw)
        x, _ = part.intake.check(raw["x"])
        keys = self.stepping.keys(x, raw.get("series"))
        timed = self.stepping.timed(x, raw.get("time"))
        tails = self.stepping.tails(timed, keys)
        y = np.asarray(raw["y"])
        digest = int(row_keys(x, keys, *[y] * (y.dtype.kind in "biuf")).sum())
        if "batch" not in raw:
            return _End(tails, {self.batch: tails}, digest)
        labels = checked_labels(np.asanyarray(raw["batch"]), "batch")
        require_few(len(distinct := np.unique(labels)), MAX_BATCHES, "batches")
        masks = ((label, labels == label) for label in distinct)
        by_batch = {label: self.stepping.tails(timed[own], keys[own]) for label, own in masks}
        return _End(tails, by_batch, digest)


@dataclass(frozen=True)
class _OrderedPart:
    part: ArrayPart
    lead: Tails
    rules: SeriesMemory

    @property
    def n_rows(self) -> int | None:
        return self.part.n_rows

    @property
    def chunk_keys(self) -> tuple[Key, ...]:
        return self.part.chunk_keys

    def read(self, *chunks: HostArray) -> Rows:
        """A row with no target, or no weight, is not learned, but it is still a step."""
        raw, intake, stepping = self.part.raw(*chunks), self.part.intake, self.rules.stepping
        x, _ = intake.check(raw["x"])
        keys = stepping.keys(x, raw.pop("series", None))
        found = stepping.stepped(stepping.timed(x, raw.pop("time", None)), keys, self.lead)
        warm = np.flatnonzero(found.ages >= self.rules.washout)
        others = {name: np.asanyarray(values) for name, values in raw.items() if name != "x"}
        picked = {name: values[found.order[warm]] for name, values in others.items()}
        # In place of a fold each row has its number, which tells the ones that the intake keeps.
        rows = intake.rows(picked | {"x": found.steps[warm].rows, "fold": warm})
        kept = np.asarray(rows.fold)
        folds = self.rules.folds(found.keys[kept], found.ages[kept])
        return replace(rows, steps=found.steps[kept], fold=folds)
