"""The main pass: feed the kernel, reading and writing kept H on the way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.engine.graphs import Chunk
from daskelm.engine.jobs.sampling import Sample
from daskelm.features.layer import Layer
from daskelm.linalg.arrays import HostArray, hidden_dtype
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
        if not self.hidden_writer:
            return self._run(chunks, None)
        with HiddenWriter(self.hidden_writer, self.plan.precision) as writer:
            return self._run(chunks, writer)

    def _run(self, chunks: Iterator[Chunk], writer: HiddenWriter | None) -> Summarised:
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
            if is_committable(part) and (part.hidden or writer):
                hidden[chunk.index] = self._add_with_hidden(kernel, examples, part, writer)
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
        self,
        kernel: Kernel,
        examples: Examples,
        segment: StoredSegment,
        writer: HiddenWriter | None,
    ) -> dict[str, Item]:
        blocks = self.layer.blocks
        missing = blocks[segment.count_kept(blocks) :]
        n_rows, precision = len(examples), self.plan.precision
        if not (writer and missing):
            for chunk, rows in enumerate(hidden_chunks(n_rows)):
                kernel.add(examples[rows], segment.read_hidden(blocks, chunk))
            return {}

        def added(chunk: int, rows: slice) -> HostArray:
            shape = sum(map(len, missing)), rows.stop - rows.start
            keep = np.empty(shape, hidden_dtype(precision))
            kernel.add(examples[rows], segment.read_hidden(blocks, chunk), keep)
            return keep

        chunks = starmap(added, enumerate(hidden_chunks(n_rows)))
        return writer.write(missing, chunks, n_rows)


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
