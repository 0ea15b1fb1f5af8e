"""The model: hidden nodes, the partitions of its rows, and what follows from them."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from daskelm.data.distinct import DistinctRows
from daskelm.data.schema import Schema
from daskelm.engine.jobs.grouping import MAX_MARKS
from daskelm.features.domain import Domain
from daskelm.features.encoding import Encoding
from daskelm.features.layer import Layer
from daskelm.features.network import Network, float32_is_safe
from daskelm.features.nodes import ltdahp
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.nodes.rules import RuleNodes
from daskelm.features.probabilities import ProbabilityLink
from daskelm.features.uncertainty import Spread
from daskelm.linalg.alpha import best_index, error_curve
from daskelm.linalg.arrays import PRECISIONS, Floats, HostArray, Integers, Mask, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.admm import Partitioned
from daskelm.linalg.solvers.convergence import Convergence
from daskelm.linalg.solvers.ridge import Solution, Start, solve_ridge
from daskelm.linalg.solvers.solver import SOLVERS
from daskelm.linalg.summary import Folds, pooled
from daskelm.linalg.threads import blas_for
from daskelm.linalg.validation import Evidence, Splits
from daskelm.model.calibration import Calibration, are_alike
from daskelm.model.partitions.choosers import Choosers
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.plans import CrossValidation
from daskelm.model.partitions.row_stores import BufferedRows, NoRows, RowStore, StoredRows
from daskelm.model.partitions.statistics import Statistics, Summaries, target_totals
from daskelm.model.partitions.subtotals import SHORTEST_RUN, Subtotals
from daskelm.model.settings import Settings
from daskelm.store.items import Writer
from daskelm.store.segments import Segment, StoredSegment

_HISTORY_KEPT = 200
_CALIBRATION_SEGMENTS = 8  # the most that a change of ridge reads
# Different trees repeat each other's splits, so their nodes are seldom independent.
_LEAST_ALPHAS = {ltdahp.LtdahpNodes: ltdahp.LEAST_ALPHA, RuleNodes: 0.01}
# So few different rows, each seen so often, are all the cases there are rather than copies.
_FEW_CASES, _MANY_REPEATS = 256, 16
_OVERLAPPING_ROWS = (
    "There is no validation score, since neighbouring rows share their lags. For one, hold out the "
    'latest rows (--holdout with --time), give batches with cv="forward", or give periods as folds.'
)
_SPENT_ROWS = (
    "There is no validation score, since every row, or every batch that would judge, has had a "
    "part in choosing or pruning these nodes. Judge the model with evaluate() on other rows, or "
    "fit it with a number of folds as cv=."
)


class Status(IntEnum):
    ACTIVE = 0
    PARKED = 1  # removed by the user; only restore_nodes brings it back
    RESERVE = 2  # summarised ahead of need; add_nodes takes it first
    WAITING = 3  # a later category's, until that has enough rows to hide each of them


@dataclass(frozen=True)
class Model:
    settings: Settings
    schema: Schema
    layer: Layer  # every summarised node, active or not
    status: HostArray
    next_id: int
    domain: Domain
    backend: Backend
    validation: CrossValidation = field(default_factory=CrossValidation)
    # Only `with_partitions` sets these three. The unnamed partition, if there is one, is first.
    partitions: tuple[Partition, ...] = ()
    subtotals: Mapping[str, Summaries] = field(default_factory=dict)
    total: Statistics = field(default_factory=lambda: Summaries(tuple))
    distinct: DistinctRows = field(default_factory=DistinctRows)
    choosers: Choosers = field(default_factory=Choosers)
    has_discrete_inputs: bool = False  # so equal rows come by chance, and are not copies
    provisional: bool = False  # the scaling rests on too few rows, so each batch renews it
    calibration: Calibration = field(default_factory=Calibration)
    history: tuple[dict[str, Any], ...] = ()
    solved: Solution | None = None  # None until a change has been solved for
    previous: tuple[Integers, Solution] | None = None  # the last solution, and its nodes
    writer: Writer | None = None  # for as long as an update is being made in a store

    kind = "elm"

    # The rows

    @property
    def n_rows(self) -> int:
        return sum(partition.n_rows for partition in self.partitions)

    @property
    def precision(self) -> Precision:
        """The lowest that any row was summarised in."""
        return min((partition.precision for partition in self.partitions), key=PRECISIONS.index)

    @property
    def has_rows(self) -> bool:
        return all(partition.segments for partition in self.partitions)

    @property
    def segments(self) -> tuple[Segment, ...]:
        return tuple(segment for partition in self.partitions for segment in partition.segments)

    @property
    def row_store(self) -> RowStore:
        if self.settings.keep == "statistics":
            return BufferedRows() if self.provisional else NoRows(is_resumable=bool(self.writer))
        return StoredRows(self.writer, self.settings.keep) if self.writer else BufferedRows()

    @property
    def room_for_marks(self) -> int:
        return MAX_MARKS - sum(partition.receipts.n_marks for partition in self.partitions)

    def partition(self, name: str) -> Partition | None:
        return next((each for each in self.partitions if each.name == name), None)

    def with_partitions(
        self,
        partitions: Sequence[Partition],
        *,
        total: Statistics | None = None,
        shortest_run: int | None = SHORTEST_RUN,
    ) -> Model:
        """An unsolved model on these. `total` is their sum, where the caller has that at hand."""
        ordered = tuple(sorted(map(self.released, partitions), key=lambda p: p.batch.sequence))
        sums = Subtotals(ordered, self.layer, self.subtotals, self.writer, shortest_run)
        return self.changed(partitions=ordered, subtotals=sums.by_key, total=total or sums.total())

    def replacing(self, partition: Partition, *, total: Statistics | None = None) -> Model:
        """With this partition in place of any of its name."""
        others = [each for each in self.partitions if each.name != partition.name]
        return self.with_partitions([*others, partition], total=total)

    def released(self, partition: Partition) -> Partition:
        """A batch's summaries go to the store at once, so that memory does not grow with them."""
        statistics = partition.statistics
        if not (self.writer and partition.name and isinstance(statistics, Summaries)):
            return partition
        written = statistics.written(self.writer, self.layer, release=True)
        return partition if written is statistics else replace(partition, statistics=written)

    # The nodes

    @property
    def encoding(self) -> Encoding:
        return self.layer.encoding

    @property
    def active(self) -> Mask:
        return self.having(Status.ACTIVE)

    def having(self, status: Status) -> Mask:
        mask: Mask = self.status == status
        return mask

    @cached_property
    def node_ids(self) -> Integers:
        return self.layer.ids[self.active]

    @property
    def usable(self) -> Integers:
        """Positions of the active nodes, and then the reserve. A size means the first few."""
        return np.flatnonzero(np.r_[self.active, self.having(Status.RESERVE)]) % len(self.status)

    def with_nodes(self, blocks: tuple[NodeBlock, ...], status: Status) -> Model:
        """The caller must bring the partitions in line."""
        count = sum(map(len, blocks))
        return self.changed(
            layer=replace(self.layer, blocks=self.layer.blocks + blocks),
            status=np.append(self.status, np.full(count, status, np.uint8)),
            next_id=self.next_id + count,
        )

    # The statistics

    def require_summaries(self) -> None:
        """Raises if HᵀH is in tiles, or was withheld."""
        if not isinstance(self.total, Summaries):
            self.total.folds()

    @property
    def folds(self) -> Folds:
        return self.total.folds()

    def folds_of(self, nodes: Mask | Integers) -> Folds:
        return tuple(fold.select(nodes) for fold in self.folds)

    def splits_of(self, nodes: Mask | Integers) -> Splits:
        return self.validation.splits(self.partitions, self._sum, nodes, self.evidence)

    @property
    def evidence(self) -> Evidence:
        n_rows, known = self.n_rows, sum(p.batch.n_distinct for p in self.partitions)
        n_distinct = min(self.distinct.among(n_rows), known)
        are_cases = n_distinct <= min(_FEW_CASES, n_rows / _MANY_REPEATS)
        n_independent = n_rows if self.has_discrete_inputs or are_cases else n_distinct
        return Evidence(n_independent, of_classes=self.schema.task != "regression")

    @property
    def target_scaling(self) -> tuple[Floats, Floats]:
        """Each target's mean and spread, which is never 0."""
        folds = target_totals(self.total)
        shares = np.array([fold.weight for fold in folds]) / sum(fold.weight for fold in folds)
        means = np.array([fold.t_mean for fold in folds])
        within = sum(np.maximum(fold.tt, 0) for fold in folds) / sum(fold.weight for fold in folds)
        spread = np.sqrt(within + shares @ (means - shares @ means) ** 2)
        return shares @ means, np.where(spread, spread, 1)

    # The solution

    @property
    def least_alpha(self) -> float:
        """The floor of an automatic ridge."""
        floors = (floor for kind, floor in _LEAST_ALPHAS.items() if self.layer.has(kind))
        if not (least := max(floors, default=0.0)):
            return 0.0
        return least * sum(fold.weight for fold in self.total.totals()) / self.n_rows

    @property
    def can_validate(self) -> bool:
        return not self.judges_by_neighbours and self.validation.can_judge(
            self.partitions, self.total
        )

    @property
    def folds_overlap(self) -> bool:
        """Whether a row of lags has its neighbours, which share its values, in the other folds."""
        schema = self.schema
        return schema.columns.has_lags and not self.validation.separates_neighbours(
            schema, self.total
        )

    @property
    def judges_by_neighbours(self) -> bool:
        return self.folds_overlap and self.validation.judges_by_folds(self.partitions)

    @property
    def why_no_score(self) -> str:
        return _OVERLAPPING_ROWS if self.judges_by_neighbours else _SPENT_ROWS

    @cached_property
    def error_curve(self) -> tuple[Floats, Floats]:
        """Alphas, and the active nodes' estimated held-out mean squared error at each."""
        with blas_for(len(self.node_ids)):
            return error_curve(self.splits_of(self.active), self.backend, self.least_alpha)

    @property
    def alpha(self) -> float:
        if self.solved:
            return self.solved.alpha
        if self.settings.alpha != "auto":
            return self.settings.alpha
        alphas, errors = self.error_curve
        return float(alphas[best_index(errors)])

    @property
    def last_alpha(self) -> float:
        """That of the last solve, which spares choosing one for rows that are about to change."""
        is_stale = self.previous and not self.solved and self.settings.alpha == "auto"
        return self.previous[1].alpha if self.previous and is_stale else self.alpha

    @cached_property
    def solution(self) -> Solution:
        return self.solved or self.solve().solution

    def solve(self, before: Model | None = None, alpha: float | None = None) -> Model:
        """Solve now, extending the factor of `before` if nodes have only been appended to it."""
        summary, solver = pooled(self.folds_of(self.active)), SOLVERS[self.settings.solver]
        start = Start(np.zeros(summary.ht.shape))
        if self.previous and self.previous[1].coef.shape[1] == summary.n_targets:
            ids, last = self.previous
            start.coef[np.isin(self.node_ids, ids)] = last.coef[np.isin(ids, self.node_ids)]
        if before and before.solved and alpha is None and self._extends(before):
            start = replace(start, leading_factor=before.solved.factor)
        alpha = self.alpha if alpha is None else alpha
        with blas_for(summary.n_nodes):
            solution = solver(**self.settings.solver_options).solve(
                summary, alpha, self.backend, start
            )
        if "error_curve" in vars(self) and self.can_validate:
            alphas, errors = self.error_curve
            known = errors[(alphas == alpha) & np.isfinite(errors)]
            solution = replace(solution, validation=float(known[0]) if len(known) else None)
        is_reusable = alpha == self.settings.alpha
        return replace(self, solved=solution if is_reusable else replace(solution, factor=None))

    @cached_property
    def convergence(self) -> Convergence | None:
        if (record := self.solution.convergence) is None:
            return None
        hh, n_partitions = pooled(self.folds_of(self.active)).hh, record.get("n_partitions")
        system = Partitioned(hh, self.solution.alpha, n_partitions) if n_partitions else None
        return Convergence(**record, system=system)

    # Prediction

    @cached_property
    def network(self) -> Network:
        solution, layer = self.solution, self.layer.select(self.active)
        narrow = self.precision != "float64" and float32_is_safe(solution, layer)
        return Network(layer, solution.coef, solution.intercept, narrow, self.backend)

    @cached_property
    def spread(self) -> Spread:
        summary = pooled(self.folds_of(self.active))
        spread = Spread.of(self.network, summary, self.solution, self.evidence.n_independent)
        if self.validation.spent_folds and (splits := self.splits_of(self.active)).held_out:
            return spread.judged(splits, self.solution.alpha)
        return spread

    @property
    def link(self) -> ProbabilityLink:
        """From a classifier's outputs to its probabilities."""
        return ProbabilityLink(self._calibrated.slopes, self.schema.task == "multilabel")

    @cached_property
    def _calibrated(self) -> Calibration:
        """On the sample at hand. Else the last slopes stay, if they still suit the ridge."""
        if self.calibration.speaks_for(self.n_rows):
            return self._calibrated_on(self.calibration)
        last = self.calibration.without_sample()
        if (
            last.alpha is None
            or last.alpha == self.solution.alpha
            or not isinstance(self.total, Summaries)
        ):
            return last
        summary = pooled(self.folds_of(self.active))
        with blas_for(summary.n_nodes):
            earlier = solve_ridge(summary, last.alpha, self.backend)
        if are_alike(summary, earlier, self.solution):
            return replace(last, alpha=self.solution.alpha)
        if self.has_rows:
            some = self.segments[:: -(-len(self.segments) // _CALIBRATION_SEGMENTS)]
            return self._calibrated_on(Calibration.drawn(self.schema, some))
        return last.rescaled(self.schema, summary, earlier, self.solution)

    def _calibrated_on(self, calibration: Calibration) -> Calibration:
        splits = self.validation.of_folds(self.folds_of(self.active), self.evidence)
        link = calibration.fit(self.schema, self.network, self.solution.alpha, splits)
        return Calibration(link.slopes, alpha=self.solution.alpha)

    def prepare(self) -> None:
        if not self.solved:
            self.total.folds()

    def facts(self) -> dict[str, Any]:
        solution, segments = self.solution, self.segments
        validation = None if (is_flattered := self.judges_by_neighbours) else solution.validation
        hidden = [h for s in segments if isinstance(s, StoredSegment) for h in s.hidden.values()]
        return {
            "nodes": len(self.node_ids),
            "kinds": self.layer.select(self.active).kinds,
            "parked": int(self.having(Status.PARKED).sum()),
            "reserve": int(self.having(Status.RESERVE).sum()),
            "alpha": solution.alpha,
            "alpha_is_auto": self.settings.alpha == "auto",
            "folds": self.schema.n_folds,
            "batches": [partition.facts() for partition in self.partitions if partition.name],
            "precision": self.precision,
            "solver": solution.solver,
            "training_rmse": float(solution.residual.mean()) ** 0.5,
            "validation_rmse": validation and validation**0.5,
            "lacks_folds_in_time": is_flattered,
            "holds_training_rows": bool(segments),
            "row_bytes": sum(segment.nbytes for segment in segments),
            "hidden_bytes": sum(item.nbytes for item in hidden),
            "history": list(self.history),
        }

    def settled_calibration(self) -> Calibration:
        """The calibration's slopes, without the sample of rows behind it."""
        return self._calibrated

    def last_calibration(self) -> Calibration:
        """The same, without solving for it."""
        is_solved = self.solved or "solution" in vars(self)
        return self.settled_calibration() if is_solved else self.calibration.without_sample()

    # Changes

    def changed(self, **changes: Any) -> Model:
        """A model that has yet to be solved."""
        solution = self.solved or vars(self).get("solution")
        previous = (self.node_ids, replace(solution, factor=None)) if solution else self.previous
        return replace(self, solved=None, previous=previous, **changes)

    def writing_to(self, writer: Writer | None) -> Model:
        """The same, with all that it has worked out so far."""
        if writer is self.writer:
            return self
        attached = copy(self)
        vars(attached)["writer"] = writer
        return attached

    def noting(self, operation: str, **details: Any) -> Model:
        entry = {
            "operation": operation,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "nodes": int(self.active.sum()),
            "rows": self.n_rows,
        }
        return replace(self, history=(*self.history, entry | details)[-_HISTORY_KEPT:])

    def detached(self) -> Model:
        """With no rows, and no tie to a store."""
        bare = replace(
            self,
            settings=replace(self.settings, keep="statistics"),
            subtotals={},
            provisional=False,
            calibration=self.settled_calibration(),
        ).with_partitions(
            [replace(p, statistics=p.statistics.detached(), segments=()) for p in self.partitions]
        )
        return replace(bare, solved=replace(self.solution, factor=None), previous=None)

    def _sum(self, partitions: Sequence[Partition]) -> Folds:
        if len(partitions) == len(self.partitions):
            return self.folds
        return Subtotals(partitions, self.layer, self.subtotals).total().folds()

    def _extends(self, before: Model) -> bool:
        old, new = before.node_ids, self.node_ids
        same_rows = [p.version for p in before.partitions] == [p.version for p in self.partitions]
        same_ridge = before.settings.alpha == self.settings.alpha
        appended = len(old) < len(new) and bool((old == new[: len(old)]).all())
        return same_rows and same_ridge and appended
