"""When statistics give rows away.

The products with a class, a fold, a batch or a category are sums over its rows. For one row that
is its H, from which its inputs can be solved; for two, hardly less.
"""

import logging
from dataclasses import replace

import numpy as np

from daskelm.linalg.summary import Totals, pooled
from daskelm.model.nodes.addition import restricted
from daskelm.model.partitions.partition import Arithmetic, Batch, Partition
from daskelm.model.partitions.statistics import Summaries, Withheld
from daskelm.model.rows.widening import indicators
from daskelm.model.state import Model, Status

logger = logging.getLogger("daskelm")

FEWEST_ROWS = 3


def shareable(model: Model, statistics: bool | None = None) -> Model:
    """A copy without rows. By default it has statistics only if they give no row away."""
    copy = model.detached()
    unmarked = (partition.unmarked() for partition in copy.partitions)
    copy = replace(copy, partitions=tuple(unmarked), choosers=copy.choosers.unmarked())
    if statistics or isinstance(copy.total, Withheld):
        return copy
    if isinstance(copy.total, Summaries):
        copy = restricted(copy, ~copy.having(Status.WAITING))
    if statistics is None:
        if not (reason := exposure(copy)):
            return copy
        logger.warning(
            "The copy has no statistics, since they would give rows away: %s. It predicts, but "
            "takes no updates. To keep them, pass statistics=True (--statistics).",
            reason,
        )
    totals = pooled(copy.folds) if isinstance(copy.total, Summaries) else copy.total.totals()[0]
    bare = Partition(Batch(), copy.n_rows, Arithmetic(copy.precision), Withheld.of(totals))
    return replace(copy.with_partitions([bare]), solved=copy.solved, previous=None)


def exposure(model: Model) -> str | None:
    """Which few rows the statistics single out, if any."""
    categories = [*indicators(model).values()]
    for partition in model.partitions:
        folds = partition.statistics.totals()
        for label, fold in zip(model.schema.labels_of_folds.tolist(), folds, strict=True):
            places = [f"fold {label!r}"] * (len(folds) > 1)
            places += [f"batch {partition.name!r}"] * bool(partition.name)
            if what := _few(model, fold, categories):
                return f"{' in '.join([what, *places])} number fewer than {FEWEST_ROWS}"
    return None


def _few(model: Model, fold: Totals, categories: list[int]) -> str | None:
    def are_few(counts: np.ndarray) -> np.ndarray:
        return (counts > 0) & (counts < FEWEST_ROWS)

    if 0 < fold.count < FEWEST_ROWS:
        return "the rows"
    schema = model.schema
    if schema.task != "regression":
        rare = are_few(fold.t_count) | are_few(fold.count - fold.t_count) & (schema.classes is None)
        names = schema.target_labels if schema.classes is None else schema.classes
        if rare.any():
            return f"the rows of class {names[rare][0].item()!r}"
    if are_few((fold.h_mean[categories] * fold.count).round(1)).any():
        return "the rows of a category"
    return None
