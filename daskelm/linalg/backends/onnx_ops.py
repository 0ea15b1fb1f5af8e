"""Tile operations from ONNX Runtime, whose kernels suit the CPU at hand and release the GIL."""

import os
from functools import cache
from typing import Any

import numpy as np

from daskelm.linalg.arrays import MID_LEVEL, HostArray

_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "float64": 11}
_MID_LEVEL = np.array(MID_LEVEL, np.uint8)


def tanh(z: HostArray) -> HostArray:
    return _run(("h = Tanh z",), _name(z.dtype), z=z)


def round_to_levels(h: HostArray, low: float, step: float) -> HostArray:
    scale, zero = np.array(step, np.float32), np.array(round(-low / step), np.uint8)
    return _run(("q = QuantizeLinear h scale zero",), "uint8", h=h, scale=scale, zero=zero)


def product(a: HostArray, b: HostArray) -> HostArray:
    return _run(("product = Gemm a b",), _name(a.dtype), a=a, b=b)


def matmul(a: HostArray, b: HostArray) -> HostArray:
    return _run(("product = MatMul a b",), _name(a.dtype), a=a, b=b)


def level_product(a: HostArray, b: HostArray) -> HostArray:
    signed = (b - _MID_LEVEL).view(np.int8)
    program = ("bt = Transpose b", "product = MatMulInteger a bt mid")
    return _run(program, "int32", a=a, b=signed, mid=_MID_LEVEL)


@cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name


def _run(program: tuple[str, ...], result_type: str, **inputs: HostArray) -> HostArray:
    signature = tuple((name, array.dtype) for name, array in inputs.items())
    result: HostArray = _session(program, signature, result_type).run(None, inputs)[0]
    return result


@cache
def _session(
    program: tuple[str, ...], signature: tuple[tuple[str, np.dtype[Any]], ...], result_type: str
) -> Any:
    # Official builds report usage to Microsoft unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the caller is one of several tasks
    options.enable_mem_pattern = False
    inputs = {name: dtype.name for name, dtype in signature}
    model = _serialise(program, inputs, result_type)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _serialise(program: tuple[str, ...], inputs: dict[str, str], result_type: str) -> bytes:
    """A ModelProto, by the field numbers of onnx.proto: importing `onnx` takes most of a second."""

    def value(name: str, dtype: str) -> bytes:
        return _field(1, name) + _field(2, _field(1, _field(1, _ELEMENT_TYPES[dtype])))

    graph = _field(2, "daskelm")
    for line in program:
        result, _, operator, *arguments = line.split()
        node = b"".join(_field(1, name) for name in arguments)
        if operator == "Gemm":  # an integer attribute
            node += _field(5, _field(1, "transB") + _field(3, 1) + _field(20, 2))
        graph += _field(1, node + _field(2, result) + _field(4, operator))
    graph += b"".join(_field(11, value(name, dtype)) for name, dtype in inputs.items())
    graph += _field(12, value(result, result_type))
    return _field(1, 8) + _field(7, graph) + _field(8, _field(2, 17))  # IR version 8, opset 17


def _field(number: int, content: int | str | bytes) -> bytes:
    if isinstance(content, int):
        return _varint(number << 3) + _varint(content)
    payload = content.encode() if isinstance(content, str) else content
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
