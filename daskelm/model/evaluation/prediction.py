"""What a model says about rows, as functions small enough to send to a task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from daskelm.data.containers.matrix import Labels
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData, Source
from daskelm.engine.mapping import RowFunction, lazy_rows
from daskelm.engine.reduction import parallelism
from daskelm.errors import InputError
from daskelm.features.layer import Layer
from daskelm.features.network import Network
from daskelm.linalg.arrays import Floats, HostArray, Mask
from daskelm.linalg.backends.cpu import CPU
from daskelm.model.predictor import Predictor
from daskelm.model.state import Model
from daskelm.store.segments import Segment, hidden_chunks, is_committable

_FLOAT = np.dtype(np.float64)
_PART_ENTRIES = 2**21  # of H; fewer do not repay a task


def predictions(model: Predictor) -> RowFunction:
    schema = model.schema
    dtype = schema.predictions(np.zeros((0, schema.n_targets))).dtype
    return _from_outputs(model, schema.predictions, _like_y(schema), schema.y_shape, dtype)


def decisions(model: Model) -> RowFunction:
    """The outputs for targets of -1 and 1; with two classes, only the second's."""
    binary = model.schema.is_binary
    labels = _by_class(model.schema, "score")
    return _from_outputs(model, partial(_signed, binary=binary), labels, () if binary else None)


def probabilities(model: Predictor, *, log: bool) -> RowFunction:
    logs = model.link.log_probabilities
    labels = _by_class(model.schema, "log_probability" if log else "probability")
    return _from_outputs(model, logs if log else _Composed(logs, np.exp), labels)


def deviations(model: Model) -> RowFunction:
    spread = model.spread.at if model.settings.precision == "float64" else model.spread.near
    apply = partial(_deviations, spread, model.schema)
    labels = replace(_like_y(model.schema), name="std")
    return RowFunction(apply, model.schema.y_shape, _FLOAT, len(model.node_ids), labels)


def hidden(model: Model) -> RowFunction:
    layer = model.layer.select(model.active)
    network = Network(layer, np.zeros((len(layer), 1)), np.zeros(1), False, model.backend)
    labels = Labels("hidden", "node", layer.ids, is_for_sklearn=True)
    return RowFunction(network.hidden, (len(layer),), _FLOAT, len(layer), labels)


def kept_hidden(model: Model) -> Any:
    """H of the kept rows as a Dask array: read where it is stored, and else computed."""
    if not model.has_rows or model.settings.keep == "statistics":
        raise InputError(
            'The model keeps no rows. Call hidden(X), or fit with store= and keep="hidden".'
        )
    runs = [
        (rows.stop - rows.start, (segment, chunk))
        for segment in model.segments
        for chunk, rows in enumerate(hidden_chunks(segment.n_rows))
    ]
    make = partial(_read_hidden, model.layer, model.active)
    return lazy_rows(make, runs, len(model.node_ids))


def source_for(model: Predictor, data: AlignedData) -> Source:
    most = (data.n_rows or 0) * model.network.n_nodes // _PART_ENTRIES
    return data.source(min(most, 4 * parallelism()) if most > 1 else 1)


@dataclass(frozen=True)
class _Composed:
    first: Callable[[HostArray], HostArray]
    then: Callable[[HostArray], HostArray]

    def __call__(self, values: HostArray) -> HostArray:
        return self.then(self.first(values))


def _from_outputs(
    model: Predictor,
    convert: Callable[[Floats], HostArray],
    labels: Labels,
    shape: tuple[int, ...] | None = None,
    dtype: np.dtype[Any] = _FLOAT,
) -> RowFunction:
    shape = (model.schema.n_targets,) if shape is None else shape
    apply = _Composed(model.network.outputs, convert)
    return RowFunction(apply, shape, dtype, model.network.n_nodes, labels)


def _like_y(schema: Schema) -> Labels:
    name = schema.target_name or "prediction"
    return Labels(name, "target", schema.y_labels, field=schema.target_field)


def _by_class(schema: Schema, name: str) -> Labels:
    field = schema.target_field
    if schema.classes is None and field and field.cells:  # a map of labels
        return Labels(name, "class", schema.y_labels, True, replace(field, attributes="{}"))
    entries = schema.target_labels if schema.classes is None else schema.classes
    return Labels(name, "class", entries, is_for_sklearn=True)


def _signed(outputs: Floats, *, binary: bool) -> Floats:
    return outputs[:, 1] - outputs[:, 0] if binary else 2 * outputs - 1


def _deviations(spread: Callable[[HostArray], Floats], schema: Schema, x: HostArray) -> Floats:
    return spread(x).reshape(len(x), *schema.y_shape)


def _read_hidden(layer: Layer, active: Mask, segment: Segment, chunk: int) -> Floats:
    if not (is_committable(segment) and segment.count_kept(layer.blocks) == len(layer.blocks)):
        x = segment.read().inputs()[hidden_chunks(segment.n_rows)[chunk]]
        return layer.select(active).evaluator("float64", CPU).hidden(x).T
    h = np.concatenate(segment.read_hidden(layer.blocks, chunk))
    return layer.select(active).decoded(h[active]).T
