"""Tile operations from ONNX Runtime, whose kernels suit the CPU at hand and release the GIL.

Their graphs ship as files, written by scripts/write_kernels.py, since importing `onnx` to build
them would take most of a second.
"""

import os
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from daskelm.linalg.arrays import MID_LEVEL, HostArray

_MID_LEVEL = np.array(MID_LEVEL, np.uint8)
_ONE = np.array(1, np.float32)


def tanh(z: HostArray) -> HostArray:
    return _run("tanh", z.dtype, z=z)


def round_to_levels(h: HostArray, low: float, step: float) -> HostArray:
    scale, zero = np.array(step, np.float32), np.array(round(-low / step), np.uint8)
    return _run("quantize", h.dtype, h=h, scale=scale, zero=zero)


def shrink_levels(q: HostArray, factors: HostArray) -> HostArray:
    return _run("shrink", q.dtype, q=q, factors=factors, one=_ONE, mid=_MID_LEVEL)


def product(a: HostArray, b: HostArray) -> HostArray:
    return _run("product", a.dtype, a=a, b=b)


def matmul(a: HostArray, b: HostArray) -> HostArray:
    return _run("matmul", a.dtype, a=a, b=b)


def level_products(blocks: Sequence[HostArray], b: HostArray) -> list[HostArray]:
    signed = (b - _MID_LEVEL).view(np.int8)
    right = _run("transpose", signed.dtype, b=signed)
    return [_run("matmul", a.dtype, a=a, b=right, mid=_MID_LEVEL) for a in blocks]


def _run(kernel: str, dtype: np.dtype[Any], **inputs: HostArray) -> HostArray:
    result: HostArray = _session(kernel, dtype).run(None, inputs)[0]
    return result


@cache
def _session(kernel: str, dtype: np.dtype[Any]) -> Any:
    # Official builds report usage to Microsoft unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the caller is one of several tasks
    options.enable_mem_pattern = False
    model = files(__package__).joinpath("kernels", f"{kernel}-{dtype.name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
