"""Bring kept rows up to date on disk: write held rows, drop forgotten ones, fill in missing H."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from daskelm.data.containers.chunking import PART_BYTES
from daskelm.data.rows import Rows
from daskelm.data.source import Source
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import run_pass
from daskelm.features.layer import Layer
from daskelm.linalg.arrays import HostArray, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.store.items import Writer
from daskelm.store.segments import (
    HiddenWriter,
    Segment,
    StoredSegment,
    as_source,
    hidden_chunks,
    is_committable,
    write_segment,
)


@dataclass(frozen=True)
class Rewrite:
    writer: Writer
    layer: Layer  # whose H is to be kept; it has no blocks if none is
    precision: Precision
    backend: Backend

    def apply(self, segments: Sequence[Segment]) -> tuple[StoredSegment, ...]:
        runs = _coalesce(segments)
        stale = [run for run in runs if self._current(run) is None]
        source = Source(tuple(stale), as_source(segments).row_bytes)
        rewritten = iter(run_pass(self, source, "Writing rows") if stale else ())
        return tuple(self._current(run) or next(rewritten) for run in runs)

    def run(self, chunks: Iterator[Chunk]) -> tuple[StoredSegment, ...]:
        return tuple(self._rewrite(chunk.part) for chunk in chunks if isinstance(chunk.part, _Run))

    def merge(
        self, first: tuple[StoredSegment, ...], second: tuple[StoredSegment, ...]
    ) -> tuple[StoredSegment, ...]:
        return first + second

    def _current(self, run: _Run) -> StoredSegment | None:
        segment = self._on_disk(run)
        return segment if segment and len(segment.hidden) == len(self.layer.blocks) else None

    def _on_disk(self, run: _Run) -> StoredSegment | None:
        segment, *others = run.segments
        if others or not is_committable(segment):
            return None
        wanted = (block.key for block in self.layer.blocks)
        return replace(
            segment, hidden={k: segment.hidden[k] for k in wanted if k in segment.hidden}
        )

    def _rewrite(self, run: _Run) -> StoredSegment:
        rows = run.read()
        segment = self._on_disk(run) or write_segment(rows, self.writer)
        missing = tuple(block for block in self.layer.blocks if block.key not in segment.hidden)
        if not missing:
            return segment
        evaluator = replace(self.layer, blocks=missing).evaluator(self.precision, self.backend)
        inputs = rows.inputs()
        chunks = (evaluator.hidden(inputs[some]) for some in hidden_chunks(len(rows)))
        with HiddenWriter(self.writer, self.precision) as hidden:
            return segment.with_hidden(hidden.write(missing, chunks, len(rows)))


@dataclass(frozen=True)
class _Run:
    """Neighbouring segments that are to be one."""

    segments: tuple[Segment, ...]
    chunk_keys = ()

    @property
    def n_rows(self) -> int:
        return sum(segment.n_rows for segment in self.segments)

    @property
    def nbytes(self) -> int:
        return sum(segment.nbytes for segment in self.segments)

    def read(self, *chunks: HostArray) -> Rows:
        runs = [segment.read() for segment in self.segments]
        return runs[0] if len(runs) == 1 else Rows.join(runs)


def _coalesce(segments: Sequence[Segment]) -> list[_Run]:
    """Join a small new segment to predecessors of like size, as a binary counter carries.

    A stream of batches then leaves few files, and each row is rewritten only a few times.
    """
    runs: list[_Run] = []
    for segment in segments:
        run = _Run((segment,))
        while runs and not is_committable(segment) and _should_join(runs[-1], run):
            run = _Run(runs.pop().segments + run.segments)
        runs.append(run)
    return runs


def _should_join(earlier: _Run, later: _Run) -> bool:
    alike = ("fold" in earlier.segments[0].fields) == ("fold" in later.segments[0].fields)
    small = earlier.nbytes + later.nbytes <= PART_BYTES // 4
    return alike and small and earlier.n_rows < 2 * later.n_rows
