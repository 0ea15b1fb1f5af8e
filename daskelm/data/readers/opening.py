"""Find the files behind a path, and open them with the reader for their format."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import PurePosixPath
from typing import Any

from daskelm.data.containers.recognition import is_xarray
from daskelm.data.filesystems import file_system
from daskelm.data.readers.files import File
from daskelm.data.readers.formats import FORMATS, SUFFIXES, VAGUE_SUFFIXES, format_of
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError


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
    if is_xarray(source):
        from daskelm.data.readers.gridded import GridData

        return GridData(source, options)
    files = find_files(source)
    formats = {options.format or format_of(file) for file in files}
    if len(formats) > 1:
        raise InputError(
            f"{source} holds files of several formats ({', '.join(sorted(formats))}). Choose some "
            "with a pattern, such as 'folder/*.parquet'."
        )
    if (name := formats.pop()) not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {name!r}.")
    return FORMATS[name].load()(files, replace(options, format=name))


def find_files(source: Any) -> list[File]:
    """In order of name, with numbers by their value. A Zarr group counts as one file."""
    if isinstance(source, list | tuple):
        return [file for item in source for file in find_files(item)]
    system, path = file_system(url := os.fspath(source))
    matches = {path: system.info(path)} if system.exists(path) else system.glob(path, detail=True)
    found: dict[str, File] = {}
    for name, info in matches.items():
        is_one = info["type"] != "directory" or _is_zarr(system, name)
        found |= {name: File.of(url, name, info)} if is_one else _data_within(url, name)
    if not found:
        raise InputError(f"There is no data at {path}. Check the path.")
    return [found[name] for name in sorted(found, key=_natural_order)]


def _data_within(url: str, folder: str) -> dict[str, File]:
    """A .txt file counts only where there is no other data, since it may be a README."""
    visible = {
        path: File.of(url, path, info)
        for path, info in file_system(url)[0].find(folder, detail=True).items()
        if not any(part[0] in "._" for part in PurePosixPath(path).relative_to(folder).parts)
    }
    data = {path: file for path, file in visible.items() if file.suffix in SUFFIXES}
    return data or {path: file for path, file in visible.items() if file.suffix in VAGUE_SUFFIXES}


def _natural_order(name: str) -> list[Any]:
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", name)]


def _is_zarr(system: Any, folder: str) -> bool:
    return any(system.exists(f"{folder}/{mark}") for mark in ("zarr.json", ".zgroup", ".zarray"))
