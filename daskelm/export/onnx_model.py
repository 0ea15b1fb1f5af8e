"""A model as an ONNX graph, which needs neither daskelm nor any rows."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskelm.errors import InputError
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.model.predictor import Predictor

_OPSET, _IR_VERSION = 17, 8


def to_onnx(model: Predictor, dtype: str, marks: Sequence[float]) -> Any:
    """The arithmetic is float64 whatever the input's and outputs' `dtype`.

    Inputs that equal one of `marks` are missing, as NaN is.
    """
    schema, columns = model.schema, model.schema.columns
    if others := [i for i, kind in enumerate(columns.kinds or ()) if kind != "number"]:
        raise InputError(
            f"ONNX export takes numeric inputs only, and column {columns.label(others[0])} holds "
            "categories or dates. Fit without such columns, or serve a copy from save()."
        )
    if schema.classes is not None and schema.classes.dtype.kind in "mM":
        raise InputError("ONNX has no type for these classes. Give them as text or numbers.")
    op = OnnxGraph()
    x = op.cast("X", np.float64)
    for mark in np.array(marks, dtype).astype(np.float64):
        x = op("Where", op("Equal", x, mark), np.nan, x)
    outputs = model.network.to_onnx(op, x)
    if schema.task == "regression":
        shaped = op("Reshape", outputs, np.array([-1, *schema.y_shape]))
        op.output("prediction", op.cast(shaped, dtype), dtype, *schema.y_shape)
    else:
        _classes(op, model, outputs, dtype)
    helper, inputs = op.onnx.helper, [op.declared("X", dtype, columns.count)]
    proto = helper.make_model(
        helper.make_graph(op.nodes, "daskelm", inputs, op.outputs, op.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="daskelm",
    )
    helper.set_model_props(proto, {"features": json.dumps(columns.names)})
    return proto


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
