"""Sums over many partitions, from subtotals of aligned runs of 4, 8, 16 and more batches.

Adding or dropping a batch then reads a number of summaries that grows with the logarithm of
theirs, and nothing is ever subtracted.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from hashlib import sha256
from itertools import groupby

from daskelm.features.layer import Layer
from daskelm.linalg.arrays import spans
from daskelm.linalg.summary import Folds, merge_folds
from daskelm.linalg.threads import map_in_threads, thread_count
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.statistics import Statistics, Summaries
from daskelm.store.items import Writer

SHORTEST_RUN = 4


class Subtotals:
    """Those that these partitions need. `known` ones are reused, and others made on demand.

    None is made for a run below the `shortest`, or at all if that is None.
    """

    def __init__(
        self,
        partitions: Sequence[Partition],
        layer: Layer,
        known: Mapping[str, Summaries],
        writer: Writer | None = None,
        shortest: int | None = SHORTEST_RUN,
    ) -> None:
        self._layer, self._known, self._writer, self._shortest = layer, known, writer, shortest
        self.by_key: dict[str, Summaries] = {}
        named = [partition for partition in partitions if partition.name]
        self._terms = [partition.statistics for partition in partitions if not partition.name]
        self._is_one_term = len(partitions) == 1 and not named
        if named:
            self._nodes = "".join(block.key for block in layer.blocks)
            self._terms += self._cover(named, 1 << named[-1].batch.sequence.bit_length())

    def total(self) -> Statistics:
        terms = self._terms
        return terms[0] if self._is_one_term else Summaries(partial(_sum, terms))

    def _cover(self, run: Sequence[Partition], length: int) -> list[Statistics]:
        """The fewest terms for the batches within an aligned run of that many numbers."""
        if len(run) == 1:
            return [run[0].statistics]
        halves = groupby(run, lambda partition: partition.batch.sequence // (length // 2))
        terms = [term for _, half in halves for term in self._cover([*half], length // 2)]
        if len(run) < length or length < SHORTEST_RUN:
            return terms
        versions = "".join(partition.version for partition in run)
        key = sha256((self._nodes + versions).encode()).hexdigest()[:32]
        if key not in self._known and (self._shortest is None or length < self._shortest):
            return terms
        subtotal = self._known.get(key) or Summaries(partial(_sum, terms))
        if self._writer:
            subtotal = subtotal.written(self._writer, self._layer, release=True)
        self.by_key[key] = subtotal
        return [subtotal]


def _sum(terms: Sequence[Statistics]) -> Folds:
    def of_some(some: slice) -> Folds:
        return reduce(merge_folds, (term.folds() for term in terms[some]))

    n_threads = min(thread_count(), 4, max(1, len(terms) // 2))
    return reduce(
        merge_folds, map_in_threads(of_some, spans(len(terms), -(-len(terms) // n_threads)))
    )
