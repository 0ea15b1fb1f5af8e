"""Zarr arrays as input.

Zarr reads an absent chunk as its fill value. That is right for a chunk that was never written, and
wrong when the whole source is out of reach, which the stores here tell apart.
"""

from copy import copy
from typing import Any

import zarr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, MemoryStore, StorePath, WrapperStore

from daskelm.errors import InputError

_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")


class GuardedStore(WrapperStore[Store]):
    """A chunk counts as unwritten only while the array or group at `node` is there."""

    def __init__(self, store: Store, node: str = "") -> None:
        if type(store) is LocalStore:  # a worker has another working directory
            store = LocalStore(store.root.absolute(), read_only=store.read_only)
        super().__init__(store)
        self._node = node

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            content = await self._store.get(key, prototype, byte_range)
        except FileNotFoundError:  # from a store that had not yet opened its folder
            content = None
        if content is not None or key.endswith(_METADATA):
            return content
        for name in _METADATA[:3]:
            if await self._store.exists(f"{self._node}/{name}".lstrip("/")):
                return None
        raise InputError(
            f"The Zarr source {StorePath(self._store, self._node)} cannot be reached. Check that "
            "it is still there, that it was opened by an absolute path, and that every worker "
            "can see it."
        )


class _StoreAtUrl(GuardedStore):
    """Pickled as its URL, which leaves fsspec's configuration and its secrets behind."""

    def __init__(self, url: str) -> None:
        super().__init__(FsspecStore.from_url(url, read_only=True))
        self._url = url

    def __reduce__(self) -> tuple[Any, ...]:
        return _StoreAtUrl, (self._url,)


def source_store(url: str) -> Store:
    """The store to read a group from."""
    protocol, is_url, path = url.partition("://")
    if is_url and protocol != "file":
        return _StoreAtUrl(url)
    return GuardedStore(LocalStore(path or url, read_only=True))


def guarded_array(array: Any) -> Any:
    if isinstance(array.store, GuardedStore | MemoryStore):
        return array
    place = StorePath(GuardedStore(array.store, array.path), array.path)
    return zarr.Array(zarr.AsyncArray(array.metadata, place))


def guarded_graph(array: Any) -> Any:
    """The same Dask array, reading through guards where `from_zarr` or xarray opened its input."""
    from dask.highlevelgraph import HighLevelGraph

    layers = {}
    for name, layer in array.dask.layers.items():
        source = layer.get(name) if name.startswith("original-") else None
        if (guard := _guarded_within(source)) is not source:
            layers[name] = {name: guard}
    if not layers:
        return array
    graph = HighLevelGraph({**array.dask.layers, **layers}, array.dask.dependencies)
    return type(array)(graph, array.name, array.chunks, meta=array._meta)


def _guarded_within(source: Any) -> Any:
    """xarray wraps a Zarr array in several lazy ones, each of which holds the next."""
    if isinstance(source, zarr.Array):
        return guarded_array(source)
    if type(source).__module__.startswith("xarray."):
        for attribute in "array", "_array":
            inner = getattr(source, attribute, None)
            if (guard := _guarded_within(inner)) is not inner:
                setattr(source := copy(source), attribute, guard)
    return source
