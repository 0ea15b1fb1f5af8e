"""Sparse rows, with the few operations that the package needs of an array of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from daskelm.linalg.arrays import HostArray


class SparseRows:
    """Canonical CSR. SciPy's own classes have no length."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self.matrix = csr_array(matrix)
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        self.shape, self.dtype = self.matrix.shape, self.matrix.dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> SparseRows:
        return SparseRows(self.matrix[rows])

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts().values())

    def parts(self) -> dict[str, HostArray]:
        return {name: getattr(self.matrix, name) for name in ("data", "indices", "indptr")}


def dense(x: Any) -> HostArray:
    """For a tile of rows."""
    values: HostArray = x.matrix.toarray() if isinstance(x, SparseRows) else x
    return values


def concatenate(runs: Sequence[Any]) -> Any:
    if not any(isinstance(run, SparseRows) for run in runs):
        return np.concatenate(runs)
    return SparseRows(vstack([csr_array(getattr(run, "matrix", run)) for run in runs]))
