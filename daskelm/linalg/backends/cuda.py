"""The CUDA backend: CuPy, with cuBLAS called directly for the tile products."""

from functools import cache
from typing import Any

import numpy as np

from daskelm.errors import DeviceError
from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, HostArray, Precision
from daskelm.linalg.backends.backend import Backend

# cudaDataType and cublasComputeType_t. The pedantic float32 rules out TF32, whose ten bits of
# mantissa are far coarser than the precision guard assumes, whatever the environment asks for.
_DATA_TYPES = {"float32": 0, "float64": 1, "int8": 3, "int32": 10}
_COMPUTE_TYPES = {"float32": 69, "float64": 70, "int32": 72}
_ALIGNMENT = 16  # of the sides of int8 matrices, for tensor cores


def cuda_backend() -> CudaBackend:
    """The backend, once a card has shown that it works."""
    _cupy()
    return CudaBackend()


@cache
def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise DeviceError(
            'device="cuda" needs CuPy. In the daskelm folder, run: pip install ".[gpu]"'
        ) from None
    try:
        cupy.zeros(1)
        cupy.cuda.device.get_cublas_handle()  # CuPy loads cuBLAS only when it is first used
    except (RuntimeError, ImportError) as error:
        raise DeviceError(f'No usable CUDA card was found ({error}). Use device="cpu".') from None
    return cupy


@cache
def _elementwise(inputs: str, output: str, code: str) -> Any:
    return _cupy().ElementwiseKernel(inputs, output, code)


class CudaBackend(Backend):
    """It has no state, so that a scheduler or a laptop without a card can unpickle it."""

    name = "cuda"
    nodes_per_projection = 1024
    rows_per_prediction = 32768
    has_out = True
    is_one_device = True

    def __init__(self) -> None:
        pass

    @property
    def xp(self) -> Any:
        return _cupy()

    def get(self, array: DeviceArray) -> HostArray:
        on_host: HostArray = array.get()
        return on_host

    def tile_rows(self, n_nodes: int, precision: Precision) -> int:
        # The guard's figure for float32 assumes short sums.
        return 4096 if precision == "float32" else int(np.clip(2**27 // n_nodes, 4096, 2**17))

    def panel_nodes(self, n_nodes: int, precision: Precision) -> int:
        return 1024

    def int8_pays(self, n_nodes: int) -> bool:
        return int(self.xp.cuda.Device().compute_capability) >= 61

    def round_to_levels(self, h: DeviceArray, low: float, step: float) -> DeviceArray:
        code = "q = rintf((h - low) / step)"
        kernel = _elementwise("float32 h, float32 low, float32 step", "uint8 q", code)
        return kernel(h, np.float32(low), np.float32(step))

    def product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return self._gemm(a, b, a.dtype, transpose_b=True)

    def matmul(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return self._gemm(a, b, a.dtype, transpose_b=False)

    def level_product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        product = self._gemm(self._signed(a), self._signed(b), np.int32, transpose_b=True)
        return product[: len(a), : len(b)]

    def cholesky(self, matrix: DeviceArray) -> DeviceArray | None:
        from cupyx import errstate

        try:
            with errstate(linalg="raise"):  # without which a failure gives undefined values
                return self.xp.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return None

    def solve_triangular(
        self, factor: DeviceArray, right: DeviceArray, *, transpose: bool = False
    ) -> DeviceArray:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(factor, right, lower=True, trans=int(transpose))

    def _signed(self, levels: DeviceArray) -> DeviceArray:
        shape = tuple(side + -side % _ALIGNMENT for side in levels.shape)
        signed = (self.xp.empty if shape == levels.shape else self.xp.zeros)(shape, np.int8)
        centre = _elementwise("uint8 q", "int8 u", f"u = q - {MID_LEVEL}")
        centre(levels, signed[: levels.shape[0], : levels.shape[1]])
        return signed

    def _gemm(
        self, a: DeviceArray, b: DeviceArray, dtype: Any, *, transpose_b: bool
    ) -> DeviceArray:
        from cupy_backends.cuda.libs import cublas

        a, b = self.xp.ascontiguousarray(a), self.xp.ascontiguousarray(b)
        c = self.xp.empty((len(a), b.shape[0 if transpose_b else 1]), dtype)
        one, zero = np.ones(1, dtype), np.zeros(1, dtype)
        a_at, b_at, c_at = ((m.data.ptr, _DATA_TYPES[m.dtype.name], m.shape[1]) for m in (a, b, c))
        # cuBLAS is column-major, so it is asked for the transpose, with the operands swapped.
        cublas.gemmEx(
            self.xp.cuda.device.get_cublas_handle(),
            *(cublas.CUBLAS_OP_T if transpose_b else cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N),
            *(c.shape[1], c.shape[0], a.shape[1]),
            *(one.ctypes.data, *b_at, *a_at, zero.ctypes.data, *c_at),
            *(_COMPUTE_TYPES[c.dtype.name], cublas.CUBLAS_GEMM_DEFAULT),
        )
        return c
