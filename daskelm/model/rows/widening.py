"""Make room for what new rows bring: classes, folds, wider ranges and later categories.

None of it changes H on the rows learned so far, so none of it needs a pass.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from daskelm.data.cells import labels
from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.errors import InputError
from daskelm.features.encoders.categories import (
    CategoryCounts,
    CategoryIndicators,
    HashedCategories,
)
from daskelm.features.encoders.moments import Extent
from daskelm.features.nodes.blocks import numbered
from daskelm.features.nodes.departures import DepartureNodes
from daskelm.features.nodes.indicators import IndicatorNodes
from daskelm.features.nodes.kind import Nodes
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.linalg.summary import Folds, Summary
from daskelm.model import passes
from daskelm.model.state import Model, Status

_DEPARTURE_NODES = 64  # each time columns begin to vary; fewer after the first few times
MAX_LATER_CATEGORIES = 256  # of one column
FEWEST_CATEGORY_ROWS = 5  # a node for fewer would give their targets away
type Category = tuple[int, float]  # a column, and a code


def schema_knowing(schema: Schema, *classes: HostArray | None, folds: HostArray | None) -> Schema:
    for seen in classes:
        schema = schema if seen is None else schema.with_classes(seen)
    if folds is None:
        return schema
    if schema.fold_labels is None:
        raise InputError("The model was fitted without folds=, so its updates cannot have them.")
    return schema.with_fold_labels(folds)


def conformer(old: Schema, new: Schema) -> Callable[[Folds], Folds]:
    """Takes folds in the old schema's order of classes and folds to the new one's."""

    def conform(folds: Folds) -> Folds:
        if old.classes is not None and new.classes is not None:
            places = labels.positions(old.classes, new.classes)
            folds = tuple(fold.with_targets(places, new.n_targets) for fold in folds)
        nothing = Summary.empty(folds[0].n_nodes, new.n_targets)
        sources = labels.positions(new.labels_of_folds, old.labels_of_folds)
        return tuple(nothing if index < 0 else folds[index] for index in sources)

    return conform


def with_schema(model: Model, schema: Schema) -> Model:
    old = model.schema
    if (old.n_targets, old.n_folds) == (schema.n_targets, schema.n_folds):
        return model
    model, conform = model.changed(schema=schema), conformer(old, schema)
    passes.effort_for(model)
    partitions = []
    for partition in model.partitions:
        peaks = partition.arithmetic.peaks  # class indicators cannot dwarf each other
        peaks += (0.0,) * (schema.n_targets - old.n_targets) if peaks else ()
        arithmetic = replace(partition.arithmetic, peaks=peaks, checked_noise=0.0)
        widened = partition.holding(conform(partition.statistics.folds()), arithmetic=arithmetic)
        partitions.append(model.released(widened))
    return model.with_partitions(partitions)


def awakened(model: Model, sample: Rows | None, extent: Extent) -> Model:
    """With a scale for each column that was constant, and varies over `extent`."""
    if sample is None:
        return model
    scaling = model.domain.awakened(model.encoding.scaling, sample.x, extent)
    features = np.flatnonzero(model.encoding.scaling.constant & ~scaling.constant)
    model = replace(
        model, layer=replace(model.layer, encoding=replace(model.encoding, scaling=scaling))
    )
    if model.settings.init != "guided" or not len(features):
        return model
    # Guided nodes are blind to these columns.
    n_earlier = model.layer.kinds.get(DepartureNodes.label, 0)
    nodes = DepartureNodes.random(
        _DEPARTURE_NODES if n_earlier < 4 * _DEPARTURE_NODES else _DEPARTURE_NODES // 16,
        features,
        n_features=model.encoding.n_features,
        random=np.random.default_rng([model.settings.seed, model.next_id]),
    )
    return _with_silent_nodes(model, nodes, Status.ACTIVE)


def covering(model: Model, extent: Extent, counts: CategoryCounts) -> Model:
    """With those rows in its domain. Nodes that were waiting for more of them become active."""
    if model.domain.covers(extent) and not model.domain.counted:
        return model
    encoding = replace(model.encoding, scaling=model.encoding.scaling.covering(extent))
    domain = model.domain.covering(encoding.scaling, extent, counts)
    model = replace(model, layer=replace(model.layer, encoding=encoding), domain=domain)
    status, tallies = model.status.copy(), domain.categories.tallies
    for (column, code), place in indicators(model).items():
        if status[place] == Status.WAITING and column in tallies:
            is_common = tallies[column].counts_of(np.array([code]))[0] >= FEWEST_CATEGORY_ROWS
            status[place] = Status.ACTIVE if is_common else Status.WAITING
    return model if (status == model.status).all() else model.changed(status=status)


def later_categories(model: Model, counts: CategoryCounts) -> list[Category]:
    """Those that no learned row has had, the commonest of each column first."""
    hashed = {
        c for e in model.encoding.extras if isinstance(e, HashedCategories) for c in e.columns
    }
    known, found = model.domain.categories.tallies, []
    for column in sorted({*known} & {*counts.tallies} - hashed):
        tally = counts.tallies[column]
        is_new = known[column].counts_of(tally.codes) == 0
        codes: Floats = tally.codes[is_new][np.argsort(-tally.counts[is_new], kind="stable")]
        room = MAX_LATER_CATEGORIES - sum(owner == column for owner, _ in indicators(model))
        found += [(column, code) for code in codes[: max(room, 0)].tolist()]
    return found


def with_indicators(model: Model, categories: list[Category]) -> Model:
    if not categories:
        return model
    return _with_silent_nodes(model, indicator_nodes(categories), Status.WAITING)


def indicator_nodes(categories: list[Category]) -> IndicatorNodes:
    columns, codes = zip(*categories, strict=True)
    return IndicatorNodes(CategoryIndicators(np.array(columns), np.array(codes)))


def _with_silent_nodes(model: Model, nodes: Nodes, status: Status) -> Model:
    """They are 0 on every row so far."""
    model = model.with_nodes(numbered(model.next_id, nodes), status)
    passes.effort_for(model)
    padded = (
        p.extended(tuple(fold.padded(len(model.layer)) for fold in p.statistics.folds()))
        for p in model.partitions
    )
    return model.with_partitions([model.released(partition) for partition in padded])


def indicators(model: Model) -> Mapping[Category, int]:
    """The position of each later category's node."""
    return {
        (int(column), float(code)): place
        for block, nodes in model.layer.spans()
        if isinstance(block.nodes, IndicatorNodes)
        for place, column, code in zip(
            range(nodes.start, nodes.stop),
            block.nodes.categories.columns,
            block.nodes.categories.codes,
            strict=True,
        )
    }
