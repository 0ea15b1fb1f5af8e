"""Data-parallel training: each round, tasks descend on rows of their own, and are averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import zip_longest
from operator import add

import numpy as np

from daskelm.data.containers.chunking import PART_BYTES
from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.data.source import Source
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import WorkItem, run_pass
from daskelm.linalg.arrays import Integers, spans
from daskelm.linalg.kernel import Examples
from daskelm.mlp.perceptron import Descent, Perceptron
from daskelm.store.items import Writer
from daskelm.store.segments import StoredSegment, write_segment

_BUCKET_BYTES = PART_BYTES // 16


@dataclass(frozen=True)
class StepSettings:
    learning_rate: float
    momentum: float
    alpha: float
    batch_size: int  # for each task
    n_tasks: int
    local_steps: int  # the most between two merges


def deal(writer: Writer, index: int, rows: Rows) -> tuple[StoredSegment, ...]:
    """A part's rows at random into small segments, from which well-mixed shards can be made."""
    n_buckets = -(-sum(column.nbytes for column in rows.columns().values()) // _BUCKET_BYTES)
    order = np.random.default_rng(index).permutation(len(rows))
    buckets = np.array_split(order, min(n_buckets, len(rows)))
    return tuple(write_segment(rows[np.sort(bucket)], writer) for bucket in buckets)


def rounds_in_memory(
    examples: Examples, stepping: StepSettings, random: np.random.Generator
) -> Iterator[Source]:
    """One epoch. The tasks split each step's rows between them."""
    steps = np.array_split(
        random.permutation(len(examples)),
        -(-len(examples) // (stepping.n_tasks * stepping.batch_size)),
    )
    for some in _evenly(len(steps), stepping.local_steps):
        tasks = (
            WorkItem(
                partial(_picked, examples, [step[task :: stepping.n_tasks] for step in steps[some]])
            )
            for task in range(stepping.n_tasks)
        )
        yield Source(tuple(tasks), 1, in_memory=True)


def rounds_on_disk(
    segments: Sequence[StoredSegment],
    schema: Schema,
    stepping: StepSettings,
    random: np.random.Generator,
) -> Iterator[Source]:
    """One epoch. A shard has a segment from each stretch of the source, so its order is undone."""
    size = sum(segment.nbytes for segment in segments)
    n_shards = min(len(segments), stepping.n_tasks * -(-size // (stepping.n_tasks * PART_BYTES)))
    stretches = [random.permutation(np.r_[run]) for run in spans(len(segments), n_shards)]
    shards = [[segments[i] for i in picks if i is not None] for picks in zip_longest(*stretches)]
    for group in spans(len(shards), stepping.n_tasks):
        longest = max(sum(segment.n_rows for segment in shard) for shard in shards[group])
        n_steps, seed = -(-longest // stepping.batch_size), int(random.integers(2**63))
        for some in _evenly(n_steps, stepping.local_steps):
            tasks = (
                WorkItem(partial(_from_shard, shard, schema, seed, n_steps, some))
                for shard in shards[group]
            )
            yield Source(tuple(tasks), 1)


def descend(descent: Descent, stepping: StepSettings, tasks: Source) -> Descent:
    """One round. Each task gives a task its batches, as the network takes them."""
    return run_pass(_Round(descent, stepping), tasks, "Training")


@dataclass(frozen=True)
class _Round:
    start: Descent
    stepping: StepSettings

    def run(self, chunks: Iterator[Chunk]) -> Descent:
        rates = self.stepping.learning_rate, self.stepping.momentum, self.stepping.alpha
        tasks = (chunk.part.work for chunk in chunks if isinstance(chunk.part, WorkItem))
        return reduce(add, (self.start.after(s(self.start.network), *rates) for s in tasks))

    def merge(self, first: Descent, second: Descent) -> Descent:
        return first + second


def _evenly(count: int, most: int) -> list[slice]:
    return spans(count, -(-count // -(-count // most)))


def _picked(examples: Examples, steps: Sequence[Integers], _: Perceptron) -> Iterator[Examples]:
    return (examples[rows] for rows in steps)


def _from_shard(
    shard: Sequence[StoredSegment],
    schema: Schema,
    seed: int,
    n_steps: int,
    some: slice,
    network: Perceptron,
) -> Iterator[Examples]:
    batch = schema.examples(Rows.join([segment.read() for segment in shard]))
    steps = np.array_split(np.random.default_rng(seed).permutation(len(batch)), n_steps)
    return (network.examples(batch[rows]) for rows in steps[some] if len(rows))
