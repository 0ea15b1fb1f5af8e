"""The CPU backend: NumPy, LAPACK and ONNX Runtime."""

from functools import cache

import numpy as np
from scipy.linalg import lapack

from daskelm.errors import DeviceError
from daskelm.numerics import onnx_ops
from daskelm.numerics.arrays import MID_LEVEL, Floats, HostArray
from daskelm.numerics.backend import Backend, Tridiagonal

# With these, 8-bit products run at least twice as fast as float32 ones.
_INT8_EXTENSIONS = {"AVX2", "X86_V3", "ASIMDDP"}
# Below this many entries, a call into ONNX Runtime costs more than it saves.
_SMALL = 4096


class CpuBackend(Backend):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__(np)

    def __reduce__(self) -> str:
        return "CPU"

    def get(self, array: HostArray) -> HostArray:
        return array

    def int8_pays(self, n_nodes: int) -> bool:
        return n_nodes >= 192 and _has_int8_instructions() and _level_products_are_exact()

    def tanh(self, z: HostArray) -> HostArray:
        return np.tanh(z) if z.size < _SMALL and z.dtype == np.float64 else onnx_ops.tanh(z)

    def round_to_levels(self, h: HostArray, low: float, step: float) -> HostArray:
        return onnx_ops.round_to_levels(h, low, step)

    def level_product(self, a: HostArray, b: HostArray) -> HostArray:
        if not _level_products_are_exact():
            raise DeviceError('8-bit products are not exact on this CPU; use precision="float32".')
        return onnx_ops.level_product(a, b)

    # LAPACK reads our row-major lower triangles as column-major upper ones, which saves a copy.

    def cholesky(self, matrix: Floats) -> Floats | None:
        upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        return None if failed else upper.T

    def solve_triangular(self, factor: Floats, right: Floats, *, transpose: bool = False) -> Floats:
        solved: Floats = lapack.dtrtrs(factor.T, right, trans=not transpose)[0]
        return solved

    def invert_triangular(self, factor: Floats) -> Floats:
        inverse: Floats = lapack.dtrtri(factor.T)[0].T
        return inverse

    def tridiagonalise(self, matrix: Floats) -> Tridiagonal:
        return _Householder(matrix) if len(matrix) > 2 else super().tridiagonalise(matrix)


class _Householder(Tridiagonal):
    """Q as LAPACK's reflectors: less than half the work of an eigendecomposition."""

    def __init__(self, matrix: Floats) -> None:
        packed, diagonal, off_diagonal, self.scales, _ = lapack.dsytrd(
            matrix.T, lower=True, lwork=64 * len(matrix)
        )
        super().__init__(diagonal, off_diagonal, np.asfortranarray(packed[1:, :-1]))

    def rotate(self, columns: Floats, *, transpose: bool = False) -> Floats:
        work = 64 * columns.shape[1] + 65 * 64
        mode = "T" if transpose else "N"
        rest = lapack.dormqr("L", mode, self.basis, self.scales, columns[1:], work)[0]
        return np.concatenate([columns[:1], rest])


@cache
def _has_int8_instructions() -> bool:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return bool(_INT8_EXTENSIONS & {*extensions.get("baseline", ()), *extensions.get("found", ())})


@cache
def _level_products_are_exact() -> bool:
    """Try the pairs of levels that would saturate first."""
    levels = np.tile(np.array([[0], [2 * MID_LEVEL]], np.uint8), (16, 256))
    centred = levels.astype(np.int64) - MID_LEVEL
    return np.array_equal(onnx_ops.level_product(levels, levels), centred @ centred.T)


CPU = CpuBackend()
