"""The model: hidden nodes, the summary of the rows, and what follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property
from typing import Any, Generic, TypeVar
from uuid import uuid4

import numpy as np

from daskelm.data.schema import Schema
from daskelm.errors import InputError
from daskelm.features.layer import Layer
from daskelm.features.network import Network, float32_is_safe
from daskelm.features.nodes import ltdahp
from daskelm.features.uncertainty import Spread
from daskelm.linalg.alpha import best_index, error_curve
from daskelm.linalg.arrays import DeviceArray, Floats, HostArray, Integers, Mask, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.admm import Partitioned
from daskelm.linalg.solvers.iterative import Convergence, solve_iteratively
from daskelm.linalg.solvers.ridge import Solution, solve_ridge
from daskelm.linalg.summary import Folds, pooled
from daskelm.linalg.threads import blas_for
from daskelm.linalg.validation import Splits
from daskelm.model.calibration import Calibration
from daskelm.model.settings import Settings
from daskelm.store.items import Item
from daskelm.store.segments import Segment

T = TypeVar("T")
_HISTORY_KEPT = 200


class Status(IntEnum):
    ACTIVE = 0
    PARKED = 1  # removed by the user; only restore_nodes brings it back
    RESERVE = 2  # summarised ahead of need; add_nodes takes it first


class Deferred(Generic[T]):
    """A value that is made on first use. `make` is None from then on."""

    def __init__(self, make: Callable[[], T]) -> None:
        self.make: Callable[[], T] | None = make

    @staticmethod
    def of(value: T) -> "Deferred[T]":
        deferred = Deferred(lambda: value)
        deferred.get()
        return deferred

    def get(self) -> T:
        if make := self.make:
            self._value, self.make = make(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self.get(),)


@dataclass(frozen=True)
class Ledger:
    """What the statistics were made from, and what has worn them since."""

    n_rows: int
    weight: float
    precision: Precision  # the lowest that any row was summarised in
    mixed: bool = False  # other rows were summarised in float64
    unchecked: float = 0.0  # the weight added since the guard last looked
    n_forgotten: int = 0
    peaks: tuple[float, ...] = ()  # the largest magnitudes from which rows have been subtracted
    version: str = field(default_factory=lambda: uuid4().hex)  # changes with the rows

    def changed(self, **changes: Any) -> "Ledger":
        return replace(self, version=uuid4().hex, **changes)


@dataclass(frozen=True)
class Model:
    settings: Settings
    schema: Schema
    layer: Layer  # every summarised node, active or not
    status: HostArray
    next_id: int
    ledger: Ledger
    statistics: Deferred[Folds]
    segments: tuple[Segment, ...] | None  # all the rows, where they are kept
    backend: Backend
    provisional: bool = False  # the scaling rests on too few rows, so each batch renews it
    calibration: Calibration = field(default_factory=Calibration)
    history: tuple[dict[str, Any], ...] = ()
    solved: Solution | None = None  # None until a change has been solved for
    factor: DeviceArray | None = None  # that solution's, for extending it
    previous: tuple[Integers, Solution] | None = (
        None  # the last solution and its nodes, to start from
    )
    tiles: Mapping[str, Item] | None = None  # HᵀH by pair of blocks, if it stays in the store

    @property
    def n_rows(self) -> int:
        return self.ledger.n_rows

    def require_whole_matrix(self) -> None:
        if self.tiles is not None:
            raise InputError(
                'That needs all of HᵀH in memory. With solver="blocked" a model can predict, '
                "score, add, remove and restore nodes (but not guided ones), and change its alpha."
            )

    @property
    def folds(self) -> Folds:
        self.require_whole_matrix()
        return self.statistics.get()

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

    def folds_of(self, nodes: Mask | Integers) -> Folds:
        return tuple(fold.select(nodes) for fold in self.folds)

    def splits_of(self, nodes: Mask | Integers) -> Splits:
        return self.as_splits(self.folds_of(nodes))

    def as_splits(self, folds: Folds) -> Splits:
        return Splits(folds, self.schema.spent_folds, self.schema.task != "regression")

    @property
    def target_scaling(self) -> tuple[Floats, Floats]:
        """Each target's mean and spread, which is never 0. The heaviest fold speaks for all."""
        fold = max(self.statistics.get(), key=lambda fold: fold.weight)
        return fold.t_mean, np.where(fold.t_spread, fold.t_spread, 1)

    @property
    def least_alpha(self) -> float:
        """The floor of an automatic ridge."""
        if all(block.init != "ltdahp" for block in self.layer.blocks):
            return 0.0
        return ltdahp.LEAST_ALPHA * self.ledger.weight / self.ledger.n_rows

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

    @cached_property
    def solution(self) -> Solution:
        return self.solved or self.solve().solution

    @cached_property
    def network(self) -> Network:
        solution = self.solution
        layer = self.layer.select(self.active)
        narrow = self.ledger.precision != "float64" and float32_is_safe(solution, layer)
        return Network(layer, solution.coef, solution.intercept, narrow, self.backend)

    @cached_property
    def spread(self) -> Spread:
        return Spread.of(self.network, pooled(self.folds_of(self.active)), self.solution)

    @cached_property
    def inverse_temperature(self) -> float:
        """The slope from a classifier's outputs to its log-odds."""
        if not self.calibration.speaks_for(self.ledger.n_rows):
            return self.calibration.inverse_temperature
        splits = self.splits_of(self.active)
        return self.calibration.fit(self.schema, self.network, self.solution.alpha, splits)

    def settled_calibration(self) -> Calibration:
        """The calibration as a number, without the sample of rows behind it."""
        return Calibration(self.inverse_temperature)

    def changed(self, **changes: Any) -> "Model":
        """A model that has yet to be solved."""
        solution = self.solved or vars(self).get("solution")
        previous = (self.node_ids, solution) if solution else self.previous
        return replace(self, solved=None, factor=None, previous=previous, **changes)

    def solve(self, before: "Model | None" = None, alpha: float | None = None) -> "Model":
        """Solve now, extending the factor of `before` if nodes have only been appended to it."""
        leading = before.factor if before and alpha is None and self._extends(before) else None
        solution, factor = self._solve(self.alpha if alpha is None else alpha, leading)
        if "error_curve" in vars(self):
            alphas, errors = self.error_curve
            known = errors[(alphas == solution.alpha) & np.isfinite(errors)]
            solution = replace(solution, validation=float(known[0]) if len(known) else None)
        keeps_factor = solution.alpha == self.settings.alpha
        return replace(self, solved=solution, factor=factor if keeps_factor else None)

    def noting(self, operation: str, **details: Any) -> "Model":
        entry = {
            "operation": operation,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "nodes": int(self.active.sum()),
            "rows": self.ledger.n_rows,
        }
        return replace(self, history=(*self.history, entry | details)[-_HISTORY_KEPT:])

    def detached(self, *, keep_buffer: bool) -> "Model":
        """This model with no tie to a store, and no rows but perhaps the scaling's buffer."""
        buffered = keep_buffer and self.settings.keep == "statistics"
        return replace(
            self,
            settings=replace(self.settings, keep="statistics"),
            statistics=Deferred.of(self.statistics.get()),
            previous=None,
            tiles=None if self.tiles is None else {},
            segments=self.segments if buffered else None,
            provisional=self.provisional and buffered,
            calibration=self.settled_calibration(),
            solved=self.solution,
            factor=None,
        )

    def _solve(
        self, alpha: float, leading: DeviceArray | None = None
    ) -> tuple[Solution, DeviceArray | None]:
        summary, solver = pooled(self.folds_of(self.active)), self.settings.solver
        with blas_for(summary.n_nodes):
            if solver == "cholesky":
                return solve_ridge(summary, alpha, self.backend, leading)
            start = np.zeros_like(summary.ht)
            if self.previous and self.previous[1].coef.shape[1] == summary.n_targets:
                ids, solution = self.previous
                start[np.isin(self.node_ids, ids)] = solution.coef[np.isin(ids, self.node_ids)]
            options = self.settings.solver_options
            return solve_iteratively(summary, alpha, solver, options, start, self.backend), None

    @cached_property
    def convergence(self) -> Convergence | None:
        if (record := self.solution.convergence) is None:
            return None
        hh, n_partitions = pooled(self.folds_of(self.active)).hh, record.get("n_partitions")
        system = Partitioned(hh, self.solution.alpha, n_partitions) if n_partitions else None
        return Convergence(**record, system=system)

    def _extends(self, before: "Model") -> bool:
        old, new = before.node_ids, self.node_ids
        same_rows = before.ledger.version == self.ledger.version
        same_ridge = before.settings.alpha == self.settings.alpha
        appended = len(old) < len(new) and bool((old == new[: len(old)]).all())
        return same_rows and same_ridge and appended
