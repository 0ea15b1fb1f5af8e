"""Items: small Zarr groups that are written once, under a unique name, and checked when read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
import zarr
from zarr.abc.store import ByteRequest
from zarr.codecs import Crc32cCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, WrapperStore

from daskelm.errors import DamagedStoreError
from daskelm.numerics.arrays import HostArray


@dataclass(frozen=True)
class ArraySpec:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None = None  # one chunk by default


@dataclass(frozen=True)
class Item:
    root: Path
    path: str
    arrays: Mapping[str, tuple[str, tuple[int, ...]]]  # name: (dtype, shape)

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "arrays": dict(self.arrays)}

    @classmethod
    def from_json(cls, root: Path, record: Mapping[str, Any]) -> Self:
        arrays = {name: (dtype, tuple(shape)) for name, (dtype, shape) in record["arrays"].items()}
        return cls(root, record["path"], arrays)

    @property
    def nbytes(self) -> int:
        sizes = (np.dtype(dtype).itemsize * np.prod(shape) for dtype, shape in self.arrays.values())
        return int(sum(sizes))

    def read(self, name: str, selection: Any = ...) -> HostArray:
        dtype, shape = np.dtype(self.arrays[name][0]), self.arrays[name][1]
        with self._reporting_damage(name):
            array = self._open(name)
            if (array.dtype, array.shape) != _as_stored(dtype, shape):
                raise ValueError("its type or shape is not the one that was committed")
            values = np.asarray(array[selection])
        return values if values.dtype == dtype else values.view(dtype)[..., 0]

    def read_all(self) -> dict[str, HostArray]:
        return {name: self.read(name) for name in self.arrays}

    def fill(self, name: str, selection: Any, values: HostArray) -> None:
        """Write whole chunks of an item that is not yet committed."""
        self._open(name, writable=True)[selection] = values

    def sync(self) -> None:
        """Make the item survive a power cut."""
        for folder, _, files in os.walk(self.root / self.path, topdown=False):
            for entry in (*files, "."):
                fsync(Path(folder, entry))
        fsync((self.root / self.path).parent)

    def _open(self, name: str, *, writable: bool = False) -> Any:
        store = LocalStore(self.root / self.path / name, read_only=not writable)
        array = zarr.open_array(
            store if writable else _NoGaps(store), mode="r+" if writable else "r", zarr_format=3
        )
        return array.with_config(_CONFIG) if writable else array

    @contextmanager
    def _reporting_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, ValueError, KeyError, TypeError, ZeroDivisionError) as error:
            raise DamagedStoreError(
                f"{self.root / self.path / name} is missing or damaged ({error}). If the store "
                "has been updated since this model was loaded, load it again; otherwise restore "
                "it from a backup or fit again."
            ) from error


@dataclass(frozen=True)
class Writer:
    """Makes the items of one commit. Any number of tasks can share it."""

    root: Path
    generation: int
    attempt: str  # tells this writer's items from those of a rival for the same generation

    @property
    def prefix(self) -> str:
        return f"{self.generation:06d}-{self.attempt}"

    def write(
        self,
        kind: str,
        arrays: Mapping[str, tuple[tuple[str, ...], HostArray]],
        tile: int | None = None,
    ) -> Item:
        """Store arrays, given as (dimensions, values), in chunks of at most `tile` a side."""
        specs = {
            name: ArraySpec(dims, v.shape, v.dtype, None if tile is None else (tile,) * v.ndim)
            for name, (dims, v) in arrays.items()
        }
        item, created = self._create(kind, specs)
        for name, (_, values) in arrays.items():
            if values.dtype.kind not in "biuf":
                values = np.ascontiguousarray(values)[..., None].view(np.uint8)
            created[name][...] = values
        item.sync()
        return item

    def create(self, kind: str, specs: Mapping[str, ArraySpec]) -> Item:
        """An empty item, for the caller to `fill` and then `sync`."""
        return self._create(kind, specs)[0]

    def _create(self, kind: str, specs: Mapping[str, ArraySpec]) -> tuple[Item, dict[str, Any]]:
        path = f"{kind}/{self.prefix}{uuid4().hex[:12]}"
        group = zarr.create_group(LocalStore(self.root / path), zarr_format=3)
        created = {}
        for name, spec in specs.items():
            dtype, shape = _as_stored(spec.dtype, spec.shape)
            limits = (*(spec.chunks or spec.shape), *shape[len(spec.shape) :])
            created[name] = group.create_array(
                name,
                shape=shape,
                dtype=dtype,
                chunks=tuple(max(1, min(pair)) for pair in zip(shape, limits, strict=True)),
                dimension_names=(*spec.dims, f"{name}_byte")[: len(shape)],
                chunk_key_encoding={"name": "default", "separator": "."},
                compressors=Crc32cCodec(),
                config=_CONFIG,
            )
        arrays = {name: (spec.dtype.str, spec.shape) for name, spec in specs.items()}
        return Item(self.root, path, arrays), created


def fsync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


# Zarr would skip chunks of zeros, which could then not be told from lost ones.
_CONFIG: Any = {"write_empty_chunks": True}


class _NoGaps(WrapperStore[LocalStore]):
    """Zarr reads a missing chunk as zeros, and before 3.2 cannot be told not to."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await self._store.get(key, prototype, byte_range)
        if content is None:
            raise FileNotFoundError(f"no file {key}")
        return content


def _as_stored(
    dtype: np.dtype[Any], shape: tuple[int, ...]
) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Text and dates go in as their bytes, since Zarr 3's core types are all numbers."""
    return (dtype, shape) if dtype.kind in "biuf" else (np.dtype("u1"), (*shape, dtype.itemsize))
