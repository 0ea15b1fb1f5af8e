"""Parts: other rows summarised with a model's nodes, and their union with the model."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from operator import add

import numpy as np

from daskelm.data.grids.units import conflict
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData
from daskelm.engine.jobs.grouping import Batches, BatchScan
from daskelm.engine.jobs.scan import ColumnStatistics, Labels, Scan
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError, StoreExistsError
from daskelm.features.encoders.categories import CategoryCounts
from daskelm.features.nodes.indicators import IndicatorNodes
from daskelm.features.storable import fingerprint
from daskelm.linalg.summary import Folds, Summary, merge_folds, pooled
from daskelm.linalg.threads import map_in_threads, thread_count
from daskelm.model import passes, precision, privacy
from daskelm.model.fitting import scanning
from daskelm.model.nodes.addition import restricted
from daskelm.model.partitions.choosers import Choosers
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.partitions.subtotals import Subtotals
from daskelm.model.predictor import Predictor
from daskelm.model.rows import batches, learning, widening
from daskelm.model.rows.changes import recalibrated
from daskelm.model.rows.recounting import recounted, require_learnable
from daskelm.model.settings import Keep
from daskelm.model.state import Model, Status
from daskelm.store.items import Writer

logger = logging.getLogger("daskelm")

_MOST_THREADS = 4  # each holds a few summaries


def fit_part(model: Model, data: AlignedData, keep: Keep, writer: Writer | None) -> Model:
    """A model of these rows alone, with that model's hidden layer."""
    model.require_summaries()
    model, settings = recounted(model), replace(model.settings, keep=keep)
    part = replace(
        model,
        settings=settings,
        subtotals={},
        provisional=False,
        choosers=Choosers(),
        history=(),
        writer=writer,
    )
    part = replace(part.with_partitions([]), calibration=model.last_calibration())
    source = passes.source_of(data, len(model.layer))
    found = learning.scan(part, data, source, as_batches=True)
    if not found.n_rows:
        raise InputError("There are no rows to learn: X is empty, or every weight is zero.")
    extent, counts = found[ColumnStatistics].extent, scanning.category_counts(found)
    if (ignored := model.domain.awakening(model.encoding.scaling, extent)).any():
        column = model.schema.columns.label(int(model.encoding.scaling.columns[ignored][0]))
        raise InputError(
            f"Column {column} was constant in the model's rows, so its nodes ignore it, but it "
            "varies in these. Fit the model on a sample in which it varies, or drop the column."
        )
    require_learnable(model, counts)
    labels = found[Labels]
    part = replace(
        part, schema=widening.schema_knowing(part.schema, labels.classes, folds=labels.folds)
    )
    part = widening.with_indicators(part, widening.later_categories(part, counts))
    part = widening.covering(replace(part, domain=part.domain.without_rows()), extent, counts)
    scans = found[Batches].in_order()

    def summarised(sequence: int) -> passes.Passed:
        scan = scans[sequence]
        attempts = precision.attempts(part, found, scan.n_rows)
        passed = batches.summarised(part, source, found, scan, sequence=sequence, attempts=attempts)
        batch = replace(
            passed.partition.batch,
            name=_name_of(scan),
            sequence=sequence,
            digest=scan.digest,
            contents=(),
            error=_error(model, pooled(passed.partition.statistics.folds())),
            outside=scan.n_outside / (scan.n_rows * model.schema.columns.count),
        )
        return replace(passed, partition=replace(passed.partition, batch=batch))

    part = replace(part, distinct=reduce(add, (scan.distinct for scan in scans)), previous=None)
    part = passes.after_passes(part, map(summarised, range(len(scans)))).noting("fit part")
    return _without_rare_rows(part, len(model.layer)) if keep == "statistics" and writer else part


def require_same_part(model: Model, earlier: Predictor, data: AlignedData, place: str) -> None:
    """So that a job that is run again can keep what it made the first time."""
    scan = Scan((Batches(data.batch_name),))
    found = run_pass(scan, passes.source_of(data, len(model.layer)), "Reading rows")[Batches]
    wanted = {_name_of(batch): batch.digest for batch in found.in_order()}
    if not (
        isinstance(earlier, Model)
        and wanted == {partition.name: partition.batch.digest for partition in earlier.partitions}
        and not _differences(model, earlier)
    ):
        raise StoreExistsError(
            f"{place} already holds a model, and it is not this part. Choose another path, or "
            "replace it with overwrite=True (--overwrite)."
        )
    logger.warning("%s holds this part already.", place)


def merge(model: Model, parts: Mapping[str, Model], *, replaces: bool = False) -> Model:
    """The union. The parts go by where they came from. Gives the very same model if none is new."""
    model.require_summaries()
    for place, part in parts.items():
        _require_alike(model, part, place)
    if not (new := _new_partitions(model, parts, replaces)):
        return model
    model = recounted(model)
    sources = [*{id(part): part for part, _ in new.values()}.values()]
    for part in sources:
        known = widening.schema_knowing(
            model.schema, part.schema.classes, folds=part.schema.fold_labels
        )
        model = widening.with_schema(model, known)
    model = _with_shared_indicators(model, sources)
    for part in sources:
        model = widening.covering(model, part.domain.extent, part.domain.categories)
    model = replace(
        model,
        distinct=reduce(add, (part.distinct for part in sources), model.distinct),
        calibration=model.last_calibration(),
        provisional=False,
    )
    sequences = {p.name: p.batch.sequence for p in model.partitions}
    fresh = sorted(new.keys() - sequences.keys(), key=_natural)
    sequences |= zip(fresh, count(batches.next_sequence(model)), strict=False)
    staying = [p for p in model.partitions if p.name not in new]
    is_whole = len(staying) == len(model.partitions)
    rest = model.total if is_whole else Subtotals(staying, model.layer, model.subtotals).total()
    totals = [rest.folds()] if staying else []
    if sum(partition.receipts.n_marks for _, partition in new.values()) > model.room_for_marks:
        new = {name: (part, partition.unmarked()) for name, (part, partition) in new.items()}

    def take(names: list[str]) -> tuple[list[Partition], Folds]:
        """Each is read from its own store, which checks it, and is let go once it is summed."""
        taken, total = [], None
        for name in names:
            part, partition = new[name]
            numbered = replace(partition, batch=replace(partition.batch, sequence=sequences[name]))
            folds, conformed = _conformed(model, part, numbered)
            segments = model.row_store.adopted(partition.segments)
            taken.append(model.released(replace(conformed, segments=segments)))
            total = merge_folds(total, folds) if total else folds
        return taken, total or ()

    n_threads = min(thread_count(), _MOST_THREADS, len(new))
    for taken, total in map_in_threads(take, [[*new][i::n_threads] for i in range(n_threads)]):
        staying, totals = [*staying, *taken], [*totals, total]
    summed = Summaries.of(reduce(merge_folds, totals))
    # Subtotals would take longer to write than all the rest. The next update makes them.
    return recalibrated(model.with_partitions(staying, total=summed, shortest_run=None))


def _name_of(batch: BatchScan) -> str:
    return batch.name or f"part-{batch.digest:016x}"


def _error(model: Model, summary: Summary) -> float | None:
    """Of the model's solution, which needs none of its statistics."""
    if summary.n_targets != model.schema.n_targets or not summary.count:
        return None
    later, solution = summary.select(np.flatnonzero(model.active)), model.solution
    origin = replace(
        Summary.empty(0, later.n_targets), h_mean=0 * later.h_mean, t_mean=solution.intercept
    )
    return batches.rmse_on(later, solution.coef, origin)


def _without_rare_rows(part: Model, n_shared: int) -> Model:
    """For a part that may leave its site. Its own categories of a few rows get no node."""
    own = np.arange(len(part.layer)) >= n_shared
    part = restricted(part, ~(own & part.having(Status.WAITING)))
    if reason := privacy.exposure(part):
        raise InputError(
            f'With keep="statistics" this part would give rows away: {reason}. Leave those rows '
            "out, join them to a larger batch, or keep the rows with the part."
        )
    return replace(part, partitions=tuple(each.unmarked() for each in part.partitions))


def _differences(model: Model, part: Model) -> list[str]:
    ours, theirs = model.schema, part.schema
    differences = {
        "columns": ours.columns != theirs.columns,
        "targets": (ours.task, ours.y_shape, ours.target_names)
        != (theirs.task, theirs.y_shape, theirs.target_names),
        "units": _differ_in_units(ours, theirs),
        "hidden nodes": _shared_keys(model) != _shared_keys(part),
        "scaling or encoding": _encoding_key(model) != _encoding_key(part),
        "folds": ours.fold_rule != theirs.fold_rule,
        "class weights": ours.class_weights_by_label != theirs.class_weights_by_label,
        # The model would not subtract the part's rows as they were added.
        "rounding of sample weights": ours.bands_weights != theirs.bands_weights
        and any(each.precision == "int8" for each in part.partitions)
        and not part.layer.is_exact,
    }
    return [what for what, differs in differences.items() if differs]


def _require_alike(model: Model, part: Predictor, place: str) -> None:
    if not isinstance(part, Model):
        raise InputError(f"{place} is not a part of an ELM, so nothing was merged.")
    if different := _differences(model, part):
        raise InputError(
            f"{place} has other {different[0]} than the model, so nothing was merged. Make it "
            "again with fit_part (fit-part), from the model as it is now."
        )
    part.require_summaries()


def _shared_keys(model: Model) -> list[str]:
    """Later categories aside, whose nodes are known by their category and not by their id."""
    return [b.key for b in model.layer.blocks if not isinstance(b.nodes, IndicatorNodes)]


def _differ_in_units(ours: Schema, theirs: Schema) -> bool:
    pairs = {*zip(ours.columns.units, theirs.columns.units, strict=False)}
    if ours.target_field and theirs.target_field:
        others = theirs.target_field.units
        pairs |= {(own, others.get(name, "")) for name, own in ours.target_field.units.items()}
    return any(conflict(*pair) for pair in pairs)


def _encoding_key(model: Model) -> str:
    return fingerprint(replace(model.encoding, scaling=model.encoding.scaling.without_range()))


def _new_partitions(
    model: Model, parts: Mapping[str, Model], replaces: bool
) -> dict[str, tuple[Model, Partition]]:
    new: dict[str, tuple[Model, Partition]] = {}
    digests = {p.name: p.batch.digest for p in model.partitions}
    for place, part in parts.items():
        for partition in part.partitions:
            name, digest = partition.name, partition.batch.digest
            if not name:
                raise InputError(
                    f"{place} has rows that belong to no batch, so it cannot be told whether the "
                    "model has them. Merge what fit_part (fit-part) has made."
                )
            if digests.get(name) == digest:
                logger.warning("Batch %r has been merged already, and changes nothing.", name)
            elif name in new or (name in digests and not replaces):
                raise InputError(
                    f"{place} has a batch {name!r} with other rows than the one of that name "
                    "before it, so nothing was merged. Rename it or, for a batch of the model's, "
                    "pass replace=True (--replace)."
                )
            else:
                new[name], digests[name] = (part, partition), digest
    return new


def _with_shared_indicators(model: Model, parts: Sequence[Model]) -> Model:
    """A later category has a node if every source that has its rows has summarised that node."""
    sources = [(widening.indicators(each), each.domain.categories) for each in (model, *parts)]

    def is_whole(category: widening.Category) -> bool:
        return all(category in nodes or _lacks(counts, category) for nodes, counts in sources)

    kept = np.ones(len(model.layer), bool)
    kept[[place for category, place in sources[0][0].items() if not is_whole(category)]] = False
    offered = {category for nodes, _ in sources[1:] for category in nodes} - {*sources[0][0]}
    return widening.with_indicators(restricted(model, kept), sorted(filter(is_whole, offered)))


def _lacks(counts: CategoryCounts, category: widening.Category) -> bool:
    tally = counts.tallies.get(category[0])
    return tally is not None and not tally.counts_of(np.array([category[1]]))[0]


def _conformed(model: Model, part: Model, partition: Partition) -> tuple[Folds, Partition]:
    """The partition in the model's order of nodes, classes and folds."""
    folds = partition.statistics.folds()
    same_labels = all(
        np.array_equal(getattr(model.schema, name), getattr(part.schema, name))
        for name in ("classes", "fold_labels")
    )
    if same_labels and [b.key for b in model.layer.blocks] == [b.key for b in part.layer.blocks]:
        return folds, partition if model.writer else partition.holding(folds)
    theirs, n_nodes = widening.indicators(part), len(part.layer)
    places = np.full(len(model.layer), -1)
    for category, place in widening.indicators(model).items():
        places[place] = theirs.get(category, n_nodes)  # or else a node of zeros
    places[places < 0] = np.delete(np.arange(n_nodes), [*theirs.values()])
    folds = widening.conformer(part.schema, model.schema)(folds)
    folds = tuple(fold.padded(n_nodes + 1).select(places) for fold in folds)
    return folds, partition.holding(folds)


def _natural(name: str) -> list[tuple[int, str]]:
    """So that "9" comes before "10"."""
    return [(int(run), "") if run.isdecimal() else (-1, run) for run in re.split(r"(\d+)", name)]
