"""Validation plans: which rows train, and which judge.

Folds whose rows have chosen nodes are spent. They train, and never judge.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.data.schema import Schema
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray, Integers, Mask
from daskelm.linalg.summary import Folds, Summary, pooled
from daskelm.linalg.validation import Evidence, ForwardSplits, Splits
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.statistics import Statistics, Summaries, target_totals

JUDGE_ONE_IN = 8  # the share of the rows that never choose nodes
JUDGED_BATCHES = 5  # the latest; each costs a solve for every update
type Adder = Callable[[Sequence[Partition]], Folds]


@storable("k-fold")
@dataclass(frozen=True)
class CrossValidation:
    """Each fold is judged from the others. With a single fold, scores come from GCV."""

    spent_folds: tuple[int, ...] = ()
    is_pruned_on_all: bool = False  # folds can then still guide choices, but give no honest score

    def can_judge(self, partitions: Sequence[Partition], total: Statistics) -> bool:
        """False once every row may have chosen nodes, when any score would flatter them."""
        if self.is_pruned_on_all or not self.spent_folds:
            return not self.is_pruned_on_all
        folds = total.totals()
        return any(folds[index].count for index in self.judges(len(folds)))

    def judges_by_folds(self, partitions: Sequence[Partition]) -> bool:
        return True

    def separates_neighbours(self, schema: Schema, total: Statistics) -> bool:
        """Whether the folds are blocks of rows. Hashed ones are not, and nor is GCV's lone one."""
        if schema.fold_labels is None or not isinstance(total, Summaries):
            return schema.fold_labels is not None and schema.n_folds > 1
        return sum(bool(fold.count) for fold in target_totals(total)) > 1

    def having_seen(self, partitions: Sequence[Partition]) -> Self:
        """After rows of these have had a say in the nodes."""
        return self

    def judges(self, n_folds: int) -> tuple[int, ...]:
        return tuple(fold for fold in range(n_folds) if fold not in self.spent_folds)

    def spending(self, schema: Schema, counts: Integers) -> Self:
        """With folds to choose on: if it has none, all but the last few of those that have rows."""
        if self.spent_folds and (schema.holds_out_one_in or counts[[*self.spent_folds]].any()):
            return self
        filled = np.flatnonzero(counts)
        left = counts.sum() - counts[filled].cumsum()
        n_spent = max(1, np.count_nonzero(left >= 0.75 * counts.sum() / JUDGE_ONE_IN))
        spent = [0] if schema.holds_out_one_in else filled[:n_spent].tolist()
        return replace(self, spent_folds=(*self.spent_folds, *spent))

    def of_folds(self, folds: Folds, evidence: Evidence) -> Splits:
        return Splits(folds, self.judges(len(folds)), evidence)

    def splits(
        self,
        partitions: Sequence[Partition],
        add: Adder,
        nodes: Mask | Integers,
        evidence: Evidence,
    ) -> Splits:
        """`add` sums some of the partitions."""
        return self.of_folds(tuple(fold.select(nodes) for fold in add(partitions)), evidence)

    def labels(self, schema: Schema, partitions: Sequence[Partition]) -> HostArray:
        """Of the folds of `splits`."""
        return schema.labels_of_folds


@storable("shuffled-k-fold")
@dataclass(frozen=True)
class ShuffledFolds(CrossValidation):
    """A splitter has given the rows their fold labels at random."""

    def separates_neighbours(self, schema: Schema, total: Statistics) -> bool:
        return False


@storable("forward-by-fold")
@dataclass(frozen=True)
class ForwardByFold(CrossValidation):
    """The folds are stretches of time, as those of `TimeSeriesSplit` are."""

    def of_folds(self, folds: Folds, evidence: Evidence) -> Splits:
        return ForwardSplits(folds, self.judges(len(folds)), evidence)


@storable("forward-by-batch")
@dataclass(frozen=True)
class ForwardByBatch(CrossValidation):
    """The latest batches are each judged from those before. A lone one is judged by its folds.

    Nodes that were chosen on a batch know its time, so only later batches give an honest score.
    """

    last_seen: int = -1  # the sequence of the latest batch that had a say in the nodes

    def can_judge(self, partitions: Sequence[Partition], total: Statistics) -> bool:
        if self.judges_by_folds(partitions):
            return super().can_judge(partitions, total)
        return partitions[-1].batch.sequence > self.last_seen

    def judges_by_folds(self, partitions: Sequence[Partition]) -> bool:
        return len(partitions) == 1

    def having_seen(self, partitions: Sequence[Partition]) -> Self:
        return replace(self, last_seen=max(self.last_seen, partitions[-1].batch.sequence))

    def splits(
        self,
        partitions: Sequence[Partition],
        add: Adder,
        nodes: Mask | Integers,
        evidence: Evidence,
    ) -> Splits:
        if not (latest := self._latest(partitions)):
            return super().splits(partitions, add, nodes, evidence)
        stretches = [pooled(add(partitions[: -len(latest)])).select(nodes)]
        nothing = Summary.empty(stretches[0].n_nodes, stretches[0].n_targets)
        for folds in (partition.statistics.folds() for partition in latest):
            for which in (self.judges(len(folds)), self.spent_folds):
                stretches.append(pooled([nothing, *(folds[i].select(nodes) for i in which)]))
        return ForwardSplits(tuple(stretches), tuple(range(1, len(stretches), 2)), evidence)

    def labels(self, schema: Schema, partitions: Sequence[Partition]) -> HostArray:
        names = [n for p in self._latest(partitions) for n in (p.name, f"{p.name} (chose nodes)")]
        return np.array(["(earlier)", *names]) if names else schema.labels_of_folds

    def _latest(self, partitions: Sequence[Partition]) -> Sequence[Partition]:
        """Until an unseen one comes, those that the nodes have seen still guide the ridge."""
        latest = partitions[1:][-JUDGED_BATCHES:]
        return [each for each in latest if each.batch.sequence > self.last_seen] or latest
