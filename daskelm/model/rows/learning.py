"""Learn more rows: as new batches, or into a partition that is there."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.source import AlignedData, Source
from daskelm.data.subsets.batch_names import UNNAMED
from daskelm.engine.jobs.grouping import Batches, BatchScan
from daskelm.engine.jobs.sampling import QuickSample, Sample
from daskelm.engine.jobs.scan import ColumnStatistics, Labels, Scan, ScanResult
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.domain import Domain
from daskelm.features.encoders.moments import Extent
from daskelm.features.encoding import SCALING_RULES
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.summary import merge_folds, pooled
from daskelm.model import passes, precision
from daskelm.model.calibration import sample_size
from daskelm.model.fitting import initialisation, scanning
from daskelm.model.fitting.first_fit import SCALING_ROWS
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.row_stores import BufferedRows, is_small
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.rows import backlog, batches, drift, widening
from daskelm.model.rows.recounting import require_learnable
from daskelm.model.state import Model
from daskelm.store.segments import as_source

logger = logging.getLogger("daskelm")

_AWAKENING_ROWS = 256  # that set the scale of a column that was constant


@dataclass(frozen=True)
class Repeats:
    """What to do with rows under a name that the model has, and with content that it has."""

    replace: bool = False  # other rows take the batch's place
    extend: bool = False  # they join it
    skip_unnamed: bool = False  # unnamed rows that were learned as one run are not learned again


def learn(model: Model, data: AlignedData, classes: HostArray | None, repeats: Repeats) -> Model:
    """Gives the very same model if it has learned all of these rows already."""
    source = passes.source_of(data, len(model.layer))
    unnamed = model.partition(UNNAMED)
    found = scan(
        model, data, source, as_batches=data.has_batches or not (unnamed and unnamed.n_rows)
    )
    scans = [each for each in found[Batches].in_order() if _is_new(model, each, repeats)]
    if found.n_rows and not scans:
        return model
    extent, model = model.domain.extent, widened(model, found, classes)
    if omitted := scanning.omissions(found, model.schema):
        model = model.noting("gaps in new rows", **omitted)
    if sum(batch.n_rows for batch in scans) > model.room_for_marks:
        scans = [replace(batch, marks=()) for batch in scans]
    for batch in scans:
        model = replace(model, distinct=model.distinct + batch.distinct)
        known = model.partition(batch.name)
        if known and known.n_rows and (repeats.extend or not batch.name):
            model = _extending(model, known, batch, passes.Feed.scanned(source, found, batch))
        else:
            model, extent = _with_new_partition(model, source, found, batch, extent)
    return _rescaled(model) if model.provisional else replace(model)


def scan(model: Model, data: AlignedData, source: Source, *, as_batches: bool) -> ScanResult:
    grouping = Batches(data.batch_name)
    if as_batches:
        grouping = replace(grouping, count_outside=model.domain.count_outside)
    pilot_rows = precision.pilot_rows(data.n_rows, len(model.layer), model.layer.n_features)
    may_awaken = bool(model.encoding.scaling.constant.any())
    sample = QuickSample(max(pilot_rows * as_batches, _AWAKENING_ROWS * may_awaken))
    is_buffered = is_small(source) and (model.has_rows or (data.n_rows or 0) < backlog.BACKLOG_ROWS)
    rows = BufferedRows() if is_buffered and not as_batches else model.row_store
    return rows.scan(source, (*scanning.for_later_rows(model.schema), sample, grouping))


def widened(model: Model, found: ScanResult, classes: HostArray | None) -> Model:
    labels = found[Labels]
    schema = widening.schema_knowing(model.schema, labels.classes, classes, folds=labels.folds)
    model = widening.with_schema(model, schema)
    if not found.n_rows:
        return model
    extent, counts = found[ColumnStatistics].extent, scanning.category_counts(found)
    require_learnable(model, counts)
    model = widening.with_indicators(model, widening.later_categories(model, counts))
    sample = found[Sample].rows
    model = widening.awakened(model, sample and sample[:_AWAKENING_ROWS], extent)
    return widening.covering(model, extent, counts)


def _is_new(model: Model, batch: BatchScan, repeats: Repeats) -> bool:
    known = model.partition(batch.name)
    if known is None or repeats.extend:
        return True
    if not batch.name:
        is_known = repeats.skip_unnamed and batch.digest in known.batch.contents
    elif not (is_known := known.batch.digest == batch.digest) and not repeats.replace:
        raise InputError(
            f"The model has a batch {batch.name!r} with other rows, so nothing was changed. Give "
            "these another name, or pass replace=True (--replace) to learn them in its place."
        )
    if is_known:
        what = f"Batch {batch.name!r} has" if batch.name else "These rows have"
        again = "" if batch.name else " To learn them a second time, pass --again."
        logger.warning("%s been learned already, so nothing was changed.%s", what, again)
    return not is_known


def _with_new_partition(
    model: Model, source: Source, found: ScanResult, batch: BatchScan, extent: Extent
) -> tuple[Model, Extent]:
    """`extent` is what the rows before this batch have covered. It comes back with the batch's."""
    known = model.partition(batch.name)
    passed = batches.summarised(
        model,
        source,
        found,
        batch,
        sequence=known.batch.sequence if known else batches.next_sequence(model),
        attempts=precision.attempts(model, found, batch.n_rows),
    )
    partition, total = passed.partition, None
    if model.settings.keep == "statistics" and not model.provisional:
        partition = replace(partition, segments=())
    if known:  # whose rows must not judge, or calibrate, what replaces them
        others = [each for each in model.partitions if each is not known]
        model = replace(model, calibration=model.last_calibration()).with_partitions(others)
    if batch.name and model.partitions:
        folds = partition.statistics.folds()
        earlier, later = (pooled(f).select(model.active) for f in (model.folds, folds))
        error: float | None
        if earlier.count and later.count and drift.would_be_clipped(model, batch):
            rows = passes.Feed.scanned(source, found, batch).source
            error, extent = drift.clipped_error(model, extent, rows)
        else:
            error = batches.forward_error(model, earlier, later, model.last_alpha)
        scored = replace(
            partition.batch,
            error=error,
            outside=batch.n_outside / (batch.n_rows * model.schema.columns.count),
        )
        partition = replace(partition, batch=scored)
        total = Summaries.of(merge_folds(model.folds, folds))
    model = replace(model, calibration=model.calibration.adding(passed.sample, batch.n_rows))
    return passes.noting_retries(model.replacing(partition, total=total), passed.retries), extent


def _extending(model: Model, partition: Partition, batch: BatchScan, feed: passes.Feed) -> Model:
    position, retries = model.calibration.n_offered, tuple[str, ...]()
    partition = replace(
        partition,
        batch=partition.batch.adding(batch.digest, batch.n_distinct),
        receipts=partition.receipts.adding(batch),
    )
    may_need_a_pass = bool(partition.segments) and passes.is_guarded(model, partition)
    segments = batch.segments
    if (
        feed.source.in_memory
        and segments
        and batch.n_rows < backlog.BACKLOG_ROWS
        and not (may_need_a_pass or batch.name)
    ):
        rows = Rows.join([segment.read() for segment in segments])
        examples = model.schema.examples(rows)
        sample = Sample(sample_size(model.schema)).adding_learned(rows, examples, position)
        n_weighted = len(rows) if examples.weight is None else np.count_nonzero(examples.weight)
        partition = backlog.queued(model, partition, rows, int(n_weighted))
    else:
        partition, result = backlog.summed(model, partition, replace(feed, first_position=position))
        sample, segments = result.sample, passes.with_hidden(segments, result)
    if partition.segments:
        partition = replace(partition, segments=partition.segments + segments)
    if may_need_a_pass and backlog.is_due_a_check(model, partition):
        passed = passes.guarded(model, passes.Passed(partition, sample))
        partition, retries = passed.partition, passed.retries
    model = replace(model, calibration=model.calibration.adding(sample, batch.n_rows))
    return passes.noting_retries(model.replacing(partition), retries)


def _rescaled(model: Model) -> Model:
    """With the scaling, and the nodes that came from the rows, found again from all of them."""
    schema, rule = model.schema, SCALING_RULES[model.settings.scaling]
    recipe = initialisation.recipe_for(model.settings)
    accumulators = scanning.for_encoding(
        schema,
        rule,
        centre_rows=recipe.sample_size(len(model.layer)),
        by_class=schema.class_weight is not None,
    )
    found = run_pass(Scan((*accumulators, Batches())), as_source(model.segments), "Rescaling rows")
    encoding = model.encoding.rescaled(scanning.profile_of(found, schema), rule)
    extent, counts = found[ColumnStatistics].extent, scanning.category_counts(found)
    model = model.changed(
        layer=initialisation.refitted(replace(model.layer, encoding=encoding), recipe, found),
        domain=Domain.of(encoding.scaling, extent, counts),
        has_discrete_inputs=scanning.has_discrete_inputs(found, schema),
        provisional=model.n_rows < SCALING_ROWS,
    )
    partitions: Sequence[Partition] = [partition.without_hidden() for partition in model.partitions]
    return passes.after_passes(model, (passes.renewed(model, each) for each in partitions))
