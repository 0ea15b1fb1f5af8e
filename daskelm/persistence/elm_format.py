"""An Extreme Learning Machine in a commit."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from daskelm.features.layer import Layer
from daskelm.features.storable import from_stored_form, storable, stored_form
from daskelm.linalg.arrays import Floats, HostArray, Integers
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import Solution
from daskelm.linalg.threads import map_in_threads
from daskelm.model.calibration import Calibration
from daskelm.model.partitions.partition import Arithmetic, Batch, Partition
from daskelm.model.partitions.receipts import Receipts
from daskelm.model.partitions.row_stores import StoredRows
from daskelm.model.partitions.statistics import Statistics, Summaries, Tiles, Withheld
from daskelm.model.partitions.subtotals import Subtotals
from daskelm.model.settings import Settings
from daskelm.model.state import Model
from daskelm.persistence.records import (
    Recorder,
    describe_schema,
    read_schema,
    recalled,
    with_tuples,
)
from daskelm.store.folders import Folder
from daskelm.store.items import Item, Writer
from daskelm.store.segments import StoredSegment

_NOTES = "alpha", "solver", "convergence", "validation"  # of a solution
_OF_TARGETS = {"intercept": ("target",), "residual": ("target",)}
_FLAGS = "next_id", "provisional", "has_discrete_inputs"
_APART: dict[str, type[Tiles | Withheld]] = {"tiles": Tiles, "withheld": Withheld}


@storable("outputs", status=("summarised_node",), coef=("node", "target"), **_OF_TARGETS)
@dataclass(frozen=True)
class _Outputs:
    status: HostArray
    coef: Floats | None = None  # these three once the model is solved
    intercept: Floats | None = None
    residual: Floats | None = None


@storable("receipts", marks=("row",), checksums=("call",), ends=("partition", "kind"))
@dataclass(frozen=True)
class _AllReceipts:
    """Those of every partition in one item, so that many batches need no more files."""

    marks: HostArray
    checksums: HostArray
    ends: Integers  # of each partition's marks and checksums

    @classmethod
    def of(cls, receipts: Sequence[Receipts]) -> Self:
        return cls(
            np.concatenate([each.marks for each in receipts]),
            np.array([checksum for each in receipts for checksum in each.checksums], np.uint64),
            np.cumsum([(each.n_marks, len(each.checksums)) for each in receipts], axis=0),
        )

    def split(self) -> list[Receipts]:
        marks = np.split(self.marks, self.ends[:-1, 0])
        checksums = np.split(self.checksums, self.ends[:-1, 1])
        return [Receipts((m,), tuple(c.tolist())) for m, c in zip(marks, checksums, strict=True)]


def write(model: Model, recorder: Recorder) -> tuple[Model, dict[str, Any]]:
    """The model as it rests on the store, and its manifest."""
    model = _written(model, recorder.writer)
    solved = model.solved
    weights = (solved.coef, solved.intercept, solved.residual) if solved else ()
    calibration = model.settled_calibration() if solved else model.calibration
    content = describe_schema(model.schema, recorder, encoding=model.encoding, domain=model.domain)
    receipts = _AllReceipts.of([Receipts() if p.segments else p.receipts for p in model.partitions])
    if receipts.ends.any():
        content["receipts"] = recorder.keep("outputs", receipts)
    return model, content | {
        **{name: getattr(model, name) for name in _FLAGS},
        "settings": asdict(model.settings),
        "validation": stored_form(model.validation)[0],
        "blocks": map_in_threads(lambda b: recorder.keep("nodes", b, b.key), model.layer.blocks),
        "outputs": recorder.keep("outputs", _Outputs(model.status, *weights)),
        "distinct": recorder.keep("outputs", model.distinct),
        "solution": solved and {name: getattr(solved, name) for name in _NOTES},
        "link_slopes": calibration.slopes,
        "link_alpha": calibration.alpha,
        "choosers": recorder.keep("nodes", model.choosers),
        "history": model.history,
        "partitions": [_describe(partition) for partition in model.partitions],
        "subtotals": {key: _records(sums.items) for key, sums in model.subtotals.items()},
    }


def read(content: Mapping[str, Any], root: Folder, backend: Backend) -> Model:
    inputs = read_schema(content, root)
    layer = Layer(
        inputs.pop("encoding"), tuple(recalled(content, root, key) for key in content["blocks"])
    )
    outputs = vars(recalled(content, root, content["outputs"]))
    model = Model(
        **{name: content[name] for name in _FLAGS},
        settings=Settings(**content["settings"]),
        **inputs,
        layer=layer,
        status=outputs.pop("status"),
        backend=backend,
        validation=from_stored_form(content["validation"], {}),
        subtotals={
            key: Summaries.stored(_items(records, root), layer, caches=False)
            for key, records in content["subtotals"].items()
        },
        distinct=recalled(content, root, content["distinct"]),
        calibration=Calibration(tuple(content["link_slopes"]), alpha=content.get("link_alpha")),
        choosers=recalled(content, root, content["choosers"]),
        history=tuple(content["history"]),
    )
    partitions = [_read(record, root, layer) for record in content["partitions"]]
    if "receipts" in content:
        pairs = zip(partitions, recalled(content, root, content["receipts"]).split(), strict=True)
        partitions = [replace(partition, receipts=receipts) for partition, receipts in pairs]
    model = model.with_partitions(partitions, shortest_run=None)
    solution = content["solution"] and Solution(**outputs, **content["solution"])
    return replace(model, solved=solution)


def _written(model: Model, writer: Writer) -> Model:
    """Items that a change has left alone are carried over, not written again."""
    layer, partitions = model.layer, list[Partition]()
    for partition in map(replace(model, writer=writer).released, model.partitions):
        if (statistics := partition.statistics.written(writer, layer)) is not partition.statistics:
            partition = replace(partition, statistics=statistics)
        if partition.segments and model.settings.keep == "statistics":
            partition = replace(partition, segments=())
        elif partition.segments:
            rows = StoredRows(writer, model.settings.keep)
            partition = rows.written(partition, layer, model.backend)
        partitions.append(partition)
    sums = Subtotals(partitions, layer, model.subtotals, writer, shortest=None)
    is_summed = len(partitions) > 1 or partitions[0].name
    is_at_hand = is_summed and isinstance(model.total, Summaries) and model.total.is_at_hand
    total = model.total if is_at_hand else sums.total()
    return replace(
        model, partitions=tuple(partitions), subtotals=sums.by_key, total=total, writer=None
    )


def _describe(partition: Partition) -> dict[str, Any]:
    statistics = partition.statistics
    return {
        "batch": vars(partition.batch),
        "n_rows": partition.n_rows,
        "weight": partition.weight,
        "arithmetic": vars(partition.arithmetic),
        "version": partition.version,
        "form": next(
            (tag for tag, kind in _APART.items() if isinstance(statistics, kind)), "whole"
        ),
        "is_mixed": statistics.is_mixed,
        "statistics": _records(statistics.items),
        "segments": [s.to_json() for s in partition.segments if isinstance(s, StoredSegment)],
    }


def _read(record: Mapping[str, Any], root: Folder, layer: Layer) -> Partition:
    batch, items = Batch(**with_tuples(record["batch"])), _items(record["statistics"], root)
    statistics: Statistics
    if record["form"] in _APART:
        statistics = _APART[record["form"]].stored(items)
    else:
        is_mixed = record["is_mixed"]
        statistics = Summaries.stored(items, layer, is_mixed=is_mixed, caches=not batch.name)
    return Partition(
        batch=batch,
        n_rows=record["n_rows"],
        weight=record["weight"],
        arithmetic=Arithmetic(**with_tuples(record["arithmetic"])),
        statistics=statistics,
        segments=tuple(StoredSegment.from_json(root, each) for each in record["segments"]),
        version=record["version"],
    )


def _records(items: Mapping[str, Item]) -> dict[str, Any]:
    return {key: item.to_json() for key, item in items.items()}


def _items(records: Mapping[str, Any], root: Folder) -> dict[str, Item]:
    return {key: Item.from_json(root, record) for key, record in records.items()}
