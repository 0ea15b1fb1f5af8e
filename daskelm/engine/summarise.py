"""The main pass: feed the kernel, reading and writing kept H on the way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from daskelm.engine.reduction import Visit
from daskelm.engine.sampling import Sample
from daskelm.inputs.schema import Schema
from daskelm.numerics.arrays import spans
from daskelm.numerics.kernel import Batch, Kernel, KernelPlan
from daskelm.numerics.summary import Folds, merge_folds
from daskelm.store.items import Item, Writer
from daskelm.store.segments import HIDDEN_CHUNK_ROWS, HiddenWriter, StoredSegment, is_committable


@dataclass(frozen=True)
class Summarised:
    folds: Folds
    sample: Sample
    hidden: Mapping[int, Mapping[str, Item]]  # newly kept H, by part and then by block key


@dataclass(frozen=True)
class Summarise:
    plan: KernelPlan
    schema: Schema
    first_positions: Sequence[int]  # of each part's rows, for the sample
    sample_size: int = 0
    hidden_writer: Writer | None = None

    def run(self, visits: Iterator[Visit]) -> Summarised:
        kernel, sample, hidden = Kernel(self.plan), Sample(self.sample_size), {}
        for visit in visits:
            rows = visit.read()
            if not len(rows):
                continue
            part, batch = visit.part, self.schema.batch(rows)
            sample = sample.adding_learned(rows, batch, self.first_positions[visit.index])
            if is_committable(part) and (part.hidden or self.hidden_writer):
                hidden[visit.index] = self._add_with_hidden(kernel, batch, part)
            else:
                kernel.add(batch)
            del rows, batch  # or they would last while the next part is read
        return Summarised(kernel.finish(), sample, hidden)

    def merge(self, first: Summarised, second: Summarised) -> Summarised:
        return Summarised(
            merge_folds(first.folds, second.folds),
            first.sample + second.sample,
            {**first.hidden, **second.hidden},
        )

    def _add_with_hidden(
        self, kernel: Kernel, batch: Batch, segment: StoredSegment
    ) -> dict[str, Item]:
        blocks = self.plan.layer.blocks
        missing = blocks[segment.count_kept(blocks) :]
        writer = None
        if self.hidden_writer and missing:
            writer = HiddenWriter(self.hidden_writer, missing, len(batch), self.plan.precision)
        for rows in spans(len(batch), HIDDEN_CHUNK_ROWS):
            keep = writer.empty(rows) if writer else None
            kernel.add(batch[rows], segment.read_hidden(blocks, rows), keep)
            if writer and keep is not None:
                writer.write(rows, keep)
        return writer.finish() if writer else {}


@dataclass(frozen=True)
class Draw:
    """Only the sample that `Summarise` would draw."""

    schema: Schema
    first_positions: Sequence[int]
    size: int

    def run(self, visits: Iterator[Visit]) -> Sample:
        sample = Sample(self.size)
        for visit in visits:
            rows, first = visit.read(), self.first_positions[visit.index]
            sample = sample.adding_learned(rows, self.schema.batch(rows), first)
        return sample

    def merge(self, first: Sample, second: Sample) -> Sample:
        return first + second
