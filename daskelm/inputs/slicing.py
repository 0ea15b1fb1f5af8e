"""Read a run of rows from any array."""

from typing import Any

import numpy as np

from daskelm.inputs.containers import Container, is_zarr
from daskelm.numerics.arrays import HostArray, spans


def read_rows(array: Container, rows: slice) -> Any:
    direct = _from_raw_chunks(array, rows) if is_zarr(array) and _is_raw(array) else None
    return array[rows] if direct is None else direct


def _is_raw(array: Any) -> bool:
    """Whether each chunk is a local file that holds whole rows, just as NumPy would."""
    from zarr.storage import LocalStore

    codecs = [codec.to_dict() for codec in getattr(array.metadata, "codecs", ())]
    return (
        type(array.store) is LocalStore
        and codecs == [{"name": "bytes", "configuration": {"endian": "little"}}]
        and array.dtype.kind in "iuf"
        and array.chunks[1:] == array.shape[1:]
    )


def _from_raw_chunks(array: Any, rows: slice) -> HostArray | None:
    """zarr would copy the rows twice, in its one I/O thread. Odd chunks are left to it."""
    height = array.chunks[0]
    if rows.start % height:
        return None
    values = np.empty((rows.stop - rows.start, *array.shape[1:]), array.dtype.newbyteorder("<"))
    for index, run in enumerate(spans(len(values), height), rows.start // height):
        key = array.metadata.encode_chunk_key((index, *(0,) * (array.ndim - 1)))
        path = array.store.root / array.path / key
        if not path.exists() or path.stat().st_size != height * values[0].nbytes:
            return None
        with path.open("rb") as file:
            file.readinto(values[run].reshape(-1).view(np.uint8))
    return values
