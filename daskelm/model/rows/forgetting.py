"""Take rows out of the partitions that hold them, in the arithmetic that put them in."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.identity import Keys
from daskelm.data.source import AlignedData, Source
from daskelm.data.subsets.batch_names import UNNAMED
from daskelm.engine.jobs.grouping import MAX_MARKS, Batches, BatchScan
from daskelm.engine.jobs.lookup import collect_keys, locate
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.scan import Scan
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError, PrecisionError
from daskelm.linalg.summary import whole
from daskelm.model import passes
from daskelm.model.calibration import Calibration
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.receipts import Receipts
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.rows.plausibility import magnitudes, subtracted
from daskelm.model.state import Model
from daskelm.store.segments import as_source

logger = logging.getLogger("daskelm")

_LEVEL_RESIDUE = 1e-3  # the share of int8's noise that subtracting the same levels leaves behind


@dataclass(frozen=True)
class _Leaving:
    partition: Partition  # whose segments, but not yet its statistics, are without the rows
    scan: BatchScan
    feed: passes.Feed
    are_kept: bool


def forget(model: Model, data: AlignedData, *, trust: bool) -> tuple[Model, list[str]]:
    """The model without the rows, and the names of the partitions that they were in.

    Those are yet to be `settled`. One that has lost all of its rows stays, empty, until then.
    """
    source = passes.source_of(data, len(model.layer))
    model = replace(model, calibration=_calibration_without(model, source))
    asked = model.partition(data.batch_name) if data.batch_name else None
    find = _among_kept if (asked.segments if asked else model.has_rows) else _by_label
    changed = {}
    for leaving in find(model, data, source):
        rest = replace(_without(model, leaving), receipts=_receipts_without(leaving, trust))
        changed[rest.name] = model.released(rest)
    model = model.with_partitions([changed.get(p.name, p) for p in model.partitions])
    return _without_choosers(model, source), [*changed]


def _without_choosers(model: Model, source: Source) -> Model:
    """Say how many of the rows live on in the nodes that they helped to choose."""
    if not len(model.choosers):
        return model
    keys = collect_keys(source)
    choosers, count = model.choosers.without(keys)
    if not (most := min(len(keys), count + choosers.n_unmarked)):
        return model
    logger.warning(
        "%s of the forgotten rows helped to choose the nodes, which stay as they are. To choose "
        "them again without those rows, call choose_nodes() (daskelm choose-nodes).",
        f"{count:,}" if most == count else f"Up to {most:,}",
    )
    return replace(model, choosers=choosers).noting("forgot rows that chose nodes", count=most)


def settled(model: Model, names: list[str]) -> Model:
    """Drop those partitions if they are empty, and see that their arithmetic is still safe."""
    partitions, retries = [], list[str]()
    for partition in (each for each in model.partitions if each.n_rows):
        if partition.name in names:
            if _has_cancelled(model, partition):
                passed = passes.renewed(model, partition)
            else:
                passed = passes.guarded(model, passes.Passed(partition, Sample(0)))
            partition, retries = model.released(passed.partition), [*retries, *passed.retries]
        partitions.append(partition)
    if not partitions:
        raise InputError("That would forget every row. Fit a new model, or use correct().")
    return passes.noting_retries(model.with_partitions(partitions), retries)


def _among_kept(model: Model, data: AlignedData, source: Source) -> Iterator[_Leaving]:
    """They leave with the weights and folds that they came with."""
    fields = [name for name in ("weight", "fold") if name in data.columns]
    searches = [(source, [*model.partitions])]
    if data.has_batches:
        searches = [(each.feed.source, [each.partition]) for each in _labelled(model, data, source)]
    for rows, partitions in searches:
        found, start = locate(rows, [s for p in partitions for s in p.segments], fields), 0
        for partition in partitions:
            numbered = [*enumerate(partition.segments, start)]
            start += len(numbered)
            if leaving := [s.take(found[i]) for i, s in numbered if i in found]:
                rest = (s.without(found[i]) if i in found else s for i, s in numbered)
                scan = run_pass(Scan((Batches(),)), as_source(leaving), "Reading rows")
                yield _Leaving(
                    replace(partition, segments=tuple(s for s in rest if s.n_rows)),
                    scan[Batches].found[UNNAMED],
                    passes.Feed.of(leaving),
                    are_kept=True,
                )


def _by_label(model: Model, data: AlignedData, source: Source) -> Iterator[_Leaving]:
    if model.schema.fold_labels is not None and "fold" not in data.columns:
        raise InputError(
            "The model keeps no rows, so it cannot tell which folds these were in. Pass folds= "
            "with their labels; for a splitter, those are the numbers of the test sets."
        )
    for leaving in _labelled(model, data, source):
        if leaving.partition.segments:
            raise InputError(
                "Some batches keep their rows and others do not. Forget the rows of one batch at "
                "a time, with its name as batch=."
            )
        yield leaving


def _labelled(model: Model, data: AlignedData, source: Source) -> Iterator[_Leaving]:
    for partition, scan, feed in passes.by_partition(model, data, source):
        yield _Leaving(partition, scan, feed, are_kept=False)


def _without(model: Model, leaving: _Leaving) -> Partition:
    partition, scan, arithmetic = leaving.partition, leaving.scan, leaving.partition.arithmetic
    n_left = sum(s.n_rows for s in partition.segments)
    if not leaving.are_kept:
        n_left = partition.n_rows - scan.n_rows
    # Rows that leave with their copies take their count along. Others may leave copies behind.
    n_gone = scan.n_distinct if scan.n_distinct < scan.n_rows else 0
    n_distinct = max(1, min(partition.batch.n_distinct - n_gone, n_left))
    partition = replace(partition, batch=partition.batch.without(scan.digest, n_distinct))
    if leaving.are_kept and not n_left:
        nothing = tuple(fold - fold for fold in partition.statistics.folds())
        return partition.changed(n_rows=0, statistics=Summaries.of(nothing))
    if leaving.are_kept and arithmetic.n_forgotten + scan.n_rows > n_left:
        # Starting afresh is then less work, and it clears the wear.
        return passes.renewed(model, replace(partition, n_rows=n_left)).partition
    # Levels can be taken out exactly. Anything else leaves its rounding behind.
    exact = partition.precision == "int8" and not partition.statistics.is_mixed
    as_added = exact or model.settings.precision != "auto"
    precision = partition.precision if as_added else "float64"
    before, gone = (
        partition.statistics.folds(),
        whole(passes.summarise(model, leaving.feed, precision).folds),
    )
    peaks = np.maximum(magnitudes(before), arithmetic.peaks or 0)
    partition = replace(partition, arithmetic=replace(arithmetic, peaks=tuple(peaks.tolist())))
    if leaving.are_kept:
        folds = tuple(fold - some for fold, some in zip(before, gone, strict=True))
    else:
        folds = subtracted(model, partition, gone)
    if exact:
        folds = tuple(
            replace(fold, noise=np.maximum(fold.noise - (2 - _LEVEL_RESIDUE) * some.noise, 0))
            for fold, some in zip(folds, gone, strict=True)
        )
    n_forgotten = arithmetic.n_forgotten + sum(some.count for some in gone)
    return partition.holding(
        folds, arithmetic=replace(partition.arithmetic, n_forgotten=n_forgotten)
    )


def _receipts_without(leaving: _Leaving, trust: bool) -> Receipts:
    """Raises unless the rows are known to have been learned, or are taken on trust."""
    partition, scan = leaving.partition, leaving.scan
    if (rest := partition.receipts.without(scan)) is not None:
        return rest
    if leaving.are_kept or trust or (partition.name and scan.digest == partition.batch.digest):
        return Receipts()  # since it is not known which of them were for these rows
    if partition.receipts.n_marks >= partition.n_rows:
        raise InputError(
            "Some of these rows were never learned, or are already forgotten, so nothing was "
            "changed. Pass rows with exactly the values, weights, folds and batches that the "
            "model was given."
        )
    raise InputError(
        "The model cannot confirm that it has learned these rows, so nothing was changed. It "
        f"keeps no rows, and knows {partition.receipts.n_marks:,} of its {partition.n_rows:,} by "
        f"their hashes: a model has room for {MAX_MARKS:,}, and a saved copy or a store of an "
        "earlier version starts with none. Beyond those it confirms only a whole batch, or all "
        "the rows of a call that it had no room for. If you are sure of the rows and their "
        "weights, pass trust=True (--trust)."
    )


def _calibration_without(model: Model, source: Source) -> Calibration:
    if model.calibration.sample.rows is None:
        return model.calibration
    among: Keys = np.unique(model.calibration.sample.rows.identities())
    calibration = model.calibration.without(collect_keys(source, among=among))
    return calibration if calibration.speaks_for(model.n_rows) else model.settled_calibration()


def _has_cancelled(model: Model, partition: Partition) -> bool:
    """Whether forgotten rows were so large that their rounding errors swamp the rest."""
    if not partition.arithmetic.peaks:
        return False
    precision, kept = partition.precision, bool(partition.segments)
    limit = 1e3 if precision != "float64" else 1e6 if kept else 1e12
    if precision == "int8" and partition.statistics.is_mixed:  # its levels stay behind
        limit = 10
    watched = None if model.schema.task == "regression" and partition.n_rows > 1 else 2
    now = magnitudes(partition.statistics.folds())[:watched]
    cancelled = bool((np.array(partition.arithmetic.peaks[:watched]) > limit * now).any())
    if cancelled and not kept:
        raise PrecisionError(
            "The targets or weights of these rows dwarf the others, so subtracting them would "
            f"leave mostly {precision}'s rounding errors. Nothing was changed. Fit again "
            'without them, or fit with a store or precision="float64".'
        )
    return cancelled
