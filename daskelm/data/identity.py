"""A row's identity: a 64-bit hash of its values, whatever their dtype or chunking.

Stores hold these keys and folds follow from them, so the function is part of the store format.
"""

from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskelm.linalg.arrays import HostArray, spans
from daskelm.linalg.sparse import SparseRows

Keys = NDArray[np.uint64]
_TILE_VALUES = 2**15


def row_keys(*columns: HostArray) -> Keys:
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = salted(keys, column)
    return keys


def quick_keys(x: HostArray, y: HostArray) -> Keys:
    """Like `row_keys`, with half the mixing of X and at half the cost. They tell copies."""
    return salted(_number_digests(x, thorough=False), y)


def salted(keys: Keys, column: HostArray) -> Keys:
    """Keys that also tell rows apart by `column`."""
    digests = _number_digests(column) if column.dtype.kind in "biuf" else _label_digests(column)
    return scramble(keys + digests)


def scramble(values: Keys) -> Keys:
    """The output function of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _number_digests(values: HostArray, *, thorough: bool = True) -> Keys:
    """A sum over the columns to which zeros add nothing, so sparse rows share it."""
    matrix = values[:, None] if values.ndim == 1 else values
    multipliers = _multipliers(matrix.shape[1])
    if isinstance(matrix, SparseRows):
        entries, ends = multipliers[matrix.matrix.indices], matrix.matrix.indptr
        sums = np.cumsum(
            np.r_[np.uint64(0), _mixed(matrix.matrix.data, entries if thorough else None) * entries]
        )
        return np.diff(sums[ends])
    if matrix.shape[1] == 1:
        return _mixed(matrix[:, 0], multipliers if thorough else None) * multipliers
    digests = np.empty(len(matrix), np.uint64)
    for rows in spans(len(matrix), max(1, _TILE_VALUES // matrix.shape[1])):
        mixed = _mixed(matrix[rows], multipliers if thorough else None)
        np.einsum("rc,c->r", mixed, multipliers, out=digests[rows])
    return digests


@lru_cache(8)
def _multipliers(n_columns: int) -> Keys:
    return scramble(np.arange(n_columns, dtype=np.uint64)) | np.uint64(1)


def _mixed(values: HostArray, multipliers: Keys | None) -> Keys:
    wide = values.astype(np.float64)
    wide += 0.0  # -0.0 becomes 0.0
    bits: Keys = wide.view(np.uint64)
    shifted = bits >> np.uint64(31)
    bits ^= shifted
    if multipliers is not None:
        bits *= multipliers
        bits ^= np.right_shift(bits, np.uint64(32), out=shifted)
    return bits


def _label_digests(labels: HostArray) -> Keys:
    if labels.dtype.kind in "mM":
        labels = labels.astype(f"{labels.dtype.kind}8[ns]").astype(np.int64)
    distinct, positions = np.unique(labels, return_inverse=True)
    digests = b"".join(blake2b(str(v).encode(), digest_size=8).digest() for v in distinct.tolist())
    return np.frombuffer(digests, "<u8")[positions]


def content_digest(rows: Any) -> str:
    """Of a run of rows, with their weights, folds and types."""
    digest = blake2b(f"{rows.x.dtype}{rows.x.shape}{rows.y.dtype}".encode(), digest_size=16)
    for column in (rows.identities(), rows.weight, rows.fold, rows.steps and rows.steps.values):
        digest.update(b"-" if column is None else column.tobytes())
    return digest.hexdigest()


def row_set_digest(rows: Any) -> int:
    """Of rows with their weights and folds, in any order. Those of two sets add up, modulo 2⁶⁴."""
    keys = rows.quick_keys
    if rows.weight is not None:
        keys = np.where(rows.weight == 1, keys, salted(keys, rows.weight))
    return int((keys if rows.fold is None else salted(keys, rows.fold)).sum())
