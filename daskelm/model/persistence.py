"""A model as a commit. Items that a change leaves alone are carried over, not written again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from daskelm.engine.rewrite import Rewrite
from daskelm.errors import DamagedStoreError
from daskelm.inputs.columns import Columns
from daskelm.inputs.schema import Schema
from daskelm.model.calibration import Calibration
from daskelm.model.passes import keeps_hidden
from daskelm.model.settings import Settings
from daskelm.model.state import Deferred, Ledger, Model
from daskelm.numerics.backend import Backend
from daskelm.numerics.encoding import Encoding
from daskelm.numerics.layer import Layer
from daskelm.numerics.nodes import MAX_BLOCK_NODES, NodeBlock
from daskelm.numerics.ridge import Solution
from daskelm.numerics.scaling import Scaling
from daskelm.numerics.summary import Folds, Summary
from daskelm.numerics.threads import map_in_threads
from daskelm.store import commits
from daskelm.store.folders import Folder
from daskelm.store.items import Arrays, Item, Writer
from daskelm.store.segments import StoredSegment

_SCHEMA_ARRAYS = {"classes": "class", "class_weight": "class", "fold_labels": "fold"}
_ENCODING_ARRAYS = [field.name for field in fields(Encoding)]
_BLOCK_ARRAYS = {
    "weights": ("node", "feature"),
    "biases": ("node",),
    "curvatures": ("node", "curved_feature"),
    "box": ("side", "feature"),
}


@dataclass(frozen=True)
class Stored:
    """A model, and the commit that holds it."""

    model: Model
    commit: commits.Commit

    @property
    def estimator(self) -> dict[str, Any]:
        """The estimator's class and parameters."""
        return dict(self.commit.content["estimator"])

    def update(self, operation: Callable[[Model, Writer], Model]) -> "Stored":
        with commits.updating(self.commit) as transaction:
            model = operation(self.model, transaction.writer)
            return _commit(transaction, model, self.estimator, self.commit.content["items"])


def create(
    root: Folder, make: Callable[[Writer], Model], estimator: dict[str, Any], *, overwrite: bool
) -> Stored:
    with commits.creating(root, overwrite=overwrite) as transaction:
        return _commit(transaction, make(transaction.writer), estimator, {})


def open_latest(root: Folder, backend: Backend) -> Stored:
    while True:
        commit = commits.read_latest(root)
        try:
            return Stored(_read_model(commit, backend), commit)
        except DamagedStoreError:
            if commits.latest_generation(root) == commit.generation:  # else a writer overtook us
                raise


def items_of(commit: commits.Commit) -> list[Item]:
    records = [*commit.content["items"].values()]
    for segment in commit.content["segments"] or ():
        records += [segment["rows"], *segment["hidden"].values()]
    return [Item.from_json(commit.root, record) for record in records]


def _commit(
    transaction: commits.Transaction,
    model: Model,
    estimator: dict[str, Any],
    earlier: Mapping[str, Any],
) -> Stored:
    writer = transaction.writer
    segments = _written_rows(model, writer)
    wanted = dict(_items(model))

    def item_for(key: str) -> Item:
        if key in earlier:
            return Item.from_json(writer.root, earlier[key])
        return writer.write(key.partition(":")[0], wanted[key](), MAX_BLOCK_NODES)

    items = dict(zip(wanted, map_in_threads(item_for, list(wanted)), strict=True))
    schema, solved = model.schema, model.solved
    content = {
        "estimator": estimator,
        "settings": asdict(model.settings),
        "schema": {k: v for k, v in asdict(schema).items() if k not in _SCHEMA_ARRAYS},
        "blocks": [
            {"key": b.key, "activation": b.activation, "init": b.init} for b in model.layer.blocks
        ],
        "next_id": model.next_id,
        "ledger": asdict(model.ledger),
        "provisional": model.provisional,
        "solution": solved and {"alpha": solved.alpha, "solver": solved.solver},
        "sharpness": model.sharpness if solved else model.calibration.sharpness,
        "history": model.history,
        "items": {key: item.to_json() for key, item in items.items()},
        "segments": segments and [segment.to_json() for segment in segments],
    }
    kept = [item for s in segments or () for item in (s.item, *s.hidden.values())]
    commit = transaction.commit(content, [*items.values(), *kept])
    return Stored(replace(model, segments=segments), commit)


def _written_rows(model: Model, writer: Writer) -> tuple[StoredSegment, ...] | None:
    if model.segments is None:
        return None
    precision = model.ledger.precision
    layer = model.layer if keeps_hidden(model, precision) else replace(model.layer, blocks=())
    return Rewrite(writer, layer, precision, model.backend).apply(model.segments)


def _items(model: Model) -> Iterator[tuple[str, Callable[[], Arrays]]]:
    """Each item's key, which starts with its kind and changes with its content, and its arrays."""
    scaling, version = model.layer.scaling, model.ledger.version
    labels = {name: getattr(model.schema, name) for name in _SCHEMA_ARRAYS}
    schema: Arrays = {"mean": (("column",), scaling.mean), "scale": (("column",), scaling.scale)}
    if encoding := scaling.encoding:
        schema |= {name: ((f"{name}_entry",), getattr(encoding, name)) for name in _ENCODING_ARRAYS}
    schema |= {name: ((_SCHEMA_ARRAYS[name],), v) for name, v in labels.items() if v is not None}
    outputs: Arrays = {"status": (("summarised_node",), model.status)}
    if solution := model.solved:
        outputs["coef"] = ("node", "target"), solution.coef
        outputs["intercept"] = ("target",), solution.intercept
        outputs["residual"] = ("target",), solution.residual
    for kind, arrays in (("schema", schema), ("outputs", outputs)):
        yield f"{kind}:{_digest(arrays)}", arrays.copy
    yield f"statistics:{version}", partial(_totals, model)
    for block, nodes in model.layer.spans():
        yield f"nodes:{block.key}", partial(_weights, block)
        yield f"statistics:{version}:{block.key}", partial(_strip, model, nodes)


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
        name: (("fold", *dims), np.array([getattr(fold, name) for fold in model.folds]))
        for name, dims in by_fold.items()
    }


def _strip(model: Model, nodes: slice) -> Arrays:
    """One block's statistics: its products with the targets, the earlier blocks and itself."""
    folds = model.folds
    return {
        "h_mean": (("fold", "node"), np.stack([fold.h_mean[nodes] for fold in folds])),
        "noise": (("fold", "node"), np.stack([fold.noise[nodes] for fold in folds])),
        "ht": (("fold", "node", "target"), np.stack([fold.ht[nodes] for fold in folds])),
        "hh": (
            ("fold", "node", "other_node"),
            np.stack([f.hh[nodes, : nodes.stop] for f in folds]),
        ),
    }


def _digest(arrays: Arrays) -> str:
    digest = sha256()
    for name, (_, values) in arrays.items():
        digest.update(f"{name}{values.dtype}{values.shape}".encode() + values.tobytes())
    return digest.hexdigest()[:32]


def _read_model(commit: commits.Commit, backend: Backend) -> Model:
    content, root = commit.content, commit.root
    items = {key: Item.from_json(root, record) for key, record in content["items"].items()}
    by_kind = {key.partition(":")[0]: item for key, item in items.items()}
    arrays: dict[str, Any] = by_kind["schema"].read_all()
    outputs: dict[str, Any] = by_kind["outputs"].read_all()
    encoding = Encoding(*map(arrays.pop, _ENCODING_ARRAYS)) if "fill" in arrays else None
    scaling = Scaling(arrays.pop("mean"), arrays.pop("scale"), encoding)
    arrays["columns"] = Columns(**_tuples(content["schema"]["columns"]))
    blocks = tuple(_read_block(items[f"nodes:{b['key']}"], b) for b in content["blocks"])
    layer, ledger = Layer(scaling, blocks), Ledger(**_tuples(content["ledger"]))
    status, solution, segments = outputs.pop("status"), content["solution"], content["segments"]
    statistics = Deferred(partial(_read_folds, items, f"statistics:{ledger.version}", layer))
    if not solution:
        statistics.get()  # predictions will need them, and a writer may reclaim them
    return Model(
        Settings(**content["settings"]),
        Schema(**_tuples(content["schema"]) | arrays),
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
    )


def _read_block(item: Item, record: Mapping[str, str]) -> NodeBlock:
    arrays = item.read_all()
    return NodeBlock(
        arrays.pop("node"), activation=record["activation"], init=record["init"], **arrays
    )


def _read_folds(items: Mapping[str, Item], key: str, layer: Layer) -> Folds:
    totals = items[key].read_all()
    n_folds, n_targets, n_nodes = *totals["t_mean"].shape, len(layer)
    hh, ht = np.empty((n_folds, n_nodes, n_nodes)), np.empty((n_folds, n_nodes, n_targets))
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
        hh[:, : nodes.start, nodes] = strip["hh"][..., : nodes.start].mT

    map_in_threads(fill, layer.spans())
    scalars = (totals[name].tolist() for name in ("count", "weight", "weight_squares"))
    return tuple(map(Summary, *scalars, h_mean, totals["t_mean"], hh, ht, totals["tt"], noise))


def _tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
    }
