"""The adaptive loop of A-ELM: add nodes while the validation error falls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskelm.data.source import AlignedData
from daskelm.engine.progress import remark
from daskelm.errors import InputError
from daskelm.model.fitting import initialisation
from daskelm.model.nodes.addition import add_nodes, from_reserve, with_status
from daskelm.model.nodes.guidance import add_guided, with_spent_folds
from daskelm.model.selection.tuning import score_grid
from daskelm.model.state import Model, Status

_FEWEST_GUIDING_ROWS = 500


@dataclass(frozen=True)
class Addition:
    """What kind of nodes to add. What is None is as in the first fit."""

    activation: str | None = None
    init: object = None
    weight_scale: float | None = None

    @property
    def is_guided(self) -> bool:
        return isinstance(self.init, str) and self.init == "guided"

    @property
    def is_default(self) -> bool:
        is_auto = self.init is None or (isinstance(self.init, str) and self.init == "auto")
        return is_auto and self.activation is None and self.weight_scale is None

    def apply(self, model: Model, count: int, data: AlignedData | None) -> Model:
        """By default the reserve comes first, and then nodes like the first fit's."""
        if self.is_guided:
            initialisation.require_no_classic(
                activation=self.activation, weight_scale=self.weight_scale
            )
            return add_guided(model, count, data)
        if self.is_default:
            model, count = from_reserve(model, count)
            if model.settings.init == "guided":
                return add_guided(model, count, data)
        recipe = initialisation.recipe_for(
            model.settings, self.activation, self.init, self.weight_scale
        )
        return add_nodes(model, count, data, recipe)


@dataclass(frozen=True)
class Growth:
    max_nodes: int
    step: int | None
    patience: int  # how many blocks in a row may fail
    tol: float  # to lower the error by this share
    addition: Addition

    def __call__(self, model: Model, data: AlignedData | None) -> Model:
        """By default the reserve is tried first, and guided nodes if `max_nodes` lies beyond it."""
        room, addition = self.max_nodes - len(model.node_ids), self.addition
        if room < 0:
            raise InputError(
                f"max_nodes is {self.max_nodes:,}, but the model has {len(model.node_ids):,} "
                "nodes already. Raise it, or use prune."
            )
        curve: list[tuple[int, float]] = []
        n_reserve = int(model.having(Status.RESERVE).sum())
        if n_reserve and addition.is_default:
            limit = len(model.node_ids) + min(room, n_reserve)
            model, curve = self._climb(model, limit, lambda m, n: from_reserve(m, n)[0])
            if room <= n_reserve or (data is None and not model.has_rows):
                return _finished(model, curve)
        if addition.is_default and model.n_rows >= _FEWEST_GUIDING_ROWS:
            addition = Addition(init="guided")
        if addition.is_guided and room:
            model = with_spent_folds(model, data)
        model, more = self._climb(model, self.max_nodes, lambda m, n: addition.apply(m, n, data))
        return _finished(model, curve + more)

    def _climb(
        self, model: Model, limit: int, add: Callable[[Model, int], Model]
    ) -> tuple[Model, list[tuple[int, float]]]:
        """The model at its best size, with the later nodes in reserve, and each size's error."""
        best_error, best_ids, failures = validation_error(model), model.node_ids, 0
        curve = [(len(best_ids), best_error)]
        while failures < self.patience and (room := limit - len(model.node_ids)):
            n_nodes, error = curve[-1]
            score = f", validation RMSE {np.sqrt(error):.4g}" if model.can_validate else ""
            remark(f"{n_nodes:,} nodes{score}")
            size = self.step or int(np.clip(len(model.node_ids) // 2, 32, 1024))
            model = add(model, min(room, size))
            error = validation_error(model)
            curve.append((len(model.node_ids), error))
            failures = 0 if error < best_error * (1 - self.tol) else failures + 1
            if error < best_error:
                best_error, best_ids = error, model.node_ids
        unused = model.active & ~np.isin(model.layer.ids, best_ids)
        return with_status(model, unused, Status.RESERVE) if unused.any() else model, curve


def validation_error(model: Model) -> float:
    """The estimated held-out mean squared error of the active nodes, under the model's ridge."""
    if model.settings.alpha == "auto":
        return float(model.error_curve[1].min())
    sizes, alphas = np.array([len(model.node_ids)]), np.array([model.settings.alpha])
    scores = score_grid(model.splits_of(model.active), sizes, alphas, model.backend)
    return float(scores.overall[0, 0])


def _finished(model: Model, curve: list[tuple[int, float]]) -> Model:
    is_honest = model.can_validate
    errors = [[size, error if is_honest and np.isfinite(error) else None] for size, error in curve]
    return model.solve().noting("grow", errors=errors)
