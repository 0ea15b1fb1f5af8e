"""The first fit: scan the rows, choose the nodes, summarise and solve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.grouping import Batches
from daskelm.engine.jobs.sampling import GuideSample, QuickSample
from daskelm.engine.jobs.scan import ColumnStatistics, ScanResult
from daskelm.engine.memory import Footprint
from daskelm.features.domain import Domain
from daskelm.features.encoding import Encoding, ScalingRule
from daskelm.features.layer import Layer
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES
from daskelm.features.nodes.recipes import Recipe, direct_links
from daskelm.linalg.arrays import HostArray, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.model import passes, precision
from daskelm.model.fitting import first_nodes, initialisation, scanning
from daskelm.model.nodes import blocked, choosing
from daskelm.model.partitions.plans import CrossValidation
from daskelm.model.partitions.row_stores import BufferedRows, NoRows, RowStore, StoredRows
from daskelm.model.rows import batches
from daskelm.model.settings import Settings
from daskelm.model.state import Model, Status
from daskelm.store.items import Writer

SCALING_ROWS = 256  # a stream's scaling is renewed with each batch until it rests on this many
_TINY_FIT = 30  # a fit on fewer rows is treated as the start of a stream


@dataclass(frozen=True)
class FitPlan:
    """The choices that only the first fit makes."""

    settings: Settings
    schema: Schema  # as far as it is known before reading
    recipe: Recipe
    direct_links: bool
    n_hidden: int
    reserve: int
    scaling: ScalingRule
    backend: Backend
    class_weight: str | Mapping[Any, float] | None = None
    classes: HostArray | None = None
    is_size_free: bool = False  # n_hidden is only the default
    streaming: bool = False  # more batches are expected
    validation: CrossValidation = field(default_factory=CrossValidation)

    @property
    def is_blocked(self) -> bool:
        return self.settings.solver == "blocked"

    @property
    def may_be_guided(self) -> bool:
        return self.settings.init in ("auto", "guided")

    def n_held_nodes(self, n_features: int) -> int:
        """How many nodes a task summarises at once."""
        n_nodes = self.n_hidden + self.reserve + self.direct_links * n_features
        return min(n_nodes, MAX_BLOCK_NODES) if self.is_blocked else n_nodes


def fit(plan: FitPlan, data: AlignedData, writer: Writer | None) -> Model:
    _require_memory(plan, plan.schema, data.n_features)
    source = passes.source_of(data, plan.n_held_nodes(data.n_features))
    if plan.settings.init == "auto" and _is_too_wide_to_guide(plan, source):
        plan = replace(plan, settings=replace(plan.settings, init="random"))
    found = _scan(plan, data, source, writer)
    model = _with_nodes(plan, found, writer)
    if plan.may_be_guided:
        fewest = first_nodes.FEWEST_STREAMED_ROWS if plan.streaming else first_nodes.FEWEST_ROWS
        model = first_nodes.guided_if_wanted(
            model,
            found[GuideSample],
            fewest_rows=fewest,
            may_halve=plan.is_size_free and found.n_rows > first_nodes.MANY_ROWS,
        )
        others = (each for each in found.accumulators if not isinstance(each, GuideSample))
        found = replace(found, accumulators=tuple(others))  # its memory is needed for the pass
    if plan.is_blocked:
        return blocked.fit(model, found).noting("fit")
    model = passes.after_passes(model, _summarised(plan, model, source, found))
    if model.validation.spent_folds:
        model = replace(model, validation=model.validation.having_seen(model.partitions))
    model = without_spent_buffer(model).noting("fit")
    return model if plan.streaming else batches.scored_in_turn(model.solve())


def without_spent_buffer(model: Model) -> Model:
    """Let go of rows that were held only in case the scaling had to change."""
    if model.settings.keep != "statistics" or model.provisional or not model.segments:
        return model
    return replace(model, partitions=tuple(replace(p, segments=()) for p in model.partitions))


def _scan(plan: FitPlan, data: AlignedData, source: Source, writer: Writer | None) -> ScanResult:
    n_drawn, n_features = plan.n_hidden + plan.reserve, data.n_features
    pilot_rows = precision.pilot_rows(data.n_rows, plan.n_held_nodes(n_features), n_features)
    *statistics, sample = scanning.for_encoding(
        plan.schema,
        plan.scaling,
        pilot_rows=pilot_rows,
        centre_rows=plan.recipe.sample_size(n_drawn),
        by_class=plan.class_weight is not None,
    )
    if plan.may_be_guided:
        statistics.append(choosing.empty_sample(plan.schema, source))
    rows: RowStore = NoRows(is_resumable=bool(writer))
    if writer and plan.settings.keep != "statistics":
        rows = StoredRows(writer, plan.settings.keep)
    elif not writer and _is_too_short(plan, data.n_rows):
        rows = BufferedRows()
    # Quick keys come free with the rows' identities, so whatever needs those goes first.
    grouping = Batches(data.batch_name)
    last = (grouping, sample) if isinstance(sample, QuickSample) else (sample, grouping)
    return rows.scan(source, (*statistics, *last))


def _with_nodes(plan: FitPlan, found: ScanResult, writer: Writer | None) -> Model:
    """A model that has learned no row yet."""
    schema = scanning.completed_schema(plan.schema, found, plan.classes, plan.class_weight)
    profile = scanning.profile_of(found, schema, is_stream=plan.streaming)
    encoding = Encoding.fit(
        profile,
        plan.scaling,
        is_table=schema.columns.kinds is not None,
        lists_streams=found.n_rows >= SCALING_ROWS,
    )
    _require_memory(plan, schema, encoding.n_features)
    layer = _drawn_layer(plan, encoding, found)
    status = np.full(len(layer), Status.ACTIVE, np.uint8)
    status[len(layer) - plan.reserve :] = Status.RESERVE
    scans, extent = found[Batches].in_order(), found[ColumnStatistics].extent
    return Model(
        settings=plan.settings,
        schema=schema,
        layer=layer,
        status=status,
        next_id=len(layer),
        domain=Domain.of(encoding.scaling, extent, scanning.category_counts(found)),
        backend=plan.backend,
        validation=plan.validation,
        distinct=reduce(add, (scan.distinct for scan in scans)),
        has_discrete_inputs=scanning.has_discrete_inputs(found, schema),
        provisional=bool(scans[0].segments) and _is_too_short(plan, found.n_rows),
        writer=writer,
    )


def _drawn_layer(plan: FitPlan, encoding: Encoding, found: ScanResult) -> Layer:
    count = plan.n_hidden + plan.reserve
    survey = initialisation.survey(encoding, plan.recipe, count, found)
    links = direct_links(survey.n_features) if plan.direct_links else ()
    return Layer(encoding, links + plan.recipe.draw(sum(map(len, links)), count, survey))


def _summarised(
    plan: FitPlan, model: Model, source: Source, found: ScanResult
) -> Iterator[passes.Passed]:
    # A stream's later rows are unknown, and float64 suits any.
    is_open_ended = plan.streaming and plan.settings.precision == "auto"
    for sequence, scan in enumerate(found[Batches].in_order()):
        attempts: list[Precision] = ["float64"]
        if scan.name or not is_open_ended or model.layer.is_exact:
            attempts = precision.attempts(model, found, scan.n_rows)
        yield batches.summarised(model, source, found, scan, sequence=sequence, attempts=attempts)


def _is_too_wide_to_guide(plan: FitPlan, source: Source) -> bool:
    return choosing.empty_sample(plan.schema, source).size < first_nodes.FEWEST_ROWS


def _is_too_short(plan: FitPlan, n_rows: int | None) -> bool:
    """To rest the scaling on."""
    fewest = SCALING_ROWS if plan.streaming else _TINY_FIT
    return plan.settings.scaling != "given" and not plan.is_blocked and (n_rows or np.inf) < fewest


def _require_memory(plan: FitPlan, schema: Schema, n_features: int) -> None:
    sizes = plan.n_held_nodes(n_features), n_features, schema.n_targets, schema.n_folds
    Footprint(*sizes, plan.settings.keep == "hidden").effort()
