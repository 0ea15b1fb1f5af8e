"""A row's identity: a 64-bit hash of its values, whatever their dtype or chunking.

Stores hold these keys and folds follow from them, so the function is part of the store format.
"""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskelm.linalg.arrays import HostArray, spans
from daskelm.linalg.sparse import SparseRows

type Keys = NDArray[np.uint64]
_TILE_VALUES = 2**15


def row_keys(*columns: HostArray) -> Keys:
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = salted(keys, column)
    return keys


def quick_keys(x: HostArray, y: HostArray) -> Keys:
    """Like `row_keys`, with one round of mixing for X in place of two. They tell copies."""
    return salted(_number_digests(x, after=[1])[0], y)


def quick_and_row_keys(x: HostArray, y: HostArray) -> tuple[Keys, Keys]:
    """For little more than the cost of the second."""
    quick, thorough = _number_digests(x, after=[1, 2])
    return salted(quick, y), salted(scramble(thorough), y)


def salted(keys: Keys, column: HostArray) -> Keys:
    """Keys that also tell rows apart by `column`."""
    if column.dtype.kind in "biuf":
        return scramble(keys + _number_digests(column, after=[2])[0])
    return scramble(keys + _label_digests(column))


def scramble(values: Keys) -> Keys:
    """The output function of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _number_digests(values: HostArray, after: list[int]) -> list[Keys]:
    """After those rounds of mixing, a sum over the columns. Zeros add nothing, as if sparse."""
    matrix = values[:, None] if values.ndim == 1 else values
    multipliers = _multipliers(matrix.shape[1])
    if isinstance(matrix, SparseRows):
        entries, ends = multipliers[matrix.matrix.indices], matrix.matrix.indptr
        rounds = _mixed(matrix.matrix.data, entries, after)
        return [np.diff(np.cumsum(np.r_[np.uint64(0), bits * entries])[ends]) for bits in rounds]
    if matrix.shape[1] == 1:
        return [bits * multipliers for bits in _mixed(matrix[:, 0], multipliers, after)]
    digests = [np.empty(len(matrix), np.uint64) for _ in after]
    for rows in spans(len(matrix), max(1, _TILE_VALUES // matrix.shape[1])):
        for sums, bits in zip(digests, _mixed(matrix[rows], multipliers, after), strict=True):
            np.einsum("rc,c->r", bits, multipliers, out=sums[rows])
    return digests


@lru_cache(8)
def _multipliers(n_columns: int) -> Keys:
    return scramble(np.arange(n_columns, dtype=np.uint64)) | np.uint64(1)


def _mixed(values: HostArray, multipliers: Keys, after: list[int]) -> Iterator[Keys]:
    """The values' bits after each of those rounds. The second overwrites the first."""
    floats = values.astype(np.float64)
    floats += 0.0  # -0.0 becomes 0.0
    bits: Keys = floats.view(np.uint64)
    bits ^= (shifted := bits >> np.uint64(31))
    if 1 in after:
        yield bits
    if 2 in after:
        bits *= multipliers
        bits ^= np.right_shift(bits, np.uint64(32), out=shifted)
        yield bits


def _label_digests(labels: HostArray) -> Keys:
    if labels.dtype.kind in "mM":
        labels = labels.astype(f"{labels.dtype.kind}8[ns]").astype(np.int64)
    distinct, positions = np.unique(labels, return_inverse=True)
    digests = b"".join(blake2b(str(v).encode(), digest_size=8).digest() for v in distinct.tolist())
    keys: Keys = np.frombuffer(digests, "<u8")[positions]
    return keys


def content_digest(rows: Any) -> str:
    """Of a run of rows, with their weights, folds and types."""
    digest = blake2b(f"{rows.x.dtype}{rows.x.shape}{rows.y.dtype}".encode(), digest_size=16)
    for column in (rows.identities(), rows.weight, rows.fold, rows.steps and rows.steps.values):
        digest.update(b"-" if column is None else column.tobytes())
    return digest.hexdigest()


def learned_keys(rows: Any) -> Keys:
    """Quick keys that also tell rows apart by their weights and folds."""
    keys: Keys = rows.quick_keys
    if rows.weight is not None:
        keys = np.where(rows.weight == 1, keys, salted(keys, rows.weight))
    return keys if rows.fold is None else salted(keys, rows.fold)


def marks_of(keys: Keys) -> NDArray[np.uint32]:
    """Half of each key: enough to recognise a row, and too little to work it out."""
    return (keys >> np.uint64(32)).astype(np.uint32)
