"""What becomes of the rows that a model learns: nothing, a buffer in memory, or a stored copy."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from daskelm.data.containers.chunking import PART_BYTES
from daskelm.data.source import Source
from daskelm.engine.jobs.grouping import Batches, Keeper
from daskelm.engine.jobs.rewrite import Rewrite
from daskelm.engine.jobs.scan import Accumulator, Digests, Scan, ScanResult
from daskelm.engine.memory import require_disk, require_room_for_rows
from daskelm.engine.reduction import run_pass
from daskelm.engine.resuming import Copier
from daskelm.errors import DamagedStoreError
from daskelm.features.layer import Layer
from daskelm.linalg.backends.backend import Backend
from daskelm.model.partitions.hidden_costs import HiddenMatrix, pays_to_keep
from daskelm.model.partitions.partition import Partition
from daskelm.model.settings import Keep
from daskelm.store.items import Writer
from daskelm.store.segments import HeldSegment, Segment, StoredSegment, hold, is_committable

type Accumulators = tuple[Accumulator, ...]


class RowStore(Protocol):
    def scan(self, source: Source, accumulators: Accumulators) -> ScanResult:
        """The first pass over new rows. `Batches` gets the segments in which they are kept."""

    def hidden_writer(
        self, hidden: HiddenMatrix, *, n_additions: int, n_folds: int
    ) -> Writer | None:
        """Where a pass is to write the missing part of H, if anywhere."""

    def adopted(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        """Another model's segments, such that they outlast its store."""


@dataclass(frozen=True)
class NoRows:
    is_resumable: bool = False  # a later attempt may look for this one's checkpoints

    def scan(self, source: Source, accumulators: Accumulators) -> ScanResult:
        digests = (Digests(),) if self.is_resumable else ()
        return run_pass(Scan((*accumulators, *digests)), source, "Scanning rows")

    def hidden_writer(self, hidden: HiddenMatrix, *, n_additions: int, n_folds: int) -> None:
        return None

    def adopted(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        return ()


@dataclass(frozen=True)
class BufferedRows(NoRows):
    """For the start of a stream, small batches, and a model that may not write to its store."""

    def scan(self, source: Source, accumulators: Accumulators) -> ScanResult:
        require_room_for_rows((source.n_rows or 0) * source.row_bytes)
        return run_pass(_keeping(accumulators, hold), source, "Scanning rows")

    def adopted(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        require_room_for_rows(sum(segment.nbytes for segment in segments))
        return tuple(HeldSegment(segment.read()) for segment in segments)


@dataclass(frozen=True)
class StoredRows:
    writer: Writer
    keep: Keep

    def scan(self, source: Source, accumulators: Accumulators) -> ScanResult:
        """It goes on from where an interrupted attempt stopped."""
        copier = Copier.of(self.writer, source)
        if not copier.earlier:
            size = (source.n_rows or 0) * (source.row_bytes + 8)
            remedy = 'Free some space, or fit with keep="statistics", so that no rows are stored.'
            require_disk(self.writer.root, size, remedy)
        elif copier.fingerprint:
            with suppress(DamagedStoreError):
                rest = copier.shortened(source)
                return run_pass(_keeping(accumulators, copier), rest, "Copying rows")
            copier = replace(copier, earlier={})
        return run_pass(_keeping(accumulators, copier), source, "Copying rows")

    def hidden_writer(
        self, hidden: HiddenMatrix, *, n_additions: int, n_folds: int
    ) -> Writer | None:
        if self.keep == "hidden":
            remedy = 'Pass keep="inputs", so that H is not stored.'
            require_disk(self.writer.root, hidden.missing_bytes, remedy)
            return self.writer
        pays = self.keep == "auto" and pays_to_keep(
            hidden, self.writer, n_additions=n_additions, n_folds=n_folds
        )
        return self.writer if pays else None

    def adopted(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        def own(segment: Segment) -> Segment:
            if not is_committable(segment):
                return HeldSegment(segment.read())
            for item in (segment.item, *segment.hidden.values()):
                item.verify()
            hidden = {key: self.writer.adopt(item) for key, item in segment.hidden.items()}
            return StoredSegment(self.writer.adopt(segment.item), hidden)

        return tuple(map(own, segments))

    def written(self, partition: Partition, layer: Layer, backend: Backend) -> Partition:
        """With its segments, and any H that is kept, on disk just as they stand."""
        keeps_hidden = self.keep == "hidden"
        if self.keep == "auto":  # as the passes have chosen
            hidden = HiddenMatrix(layer, partition.precision, backend, partition.segments)
            keeps_hidden = hidden.is_mostly_kept and hidden.has_room(self.writer)
        kept = layer if keeps_hidden else replace(layer, blocks=())
        rewrite = Rewrite(self.writer, kept, partition.precision, backend)
        return replace(partition, segments=rewrite.apply(partition.segments))


def is_small(source: Source) -> bool:
    """Then its rows are better buffered, and joined to a segment when they are committed."""
    return source.n_rows is not None and source.n_rows * source.row_bytes <= PART_BYTES // 8


def _keeping(accumulators: Accumulators, keep: Keeper) -> Scan:
    return Scan(tuple(replace(a, keep=keep) if isinstance(a, Batches) else a for a in accumulators))
