"""Summarise rows in an arithmetic that the guard accepts: the passes of fits and updates."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from daskelm.data.source import AlignedData, Source
from daskelm.engine.graphs import Effort
from daskelm.engine.jobs.scan import ScanResult
from daskelm.engine.jobs.summarise import Summarise, Summarised
from daskelm.engine.memory import Footprint, require_disk
from daskelm.engine.reduction import parallelism, run_pass
from daskelm.engine.resuming import summarise_resumably
from daskelm.errors import PrecisionError
from daskelm.features.evaluator import hidden_dtype
from daskelm.linalg.arrays import Precision
from daskelm.linalg.guard import FIT_LIMITS, UPDATE_LIMITS, Limits, failure_reason
from daskelm.linalg.kernel import KernelPlan
from daskelm.linalg.summary import Folds
from daskelm.model.calibration import Calibration, sample_size
from daskelm.model.precision import from_here_up
from daskelm.model.state import Deferred, Ledger, Model
from daskelm.store.items import Writer
from daskelm.store.segments import StoredSegment, as_source, is_committable

logger = logging.getLogger("daskelm")
_TASK_WORK = 2e8  # flops below which another task does not repay its start
# Reading a byte of H costs about as much as projecting this many inputs.
_INPUTS_PER_HIDDEN_BYTE = 100


def source_of(data: AlignedData, n_nodes: int) -> Source:
    """The table in as many parts as its work repays. One part needs no graph and no threads."""
    work = (data.n_rows or 0) * n_nodes * (n_nodes + 2 * data.n_features)
    most = min(int(work / _TASK_WORK), (data.n_rows or 0) // (4 * n_nodes))
    return data.source(min(most, 4 * parallelism()) if most > 1 else 1)


def effort_for(model: Model, n_nodes: int | None = None) -> Effort:
    """Raises if the model, or one of `n_nodes`, cannot be summarised in the memory at hand."""
    schema, hidden = model.schema, model.settings.keep == "hidden"
    sizes = n_nodes or len(model.layer), model.layer.n_features, schema.n_targets, schema.n_folds
    return Footprint(*sizes, hidden).effort()


def keeps_hidden(model: Model, precision: Precision) -> bool:
    pays = model.layer.n_features >= _INPUTS_PER_HIDDEN_BYTE * hidden_dtype(precision).itemsize
    return model.settings.keep == "hidden" or (model.settings.keep == "auto" and pays)


def summarise(
    model: Model,
    source: Source,
    precision: Precision,
    writer: Writer | None = None,
    *,
    first_new: int = 0,
    found: ScanResult | None = None,
    first_position: int = 0,
) -> Summarised:
    """One pass of the kernel. With a writer, segments that should keep their H get it.

    `found` is from a scan of the same source.
    """
    schema, layer, hidden_writer = model.schema, model.layer, None
    if writer and keeps_hidden(model, precision):
        size = (source.n_rows or 0) * (len(layer) - first_new) * hidden_dtype(precision).itemsize
        require_disk(writer.root, size, 'Pass keep="inputs", so that H is not stored.')
        hidden_writer = writer
    plan = KernelPlan(layer, precision, model.backend, schema.n_targets, schema.n_folds, first_new)
    positions = source.first_positions(first_position, found.counts if found else None)
    job = Summarise(plan, schema, positions, sample_size(schema), hidden_writer)
    effort = effort_for(model)
    if model.backend.is_one_device:
        effort = replace(effort, max_threads=1, min_task_rows=2**40)
    label = "Adding nodes" if first_new else "Summarising rows"
    names = found.digests if found else [p.item.path for p in source.parts if is_committable(p)]
    if writer and len(names) == len(source.parts):
        return summarise_resumably(job, source, names, writer, label, effort)
    return run_pass(job, source, label, effort)


def adopting(model: Model, result: Summarised, folds: Folds, ledger: Ledger) -> Model:
    """The model after a pass over all of its rows."""
    segments = model.segments and tuple(
        segment.with_hidden(result.hidden.get(index, {}))
        if isinstance(segment, StoredSegment)
        else segment
        for index, segment in enumerate(model.segments)
    )
    calibration = Calibration(model.calibration.inverse_temperature, result.sample, ledger.n_rows)
    return model.changed(
        statistics=Deferred.of(folds), ledger=ledger, segments=segments, calibration=calibration
    )


def rebuilt(
    model: Model,
    precisions: Sequence[Precision],
    writer: Writer | None,
    source: Source | None = None,
    found: ScanResult | None = None,
) -> Model:
    """Summarise `source`, or else the kept rows, in the first arithmetic that the guard passes."""
    precision, *fallbacks = precisions
    if precision != model.ledger.precision:
        model = without_hidden(model)
    rows = source or as_source(model.segments or ())
    result = summarise(model, rows, precision, writer, found=found)
    if fallbacks and (reason := _failure_reason(model, result.folds, precision, FIT_LIMITS)):
        del result
        model = _reporting(model, precision, fallbacks[0], reason)
        return rebuilt(model, fallbacks, writer, source, found)
    n_rows, weight = sum(f.count for f in result.folds), sum(f.weight for f in result.folds)
    return adopting(model, result, result.folds, Ledger(n_rows, weight, precision))


def renewed(model: Model, writer: Writer | None, source: Source | None = None) -> Model:
    """Summarise all the rows afresh, in the present arithmetic if it is still safe."""
    precisions = from_here_up(model.ledger.precision)
    if model.settings.precision != "auto":
        precisions = [model.settings.precision]
    elif model.ledger.n_rows < FIT_LIMITS.rows_per_node * len(model.layer):
        precisions = ["float64"]
    elif not model.layer.bounded and precisions[0] == "int8":
        precisions = precisions[1:]
    return rebuilt(model, precisions, writer, source)


def outgrows_precision(model: Model) -> bool:
    """Whether it is plain, before any pass, that these nodes need a higher precision."""
    ledger = model.ledger
    few_rows = ledger.n_rows < UPDATE_LIMITS.rows_per_node * len(model.layer)
    if ledger.precision == "int8" and not model.layer.bounded:
        return True
    return few_rows and model.settings.precision == "auto" and ledger.precision != "float64"


def guarded(model: Model, writer: Writer | None, source: Source | None = None) -> Model:
    """The model if the guard passes it; else the same in a higher precision, or an error."""
    precision, is_auto = model.ledger.precision, model.settings.precision == "auto"
    reason = None
    if is_auto and precision != "float64":  # which also spares a backlog being summarised
        reason = _failure_reason(model, model.folds, precision, UPDATE_LIMITS)
    if not reason:
        return replace(model, ledger=replace(model.ledger, unchecked=0.0))
    if source is None and model.segments is None:
        raise PrecisionError(
            f"This update would cost accuracy in {precision}: {reason}. The model keeps no rows "
            'to summarise again. Fit it with precision="float64", or with a store.'
        )
    few_rows = model.ledger.n_rows < FIT_LIMITS.rows_per_node * len(model.layer)
    higher = from_here_up("float64" if few_rows else from_here_up(precision)[1])
    return rebuilt(_reporting(model, precision, higher[0], reason), higher, writer, source)


def without_hidden(model: Model) -> Model:
    """Drop the kept H, which another arithmetic or scaling would not reproduce."""
    segments = model.segments and tuple(
        replace(segment, hidden={}) if isinstance(segment, StoredSegment) else segment
        for segment in model.segments
    )
    return replace(model, segments=segments)


def _failure_reason(model: Model, folds: Folds, precision: Precision, limits: Limits) -> str | None:
    return failure_reason(model.as_splits(folds), precision, limits, model.backend)


def _reporting(model: Model, failed: Precision, following: Precision, reason: str) -> Model:
    message = f"{failed} is not safe here ({reason}): reading the rows again in {following}"
    logger.warning(message)
    return model.noting("extra pass", reason=message)
