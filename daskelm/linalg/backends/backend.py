"""The primitives that the kernel, the solver and prediction need from a device."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, Floats, HostArray, Precision
from daskelm.linalg.backends.banded import Banded


class Backend:
    """Every primitive in terms of the array API standard; devices override what they do faster."""

    name = "array-api"
    nodes_per_projection = 256
    rows_per_prediction = 1024
    has_out = False  # whether functions take out=, which the standard lacks
    is_one_device = False  # then one task should drive it, while others only read

    def __init__(self, xp: ModuleType) -> None:
        self._xp = xp

    @property
    def xp(self) -> Any:
        """The namespace of array functions."""
        return self._xp

    def put(self, array: HostArray, dtype: Any = None) -> DeviceArray:
        """Move an array to the device."""
        return self.xp.asarray(array if dtype is None else array.astype(dtype, copy=False))

    def put_shifted(self, matrix: Floats, shift: float | Floats) -> DeviceArray:
        """A copy of the matrix on the device, with `shift` added to its diagonal."""
        flat = self.xp.asarray(np.reshape(matrix, -1), copy=True)
        flat[:: len(matrix) + 1] += self.put(np.asarray(shift, np.float64))
        return self.xp.reshape(flat, matrix.shape)

    def get(self, array: DeviceArray) -> HostArray:
        """Bring an array back to the host."""
        return np.from_dlpack(array)

    def tile_rows(self, n_nodes: int, precision: Precision) -> int:
        """How many rows of H the kernel holds at a time."""
        # An odd number of cache lines. At a power of two, all nodes' rows compete for one set.
        if precision != "int8":
            return 2048 - 16 if precision == "float32" else 2048 - 8
        return int(np.clip(2**22 // n_nodes, 2048, 4096)) // 128 * 128 + 64

    def panel_nodes(self, n_nodes: int, precision: Precision) -> int:
        """The width of the panels in which one triangle of HᵀH is formed."""
        return 64 if n_nodes <= 512 and precision != "int8" else 128

    def int8_pays(self, n_nodes: int) -> bool:
        """Whether the int8 kernel is faster here than the float32 one."""
        return False

    def overwrite(self, function: str, z: DeviceArray, *arguments: float) -> DeviceArray:
        """The elementwise function of that name, in z's memory where that can be done."""
        return getattr(self.xp, function)(z, *arguments, **{"out": z} if self.has_out else {})

    def tanh(self, z: DeviceArray) -> DeviceArray:
        return self.overwrite("tanh", z)

    def round_to_levels(self, h: DeviceArray, low: float, step: float) -> DeviceArray:
        """The uint8 q for which low + q * step is nearest to h."""
        return self.xp.astype(self.xp.round(h / step) - round(low / step), self.xp.uint8)

    def shrink_levels(self, levels: DeviceArray, factors: DeviceArray) -> DeviceArray:
        """Pull each column towards MID_LEVEL by a float32 factor of at most 1, and round it."""
        centred = self.xp.astype(levels, self.xp.float32) - MID_LEVEL
        return self.xp.astype(self.xp.round(centred * factors) + MID_LEVEL, self.xp.uint8)

    def level_product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        """(a - MID_LEVEL)(b - MID_LEVEL)ᵀ, exactly, in int32, for uint8 levels."""
        left, right = (self.xp.astype(levels, self.xp.float64) - MID_LEVEL for levels in (a, b))
        return self.xp.astype(left @ right.T, self.xp.int32)

    def level_products(self, blocks: Sequence[DeviceArray], b: DeviceArray) -> list[DeviceArray]:
        """`level_product` for each block, where a device can prepare b once for them all."""
        return [self.level_product(a, b) for a in blocks]

    def product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        """abᵀ."""
        return a @ b.T

    def matmul(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return a @ b

    def cholesky(self, matrix: DeviceArray) -> DeviceArray | None:
        """The lower factor, or None if there is none. May destroy `matrix`."""
        try:
            factor = self.xp.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return None
        return factor if self.xp.all(self.xp.isfinite(factor)) else None

    def solve_triangular(
        self, factor: DeviceArray, right: DeviceArray, *, transpose: bool = False
    ) -> DeviceArray:
        """factor⁻¹ right, or factor⁻ᵀ right, for a lower factor."""
        return self.xp.linalg.solve(factor.T if transpose else factor, right)

    def invert_triangular(self, factor: DeviceArray) -> DeviceArray:
        return self.solve_triangular(factor, self.xp.eye(factor.shape[0], dtype=factor.dtype))

    def reduce_to_band(self, matrix: Floats, n_columns: int) -> Banded:
        """For solves with that many columns. A diagonal band is the portable choice."""
        return Banded.from_eigenvectors(*map(self.get, self.xp.linalg.eigh(self.put(matrix))))
