"""The first fit: scan the rows, draw the nodes, summarise and solve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData
from daskelm.engine.jobs.scan import Scan, ScanResult
from daskelm.engine.memory import Footprint
from daskelm.engine.reduction import run_pass
from daskelm.features.layer import Layer
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES
from daskelm.features.nodes.recipes import Recipe, direct_links
from daskelm.features.scaling import Scaling
from daskelm.linalg.arrays import HostArray, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.threads import one_blas_thread
from daskelm.model import precision
from daskelm.model.fitting import initialisation
from daskelm.model.fitting.scanning import completed_schema, copy_rows, moments_of, scaling_of
from daskelm.model.nodes import wide
from daskelm.model.passes import rebuilt, source_of
from daskelm.model.settings import Settings
from daskelm.model.state import Deferred, Ledger, Model, Status
from daskelm.store.items import Writer
from daskelm.store.segments import hold

SCALING_ROWS = 256  # a stream's scaling is renewed with each batch until it rests on this many
BUFFER_ROWS = 10_000  # and its rows are held up to this many, while a column is constant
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
    scaling: Scaling | None  # None to standardise
    backend: Backend
    class_weight: str | Mapping[Any, float] | None = None
    classes: HostArray | None = None
    streaming: bool = False  # more batches are expected


def fit(plan: FitPlan, data: AlignedData, writer: Writer | None) -> Model:
    settings, n_drawn, n_features = plan.settings, plan.n_hidden + plan.reserve, data.n_features
    n_nodes = n_drawn + plan.direct_links * n_features
    is_wide = settings.solver == "blocked"
    held_nodes = min(n_nodes, MAX_BLOCK_NODES) if is_wide else n_nodes
    sizes = held_nodes, n_features, plan.schema.n_targets, plan.schema.n_folds
    Footprint(*sizes, settings.keep == "hidden").effort()
    short = plan.scaling is None and (data.n_rows or np.inf) < (
        BUFFER_ROWS if plan.streaming else _TINY_FIT
    )
    holds = short and not writer
    keep = holds or settings.keep != "statistics"
    chooses = settings.precision == "auto" and not (plan.streaming or is_wide)
    pilot_rows = precision.pilot_rows(data.n_rows, n_nodes, n_features) if chooses else 0
    # A stream's categories are hashed, so that those of later batches are learned too.
    by_class, counts = plan.class_weight is not None, not plan.streaming
    scan = Scan(
        plan.schema, by_class, pilot_rows, hold if holds else None, counts_categories=counts
    )
    scan = initialisation.surveying(scan, plan.recipe, n_drawn)
    source = source_of(data, held_nodes)
    if writer and keep:
        size = data.row_bytes + 8 + (n_nodes if settings.keep == "hidden" else 0)
        remedy = 'Pass keep="statistics", so that no rows are stored.'
        found = copy_rows(scan, source, writer, size, remedy)
    else:
        found = run_pass(replace(scan, digests=bool(writer)), source, "Scanning rows")

    schema = _with_class_weights(plan, completed_schema(plan.schema, found, plan.classes), found)
    scaling = scaling_of(found, schema, plan.scaling)
    Footprint(held_nodes, scaling.n_features, schema.n_targets, schema.n_folds).effort()
    layer = _drawn_layer(plan, scaling, found)
    status = np.full(len(layer), Status.ACTIVE, np.uint8)
    status[len(layer) - plan.reserve :] = Status.RESERVE
    if settings.precision == "auto" and not chooses:
        precisions: list[Precision] = ["float64"]
    elif settings.precision == "auto":
        with one_blas_thread():  # idle BLAS threads would spin through the start of the pass
            precisions = precision.attempts(layer, schema, found, plan.backend)
    else:
        precisions = [settings.precision]
    model = Model(
        settings,
        schema,
        layer,
        status,
        len(layer),
        Ledger(found.n_rows, moments_of(found, schema).weight, precisions[0]),
        Deferred(tuple),
        found.segments if keep else None,
        plan.backend,
        provisional=keep and short and found.n_rows < SCALING_ROWS,
    )
    if is_wide:
        model = wide.append(replace(model, tiles={}, provisional=False), writer, 0)
        return wide.solve(model, writer).noting("fit")
    if keep:
        model = rebuilt(model, precisions, writer)
    else:
        model = rebuilt(model, precisions, writer, source, found)
    model = without_spent_buffer(model).noting("fit")
    return model if plan.streaming else model.solve()


def without_spent_buffer(model: Model) -> Model:
    """Let go of rows that were held only in case the scaling had to change."""
    if model.settings.keep != "statistics" or model.provisional:
        return model
    may_change = model.layer.scaling.constant.any() and model.ledger.n_rows < BUFFER_ROWS
    return model if may_change else replace(model, segments=None)


def _drawn_layer(plan: FitPlan, scaling: Scaling, found: ScanResult) -> Layer:
    count = plan.n_hidden + plan.reserve
    survey = initialisation.survey(scaling, plan.recipe, count, found)
    links = direct_links(survey.n_features) if plan.direct_links else ()
    return Layer(scaling, links + plan.recipe.draw(sum(map(len, links)), count, survey))


def _with_class_weights(plan: FitPlan, schema: Schema, found: ScanResult) -> Schema:
    if plan.class_weight is None or schema.classes is None:
        return schema
    totals = [found.moments[c].weight if c in found.moments else 0 for c in schema.classes.tolist()]
    return schema.with_class_weight(plan.class_weight, np.array(totals, float))
