"""A model as an ONNX graph, which needs neither daskelm nor any rows."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from daskelm.data.cells.marks import Marks
from daskelm.errors import InputError
from daskelm.export.known_texts import texts_by_column
from daskelm.export.onnx_inputs import column_names, matrix_input, table_inputs
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import Floats
from daskelm.model.predictor import Predictor

_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 8


def to_onnx(
    model: Predictor,
    dtype: str,
    marks: Marks | None,
    find_texts: Callable[[Floats], Mapping[float, str]] | None = None,
) -> Any:
    """The arithmetic is float64 whatever the inputs' and outputs' `dtype`.

    Inputs that equal one of `marks` are missing, as NaN is.
    """
    schema, columns = model.schema, model.schema.columns
    if schema.classes is not None and schema.classes.dtype.kind in "mM":
        raise InputError("ONNX has no type for these classes. Give them as text or numbers.")
    op, is_table = OnnxGraph(), bool({*(columns.kinds or ())} - {"number"})
    if is_table:
        inputs, x = table_inputs(op, columns, dtype, marks, texts_by_column(model, find_texts))
    else:
        inputs, x = matrix_input(op, columns, dtype, marks)
    if columns.longitudes:
        periods = np.isin(np.arange(columns.count), columns.longitudes) * 360.0
        x = op("Sub", x, op("Mul", op("Floor", op("Div", x, 360.0)), periods))
    outputs, field = model.network.to_onnx(op, x), schema.target_field
    if schema.task == "regression" and field and field.cells:
        learned = field.cells.learned
        whole = op("Where", learned, op.columns(outputs, (learned.cumsum() - 1).clip(0)), np.nan)
        op.output("prediction", op.cast(whole, dtype), dtype, field.size)
    elif schema.task == "regression":
        shaped = op("Reshape", outputs, np.array([-1, *schema.y_shape]))
        op.output("prediction", op.cast(shaped, dtype), dtype, *schema.y_shape)
    else:
        _classes(op, model, outputs, dtype)
    helper, (nodes, constants) = op.onnx.helper, _needed(op)
    graph = helper.make_graph(nodes, "daskelm", inputs, op.outputs, constants)
    domains = {"", *(node.domain for node in nodes)}
    if is_table:
        _name_inputs(graph, column_names(columns))
    proto = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted(domains)],
        ir_version=_IR_VERSION,
        producer_name="daskelm",
    )
    described = {"features": columns.names, "kinds": columns.kinds}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in described.items()})
    return proto


def _needed(op: OnnxGraph) -> tuple[list[Any], list[Any]]:
    """The operators and constants behind the outputs. A runtime would compute the rest too."""
    names, nodes = {output.name for output in op.outputs}, []
    for node in reversed(op.nodes):
        if names.intersection(node.output):
            names.update(node.input)
            nodes.append(node)
    return nodes[::-1], [constant for constant in op.constants if constant.name in names]


def _name_inputs(graph: Any, names: Sequence[str]) -> None:
    """All values share one namespace, so any other of a column's name gains an underscore."""
    given, taken = dict(zip((each.name for each in graph.input), names, strict=True)), {*names}

    def renamed(name: str) -> str:
        if name in given:
            return given[name]
        while name in taken:
            name += "_"
        return name

    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(renamed, node.input)], [*map(renamed, node.output)]


def _classes(op: OnnxGraph, model: Predictor, outputs: str, dtype: str) -> None:
    schema, classes = model.schema, model.schema.classes
    if classes is None:
        labels = op.cast(op("Greater", outputs, 0.5), np.int64)
        op.output("prediction", labels, np.int64, schema.n_targets)
    else:
        classes = classes.astype(object) if classes.dtype.kind in "US" else classes
        labels = op("Gather", classes, op("ArgMax", outputs, axis=1, keepdims=len(schema.y_shape)))
        op.output("prediction", labels, classes.dtype, *schema.y_shape)
    probabilities = op.cast(model.link.to_onnx(op, outputs), dtype)
    op.output("probability", probabilities, dtype, schema.n_targets)
