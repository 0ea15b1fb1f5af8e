"""A Zarr group as features and a target."""

import os
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import dask.array as da
import xarray as xr
import zarr

from daskelm.errors import InputError
from daskelm.inputs.chunking import as_dask, most_rows, row_bytes

_ENCODING_ATTRIBUTES = {"scale_factor", "add_offset", "missing_value", "_FillValue"}


class ZarrData:
    """The arrays of a group, each with rows along its first axis."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise InputError(f"There is no data at {self.path}. Check the path.")
        try:
            group = zarr.open_group(self.path, mode="r")
        except (ValueError, NotADirectoryError):
            raise InputError(
                f"{self.path} is not a Zarr group. Data must be a group of arrays, "
                "one of which is the target."
            ) from None
        self.arrays = dict(sorted((name, a) for name, a in group.arrays() if a.ndim))

    def target(self, name: str) -> xr.DataArray:
        array = self._lazy(name, self._rows_per_chunk(self._beside(name)))
        return xr.DataArray(
            array, dims=("row", "target", *range(array.ndim))[: array.ndim], name=name
        )

    def features(
        self, names: Sequence[str] | None, target: str | None, drop: Sequence[str] = ()
    ) -> xr.DataArray:
        """The named arrays side by side, or else all that lie along the target's rows."""
        names = [name for name in names or self._beside(target) if name not in drop]
        if not names:
            raise InputError(f"{self.path} holds no features beside the target. {self._listing()}")
        if target in names:
            raise InputError(f"The target {target!r} cannot also be a feature.")
        rows = self._rows_per_chunk(names)
        blocks, columns = [], []
        for name in names:
            array = self._lazy(name, rows)
            if array.dtype.kind not in "biuf" or len(array) != self._array(names[0]).shape[0]:
                raise InputError(
                    f"{name!r} is not an array of numbers along the same rows as the others. "
                    "Name the features to use (--features)."
                )
            width = prod(array.shape[1:])
            blocks.append(array.reshape(len(array), width))
            columns += [name] if array.ndim == 1 else [f"{name}[{i}]" for i in range(width)]
        matrix = as_dask(da.concatenate(blocks, axis=1), rows)
        return xr.DataArray(matrix, dims=("row", "feature"), coords={"feature": columns})

    def arrays_behind(self, columns: Sequence[str]) -> list[str]:
        """The arrays from which `features` makes these columns."""
        names = (
            name if name in self.arrays else name.rpartition("[")[0] or name for name in columns
        )
        return list(dict.fromkeys(names))

    def _beside(self, target: str | None) -> list[str]:
        others = {
            name: array
            for name, array in self.arrays.items()
            if name != target and _dimensions(array) != (name,)  # a coordinate, not a feature
        }
        if target not in self.arrays:
            return list(others)
        like = self.arrays[target]
        return [name for name, array in others.items() if _share_rows(array, like)]

    def _array(self, name: str) -> Any:
        if name not in self.arrays:
            raise InputError(f"{self.path} has no array {name!r}. {self._listing()}")
        return self.arrays[name]

    def _lazy(self, name: str, rows: int) -> Any:
        array = self._array(name)
        if _dimensions(array) and _ENCODING_ATTRIBUTES & set(array.attrs):
            decoded = xr.open_zarr(self.path, consolidated=False, decode_times=False)[name].data
            return decoded if isinstance(decoded, da.Array) else as_dask(decoded, rows)
        return as_dask(array, rows)

    def _rows_per_chunk(self, names: Sequence[str]) -> int:
        return most_rows(max(1, sum(row_bytes(self._array(name)) for name in names)))

    def _listing(self) -> str:
        return f"Its arrays are: {', '.join(self.arrays) or 'none'}."


def read(
    path: str | os.PathLike[str], target: str, features: Sequence[str] | None = None
) -> tuple[xr.DataArray, xr.DataArray]:
    """Open a Zarr group as lazy X and y.

    `target` names an array. The features are the arrays named in `features`, or else all others
    along the same rows, in order of name; axes after the first are flattened.
    """
    data = ZarrData(path)
    y = data.target(target)
    return data.features(features, target), y


def _dimensions(array: Any) -> tuple[str, ...]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names or ())


def _share_rows(array: Any, other: Any) -> bool:
    if _dimensions(array) and _dimensions(other):
        return _dimensions(array)[0] == _dimensions(other)[0]
    return bool(array.shape[0] == other.shape[0])
