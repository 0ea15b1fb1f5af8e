"""An Extreme Learning Machine in a commit."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from daskelm.engine.jobs.rewrite import Rewrite
from daskelm.features.layer import Layer
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import Solution
from daskelm.linalg.summary import Folds, Summary
from daskelm.linalg.threads import map_in_threads
from daskelm.model.calibration import Calibration
from daskelm.model.passes import keeps_hidden
from daskelm.model.settings import Settings
from daskelm.model.state import Deferred, Ledger, Model
from daskelm.persistence.inputs_format import (
    Wanted,
    by_content,
    describe_inputs,
    read_inputs,
    read_only,
    with_tuples,
)
from daskelm.store.folders import Folder
from daskelm.store.items import Arrays, Item, Writer
from daskelm.store.segments import StoredSegment

_BLOCK_ARRAYS = {
    "weights": ("node", "feature"),
    "biases": ("node",),
    "curvatures": ("node", "curved_feature"),
    "box": ("side", "feature"),
}


def with_rows_written(model: Model, writer: Writer) -> Model:
    if model.segments is None:
        return model
    precision = model.ledger.precision
    layer = model.layer if keeps_hidden(model, precision) else replace(model.layer, blocks=())
    return replace(
        model, segments=Rewrite(writer, layer, precision, model.backend).apply(model.segments)
    )


def describe(model: Model) -> tuple[dict[str, Any], Wanted]:
    """Its kept rows must have been written."""
    content, wanted = describe_inputs(model.schema, model.layer.scaling)
    solved, version = model.solved, model.ledger.version
    segments = model.segments and [
        s.to_json() for s in model.segments if isinstance(s, StoredSegment)
    ]
    content |= {
        "settings": asdict(model.settings),
        "blocks": [
            {"key": b.key, "activation": b.activation, "init": b.init} for b in model.layer.blocks
        ],
        "next_id": model.next_id,
        "ledger": asdict(model.ledger),
        "provisional": model.provisional,
        "solution": solved
        and {
            name: getattr(solved, name) for name in ("alpha", "solver", "convergence", "validation")
        },
        "sharpness": model.inverse_temperature if solved else model.calibration.inverse_temperature,
        "history": model.history,
        "segments": segments,
    }
    outputs: Arrays = {"status": (("summarised_node",), model.status)}
    if solved:
        outputs["coef"] = ("node", "target"), solved.coef
        outputs["intercept"] = ("target",), solved.intercept
        outputs["residual"] = ("target",), solved.residual
    wanted |= by_content("outputs", outputs)
    wanted[f"statistics:{version}"] = partial(_totals, model)
    for block, nodes in model.layer.spans():
        wanted[f"nodes:{block.key}"] = partial(_weights, block)
        wanted[f"statistics:{version}:{block.key}"] = partial(_strip, model, nodes)
    return content, wanted | {f"tile:{pair}": tile for pair, tile in (model.tiles or {}).items()}


def read(
    content: Mapping[str, Any], items: Mapping[str, Item], root: Folder, backend: Backend
) -> Model:
    schema, scaling = read_inputs(content, items)
    outputs, settings = read_only(items, "outputs"), Settings(**content["settings"])
    blocks = tuple(_read_block(items[f"nodes:{b['key']}"], b) for b in content["blocks"])
    layer, ledger = Layer(scaling, blocks), Ledger(**with_tuples(content["ledger"]))
    status, solution, segments = outputs.pop("status"), content["solution"], content["segments"]
    tiles = {key.removeprefix("tile:"): item for key, item in items.items() if "tile:" in key}
    is_wide = settings.solver == "blocked"
    statistics = Deferred(
        partial(_read_folds, items, f"statistics:{ledger.version}", layer, is_wide)
    )
    if not solution:
        statistics.get()  # predictions will need them, and a writer may reclaim them
    return Model(
        settings,
        schema,
        layer,
        status,
        content["next_id"],
        ledger,
        statistics,
        segments and tuple(StoredSegment.from_json(root, record) for record in segments),
        backend,
        content["provisional"],
        Calibration(content["sharpness"]),
        tuple(content["history"]),
        solution and Solution(**outputs, **solution),
        tiles=tiles if is_wide else None,
    )


def _weights(block: NodeBlock) -> Arrays:
    arrays: Arrays = {"node": (("node",), block.ids)}
    for name, dims in _BLOCK_ARRAYS.items():
        if (values := getattr(block, name)) is not None:
            arrays[name] = dims, values
    return arrays


def _totals(model: Model) -> Arrays:
    by_fold = {
        "count": (),
        "weight": (),
        "weight_squares": (),
        "t_mean": ("target",),
        "tt": ("target", "other_target"),
    }
    return {
        name: (("fold", *dims), np.array([getattr(fold, name) for fold in model.statistics.get()]))
        for name, dims in by_fold.items()
    }


def _strip(model: Model, nodes: slice) -> Arrays:
    """One block's statistics: its products with the targets, the earlier blocks and itself."""
    folds = model.statistics.get()
    return {
        "h_mean": (("fold", "node"), np.stack([fold.h_mean[nodes] for fold in folds])),
        "noise": (("fold", "node"), np.stack([fold.noise[nodes] for fold in folds])),
        "ht": (("fold", "node", "target"), np.stack([fold.ht[nodes] for fold in folds])),
        "hh": (
            ("fold", "node", "other_node"),
            np.stack([f.hh[nodes, : nodes.stop] for f in folds]),
        ),
    }


def _read_block(item: Item, record: Mapping[str, str]) -> NodeBlock:
    arrays = item.read_all()
    return NodeBlock(
        arrays.pop("node"), activation=record["activation"], init=record["init"], **arrays
    )


def _read_folds(items: Mapping[str, Item], key: str, layer: Layer, is_wide: bool) -> Folds:
    totals = items[key].read_all()
    n_folds, n_targets, n_nodes = *totals["t_mean"].shape, len(layer)
    hh, ht = (
        np.empty((n_folds, n_nodes, 1 if is_wide else n_nodes)),
        np.empty((n_folds, n_nodes, n_targets)),
    )
    h_mean, noise = np.empty((2, n_folds, n_nodes))

    def fill(span: tuple[NodeBlock, slice]) -> None:
        block, nodes = span
        strip = items[f"{key}:{block.key}"].read_all()
        h_mean[:, nodes], noise[:, nodes], ht[:, nodes] = (
            strip["h_mean"],
            strip["noise"],
            strip["ht"],
        )
        hh[:, nodes, : nodes.stop] = strip["hh"]
        if not is_wide:
            hh[:, : nodes.start, nodes] = strip["hh"][..., : nodes.start].mT

    map_in_threads(fill, layer.spans())
    scalars = (totals[name].tolist() for name in ("count", "weight", "weight_squares"))
    return tuple(map(Summary, *scalars, h_mean, totals["t_mean"], hh, ht, totals["tt"], noise))
