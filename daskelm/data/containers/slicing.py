"""Read a run of rows from any array.

Plain local Zarr chunks are read here. zarr would copy them twice, in threads of its own, whose
freed memory the allocator does not lend to the threads that compute.
"""

from pathlib import Path
from typing import Any

import numpy as np

from daskelm.data.containers.recognition import Container, is_zarr
from daskelm.linalg.arrays import HostArray, spans

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_COMPRESSORS = ("zstd", "blosc", "gzip")  # whose streams say all that decoding needs


def read_rows(array: Container, rows: slice) -> Any:
    direct = _from_chunks(array, rows) if is_zarr(array) and _is_plain(array) else None
    return array[rows] if direct is None else direct


def _is_plain(array: Any) -> bool:
    """Whether each chunk is a local file of whole rows, as NumPy holds them or compressed."""
    from zarr.storage import LocalStore

    first, *others = [codec.to_dict() for codec in getattr(array.metadata, "codecs", ())] or [None]
    return (
        type(_unguarded(array.store)) is LocalStore
        and (first == _BYTES or (first == {"name": "bytes"} and array.dtype.itemsize == 1))
        and len(others) <= 1
        and all(codec and codec["name"] in _COMPRESSORS for codec in others)
        and array.dtype.kind in "iuf"
        and array.chunks[1:] == array.shape[1:]
    )


def _unguarded(store: Any) -> Any:
    from daskelm.data.containers.zarr_sources import GuardedStore

    return store._store if type(store) is GuardedStore else store


def _from_chunks(array: Any, rows: slice) -> HostArray | None:
    """None if a chunk is absent or odd, which leaves it to zarr."""
    height = array.chunks[0]
    if rows.start % height:
        return None
    values = np.empty((rows.stop - rows.start, *array.shape[1:]), array.dtype.newbyteorder("<"))
    compressor = array.compressors[0].to_dict()["name"] if array.compressors else None
    for index, run in enumerate(spans(len(values), height), rows.start // height):
        key = array.metadata.encode_chunk_key((index, *(0,) * (array.ndim - 1)))
        path = _unguarded(array.store).root / array.path / key
        target = values[run].reshape(-1).view(np.uint8)
        if not path.exists() or not _fill(target, path, height * values[0].nbytes, compressor):
            return None
    return values


def _fill(target: HostArray, path: Path, size: int, compressor: str | None) -> bool:
    """From the start of a chunk, if that has the `size` that it should."""
    if compressor is None:
        with path.open("rb") as file:
            return path.stat().st_size == size and file.readinto(target.data) == len(target)
    from numcodecs import get_codec

    content = np.frombuffer(get_codec({"id": compressor}).decode(path.read_bytes()), np.uint8)
    if len(content) == size:
        target[:] = content[: len(target)]
    return len(content) == size
