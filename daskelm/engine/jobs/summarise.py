"""The main pass: feed the kernel, reading and writing kept H on the way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.engine.graphs import Chunk
from daskelm.engine.jobs.sampling import Sample
from daskelm.features.layer import Layer
from daskelm.linalg.kernel import Examples, Kernel, KernelPlan
from daskelm.linalg.summary import Border
from daskelm.linalg.threads import map_ahead, thread_count
from daskelm.store.items import Item, Writer
from daskelm.store.segments import HiddenWriter, StoredSegment, hidden_chunks, is_committable


@dataclass(frozen=True)
class Summarised:
    folds: tuple[Border, ...]
    sample: Sample
    hidden: Mapping[int, Mapping[str, Item]]  # newly kept H, by part and then by block key


@dataclass(frozen=True)
class Summarise:
    layer: Layer
    plan: KernelPlan
    schema: Schema
    first_positions: Sequence[int]  # of each part's rows, for the sample
    sample_size: int = 0
    hidden_writer: Writer | None = None

    def run(self, chunks: Iterator[Chunk]) -> Summarised:
        kernel, sample, hidden = Kernel(self.plan), Sample(self.sample_size), {}
        n_readers = min(thread_count(), 8) if self.plan.backend.is_one_device else 0
        for chunk, rows, examples in map_ahead(self._read, chunks, n_readers):
            if examples is None:
                continue
            part = chunk.part
            sample = sample.adding_learned(
                rows,
                examples,
                self.first_positions[chunk.index],
                judges_only=bool(self.schema.holds_out_one_in),
            )
            if is_committable(part) and (part.hidden or self.hidden_writer):
                hidden[chunk.index] = self._add_with_hidden(kernel, examples, part)
            else:
                kernel.add(examples)
            del rows, examples  # or they would last while the next part is read
        return Summarised(kernel.finish(), sample, hidden)

    def merge(self, first: Summarised, second: Summarised, *, in_place: bool = False) -> Summarised:
        """`in_place` is for a `first` that nothing else holds. It spares a third summary."""
        pairs = zip(first.folds, second.folds, strict=True)
        return Summarised(
            tuple(a.combine(b, 1, in_place=in_place) if a.count else b for a, b in pairs),
            first.sample + second.sample,
            {**first.hidden, **second.hidden},
        )

    def _read(self, chunk: Chunk) -> tuple[Chunk, Rows, Examples | None]:
        rows = chunk.read()
        return chunk, rows, self.schema.examples(rows) if len(rows) else None

    def _add_with_hidden(
        self, kernel: Kernel, examples: Examples, segment: StoredSegment
    ) -> dict[str, Item]:
        blocks = self.layer.blocks
        missing = blocks[segment.count_kept(blocks) :]
        writer = None
        if self.hidden_writer and missing:
            writer = HiddenWriter(self.hidden_writer, missing, len(examples), self.plan.precision)
        for chunk, rows in enumerate(hidden_chunks(len(examples))):
            keep = writer.empty(rows) if writer else None
            kernel.add(examples[rows], segment.read_hidden(blocks, chunk), keep)
            if writer and keep is not None:
                writer.write(chunk, keep)
        return writer.finish() if writer else {}


@dataclass(frozen=True)
class Draw:
    """Only the sample that `Summarise` would draw."""

    schema: Schema
    first_positions: Sequence[int]
    size: int

    def run(self, chunks: Iterator[Chunk]) -> Sample:
        sample = Sample(self.size)
        for chunk in chunks:
            if len(rows := chunk.read()):
                first = self.first_positions[chunk.index]
                sample = sample.adding_learned(
                    rows,
                    self.schema.examples(rows),
                    first,
                    judges_only=bool(self.schema.holds_out_one_in),
                )
        return sample

    def merge(self, first: Sample, second: Sample) -> Sample:
        return first + second
