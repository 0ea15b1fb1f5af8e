"""Items: small Zarr groups that are written once, under a unique name, and checked when read."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from uuid import uuid4

from daskelm.errors import DamagedStoreError, StaleModelError
from daskelm.features.storable import Arrays
from daskelm.linalg.arrays import HostArray
from daskelm.store import documents
from daskelm.store.chunks import ArraySpec
from daskelm.store.folders import Folder
from daskelm.store.generations import is_superseded


@dataclass(frozen=True)
class Item:
    root: Folder
    path: str
    arrays: Mapping[str, ArraySpec]

    def to_json(self) -> dict[str, Any]:
        return self._record

    @cached_property
    def _record(self) -> dict[str, Any]:
        """Every commit names every item, and most items outlive many commits."""
        return {"path": self.path, "arrays": {k: spec.to_json() for k, spec in self.arrays.items()}}

    @classmethod
    def from_json(cls, root: Folder, record: Mapping[str, Any]) -> Self:
        arrays = {name: ArraySpec.from_json(spec) for name, spec in record["arrays"].items()}
        return cls(root, record["path"], arrays)

    @property
    def nbytes(self) -> int:
        return sum(spec.nbytes for spec in self.arrays.values())

    def read(self, name: str, chunk: tuple[int, ...] | None = None) -> HostArray:
        """A whole array, or one chunk of it."""
        spec, place = self.arrays[name], (self.root, f"{self.path}/{name}")
        with self._naming_damage(name):
            return spec.read(*place) if chunk is None else spec.read_chunk(*place, chunk)

    def verify(self) -> None:
        """Check every chunk, and the descriptions that other Zarr readers go by."""
        for name, spec in self.arrays.items():
            for chunk in spec.chunk_indices():
                self.read(name, chunk)
        for key, expected in self._descriptions().items():
            with self._naming_damage(key):
                if json.loads(self.root.read(f"{self.path}/{key}").tobytes()) != json.loads(
                    expected
                ):
                    raise ValueError(f"{key} has changed")

    def read_all(self) -> dict[str, HostArray]:
        return {name: self.read(name) for name in self.arrays}

    def fill(self, name: str, chunk: tuple[int, ...], values: HostArray) -> None:
        """Write one chunk of an item that is not yet committed."""
        self.arrays[name].write_chunk(self.root, f"{self.path}/{name}", chunk, values)

    def finish(self) -> None:
        """Describe the arrays to other Zarr readers, and make the item survive a power cut."""
        descriptions = self._descriptions()
        for key, content in descriptions.items():
            self.root.write(f"{self.path}/{key}", content)
        # Flushing after all the writes lets the file system's journal take them in one go.
        chunks = (f"{n}/{s.key(c)}" for n, s in self.arrays.items() for c in s.chunk_indices())
        for key in (*chunks, *descriptions, *self.arrays, ".", ".."):
            self.root.sync(f"{self.path}/{key}")

    def _descriptions(self) -> dict[str, bytes]:
        arrays = {
            f"{n}/zarr.json": json.dumps(s.metadata(n)).encode() for n, s in self.arrays.items()
        }
        return arrays | {"zarr.json": documents.group({})}

    @contextmanager
    def _naming_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and is_superseded(self.root, self.path):
                raise StaleModelError(
                    f"{self.root} has been updated since this model was loaded, and no longer "
                    f"holds the {self.path.partition('/')[0]} that it needs. Load it again."
                ) from None
            raise DamagedStoreError(
                f"{self.root}/{self.path}/{name} is missing or damaged ({error}). Restore the "
                "store from a backup, or fit again."
            ) from error


@dataclass(frozen=True)
class Writer:
    """Makes the items of one commit. Any number of tasks can share it."""

    root: Folder
    generation: int
    attempt: str  # tells this writer's items from those of a rival for the same generation

    @property
    def prefix(self) -> str:
        return f"{self.generation:06d}-{self.attempt}"

    def write(self, kind: str, arrays: Arrays, tile: int | None = None) -> Item:
        """Store arrays, cutting those of three dimensions into chunks of at most `tile` a side."""
        specs = {
            name: ArraySpec.of(dims, v.shape, v.dtype, [tile if v.ndim > 2 else None] * v.ndim)
            for name, (dims, v) in arrays.items()
        }
        item = self.create(kind, specs)
        for name, (_, values) in arrays.items():
            for chunk in specs[name].chunk_indices():
                item.fill(name, chunk, values[specs[name].region(chunk)])
        item.finish()
        return item

    def adopt(self, item: Item) -> Item:
        """The item itself if it is in this store, and else a copy here, which is not checked."""
        if item.root == self.root:
            return item
        copy = self.create(item.path.partition("/")[0], item.arrays)
        for name, spec in item.arrays.items():
            for chunk in spec.chunk_indices():
                key = f"{name}/{spec.key(chunk)}"
                with item._naming_damage(name):
                    self.root.copy_from(item.root, f"{item.path}/{key}", f"{copy.path}/{key}")
        copy.finish()
        return copy

    def create(self, kind: str, specs: Mapping[str, ArraySpec]) -> Item:
        """An empty item, for the caller to `fill` and then `finish`."""
        return Item(self.root, f"{kind}/{self.prefix}{uuid4().hex[:12]}", specs)
