"""A symmetric matrix as QBQᵀ with B banded, after which a solve for any ridge costs little."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpbsv, dptsv

from daskelm.linalg.arrays import Floats
from daskelm.linalg.backends.lapack import call

_CACHED_SIZE, _SIZE_PER_COLUMN = 640, 32
_BLOCK = 64  # the most columns that LAPACK takes at a time


@dataclass(frozen=True)
class Banded:
    band: Floats  # B's diagonal and those below it, as rows
    rotate: Callable[[Floats, bool], Floats]  # (columns, transpose) to Q columns, or Qᵀ columns

    @classmethod
    def from_eigenvectors(cls, values: Floats, vectors: Floats) -> Banded:
        return cls(
            values[None], lambda columns, transpose: (vectors.T if transpose else vectors) @ columns
        )

    def solve(self, alpha: float, right: Floats) -> tuple[Floats, float]:
        """(B + alpha·I)⁻¹ right, and log det(B + alpha·I). NaN if rounding makes it indefinite."""
        shifted = self.band.copy(order="F")
        shifted[0] += alpha
        factor, solved, failed = dpbsv(shifted, right, lower=True, overwrite_ab=True)
        if failed:
            return np.full_like(right, np.nan), np.nan
        return solved, 2 * float(np.log(factor[0]).sum())


class Tridiagonal(Banded):
    def solve(self, alpha: float, right: Floats) -> tuple[Floats, float]:
        pivots, _, solved, failed = dptsv(self.band[0] + alpha, self.band[1, :-1], right)
        if failed:
            return np.full_like(right, np.nan), np.nan
        return solved, float(np.log(pivots).sum())


def reduce_to_band(matrix: Floats, n_columns: int) -> Banded:
    """For solves with that many columns, which three diagonals make several times as fast.

    But reducing to them waits on memory once the matrix has outgrown the cache.
    """
    if 1 < len(matrix) <= _CACHED_SIZE + _SIZE_PER_COLUMN * n_columns:
        return _to_three_diagonals(matrix)
    return _to_wide_band(matrix)


def _to_three_diagonals(matrix: Floats) -> Tridiagonal:
    size, a = len(matrix), matrix.copy().T
    band, scales = np.zeros((2, size)), np.empty(size)
    call("dsytrd", "L", size, a, *band, scales, np.empty(size * _BLOCK), size * _BLOCK)

    def rotate(columns: Floats, transpose: bool) -> Floats:
        result, mode = columns.copy(order="F"), "T" if transpose else "N"
        work = np.empty((columns.shape[1] + 4 * _BLOCK) * _BLOCK)
        call("dormtr", "L", "L", mode, *result.shape, a, scales, result, work, len(work))
        return result

    return Tridiagonal(band, rotate)


def _to_wide_band(matrix: Floats) -> Banded:
    """Block Householder reduction, which is all matrix products."""
    size = len(matrix)
    width = max(1, min(size - 1, int(np.clip(size // 64, 16, 48))))
    a, reflectors = matrix.copy().T, []
    for start in range(width, size - 1, width):
        panel, rest = a[start:, start - width : start], a[start:, start:]
        height, count = len(rest), min(len(rest), width)
        t = np.zeros((count, count), order="F")
        call("dgeqrt", height, width, count, panel, t, np.empty(count * width))
        v = np.asfortranarray(np.tril(panel[:, :count], -1))
        np.fill_diagonal(v, 1)
        # With Q = I - VTVᵀ, QᵀAQ = A - VWᵀ - WVᵀ.
        w, small = np.empty_like(v), np.empty_like(t)
        call("dsymm", "L", "L", height, count, 1.0, rest, v, 0.0, w)
        call("dtrmm", "R", "U", "N", "N", height, count, 1.0, t, w)
        call("dgemm", "T", "N", count, count, height, 1.0, v, w, 0.0, small)
        call("dtrmm", "L", "U", "T", "N", count, count, 1.0, t, small)
        call("dgemm", "N", "N", height, count, count, -0.5, v, small, 1.0, w)
        call("dsyr2k", "L", "N", height, count, -1.0, v, w, 1.0, rest)
        reflectors.append((panel[:, :count], t))
    band = np.zeros((width + 1, size))
    for offset in range(min(width + 1, size)):
        band[offset, : size - offset] = a.diagonal(-offset)
    return Banded(band, partial(_reflect, reflectors))


def _reflect(reflectors: list[tuple[Floats, Floats]], columns: Floats, transpose: bool) -> Floats:
    result, n_columns = columns.copy(order="F"), columns.shape[1]
    for v, t in reflectors if transpose else reversed(reflectors):
        mode, work = "T" if transpose else "N", np.empty(len(t) * n_columns)
        call("dgemqrt", "L", mode, len(v), n_columns, len(t), len(t), v, t, result[-len(v) :], work)
    return result
