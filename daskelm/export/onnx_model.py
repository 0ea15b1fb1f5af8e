"""A model as an ONNX graph, which needs neither daskelm nor any rows."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskelm.errors import InputError, require_extra
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.scaling import Scaling
from daskelm.mlp.perceptron import Perceptron
from daskelm.mlp.training import AnyModel
from daskelm.model.state import Model

_OPSET, _IR_VERSION = 17, 8
_OPERATORS = {"tanh": "Tanh", "relu": "Relu", "identity": "Identity", "softmax": "Softmax"}


class _Graph:
    """A call adds a node, and gives its output's name. Inputs are such names, or constants."""

    def __init__(self) -> None:
        self.onnx = require_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = name or f"value_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._element(dtype))

    def declared(self, name: str, dtype: Any, *width: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._element(dtype), ["row", *width])

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        self.outputs.append(self.declared(self("Identity", value, name=name), dtype, *width))

    def _element(self, dtype: Any) -> Any:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name


def to_onnx(model: AnyModel, dtype: str, marks: Sequence[float]) -> Any:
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
    op = _Graph()
    x = op.cast("X", np.float64)
    for mark in np.array(marks, dtype).astype(np.float64):
        x = op("Where", op("Equal", x, mark), np.nan, x)
    if isinstance(model, Model):
        network = model.network
        x = _features(op, network.layer.scaling, x)
        hidden = op("Concat", *(_nodes(op, block, x) for block in network.layer.blocks), axis=1)
        outputs = op("Add", op("MatMul", hidden, network.coef), network.intercept)
    else:
        outputs = _layers(op, model.network, x)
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


def _features(op: _Graph, scaling: Scaling, x: str) -> str:
    extras = []
    if encoding := scaling.encoding:
        missing = op("IsNaN", op.cast(x, np.float32))
        x = op("Where", missing, encoding.fill, x)
        if len(encoding.gapped):
            extras = [op("Gather", op.cast(missing, np.float64), encoding.gapped, axis=1)]
    return op("Concat", op("Mul", op("Sub", x, scaling.mean), 1 / scaling.scale), *extras, axis=1)


def _nodes(op: _Graph, block: NodeBlock, x: str) -> str:
    if block.box is not None:
        middle, width = block.box_middle_and_width
        x = op("Clip", op("Div", op("Sub", x, middle), width), -0.5, 0.5)
    z = op("Add", op("MatMul", x, block.weights.T), block.biases)
    if block.curvatures is not None:
        squares = op("Mul", x, x)
        if block.curvatures.shape[1] == 1:
            squares = op("ReduceSum", squares, np.array([1]))
        z = op("Sub", z, op("MatMul", squares, block.curvatures.T))
    return _activated(op, block.activation, z)


def _activated(op: _Graph, activation: str, z: str) -> str:
    if activation == "rbf":
        return op("Exp", op("Clip", z, -40.0, 0.0))
    if activation == "fourier":  # runtimes have a float64 sine, but not all a cosine
        return op("Sin", op("Add", z, np.pi / 2))
    if activation == "sigmoid":
        return op("Mul", op("Add", op("Tanh", op("Mul", z, 0.5)), 1.0), 0.5)
    return op(_OPERATORS[activation], z)


def _layers(op: _Graph, network: Perceptron, x: str) -> str:
    values, parameters = _features(op, network.scaling, x), network.astype(np.float64).parameters
    for layer, activation in enumerate(network.activations):
        weights, biases = parameters[2 * layer : 2 * layer + 2]
        values = _activated(op, activation, op("Add", op("MatMul", values, weights), biases))
    return op("Add", op("Mul", values, network.unit), network.offset)


def _classes(op: _Graph, model: AnyModel, outputs: str, dtype: str) -> None:
    schema, classes = model.schema, model.schema.classes
    if classes is None:
        labels = op.cast(op("Greater", outputs, 0.5), np.int64)
        op.output("prediction", labels, np.int64, schema.n_targets)
    else:
        classes = classes.astype(object) if classes.dtype.kind in "US" else classes
        labels = op("Gather", classes, op("ArgMax", outputs, axis=1, keepdims=len(schema.y_shape)))
        op.output("prediction", labels, classes.dtype, *schema.y_shape)
    if isinstance(model, Model):
        logits = op("Mul", op("Sub", outputs, 0.5), model.inverse_temperature)
        proba = _activated(op, "sigmoid" if classes is None else "softmax", logits)
    else:
        proba = op("Clip", outputs, 1e-300, 1.0)
        proba = (
            proba if classes is None else op("Div", proba, op("ReduceSum", proba, np.array([1])))
        )
    op.output("probability", op.cast(proba, dtype), dtype, schema.n_targets)
