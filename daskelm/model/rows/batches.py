"""Named batches: making their partitions, scoring them before they are learned, dropping them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from daskelm.data.source import Source
from daskelm.data.subsets.batch_names import batch_name
from daskelm.engine.jobs.grouping import BatchScan
from daskelm.engine.jobs.scan import ScanResult
from daskelm.errors import InputError
from daskelm.linalg.alpha import choose_alpha
from daskelm.linalg.arrays import Floats, Precision
from daskelm.linalg.solvers.ridge import held_out_squares, solve_ridge
from daskelm.linalg.summary import Summary, pooled
from daskelm.linalg.threads import blas_for
from daskelm.linalg.validation import Splits
from daskelm.model import passes
from daskelm.model.partitions.partition import Arithmetic, Batch, Partition
from daskelm.model.partitions.receipts import Receipts
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.state import Model

logger = logging.getLogger("daskelm")


def unsummarised(scan: BatchScan, sequence: int, precision: Precision) -> Partition:
    batch = Batch(scan.name, sequence) if scan.name else Batch()
    return Partition(
        batch=batch.adding(scan.digest, scan.n_distinct),
        n_rows=scan.n_rows,
        arithmetic=Arithmetic(precision),
        statistics=Summaries(tuple),
        segments=scan.segments,
        receipts=Receipts().adding(scan),
    )


def summarised(
    model: Model,
    source: Source,
    found: ScanResult,
    scan: BatchScan,
    *,
    sequence: int,
    attempts: Sequence[Precision],
) -> passes.Passed:
    """A new partition for one of the batches that a scan has found."""
    feed = None if scan.segments else passes.Feed.scanned(source, found, scan)
    return passes.rebuilt(model, unsummarised(scan, sequence, attempts[0]), attempts, feed)


def next_sequence(model: Model) -> int:
    return max((partition.batch.sequence for partition in model.partitions), default=-1) + 1


def forward_error(model: Model, earlier: Summary, later: Summary, alpha: float) -> float | None:
    """The RMSE on the later rows of the ridge on the earlier. Both are of the active nodes."""
    if not (earlier.count and later.count):
        return None
    with blas_for(earlier.n_nodes):
        coef = solve_ridge(earlier, alpha, model.backend).coef
    return rmse_on(later, coef, earlier)


def rmse_on(rows: Summary, coef: Floats, centre: Summary) -> float:
    """Of the weights whose intercept has them meet the means of `centre`."""
    return float(np.sqrt(held_out_squares(coef[:, None], centre, rows).mean() / rows.weight))


def scored_in_turn(model: Model) -> Model:
    """After a first fit, score each batch with weights and a ridge from those before it."""
    if len(model.partitions) == 1:
        return model
    if model.validation.spent_folds:
        logger.info(
            "These batches get no error, since the nodes were chosen on all of them. For one, fit "
            'with init="random" (--init random), or add the batches one at a time.'
        )
        return model
    earlier, scored = Summary.empty(len(model.node_ids), model.schema.n_targets), []
    alpha, n_chosen_on, n_distinct = model.alpha, 0, 0
    for partition in model.partitions:
        # Choosing a ridge costs many solves, so it waits for the rows to double.
        if model.settings.alpha == "auto" and earlier.count >= max(1, 2 * n_chosen_on):
            alpha, n_chosen_on = _ridge_for(model, earlier, n_distinct), earlier.count
        rows = pooled(partition.statistics.folds()).select(model.active)
        error = forward_error(model, earlier, rows, alpha)
        scored.append(replace(partition, batch=replace(partition.batch, error=error)))
        earlier, n_distinct = earlier + rows, n_distinct + partition.batch.n_distinct
    return replace(model, partitions=tuple(scored))


def _ridge_for(model: Model, rows: Summary, n_distinct: int) -> float:
    """By GCV. Copies count once, unless the model takes its equal rows to come by chance."""
    evidence = model.evidence
    n_independent = rows.count
    if evidence.n_independent < model.n_rows:
        n_independent = min(rows.count, n_distinct, int(evidence.n_independent))
    splits = Splits((rows,), (0,), replace(evidence, n_independent=n_independent))
    with blas_for(rows.n_nodes):
        return choose_alpha(splits, model.backend, model.least_alpha)


def drop(model: Model, labels: Iterable[Any]) -> Model:
    """Leave their summaries out of the sum."""
    names, known = {batch_name(label) for label in labels}, [p.name for p in model.partitions]
    if unknown := sorted(names - {*known}):
        listing = ", ".join(map(repr, filter(None, known[:20]))) or "none with a name"
        raise InputError(
            f"The model has no batch {unknown[0]!r}, so nothing was changed. It has {listing}"
            f"{', ...' * (len(known) > 20)}."
        )
    if not (rest := [partition for partition in model.partitions if partition.name not in names]):
        raise InputError("That would drop every row. Add the new batch first, or fit a new model.")
    return replace(model, calibration=model.last_calibration()).with_partitions(rest)
