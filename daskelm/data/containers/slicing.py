"""Read a run of rows from any array.

Uncompressed local Zarr chunks are read straight into their array here, where zarr would copy them
twice. `python -m benchmarks.readers chunks` measures the gain; compressed chunks showed none.
"""

from pathlib import Path
from typing import Any

import numpy as np

from daskelm.data.containers.recognition import Container, is_zarr
from daskelm.linalg.arrays import HostArray, spans

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def read_rows(array: Container, rows: slice) -> Any:
    folder = _folder_of_plain_chunks(array) if is_zarr(array) else None
    direct = _from_chunks(array, folder, rows) if folder else None
    return array[rows] if direct is None else direct


def _folder_of_plain_chunks(array: Any) -> Path | None:
    """If each chunk is a local file of whole rows, as NumPy holds them."""
    from zarr.storage import LocalStore

    from daskelm.data.containers.zarr_sources import GuardedStore

    store: Any = array.store._store if type(array.store) is GuardedStore else array.store
    codecs = [codec.to_dict() for codec in getattr(array.metadata, "codecs", ())]
    is_plain = (
        type(store) is LocalStore
        and (codecs == [_BYTES] or (codecs == [{"name": "bytes"}] and array.dtype.itemsize == 1))
        and array.dtype.kind in "iuf"
        and array.chunks[1:] == array.shape[1:]
    )
    return Path(store.root, array.path) if is_plain else None


def _from_chunks(array: Any, folder: Path, rows: slice) -> HostArray | None:
    """None if a chunk is absent or odd, which leaves it to zarr."""
    height = array.chunks[0]
    if rows.start % height:
        return None
    values = np.empty((rows.stop - rows.start, *array.shape[1:]), array.dtype.newbyteorder("<"))
    for index, run in enumerate(spans(len(values), height), rows.start // height):
        path = folder / array.metadata.encode_chunk_key((index, *(0,) * (array.ndim - 1)))
        if not path.exists() or path.stat().st_size != height * values[0].nbytes:
            return None
        with path.open("rb") as file:
            if file.readinto(values[run].reshape(-1).view(np.uint8).data) != values[run].nbytes:
                return None
    return values
