"""The arrays in an HDF5 file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dask.array as da
import h5py
import numpy as np
from dask.tokenize import tokenize

from daskelm.data.grids.decoding import FILLS, PACKING, RANGES
from daskelm.data.readers.files import File

_decoded = np.frompyfunc(bytes.decode, 1, 1)


def is_netcdf(file: File) -> bool:
    """NetCDF-4 is HDF5 whose arrays have named dimensions. Groups are left to be read by path."""
    with _opened(file) as opened:
        nodes = [*opened.values()]
        is_flat = all(isinstance(node, h5py.Dataset) for node in nodes)
        is_named = [
            n.is_scale or not n.shape or "DIMENSION_LIST" in n.attrs for n in nodes * is_flat
        ]
        return bool(is_named) and all(is_named)


def arrays_in(file: File) -> dict[str, Hdf5Array]:
    arrays = {}

    def note(name: str, node: Any) -> None:
        if not (isinstance(node, h5py.Dataset) and node.shape):
            return
        for field in node.dtype.names or [None]:  # a table of records gives an array for each
            stored = node.dtype[field] if field else node.dtype
            dtype = np.dtype(object) if h5py.check_string_dtype(stored) else stored.base
            attrs = {
                key: node.attrs[key] for key in (*FILLS, *PACKING, *RANGES) if key in node.attrs
            }
            shape = node.shape + stored.shape
            array = Hdf5Array(file, name, field, shape, dtype, node.chunks, attrs)
            if not dtype.names:
                arrays[f"{name}/{field}" if field else name] = array

    with _opened(file) as opened:
        opened.visititems(note)
    return arrays


def _opened(file: File) -> Any:
    return h5py.File(file.path if file.is_local else file.system.open(file.path), "r")


@dataclass(frozen=True)
class Hdf5Array:
    """Opens its file for each read, so that it can be sent to a worker."""

    file: File
    name: str
    field: str | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    attrs: Mapping[str, Any]  # those that say what its numbers mean

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        with _opened(self.file) as opened:
            array = opened[self.name]
            values = (array.fields(self.field) if self.field else array)[index[0]]
        values = values[:, *index[1:]]
        return _decoded(values) if self.dtype == object else values

    def lazy(self, rows: int) -> Any:
        unit = (self.chunks or (1,))[0]
        chunks = (max(1, rows // unit) * unit, *self.shape[1:])
        meta = np.empty((0,) * self.ndim, self.dtype)
        name = f"hdf5-{tokenize(self.file, self.name, self.field, rows)}"
        # A getter of our own keeps Dask from passing any other index than a chunk's.
        return da.from_array(self, chunks, name, getitem=Hdf5Array.__getitem__, meta=meta)
