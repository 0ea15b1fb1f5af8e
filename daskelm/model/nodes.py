"""A-ELM: add and remove hidden nodes. Only brand-new nodes need the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskelm.errors import InputError
from daskelm.inputs.source import Table
from daskelm.model.passes import adopting, effort_for, guarded, renewed, source_of, summarise
from daskelm.model.plausibility import require_same_rows
from daskelm.model.state import Deferred, Model, Status
from daskelm.numerics.arrays import Mask
from daskelm.numerics.nodes import NodeBlock, draw_blocks
from daskelm.store.items import Writer
from daskelm.store.segments import as_source


def add_nodes(model: Model, writer: Writer | None, count: int, table: Table | None) -> Model:
    """Activate reserve nodes, and draw new ones for the rest. The result is not yet solved."""
    reserve = model.having(Status.RESERVE)
    taken = reserve & (np.cumsum(reserve) <= count)
    model = with_status(model, taken, Status.ACTIVE)
    if n_new := count - int(taken.sum()):
        if table is None and model.segments is None:
            raise InputError(
                f"{n_new:,} of the nodes are new, and the model keeps no rows to evaluate them "
                "on. Pass the training rows, as in add_nodes(k, X, y), or fit with store= or "
                "reserve=."
            )
        effort_for(model, len(model.layer) + n_new)
        settings, n_features = model.settings, model.layer.n_features
        blocks = draw_blocks(settings.seed, model.next_id, n_new, n_features, settings.activation)
        model = _append(model, writer, blocks, table)
    return model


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


def _append(
    model: Model, writer: Writer | None, blocks: tuple[NodeBlock, ...], table: Table | None
) -> Model:
    n_old, n_new = len(model.layer), sum(map(len, blocks))
    grown = model.changed(
        layer=replace(model.layer, blocks=model.layer.blocks + blocks),
        status=np.append(model.status, np.full(n_new, Status.ACTIVE, np.uint8)),
        next_id=model.next_id + n_new,
    )
    given = None if table is None else source_of(table, n_old + n_new)
    if model.ledger.mixed:  # new products would not match old ones made in two arithmetics
        grown = renewed(grown, writer, given)
        require_same_rows(model, grown.folds)
        return grown
    source = given or as_source(model.segments or ())
    result = summarise(grown, source, model.ledger.precision, writer, first_new=n_old)
    if given:
        require_same_rows(model, result.folds)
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
