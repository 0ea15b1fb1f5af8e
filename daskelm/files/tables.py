"""What CSV and Parquet share: pieces of files as the partitions of a Dask DataFrame."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal, TypeAlias

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from daskelm.errors import InputError
from daskelm.files.base import Data, Options, Request

Wish: TypeAlias = Literal["number", "date", "category", "text"] | None  # None leaves it to the file
MAX_TABLE_COLUMNS = 20_000
_NULLABLE = {pa.bool_(): pd.BooleanDtype()}


@dataclass(frozen=True)
class Wanted:
    name: str
    wish: Wish


class TableData(Data):
    def __init__(self, names: list[str], options: Options) -> None:
        require_few_columns(len(names))
        self.names, self.options = names, options

    @abstractmethod
    def reader(self, wanted: Sequence[Wanted]) -> tuple[Callable[[Any], pa.Table], list[Any], Any]:
        """A function from a piece to those columns, the pieces, and the Arrow schema."""

    def select(self, request: Request) -> dict[str, Any]:
        expected, categorical = request.expected, self.resolved(self.options.categorical)
        labels = request.chosen(self.names)
        if expected and expected.names and request.features is None:
            labels = [*expected.names]
        if not labels:
            raise InputError("The data has no features beside the target.")
        kinds = expected.kinds if expected and len(expected.kinds or ()) == len(labels) else None
        wanted = [
            Wanted(name, kinds[place] if kinds else "category" if name in categorical else None)
            for place, name in enumerate(self.resolved(labels))
        ]
        roles = {"X": labels, **request.others}
        for role, names in request.others.items():
            as_text = role in request.text or {*names} & {*categorical}
            wanted += [Wanted(name, "text" if as_text else None) for name in names]
        read, pieces, schema = self.reader(wanted)
        stamp = sha256(repr([read, pieces, wanted, self.options]).encode()).hexdigest()
        convert = FileReader(read, tuple(wanted), self.options, stamp)
        meta = convert.frame(schema.empty_table())
        frame = dd.from_map(convert, pieces, meta=meta, label="read", enforce_metadata=False)
        selected, start = {}, 0
        for role, names in roles.items():
            keys = [*meta.columns[start : start + len(names)]]
            start += len(names)
            if len(names) == 1 and role not in ("X", "ids"):
                selected[role] = frame[keys[0]].rename(names[0])
            else:
                selected[role] = frame[keys].rename(columns=dict(zip(keys, names, strict=True)))
        return selected


@dataclass(frozen=True)
class FileReader:
    read: Callable[[Any], pa.Table]
    wanted: tuple[Wanted, ...]
    options: Options
    files_stamp: str  # changes with the files, and with how they are cut and read

    def __dask_tokenize__(self) -> str:
        return self.files_stamp

    def __call__(self, piece: Any) -> pd.DataFrame:
        return self.frame(self.read(piece))

    def frame(self, table: pa.Table) -> pd.DataFrame:
        """Columns are named by position, since one can be wanted in two roles."""
        keys = [f"c{place}" for place in range(len(self.wanted))]
        table = table.rename_columns(keys).replace_schema_metadata()
        frame = table.to_pandas(use_threads=False, date_as_object=False, types_mapper=_NULLABLE.get)
        marks = [*self.options.missing, *self.options.missing_numbers]
        for key, column in zip(keys, self.wanted, strict=True):
            if marks and column.wish != "text":
                frame[key] = frame[key].mask(frame[key].isin(marks))
            if column.wish == "category":
                frame[key] = frame[key].astype("category")
            elif column.wish == "text" and pa.types.is_integer(table[key].type):
                frame[key] = pd.arrays.ArrowExtensionArray(table[key])  # gaps would make floats
        return frame


def require_few_columns(count: int) -> None:
    if count > MAX_TABLE_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns, and the limit is {MAX_TABLE_COLUMNS:,}. Save it "
            "as one array in Zarr or HDF5, or as libsvm."
        )
