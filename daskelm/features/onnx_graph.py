"""What encoders and nodes write their ONNX form into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.errors import require_extra


class OnnxGraph:
    """A call adds an operator, and gives its output's name. Inputs are such names, or constants."""

    def __init__(self) -> None:
        self.onnx = require_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self._shared: dict[str, str] = {}

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = name or f"value_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def shared(self, key: str, add: Callable[[], str]) -> str:
        """A value that several blocks of nodes start from is added once."""
        if key not in self._shared:
            self._shared[key] = add()
        return self._shared[key]

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._element(dtype))

    def columns(self, matrix: str, which: Any) -> str:
        return self("Gather", matrix, np.asarray(which, np.int64), axis=1)

    def is_missing(self, values: str) -> str:
        """Not every runtime has IsNaN for float64."""
        return self("Not", self("Equal", values, values))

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


@dataclass(frozen=True)
class OnnxInputs:
    """The names of the two float64 matrices, each (row, column), that nodes can start from."""

    raw: str
    scaled: str
