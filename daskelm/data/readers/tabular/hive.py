"""Hive partitions: columns whose values are in the names of folders, such as year=2024."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from daskelm.data.readers.files import File

_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # the second is DuckDB's
_TYPES = [  # a number with a leading zero is a code, and stays text
    (r"0|-?[1-9]\d*", pa.int64()),
    (r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", pa.float64()),
    (r"(?i)true|false", pa.bool_()),
    (r"\d{4}-\d\d-\d\d([ T][\d:.]+)?", pa.timestamp("us")),
    (r"\d{4}-\d\d-\d\d[ T].*", pa.timestamp("us", "UTC")),
]


def partition_keys(files: Sequence[File]) -> dict[str, Any]:
    """For each key, an Arrow array of its text in each file."""
    by_file = [_keys(file) for file in files]
    names = dict.fromkeys(name for keys in by_file for name in keys)
    return {name: pa.array([keys.get(name) for keys in by_file], pa.string()) for name in names}


def keys_named_by_the_user(files: Sequence[File]) -> set[str]:
    """Those that the path itself holds at one value, as `sales/year=2024` does."""
    roots = {frozenset(_parsed(file.root.split("/")).items()) for file in files}
    return {name for name, _ in frozenset.intersection(*roots)}


def typed(texts: Any) -> Any:
    """The values as the first type that all of them fit."""
    distinct = texts.drop_null().unique().to_pylist()
    for pattern, kind in _TYPES:
        if all(re.fullmatch(pattern, text) for text in distinct):
            with suppress(pa.ArrowInvalid):  # such as a thirteenth month
                return texts.cast(kind)
            break
    return texts


def _keys(file: File) -> dict[str, str | None]:
    folders = file.path.split("/")[:-1]
    depth = len(file.root.split("/"))
    above = [*takewhile(lambda name: "=" in name, reversed(folders[:depth]))][::-1]
    return _parsed([*above, *folders[depth:], *(file.member or "").split("/")[:-1]])


def _parsed(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): None if text in _NO_VALUE else unquote(text) for key, text in pairs}
