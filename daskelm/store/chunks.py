"""The one kind of Zarr 3 array that stores hold: raw little-endian chunks, each with a CRC-32C.

Chunks go straight between files and NumPy. The zarr package would copy each twice, pass all of
them through one thread, and read a lost chunk as zeros.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Self

import google_crc32c
import numpy as np

from daskelm.linalg.arrays import HostArray
from daskelm.store.folders import Folder


@dataclass(frozen=True)
class ArraySpec:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    @classmethod
    def of(
        cls,
        dims: tuple[str, ...],
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        limits: Sequence[int | None],
    ) -> Self:
        """Even chunks within `limits`, since Zarr pads the last one to full size."""
        counts = (
            -(-size // limit) if limit else 1 for size, limit in zip(shape, limits, strict=True)
        )
        chunks = tuple(max(1, -(-size // max(n, 1))) for size, n in zip(shape, counts, strict=True))
        return cls(dims, shape, dtype.newbyteorder("<"), chunks)

    def to_json(self) -> list[Any]:
        return [self.dims, self.shape, self.dtype.str, self.chunks]

    @classmethod
    def from_json(cls, record: Sequence[Any]) -> Self:
        dims, shape, dtype, chunks = record
        return cls(tuple(dims), tuple(shape), np.dtype(dtype), tuple(chunks))

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def chunk_indices(self) -> Iterator[tuple[int, ...]]:
        return product(*(range(-(-n // c)) for n, c in zip(self.shape, self.chunks, strict=True)))

    def region(self, chunk: tuple[int, ...]) -> tuple[slice, ...]:
        sides = zip(chunk, self.chunks, self.shape, strict=True)
        return tuple(slice(i * side, min((i + 1) * side, size)) for i, side, size in sides)

    def metadata(self, name: str) -> dict[str, Any]:
        """Text and dates appear as their bytes, since Zarr 3's core types are all numbers."""
        extra = [self.dtype.itemsize] * self._is_bytes
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [*self.shape, *extra],
            "data_type": "uint8" if extra else self.dtype.name,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": [*self.chunks, *extra]},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": False if self.dtype.kind == "b" else 0,
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "crc32c"},
            ],
            "dimension_names": [*self.dims, *[f"{name}_byte"] * self._is_bytes],
            "attributes": {"dtype": self.dtype.str} if extra else {},
        }

    def write_chunk(
        self, root: Folder, path: str, chunk: tuple[int, ...], values: HostArray
    ) -> None:
        if values.shape != self.chunks:
            padded = np.zeros(self.chunks, self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        content = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8)
        root.write(f"{path}/{self.key(chunk)}", content.data, _checksum(content))

    def read_chunk(self, root: Folder, path: str, chunk: tuple[int, ...]) -> HostArray:
        size = prod(self.chunks) * self.dtype.itemsize
        content = root.read(f"{path}/{self.key(chunk)}")
        if len(content) != size + 4 or content[size:].tobytes() != _checksum(content[:size]):
            raise ValueError(f"{self.key(chunk)} fails its checksum")
        values = content[:size].view(self.dtype).reshape(self.chunks)
        return values[tuple(slice(side.stop - side.start) for side in self.region(chunk))]

    def read(self, root: Folder, path: str) -> HostArray:
        if self.chunks == self.shape:  # no copy
            return self.read_chunk(root, path, (0,) * len(self.shape))
        values = np.empty(self.shape, self.dtype)
        for chunk in self.chunk_indices():
            values[self.region(chunk)] = self.read_chunk(root, path, chunk)
        return values

    @property
    def _is_bytes(self) -> bool:
        return self.dtype.kind not in "biuf"

    def key(self, chunk: tuple[int, ...]) -> str:
        return ".".join(map(str, ["c", *chunk, *[0] * self._is_bytes]))


def _checksum(content: HostArray) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(4, "little")
