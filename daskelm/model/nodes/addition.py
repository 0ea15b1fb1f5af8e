"""A-ELM: add and remove hidden nodes. Only brand-new nodes need the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.scan import Scan
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES, NodeBlock
from daskelm.features.nodes.ltdahp import LtdahpNodes
from daskelm.features.nodes.recipes import Recipe
from daskelm.linalg.arrays import Mask
from daskelm.model import passes
from daskelm.model.fitting import initialisation, scanning
from daskelm.model.nodes import blocked
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.statistics import Tiles
from daskelm.model.rows.plausibility import other_rows, require_same_rows
from daskelm.model.state import Model, Status
from daskelm.store.segments import as_source


def add_nodes(model: Model, count: int, data: AlignedData | None, recipe: Recipe) -> Model:
    if not count:
        return model
    source = rows_for_new_nodes(model, count, data)
    if recipe.init == "ltdahp" and model.layer.has(LtdahpNodes):
        raise InputError(
            "LtDAHP nodes cannot be added to: their directions divide the sphere evenly, so more "
            'would move them all. Fit again with more, or add others, as with init="sobol".'
        )
    if recipe.init == "given" and not recipe.given:
        raise InputError(
            "This model's nodes were given, so say what to add: init=(weights, biases), or a kind "
            'such as init="random".'
        )
    found = None
    if recipe.needs_box or recipe.sample_size(count):
        scan = Scan((*scanning.for_later_rows(model.schema), Sample(recipe.sample_size(count))))
        found = run_pass(scan, source, "Sampling rows")
    survey = initialisation.survey(model.encoding, recipe, count, found)
    return append(model, recipe.draw(model.next_id, count, survey), data)


def solved(model: Model, before: Model | None = None) -> Model:
    return blocked.solve(model) if isinstance(model.total, Tiles) else model.solve(before)


def from_reserve(model: Model, count: int) -> tuple[Model, int]:
    """Activate up to `count` reserve nodes. Also gives how many are still wanted."""
    reserve = model.having(Status.RESERVE)
    taken = reserve & (np.cumsum(reserve) <= count)
    return with_status(model, taken, Status.ACTIVE), count - int(taken.sum())


def rows_for_new_nodes(model: Model, count: int, data: AlignedData | None) -> Source:
    """Raises if there are none, or if the nodes would not fit in memory."""
    if data is None and not model.has_rows:
        raise InputError(
            f"{count:,} of the nodes are new, and the model keeps no rows to evaluate them on. "
            "Pass the training rows too, as in add_nodes(k, X, y), or fit with store= or reserve=."
        )
    n_nodes = len(model.layer) + count
    passes.effort_for(model, MAX_BLOCK_NODES if isinstance(model.total, Tiles) else n_nodes)
    return as_source(model.segments) if data is None else passes.source_of(data, n_nodes)


def remove_nodes(model: Model, ids: Any) -> Model:
    nodes = _find(model, ids, Status.ACTIVE)
    if (nodes == model.active).all():
        raise InputError("That would remove every node. Keep at least one.")
    return with_status(model, nodes, Status.PARKED)


def restore_nodes(model: Model, ids: Any) -> Model:
    nodes = model.having(Status.PARKED) if ids is None else _find(model, ids, Status.PARKED)
    return with_status(model, nodes, Status.ACTIVE)


def compact(model: Model) -> Model:
    """Drop parked and reserve nodes for good."""
    return restricted(model, model.active | model.having(Status.WAITING))


def restricted(model: Model, nodes: Mask) -> Model:
    """With those nodes alone. The solution stands if all the active ones are among them."""
    if nodes.all():
        return model
    small = replace(model, layer=model.layer.select(nodes), status=model.status[nodes])
    narrowed = (
        p.holding(tuple(fold.select(nodes) for fold in p.statistics.folds()))
        for p in model.partitions
    )
    small = replace(small, solved=None).with_partitions([*map(small.released, narrowed)])
    return replace(small, solved=model.solved) if nodes[model.active].all() else small


def with_status(model: Model, nodes: Mask, status: Status) -> Model:
    return model.changed(status=np.where(nodes, np.uint8(status), model.status))


def append(model: Model, blocks: tuple[NodeBlock, ...], data: AlignedData | None) -> Model:
    """Summarise new nodes, and cross them with the old. The result is not yet solved."""
    grown = model.with_nodes(blocks, Status.ACTIVE)
    if isinstance(model.total, Tiles):
        return blocked.append(grown, model.total, len(model.layer.blocks))
    model.require_summaries()
    given = given_rows(grown, data)
    extended = (_extended(grown, p, len(model.layer), given.get(p.name)) for p in model.partitions)
    return passes.after_passes(grown, extended)


def given_rows(model: Model, data: AlignedData | None) -> Mapping[str, passes.Feed]:
    """Each partition's rows among those that the caller has passed as the training rows."""
    if data is None:
        return {}
    source = passes.source_of(data, len(model.layer))
    if len(model.partitions) == 1 and not data.has_batches:
        return {model.partitions[0].name: passes.Feed(source)}
    feeds = {
        partition.name: feed for partition, _, feed in passes.by_partition(model, data, source)
    }
    if any(
        partition.name not in feeds and not partition.segments for partition in model.partitions
    ):
        raise other_rows(model.n_rows)
    return feeds


def _extended(
    model: Model, partition: Partition, n_old: int, given: passes.Feed | None
) -> passes.Passed:
    # New products must be made in the one arithmetic that made the old ones.
    if partition.statistics.is_mixed or passes.outgrows_precision(model, partition):
        passed = passes.renewed(model, partition, given)
        require_same_rows(
            partition, passed.partition.statistics.folds(), passed.partition.precision
        )
    else:
        feed = passes.feed_for(partition, given)
        result = passes.summarise(model, feed, partition.precision, first_new=n_old)
        if given:
            require_same_rows(partition, result.folds, partition.precision)
        pairs = zip(partition.statistics.folds(), result.folds, strict=True)
        longer = partition.extended(tuple(old.extended(new) for old, new in pairs))
        longer = replace(longer, segments=passes.with_hidden(partition.segments, result))
        passed = passes.guarded(model, passes.Passed(longer, result.sample), given)
    return passed


def _find(model: Model, ids: Any, status: Status) -> Mask:
    wanted = np.asarray(list(ids) if isinstance(ids, set | frozenset) else ids)
    if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
        raise InputError(
            f"Expected a list of node ids, such as [3, 17], not {ids!r}. They are in node_ids_; "
            "to keep a number of nodes, use prune."
        )
    known = model.layer.ids
    if (unknown := np.setdiff1d(wanted, known)).size:
        raise InputError(
            f"The model has no node with id {unknown[0]}. Its active ids are in node_ids_, and "
            "compact() drops the others for good."
        )
    nodes = np.isin(known, wanted)
    if (wrong := nodes & ~model.having(status)).any():
        first = wrong.argmax()
        raise InputError(
            f"Node {known[first]} is {Status(model.status[first]).name.lower()}, not "
            f"{status.name.lower()}, so nothing was changed. Leave it out of the list."
        )
    return nodes
