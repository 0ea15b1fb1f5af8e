"""The primitives that the kernel, the solver and prediction need from a device."""

from types import ModuleType
from typing import Any

import numpy as np

from daskelm.numerics.arrays import MID_LEVEL, DeviceArray, Floats, HostArray, Precision


class Backend:
    """Every primitive in terms of the array API standard; devices override what they do faster."""

    name = "array-api"
    nodes_per_projection = 256
    rows_per_prediction = 1024
    max_tasks: int | None = None

    def __init__(self, xp: ModuleType) -> None:
        self.xp = xp

    def put(self, array: HostArray, dtype: Any = None) -> DeviceArray:
        """Move an array to the device."""
        return self.xp.asarray(array if dtype is None else array.astype(dtype, copy=False))

    def get(self, array: DeviceArray) -> HostArray:
        """Bring an array back to the host."""
        return np.from_dlpack(array)

    def tile_rows(self, n_nodes: int, precision: Precision) -> int:
        """How many rows of H the kernel holds at a time."""
        return 4096 if n_nodes > 2048 and precision != "float64" else 2048

    def panel_nodes(self, n_nodes: int, precision: Precision) -> int:
        """The width of the panels in which one triangle of HᵀH is formed."""
        if precision != "int8":
            return 512
        return 64 if n_nodes <= 1024 else 128 if n_nodes <= 2048 else 256

    def int8_pays(self, n_nodes: int) -> bool:
        """Whether the int8 kernel is faster here than the float32 one."""
        return False

    def tanh(self, z: DeviceArray) -> DeviceArray:
        return self.xp.tanh(z)

    def round_to_levels(self, h: DeviceArray, low: float, step: float) -> DeviceArray:
        """The uint8 q for which low + q * step is nearest to h."""
        return self.xp.astype(self.xp.round(h / step) - round(low / step), self.xp.uint8)

    def level_product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        """(a - MID_LEVEL)(b - MID_LEVEL)ᵀ, exactly, for uint8 levels."""
        left, right = (self.xp.astype(levels, self.xp.float64) - MID_LEVEL for levels in (a, b))
        return left @ right.T

    def gram(self, a: DeviceArray) -> DeviceArray:
        """aaᵀ, of which only the upper triangle is read."""
        return a @ a.T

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

    def tridiagonalise(self, matrix: Floats) -> "Tridiagonal":
        """Reduce a symmetric matrix to QTQᵀ. A diagonal T is the portable choice."""
        values, vectors = self.xp.linalg.eigh(self.put(matrix))
        return Tridiagonal(self.get(values), np.zeros(len(matrix) - 1), self.get(vectors))


class Tridiagonal:
    """A symmetric matrix as QTQᵀ, with T tridiagonal and Q orthogonal."""

    def __init__(self, diagonal: Floats, off_diagonal: Floats, basis: Floats) -> None:
        self.diagonal = diagonal
        self.off_diagonal = off_diagonal
        self.basis = basis

    def rotate(self, columns: Floats, *, transpose: bool = False) -> Floats:
        """Q columns, or Qᵀ columns."""
        return (self.basis.T if transpose else self.basis) @ columns
