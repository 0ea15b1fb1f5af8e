"""The CPU backend: NumPy, LAPACK and ONNX Runtime, each where it is fastest."""

import platform
from collections.abc import Sequence
from functools import cache

import numpy as np

from daskelm.errors import DeviceError
from daskelm.linalg.arrays import MID_LEVEL, Floats, HostArray, spans
from daskelm.linalg.backends import onnx_ops
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.backends.banded import Banded, reduce_to_band
from daskelm.linalg.backends.lapack import call
from daskelm.linalg.threads import one_blas_thread

# Below these numbers of entries and of multiplications, a call into ONNX Runtime does not pay.
_SMALL_TILE = 2**17
_SMALL_PRODUCT = 2**22
# There its products match OpenBLAS's, and double them where OpenBLAS fails to recognise the CPU.
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
# The threaded Cholesky of OpenBLAS 0.3.30 crashes at 16,384 rows, so it is given smaller pieces.
_LARGEST_FACTOR = 6144


class CpuBackend(Backend):
    name = "cpu"
    has_out = True

    def __init__(self) -> None:
        super().__init__(np)

    def __reduce__(self) -> str:
        return "CPU"

    def get(self, array: HostArray) -> HostArray:
        return array

    def int8_pays(self, n_nodes: int) -> bool:
        # With these, 8-bit products run at least twice as fast as float32 ones.
        return n_nodes >= 192 and _has_any("AVX2", "X86_V3", "ASIMDDP") and _levels_are_exact()

    def tanh(self, z: HostArray) -> HostArray:
        numpy_is_faster = z.size < _SMALL_TILE or _has_any("AVX512_SKX", "X86_V4")
        return np.tanh(z, out=z) if numpy_is_faster else onnx_ops.tanh(z)

    def round_to_levels(self, h: HostArray, low: float, step: float) -> HostArray:
        return onnx_ops.round_to_levels(h, low, step)

    def shrink_levels(self, levels: HostArray, factors: HostArray) -> HostArray:
        shrunk = np.empty(levels.shape, np.uint8)
        for nodes in spans(len(levels), max(1, _SMALL_TILE // len(factors))):  # within the cache
            shrunk[nodes] = onnx_ops.shrink_levels(levels[nodes], factors)
        return shrunk

    def product(self, a: HostArray, b: HostArray) -> HostArray:
        return onnx_ops.product(a, b) if _suits_onnx(a, len(b)) else a @ b.T

    def matmul(self, a: HostArray, b: HostArray) -> HostArray:
        return onnx_ops.matmul(a, b) if _suits_onnx(a, b.shape[1]) else a @ b

    def level_product(self, a: HostArray, b: HostArray) -> HostArray:
        return self.level_products([a], b)[0]

    def level_products(self, blocks: Sequence[HostArray], b: HostArray) -> list[HostArray]:
        if not _levels_are_exact():
            raise DeviceError('8-bit products are not exact on this CPU; use precision="float32".')
        return onnx_ops.level_products(blocks, b)

    # LAPACK reads our row-major lower triangles as column-major upper ones, which saves a copy.

    def cholesky(self, matrix: Floats) -> Floats | None:
        a, size = matrix.T, len(matrix)
        for pivots in spans(size, _LARGEST_FACTOR):
            depth, done = pivots.stop - pivots.start, pivots.stop
            if call("dpotrf", "U", depth, a[pivots, pivots]):
                return None
            for columns in spans(size, _LARGEST_FACTOR, done):
                width, above = columns.stop - columns.start, slice(done, columns.start)
                panel = a[pivots, columns]
                call("dtrsm", "L", "U", "T", "N", depth, width, 1.0, a[pivots, pivots], panel)
                call("dsyrk", "U", "T", width, depth, -1.0, panel, 1.0, a[columns, columns])
                if height := columns.start - done:
                    update = -1.0, a[pivots, above], panel, 1.0, a[above, columns]
                    call("dgemm", "T", "N", height, width, depth, *update)
        if rest := len(matrix) - 1:  # clear the other triangle
            call("dlaset", "L", rest, rest, 0.0, 0.0, matrix.T[1:])
        return matrix

    def solve_triangular(self, factor: Floats, right: Floats, *, transpose: bool = False) -> Floats:
        solved = right.copy(order="F")
        call(
            "dtrsm", "L", "U", "N" if transpose else "T", "N", *solved.shape, 1.0, factor.T, solved
        )
        return solved

    def invert_triangular(self, factor: Floats) -> Floats:
        inverse = factor.copy()
        call("dtrtri", "U", "N", len(factor), inverse.T)
        return inverse

    def reduce_to_band(self, matrix: Floats, n_columns: int) -> Banded:
        return reduce_to_band(matrix, n_columns)


def _suits_onnx(left: HostArray, width: int) -> bool:
    """It runs on one thread, so a lone task leaves its products to BLAS's many."""
    large = left.size * width >= _SMALL_PRODUCT and min(len(left), width) > 4
    return _IS_X86 and large and one_blas_thread.is_on


@cache
def _has_any(*names: str) -> bool:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return bool({*names} & {*extensions.get("baseline", ()), *extensions.get("found", ())})


@cache
def _levels_are_exact() -> bool:
    """Try the pairs of levels that would saturate first."""
    levels = np.tile(np.array([[0], [2 * MID_LEVEL]], np.uint8), (16, 256))
    centred = levels.astype(np.int64) - MID_LEVEL
    return np.array_equal(onnx_ops.level_products([levels], levels)[0], centred @ centred.T)


CPU = CpuBackend()
