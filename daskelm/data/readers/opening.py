"""Find the files behind a path, and open them with the reader for their format."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import PurePosixPath
from typing import Any

from fsspec.core import url_to_fs
from fsspec.utils import compressions

from daskelm.data.containers.recognition import is_xarray
from daskelm.data.readers.pieces import File
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError, require_extra, require_no_secret

FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv", ".tsv", ".tab"),
    "netcdf": (".nc", ".nc4", ".cdf", ".netcdf"),
    "zarr": (".zarr",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}
_TEXT_SUFFIXES = ("", ".txt", ".data", ".dat", ".t", ".train", ".test", ".scale")
_LIBSVM_LINE = re.compile(rb"^[-+\d.eE]+\s+(qid|\d+):\S", re.MULTILINE)


def read(
    source: Any,
    target: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """Open a file, a folder, a glob or an `xarray.Dataset` as lazy X and y.

    Tables give Dask DataFrames; NetCDF, Zarr and HDF5, xarray objects; and libsvm, Dask arrays.
    The features are all but the target, unless `features` or `drop` says otherwise. `features` may
    name coordinates. Without a target, y is None. The options are `format`, `missing`,
    `categorical`, `separator`, `decimal`, `skip_rows`, `header`, `date_format` and `encoding`.
    """
    if strays := {*options} - {*(known := [field.name for field in fields(Options)])}:
        raise InputError(f"read has no option {strays.pop()!r}. It has: {', '.join(known)}.")
    for name in {"missing", "categorical"} & {*options}:
        values = options[name]
        options[name] = tuple(map(str, values if isinstance(values, list | tuple) else [values]))
    data = open_data(source, Options(**options))
    targets = data.resolved(target or data.default_target)
    chosen = None if features is None else data.resolved(features)
    found = data.select(Request(chosen, data.resolved(drop), {"y": targets} if targets else {}))
    return found["X"], found.get("y")


def open_data(source: Any, options: Options) -> Data:
    # Each reader is imported only when it is needed, since together they take seconds.
    if is_xarray(source):
        from daskelm.data.readers.gridded import GridData

        return GridData(source, options)
    files = find_files(source)
    formats = {options.format or _format_of(file) for file in files}
    if len(formats) > 1:
        raise InputError(
            f"{source} holds files of several formats ({', '.join(sorted(formats))}). Choose some "
            "with a pattern, such as 'folder/*.parquet'."
        )
    match formats.pop():
        case "csv":
            from daskelm.data.readers.delimited import DelimitedData

            return DelimitedData(files, options)
        case "parquet":
            from daskelm.data.readers.parquet import ParquetData

            return ParquetData(files, options)
        case "libsvm":
            from daskelm.data.readers.libsvm import LibsvmData

            return LibsvmData(files, options)
        case "netcdf" | "zarr" | "hdf5" as kind:
            from daskelm.data.readers.gridded import open_groups

            return open_groups(files, kind, options)
        case other:
            raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {other!r}.")


def find_files(source: Any) -> list[File]:
    """In order of name, with numbers by their value. A Zarr group counts as one file."""
    if isinstance(source, list | tuple):
        return [file for item in source for file in find_files(item)]
    require_no_secret(url := os.fspath(source))
    on_s3 = url.startswith(("s3://", "s3a://")) and require_extra("s3fs", "s3")
    system, path = url_to_fs(url, **{"use_listings_cache": False} if on_s3 else {})
    matches = {path: system.info(path)} if system.exists(path) else system.glob(path, detail=True)
    found = {}
    for name, info in matches.items():
        if info["type"] != "directory" or _is_zarr(system, name):
            found[name] = info
            continue
        found |= _data_within(system, name)
    if not found:
        raise InputError(f"There is no data at {path}. Check the path.")
    return [File.of(system, name, found[name]) for name in sorted(found, key=_natural_order)]


def _data_within(system: Any, folder: str) -> dict[str, Any]:
    """A .txt file counts only where there is no other data, since it may be a README."""
    visible = {
        path: info
        for path, info in system.find(folder, detail=True).items()
        if not any(part[0] in "._" for part in PurePosixPath(path).relative_to(folder).parts)
    }
    data = {p: info for p, info in visible.items() if _suffix(p) in sum(FORMATS.values(), ())}
    return data or {p: info for p, info in visible.items() if _suffix(p) in _TEXT_SUFFIXES[1:]}


def _natural_order(name: str) -> list[Any]:
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", name)]


def _is_zarr(system: Any, folder: str) -> bool:
    return any(system.exists(f"{folder}/{mark}") for mark in ("zarr.json", ".zgroup", ".zarray"))


def _suffix(path: str) -> str:
    name = PurePosixPath(path.lower())
    return PurePosixPath(name.stem).suffix if name.suffix[1:] in compressions else name.suffix


def _format_of(file: File) -> str:
    suffix = ".zarr" if file.is_folder else _suffix(file.path)
    for name, suffixes in FORMATS.items():
        if suffix in suffixes:
            return name
    if suffix not in _TEXT_SUFFIXES:
        raise InputError(
            f"{file.name} is not in a format that daskelm knows. Save it as CSV or Parquet, or "
            f"name its format with --format: {', '.join(FORMATS)}."
        )
    return "libsvm" if _LIBSVM_LINE.search(file.head(4096)) else "csv"
