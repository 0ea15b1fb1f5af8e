"""Find the data files behind a path, a folder or a glob."""

import os
import posixpath
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from glob import has_magic
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

from daskelm.data.filesystems import file_system
from daskelm.data.readers.files import File
from daskelm.data.readers.formats import FORMATS, SUFFIXES, VAGUE_SUFFIXES, folder_format, format_of
from daskelm.errors import InputError

# What Spark, Hadoop, macOS, editors and downloads leave beside data. `_day=1` is a partition.
_HIDDEN = re.compile(
    r"\..*|_[^=]*|~\$.*|.*(~|_\$folder\$|\._COPYING_|\.(crc|tmp|temp|part|partial|inprogress))"
)
_NOTES = re.compile(r"(readme|licen[cs]e|copying|notice|manifest)(\..*)?", re.IGNORECASE)
_TABLE_LOGS = {"_delta_log": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def find_files(source: Any) -> list[File]:
    """In order of name, with numbers by their value. A Zarr group or Delta table is one file."""
    if isinstance(source, list | tuple):
        return [file for item in source for file in find_files(item)]
    system, path = file_system(url := os.fspath(source))
    if system.exists(path):
        root, matches = path, {path: system.info(path)}
    else:
        parts = path.split("/")
        root = "/".join(takewhile(lambda part: not has_magic(part), parts))
        matches = system.glob(path, detail=True)
        matches = {n: info for n, info in matches.items() if not _is_hidden(n, root, parts)}
    found: dict[str, File] = {}
    for name, info in matches.items():
        match = File.of(url, name, info, root=root)
        is_one = not match.is_folder or folder_format(match)
        found |= {file.path: file for file in ([match] if is_one else _data_within(match))}
    if not found:
        raise InputError(f"There is no data at {path}. Check the path.")
    if path not in found:
        _require_no_table_log(system, found.values())
    return [file for name in sorted(found, key=_natural_order) for file in _members(found[name])]


def _is_hidden(path: str, root: str, pattern: Iterable[str] = ()) -> bool:
    """Below the root, and unless a part of the pattern asks for such names, as `_old*` does."""
    asked = [part for part in pattern if _HIDDEN.fullmatch(part)]
    return any(
        _HIDDEN.fullmatch(name) and not any(fnmatchcase(name, part) for part in asked)
        for name in path.removeprefix(root).split("/")
    )


def _data_within(folder: File) -> list[File]:
    listing = folder.system.find(folder.path, detail=True)
    marks = FORMATS["zarr"].marks
    nodes = {posixpath.dirname(path) for path in listing if posixpath.basename(path) in marks}
    entries: dict[str, Any] = {}
    for path, info in listing.items():
        groups = [node for node in map(str, PurePosixPath(path).parents) if node in nodes]
        entries |= {groups[-1]: {"type": "directory", "size": 0}} if groups else {path: info}
    return _data_among(
        File.of(folder.location, path, info, root=folder.root)
        for path, info in entries.items()
        if not _is_hidden(path, folder.path)
    )


def _data_among(files: Iterable[File]) -> list[File]:
    """Text of no clear suffix counts only where there is no other data, since it may be a note."""
    clear: list[File] = []
    vague: list[File] = []
    for file in files:
        if file.is_folder or file.suffix in SUFFIXES:
            clear.append(file)
        elif file.suffix in ("", *VAGUE_SUFFIXES) and not _NOTES.fullmatch(file.name):
            (clear if not file.suffix and format_of(file) == "parquet" else vague).append(file)
    return clear or vague


def _members(file: File) -> list[File]:
    """A ZIP archive is read as a folder is."""
    if file.is_folder or not file.path.lower().endswith(".zip"):
        return [file]
    with (
        file.explaining(),
        file.system.open(file.path) as stream,
        zipfile.ZipFile(stream) as zipped,
    ):
        n_entries = len(zipped.infolist())
        names = [entry.filename for entry in zipped.infolist() if not entry.is_dir()]
    if n_entries == 1 and file.suffix:  # such as sales.csv.zip, whatever its member is called
        return [file]
    members = [replace(file, member=name) for name in sorted(names, key=_natural_order)]
    if len(members) > 1:
        members = _data_among(each for each in members if not _is_hidden(str(each.member), ""))
    if not members:
        raise InputError(f"{file.name} holds no data in a format that daskelm knows.")
    return members


def _require_no_table_log(system: Any, files: Iterable[File]) -> None:
    """Such a table's folder also holds the rows that were deleted or replaced."""
    parquet = (file for file in files if file.suffix in FORMATS["parquet"].suffixes)
    folders = {parent for file in parquet for parent in PurePosixPath(file.path).parents}
    for folder in sorted(folders):
        if "=" in folder.name or not folder.name:
            continue
        for pattern, kind in _TABLE_LOGS.items():
            log, is_found = str(folder / pattern.partition("/")[0]), False
            with suppress(PermissionError):  # a user may be let into part of a bucket only
                is_found = system.exists(log) and (
                    "/" not in pattern or system.glob(str(folder / pattern))
                )
            if is_found:
                remedy = "Give that folder itself." if kind == "Delta" else "Export it to Parquet."
                raise InputError(
                    f"{folder} is a table of {kind}, whose files include rows that are no longer "
                    f"in it. {remedy}"
                )


def _natural_order(name: str) -> list[Any]:
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", name)]
