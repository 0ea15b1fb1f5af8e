"""Stores of format 1 as today's models. Nothing else knows that format.

Reading changes nothing on disk. The first update writes the nodes and statistics again in format 2,
and carries the kept rows, their H and any tiles over as they are.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskelm.data.distinct import DistinctRows
from daskelm.data.schema import Schema
from daskelm.features.domain import Domain
from daskelm.features.encoders.categories import (
    MAX_INDICATORS,
    CategoryIndicators,
    CategoryTally,
    HashedCategories,
)
from daskelm.features.encoders.cycles import DateCycles
from daskelm.features.encoders.encoder import Encoder
from daskelm.features.encoders.gaps import GapIndicators
from daskelm.features.encoders.scaling import Scaling
from daskelm.features.encoding import Encoding
from daskelm.features.layer import Layer
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.nodes.ltdahp import LtdahpNodes
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.nodes.radial import RadialNodes
from daskelm.features.probabilities import straight_slopes
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import Solution
from daskelm.linalg.summary import BY_NODE, Diagonal, Folds
from daskelm.mlp.perceptron import Perceptron
from daskelm.mlp.state import MlpModel
from daskelm.model.calibration import Calibration
from daskelm.model.partitions.partition import Arithmetic, Batch, Partition
from daskelm.model.partitions.plans import CrossValidation
from daskelm.model.partitions.statistics import Statistics, Summaries, Tiles, assembled, of_fold
from daskelm.model.predictor import Predictor
from daskelm.model.settings import Settings
from daskelm.model.state import Model
from daskelm.persistence.records import schema_from, with_tuples
from daskelm.store.folders import Folder
from daskelm.store.items import Item
from daskelm.store.segments import StoredSegment

type Items = Mapping[str, Item]
_LEARNING = {"add rows", "correct"}


def estimator(content: Mapping[str, Any]) -> dict[str, Any]:
    record = dict(content["estimator"])
    if reading := dict(record["reading"] or {}):
        reading["conventions"] = reading.pop("habits", {})
        # Later rows were learned whole, so a holdout no longer tells which were left out.
        if _LEARNING & _operations(content):
            reading["holdout"] = None
    return record | {"reading": reading}


def read(content: Mapping[str, Any], root: Folder, backend: Backend) -> Predictor:
    items = {key: Item.from_json(root, record) for key, record in content["items"].items()}
    arrays, record = _only(items, "schema"), dict(content["schema"])
    spent_folds = tuple(record.pop("spent_folds"))
    labels = {name: arrays.get(name) for name in ("classes", "class_weight", "fold_labels")}
    schema, encoding = schema_from(record, labels), _encoding(arrays)
    if "perceptron" in content:
        return _perceptron(content, _only(items, "outputs"), schema, encoding)
    blocks = {block["key"]: _block(items, block) for block in content["blocks"]}
    outputs, solution = _only(items, "outputs"), content["solution"]
    operations = _operations(content)
    if (is_pruned := "prune" in operations) and solution:  # which was done on every fold
        solution = solution | {"validation": None}
    has_only_first_rows = "fit" in operations and not _LEARNING & operations
    model = Model(
        settings=Settings(**content["settings"], scaling="standard"),
        schema=schema,
        layer=Layer(encoding, tuple(blocks.values())),
        status=outputs.pop("status"),
        next_id=content["next_id"],
        domain=_with_categories(_domain(encoding), encoding, has_only_first_rows),
        backend=backend,
        validation=CrossValidation(spent_folds, is_pruned),
        distinct=DistinctRows(n_unseen=content["ledger"]["n_rows"]),
        provisional=content["provisional"],
        calibration=Calibration(
            straight_slopes(content["sharpness"]),
            alpha=solution["alpha"] if solution and schema.task != "regression" else None,
        ),
        history=tuple(content["history"]),
    )
    keys = {old: block.key for old, block in blocks.items()}
    model = model.with_partitions([_partition(content, items, root, keys)])
    return replace(model, solved=solution and Solution(**outputs, **solution))


def _operations(content: Mapping[str, Any]) -> set[str]:
    """The latest only, so "fit" is among them just when they are all there."""
    return {entry["operation"] for entry in content.get("history", ())}


def _only(items: Items, kind: str) -> dict[str, Any]:
    (item,) = (item for key, item in items.items() if key.startswith(f"{kind}:"))
    return item.read_all()


def _encoding(arrays: Mapping[str, Any]) -> Encoding:
    mean, scale = arrays["mean"], arrays["scale"]
    if "fill" not in arrays:
        return Encoding(len(mean), Scaling(np.arange(len(mean)), mean, scale, np.empty(0)))
    numeric = arrays["numeric"]
    extras: list[Encoder] = [
        GapIndicators(arrays["gapped"]),
        DateCycles(arrays["dates"]),
        HashedCategories(arrays["hashed"]),
        CategoryIndicators(arrays["owners"], arrays["codes"]),
    ]
    scaling = Scaling(numeric, mean[numeric], scale[numeric], arrays["fill"][numeric])
    return Encoding(len(mean), scaling, tuple(extra for extra in extras if extra.n_features))


def _domain(encoding: Encoding) -> Domain:
    """Only the constant columns' ranges are known."""
    scaling, (low, high) = encoding.scaling, np.full((2, encoding.n_columns), np.nan)
    low[scaling.columns] = np.where(scaling.constant, scaling.mean, -np.inf)
    high[scaling.columns] = np.where(scaling.constant, scaling.mean, np.inf)
    return Domain(low, high)


def _with_categories(domain: Domain, encoding: Encoding, has_only_first_rows: bool) -> Domain:
    """A list with room to spare has all the first fit's categories, or all that it met twice."""
    listed = encoding.known_categories()
    tallies = {
        column: CategoryTally(codes, np.ones(len(codes), np.int64))  # at least
        for column, codes in listed.items()
        if has_only_first_rows and len(codes) < MAX_INDICATORS
    }
    return replace(domain.counting(tallies), to_count=tuple(listed))


def _block(items: Items, record: Mapping[str, str]) -> NodeBlock:
    arrays: dict[str, Any] = items[f"nodes:{record['key']}"].read_all()
    ids = arrays.pop("node")
    kind = (
        LtdahpNodes
        if "box" in arrays
        else RadialNodes
        if "curvatures" in arrays
        else ProjectionNodes
    )
    return NodeBlock(ids, kind(activation=record["activation"], init=record["init"], **arrays))


def _partition(
    content: Mapping[str, Any], items: Items, root: Folder, keys: Mapping[str, str]
) -> Partition:
    ledger = content["ledger"]
    totals = items[key := f"statistics:{ledger['version']}"]
    strips = [items[f"{key}:{block}"] for block in keys]
    statistics: Statistics = Summaries(partial(_folds, totals, strips), is_mixed=ledger["mixed"])
    if content["settings"]["solver"] == "blocked":
        tiles = {
            ":".join(keys[block] for block in name.split(":")[1:]): item
            for name, item in items.items()
            if name.startswith("tile:")
        }
        statistics = Tiles(_diagonal(totals, strips), tiles)
    segments = (StoredSegment.from_json(root, record) for record in content["segments"] or ())
    return Partition(
        batch=Batch(n_distinct=ledger["n_rows"]),
        n_rows=ledger["n_rows"],
        arithmetic=Arithmetic(
            ledger["precision"], n_forgotten=ledger["n_forgotten"], peaks=tuple(ledger["peaks"])
        ),
        statistics=statistics,
        segments=tuple(
            replace(s, hidden={keys[old]: h for old, h in s.hidden.items() if old in keys})
            for s in segments
        ),
    )


def _totals(item: Item) -> dict[str, Any]:
    """A class's rows were not counted, so they are taken to be of the mean weight."""
    arrays: dict[str, Any] = item.read_all()
    shares = arrays["t_mean"].clip(0, 1) * arrays["count"][:, None]
    return arrays | {
        "tt": arrays["tt"].diagonal(axis1=1, axis2=2).copy(),
        "t_count": np.ceil(shares - 1e-6).astype(np.int64),
    }


def _folds(totals: Item, strips: list[Item]) -> Folds:
    return assembled(_totals(totals), strips)


def _diagonal(totals: Item, strips: list[Item]) -> Diagonal:
    blocks = [strip.read_all() for strip in strips]
    joined = {n: np.concatenate([block[n] for block in blocks], axis=1) for n in (*BY_NODE, "hh")}
    return Diagonal(diagonal=joined.pop("hh")[0, :, 0], **of_fold(_totals(totals) | joined, 0))


def _perceptron(
    content: Mapping[str, Any], arrays: dict[str, Any], schema: Schema, encoding: Encoding
) -> MlpModel:
    form = with_tuples(content["perceptron"])
    layers = range(len(form["activations"]))
    parameters = tuple(arrays.pop(f"{name}_{i}") for i in layers for name in ("weights", "biases"))
    network = Perceptron(encoding, parameters, **form, **arrays)
    domain = _with_categories(_domain(encoding), encoding, has_only_first_rows=True)
    return MlpModel(schema, domain, network, content["n_rows"], tuple(content["losses"]))
