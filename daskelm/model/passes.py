"""Summarise a partition's rows in an arithmetic that the guard accepts."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from daskelm.data.source import AlignedData, Source
from daskelm.data.subsets.membership import only_batches
from daskelm.engine.graphs import Effort
from daskelm.engine.jobs.grouping import Batches, BatchScan
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.scan import Digests, Scan, ScanResult
from daskelm.engine.jobs.summarise import Summarise, Summarised
from daskelm.engine.memory import Footprint
from daskelm.engine.progress import remark
from daskelm.engine.reduction import parallelism, run_pass
from daskelm.engine.resuming import summarise_resumably
from daskelm.errors import InputError, PrecisionError
from daskelm.linalg.arrays import Precision
from daskelm.linalg.guard import FIT_LIMITS, UPDATE_LIMITS, Limits, failure_reason
from daskelm.linalg.kernel import KernelPlan
from daskelm.linalg.summary import Folds, whole
from daskelm.linalg.validation import Evidence
from daskelm.model.calibration import Calibration, sample_size
from daskelm.model.partitions.hidden_costs import HiddenMatrix
from daskelm.model.partitions.partition import Arithmetic, Partition
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.precision import from_here_up
from daskelm.model.state import Model
from daskelm.store.segments import Segment, StoredSegment, as_source, is_committable

logger = logging.getLogger("daskelm")

_TASK_WORK = 2e8  # flops below which another task does not repay its start
_POSITIONS_PER_BATCH = 2**48
_ADDITIONS = "add nodes", "grow"  # in a model's history


@dataclass(frozen=True)
class Feed:
    """The rows of one pass."""

    source: Source
    counts: Sequence[int] | None = None  # of each part's rows, if a scan has found them
    names: Sequence[str] = ()  # of each part's content, which let a later attempt resume
    first_position: int = 0  # for the calibration's sample

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> Feed:
        names = [segment.item.path for segment in segments if is_committable(segment)]
        return cls(as_source(segments), names=names)

    @classmethod
    def scanned(cls, source: Source, found: ScanResult, batch: BatchScan) -> Feed:
        """One batch: from its kept copy, or else from the source again."""
        if batch.segments:
            return cls.of(batch.segments)
        digests = found[Digests].by_part if Digests in found else {}
        if len(found[Batches].found) > 1:
            source = only_batches(source, [batch.label], batch.parts)
        indices = [index for index, _ in source.numbered()]
        names = [f"{batch.name}:{digests.get(index)}" for index in indices] if digests else ()
        return cls(replace(source, indices=None), [found.counts[i] for i in indices], names)


@dataclass(frozen=True)
class Passed:
    """A partition after a pass over all of its rows."""

    partition: Partition
    sample: Sample
    retries: tuple[str, ...] = ()  # why the rows had to be read again


def source_of(data: AlignedData, n_nodes: int) -> Source:
    """The rows in as many parts as their work repays. One part needs no graph and no threads."""
    work = (data.n_rows or 0) * n_nodes * (n_nodes + 2 * data.n_features)
    most = min(int(work / _TASK_WORK), (data.n_rows or 0) // (4 * n_nodes))
    return data.source(min(most, 4 * parallelism()) if most > 1 else 1)


def effort_for(model: Model, n_nodes: int | None = None) -> Effort:
    """Raises if the model, or one of `n_nodes`, cannot be summarised in the memory at hand."""
    schema, hidden = model.schema, model.settings.keep == "hidden"
    sizes = n_nodes or len(model.layer), model.layer.n_features, schema.n_targets, schema.n_folds
    return Footprint(*sizes, hidden).effort()


def summarise(model: Model, feed: Feed, precision: Precision, *, first_new: int = 0) -> Summarised:
    """One pass of the kernel. Stored segments that should keep their H get it."""
    schema, layer, source = model.schema, model.layer.for_learned_rows(), feed.source
    hidden = HiddenMatrix(layer, precision, model.backend, [*filter(is_committable, source.parts)])
    n_additions = sum(each["operation"] in _ADDITIONS for each in model.history)
    job = Summarise(
        layer,
        KernelPlan(
            layer,
            precision,
            model.backend,
            schema.n_targets,
            schema.n_folds,
            first_new,
            bands_weights=schema.bands_weights,
        ),
        schema,
        first_positions=source.first_positions(feed.first_position, feed.counts),
        sample_size=sample_size(schema),
        hidden_writer=model.row_store.hidden_writer(
            hidden, n_additions=n_additions, n_folds=schema.n_folds
        ),
    )
    effort = effort_for(model)
    if model.backend.is_one_device:
        effort = replace(effort, max_threads=1, min_task_rows=2**40)
    label = "Adding nodes" if first_new else "Summarising rows"
    if model.writer and len(feed.names) == len(source.parts):
        return summarise_resumably(job, source, feed.names, model.writer, label, effort)
    return run_pass(job, source, label, effort)


def feed_for(partition: Partition, given: Feed | None) -> Feed:
    """All of its rows. Each batch has positions of its own."""
    start = (partition.batch.sequence + 1) % 2**15 * _POSITIONS_PER_BATCH
    return replace(given or Feed.of(partition.segments), first_position=start)


def by_partition(
    model: Model, data: AlignedData, source: Source
) -> Iterator[tuple[Partition, BatchScan, Feed]]:
    """Rows that the model has learned, by the partitions that their batch labels name."""
    if not data.has_batches and len(model.partitions) > 1:
        raise InputError(
            "The model keeps no rows, so it cannot tell which batches these were in. Pass batch= "
            'with their name or a label for each row; "" stands for rows learned without a name.'
        )
    name = data.batch_name if data.has_batches else model.partitions[0].name
    found = run_pass(Scan((Batches(name),)), source, "Reading rows")
    for scan in found[Batches].in_order():
        if (partition := model.partition(scan.name)) is None:
            raise InputError(f"The model has no batch {scan.name!r}, so nothing was changed.")
        yield partition, scan, Feed.scanned(source, found, scan)


def with_hidden(segments: Sequence[Segment], result: Summarised) -> tuple[Segment, ...]:
    """The segments that a pass has read, with any H that it has written."""
    return tuple(
        s.with_hidden(result.hidden.get(index, {})) if isinstance(s, StoredSegment) else s
        for index, s in enumerate(segments)
    )


def after_passes(model: Model, passes: Iterable[Passed]) -> Model:
    """The model on those partitions alone. They are taken one at a time, to bound the memory."""
    partitions, retries, sample = [], list[str](), Sample(sample_size(model.schema))
    for passed in passes:
        partitions.append(model.released(passed.partition))
        sample, retries = sample + passed.sample, [*retries, *passed.retries]
    model = noting_retries(model.with_partitions(partitions), retries)
    calibration = Calibration(model.calibration.slopes, sample, model.n_rows)
    return replace(model, calibration=calibration)


def noting_retries(model: Model, retries: Iterable[str]) -> Model:
    for reason in dict.fromkeys(retries):
        logger.info(reason)
        remark(reason)
        model = model.noting("extra pass", reason=reason)
    return model


def rebuilt(
    model: Model, partition: Partition, precisions: Sequence[Precision], given: Feed | None = None
) -> Passed:
    """Summarise the given rows, or else the kept ones, in the first arithmetic that is safe."""
    precision, *fallbacks = precisions
    if precision != partition.precision:
        partition = partition.without_hidden()
    result = summarise(model, feed_for(partition, given), precision)
    folds = whole(result.folds)
    if fallbacks and (reason := unsafe_because(model, folds, precision, FIT_LIMITS)):
        del result, folds
        return _retried(
            rebuilt(model, partition, fallbacks, given), precision, fallbacks[0], reason
        )
    renewed = partition.changed(
        n_rows=sum(fold.count for fold in folds),
        weight=sum(fold.weight for fold in folds),
        arithmetic=Arithmetic(precision, checked_noise=total_noise(folds)),
        statistics=Summaries.of(folds),
        segments=with_hidden(partition.segments, result),
    )
    return Passed(renewed, result.sample)


def renewed(model: Model, partition: Partition, given: Feed | None = None) -> Passed:
    """Summarise all of its rows afresh, in the present arithmetic if that is still safe."""
    precisions = from_here_up(partition.precision)
    if model.settings.precision != "auto":
        precisions = [model.settings.precision]
    elif model.layer.is_exact:
        precisions = ["int8" if partition.precision == "int8" else "float64"]
    elif partition.n_rows < FIT_LIMITS.rows_per_node * len(model.layer):
        precisions = ["float64"]
    elif not model.layer.bounded and precisions[0] == "int8":
        precisions = precisions[1:]
    return rebuilt(model, partition, precisions, given)


def outgrows_precision(model: Model, partition: Partition) -> bool:
    """Whether it is plain, before any pass, that the model's nodes need a higher precision."""
    if partition.precision == "int8" and not model.layer.bounded:
        return True
    few_rows = partition.n_rows < UPDATE_LIMITS.rows_per_node * len(model.layer)
    return few_rows and is_guarded(model, partition)


def is_guarded(model: Model, partition: Partition) -> bool:
    is_exact = partition.precision == "int8" and model.layer.is_exact
    return model.settings.precision == "auto" and partition.precision != "float64" and not is_exact


def guarded(model: Model, passed: Passed, given: Feed | None = None) -> Passed:
    """The same if the guard passes it; else its rows in a higher precision, or an error."""
    partition, precision = passed.partition, passed.partition.precision
    if not is_guarded(model, partition):
        return passed
    folds = partition.statistics.folds()
    if not (reason := unsafe_because(model, folds, precision, UPDATE_LIMITS)):
        checked = replace(partition.arithmetic, checked_noise=total_noise(folds))
        return replace(passed, partition=replace(partition, arithmetic=checked))
    if given is None and not partition.segments:
        raise PrecisionError(
            f"This update would cost accuracy in {precision}: {reason}. The model keeps no rows "
            'to summarise again. Fit it with precision="float64", or with a store.'
        )
    few_rows = partition.n_rows < FIT_LIMITS.rows_per_node * len(model.layer)
    higher = from_here_up("float64" if few_rows else from_here_up(precision)[1])
    return _retried(rebuilt(model, partition, higher, given), precision, higher[0], reason)


def unsafe_because(model: Model, folds: Folds, precision: Precision, limits: Limits) -> str | None:
    splits = model.validation.of_folds(folds, Evidence(sum(fold.count for fold in folds)))
    return failure_reason(splits, precision, limits, model.backend)


def total_noise(folds: Folds) -> float:
    return float(sum(fold.noise.sum() for fold in folds))


def _retried(passed: Passed, failed: Precision, following: Precision, reason: str) -> Passed:
    message = f"{failed} is not safe here ({reason}): reading the rows again in {following}"
    return replace(passed, retries=(message, *passed.retries))
