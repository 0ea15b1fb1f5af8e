"""Data-parallel training: each round, tasks descend on rows of their own, and are averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import zip_longest
from operator import add

import numpy as np

from daskelm.engine.graphs import Visit
from daskelm.engine.reduction import Errand, run_pass
from daskelm.inputs.chunking import PART_BYTES
from daskelm.inputs.rows import Rows
from daskelm.inputs.schema import Schema
from daskelm.inputs.source import Source
from daskelm.numerics.arrays import Integers, spans
from daskelm.numerics.kernel import Batch
from daskelm.numerics.perceptron import Descent, Perceptron
from daskelm.store.items import Writer
from daskelm.store.segments import StoredSegment, write_segment

_BUCKET_BYTES = PART_BYTES // 16


@dataclass(frozen=True)
class Pace:
    learning_rate: float
    momentum: float
    alpha: float
    batch_size: int  # for each task
    n_tasks: int
    local_steps: int  # the most between two merges


def deal(writer: Writer, index: int, rows: Rows, moments: object) -> tuple[StoredSegment, ...]:
    """A part's rows at random into small segments, from which well-mixed shards can be made."""
    n_buckets = -(-sum(column.nbytes for column in rows.columns().values()) // _BUCKET_BYTES)
    order = np.random.default_rng(index).permutation(len(rows))
    buckets = np.array_split(order, min(n_buckets, len(rows)))
    return tuple(write_segment(rows[np.sort(bucket)], writer) for bucket in buckets)


def rounds_in_memory(examples: Batch, pace: Pace, random: np.random.Generator) -> Iterator[Source]:
    """One epoch. The tasks split each step's rows between them."""
    steps = np.array_split(
        random.permutation(len(examples)), -(-len(examples) // (pace.n_tasks * pace.batch_size))
    )
    for some in _evenly(len(steps), pace.local_steps):
        stints = (
            Errand(partial(_picked, examples, [step[task :: pace.n_tasks] for step in steps[some]]))
            for task in range(pace.n_tasks)
        )
        yield Source(tuple(stints), 1, in_memory=True)


def rounds_on_disk(
    segments: Sequence[StoredSegment], schema: Schema, pace: Pace, random: np.random.Generator
) -> Iterator[Source]:
    """One epoch. A shard has a segment from each stretch of the source, so its order is undone."""
    size = sum(segment.nbytes for segment in segments)
    n_shards = min(len(segments), pace.n_tasks * -(-size // (pace.n_tasks * PART_BYTES)))
    stretches = [random.permutation(np.r_[run]) for run in spans(len(segments), n_shards)]
    shards = [[segments[i] for i in picks if i is not None] for picks in zip_longest(*stretches)]
    for group in spans(len(shards), pace.n_tasks):
        longest = max(sum(segment.n_rows for segment in shard) for shard in shards[group])
        n_steps, seed = -(-longest // pace.batch_size), int(random.integers(2**63))
        for some in _evenly(n_steps, pace.local_steps):
            stints = (
                Errand(partial(_from_shard, shard, schema, seed, n_steps, some))
                for shard in shards[group]
            )
            yield Source(tuple(stints), 1)


def descend(descent: Descent, pace: Pace, stints: Source) -> Descent:
    """One round. Each stint gives a task its batches, as the network takes them."""
    return run_pass(_Round(descent, pace), stints, "Training")


@dataclass(frozen=True)
class _Round:
    start: Descent
    pace: Pace

    def run(self, visits: Iterator[Visit]) -> Descent:
        rates = self.pace.learning_rate, self.pace.momentum, self.pace.alpha
        stints = (visit.part.work for visit in visits if isinstance(visit.part, Errand))
        return reduce(add, (self.start.after(s(self.start.network), *rates) for s in stints))

    def merge(self, first: Descent, second: Descent) -> Descent:
        return first + second


def _evenly(count: int, most: int) -> list[slice]:
    return spans(count, -(-count // -(-count // most)))


def _picked(examples: Batch, steps: Sequence[Integers], _: Perceptron) -> Iterator[Batch]:
    return (examples[rows] for rows in steps)


def _from_shard(
    shard: Sequence[StoredSegment],
    schema: Schema,
    seed: int,
    n_steps: int,
    some: slice,
    network: Perceptron,
) -> Iterator[Batch]:
    batch = schema.batch(Rows.join([segment.read() for segment in shard]))
    steps = np.array_split(np.random.default_rng(seed).permutation(len(batch)), n_steps)
    return (network.examples(batch[rows]) for rows in steps[some] if len(rows))
