"""Choose the size, the nodes and the ridge by the scores that the statistics give."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskelm.errors import InputError
from daskelm.linalg.alpha import choose_alpha
from daskelm.linalg.arrays import Floats, Integers
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.subsets import gcv_sizes, select_greedily, validate_sizes
from daskelm.linalg.summary import Folds, Summary, pooled
from daskelm.linalg.threads import map_solves
from daskelm.linalg.validation import ForwardSplits, Splits
from daskelm.model.nodes.addition import with_status
from daskelm.model.settings import checked_amount, checked_count
from daskelm.model.state import Model, Status

logger = logging.getLogger("daskelm")

_ALPHA_STEPS = 10.0 ** (np.arange(-6, 6) / 2)
_N_SIZES = 8


@dataclass(frozen=True)
class Scores:
    """Estimates of the held-out mean squared error."""

    sizes: Integers
    alphas: Floats
    overall: Floats  # (size, alpha)
    by_fold: Floats | None = None  # (fold, size, alpha); None where GCV was used
    method: str = "gcv"

    def best(self) -> tuple[int, float]:
        """Ties go to the fewest nodes, and then to the largest ridge."""
        tied = np.argwhere(self.overall <= self.overall.min() * (1 + 1e-9))
        size, alpha = min(tied, key=lambda place: (place[0], -place[1]))
        return int(self.sizes[size]), float(self.alphas[alpha])


def tune(model: Model, sizes: Any, alphas: Any) -> tuple[Model, Scores]:
    """Score leading subsets of the active nodes, then the reserve, and take the best."""
    scores = scored(model, sizes, alphas)
    if not model.can_validate:
        logger.warning("These sizes and ridges are only ranked. %s", model.why_no_score)
    size, alpha = scores.best()
    if model.settings.alpha != "auto":
        model = replace(model, settings=replace(model.settings, alpha=alpha))
    model = resized(model, size).solve(alpha=alpha)
    error = float(scores.overall.min()) if model.can_validate else None
    solution = replace(model.solution, validation=error)
    return replace(model, solved=solution), scores


def resized(model: Model, size: int) -> Model:
    """With the first usable nodes active, and the rest of them in reserve."""
    status, usable = model.status.copy(), model.usable
    status[usable[:size]], status[usable[size:]] = Status.ACTIVE, Status.RESERVE
    return model.changed(status=status)


def scored(model: Model, sizes: Any, alphas: Any) -> Scores:
    splits, n_usable = model.splits_of(model.usable), len(model.usable)
    if sizes is None:
        halvings = np.arange(_N_SIZES) / 2 * _stretch(splits.folds)
        sizes = np.ceil(n_usable / 2**halvings).astype(int)
    sizes = np.unique([checked_count(size, "Each of sizes") for size in np.ravel(sizes)])
    if not sizes.size or sizes[-1] > n_usable:
        raise InputError(
            f"sizes must list numbers of nodes up to the {n_usable:,} that are active or in "
            "reserve. Use add_nodes or grow for more."
        )
    if alphas is None:
        middle = model.solution.alpha
        if model.settings.alpha != "auto":
            middle = choose_alpha(splits, model.backend, model.least_alpha)
        alphas = _ALPHA_STEPS * max(middle, model.least_alpha / _ALPHA_STEPS[0])
    alphas = np.unique([checked_amount(alpha, "Each of alphas") for alpha in np.ravel(alphas)])
    scores = score_grid(splits, sizes, alphas, model.backend)
    if not np.isfinite(scores.overall).any():
        raise InputError("No size and alpha can be scored on so few rows. Give larger alphas.")
    return scores


def score_grid(splits: Splits, sizes: Integers, alphas: Floats, backend: Backend) -> Scores:
    folds, total = splits.folds, splits.total
    if not splits.held_out:
        by_alpha = map_solves(
            lambda a: gcv_sizes(splits, sizes, a, backend), list(alphas), total.n_nodes
        )
        return Scores(sizes, alphas, np.array(by_alpha).reshape(len(alphas), len(sizes)).T)

    def validate(training: Summary, held_out: Summary) -> Floats:
        by_alpha = [validate_sizes(training, held_out, sizes, a, backend) for a in alphas]
        return np.array(by_alpha).reshape(len(alphas), len(sizes)).T

    squares = np.full((len(folds), len(sizes), len(alphas)), np.nan)
    for index, of_fold in splits.map(validate).items():
        squares[index] = of_fold
    weights = np.array([fold.weight * fold.n_targets or np.nan for fold in folds])
    overall = np.nansum(squares, axis=0) / (splits.held_out_weight * total.n_targets)
    method = "forward" if isinstance(splits, ForwardSplits) else "k-fold"
    return Scores(sizes, alphas, overall, squares / weights[:, None, None], method)


def prune(model: Model, count: int) -> Model:
    """Park all but the `count` most useful active nodes."""
    active = model.active
    if count > active.sum():
        raise InputError(
            f"Cannot keep {count:,} nodes: the model has {active.sum():,}. Use add_nodes for more."
        )
    if count == active.sum():
        return model.changed()
    # The rows that pick the nodes can no longer judge them.
    folds = model.folds_of(active)
    plan, choosing = replace(model.validation, is_pruned_on_all=True), folds
    if np.count_nonzero(counts := np.array([fold.count for fold in folds])) > 1:
        plan = model.validation.spending(model.schema, counts)
        choosing = tuple(folds[index] for index in plan.spent_folds)
    kept = select_greedily(pooled(choosing), count, model.solution.alpha)
    dropped = active.copy()
    dropped[np.flatnonzero(active)[kept]] = False
    return replace(
        with_status(model, dropped, Status.PARKED), validation=plan.having_seen(model.partitions)
    )


def _stretch(folds: Folds) -> float:
    """Widen the default sizes when rows are few, so that the smallest has four rows a node."""
    halvings = np.log2(max(1, 4 * folds[0].n_nodes / sum(fold.count for fold in folds)))
    return float(max(1, 2 * halvings / (_N_SIZES - 1)))
