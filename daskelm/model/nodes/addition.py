"""A-ELM: add and remove hidden nodes. Only brand-new nodes need the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.scan import Scan
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES, NodeBlock
from daskelm.features.nodes.recipes import Recipe
from daskelm.linalg.arrays import Mask
from daskelm.model.fitting import initialisation
from daskelm.model.nodes import wide
from daskelm.model.passes import (
    adopting,
    effort_for,
    guarded,
    outgrows_precision,
    renewed,
    source_of,
    summarise,
)
from daskelm.model.rows.plausibility import require_same_rows
from daskelm.model.state import Deferred, Model, Status
from daskelm.store.items import Writer
from daskelm.store.segments import as_source


def add_nodes(
    model: Model, writer: Writer | None, count: int, data: AlignedData | None, recipe: Recipe | None
) -> Model:
    """Add nodes by the recipe or, without one, reserve nodes and then those of the first fit's."""
    if recipe is None:
        model, count = from_reserve(model, count)
        recipe = initialisation.recipe_for(model.settings)
    if not count:
        return model
    source = rows_for_new_nodes(model, count, data)
    if recipe.init == "ltdahp" and any(block.init == "ltdahp" for block in model.layer.blocks):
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
        scan = initialisation.surveying(Scan(model.schema), recipe, count)
        found = run_pass(scan, source, "Sampling rows")
    survey = initialisation.survey(model.layer.scaling, recipe, count, found)
    return append(model, writer, recipe.draw(model.next_id, count, survey), data)


def from_reserve(model: Model, count: int) -> tuple[Model, int]:
    """Activate up to `count` reserve nodes. Also gives how many are still wanted."""
    reserve = model.having(Status.RESERVE)
    taken = reserve & (np.cumsum(reserve) <= count)
    return with_status(model, taken, Status.ACTIVE), count - int(taken.sum())


def rows_for_new_nodes(model: Model, count: int, data: AlignedData | None) -> Source:
    """Raises if there are none, or if the nodes would not fit in memory."""
    if data is None and model.segments is None:
        raise InputError(
            f"{count:,} of the nodes are new, and the model keeps no rows to evaluate them on. "
            "Pass the training rows too, as in add_nodes(k, X, y), or fit with store= or reserve=."
        )
    n_nodes = len(model.layer) + count
    effort_for(model, n_nodes if model.tiles is None else MAX_BLOCK_NODES)
    return as_source(model.segments or ()) if data is None else source_of(data, n_nodes)


def remove_nodes(model: Model, ids: Any) -> Model:
    nodes = _find(model, ids, Status.ACTIVE)
    if (nodes == model.active).all():
        raise InputError("That would remove every node. Keep at least one.")
    return with_status(model, nodes, Status.PARKED)


def restore_nodes(model: Model, ids: Any) -> Model:
    nodes = model.having(Status.PARKED) if ids is None else _find(model, ids, Status.PARKED)
    return with_status(model, nodes, Status.ACTIVE)


def compact(model: Model) -> Model:
    """Drop parked and reserve nodes for good. The solution stands."""
    active = model.active
    if active.all():
        return model
    return replace(
        model,
        layer=model.layer.select(active),
        status=model.status[active],
        statistics=Deferred.of(model.folds_of(active)),
        ledger=model.ledger.changed(),
        solved=model.solution,
    )


def with_status(model: Model, nodes: Mask, status: Status) -> Model:
    return model.changed(status=np.where(nodes, np.uint8(status), model.status))


def append(
    model: Model, writer: Writer | None, blocks: tuple[NodeBlock, ...], data: AlignedData | None
) -> Model:
    """Summarise new nodes, and cross them with the old. The result is not yet solved."""
    n_old, n_new = len(model.layer), sum(map(len, blocks))
    grown = model.changed(
        layer=replace(model.layer, blocks=model.layer.blocks + blocks),
        status=np.append(model.status, np.full(n_new, Status.ACTIVE, np.uint8)),
        next_id=model.next_id + n_new,
    )
    if model.tiles is not None:
        return wide.append(grown, writer, len(model.layer.blocks))
    given = None if data is None else source_of(data, n_old + n_new)
    # New products must be made in the one arithmetic that made the old ones.
    if model.ledger.mixed or outgrows_precision(grown):
        grown = renewed(grown, writer, given)
        require_same_rows(model, grown.folds, grown.ledger.precision)
        return grown
    source = given or as_source(model.segments or ())
    result = summarise(grown, source, model.ledger.precision, writer, first_new=n_old)
    if given:
        require_same_rows(model, result.folds, model.ledger.precision)
    folds = tuple(old.extended(new) for old, new in zip(model.folds, result.folds, strict=True))
    return guarded(adopting(grown, result, folds, model.ledger), writer, given)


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
