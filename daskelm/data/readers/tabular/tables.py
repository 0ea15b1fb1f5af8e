"""What CSV and Parquet share: pieces of files as the partitions of a Dask DataFrame."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from daskelm.data.cells.codes import spelling
from daskelm.data.long_integers import are_long
from daskelm.data.readers.files import File
from daskelm.data.readers.request import Data, Options, Request
from daskelm.data.readers.tabular import hive
from daskelm.errors import InputError

# None leaves it to the file. A label is text that may look like a number; an id stays as written.
type ReadAs = Literal["number", "date", "category", "label", "id"] | None
MAX_TABLE_COLUMNS = 20_000
_NULLABLE = {pa.bool_(): pd.BooleanDtype()}


@dataclass(frozen=True)
class Wanted:
    name: str
    read_as: ReadAs
    classes: tuple[str, ...] = ()  # the labels that a model knows


@dataclass(frozen=True)
class Plan:
    read: Callable[[Any], pa.Table]  # from a piece to the wanted columns
    pieces: Sequence[Sequence[Any]]  # of each file
    schema: Any


class TableData(Data):
    """`keys` has the partition columns, each with a value for each file; by default, Hive's."""

    def __init__(
        self,
        files: list[File],
        names: list[str],
        options: Options,
        keys: Mapping[str, Any] | None = None,
    ) -> None:
        require_few_columns(len(names))
        self.files, self.options, self.keys_are_text = files, options, keys is None
        keys = hive.partition_keys(files) if keys is None else keys
        stored = {name.casefold() for name in names}
        self.keys = {name: keys[name] for name in keys if name.casefold() not in stored}
        self.names = [*names, *self.keys]
        # These are features only when asked for.
        self.optional_names = hive.keys_named_by_the_user(files) & {*self.keys}

    @abstractmethod
    def plan(self, wanted: Sequence[Wanted], request: Request) -> Plan:
        """How to read columns that the files hold."""

    def select(self, request: Request) -> dict[str, Any]:
        expected, categorical = request.expected, self.resolved(self.options.categorical)
        labels = request.chosen([name for name in self.names if name not in self.optional_names])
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
            classes = request.classes if role == "y" else ()
            read_as: ReadAs = "label" if classes or {*names} & {*categorical} else None
            wanted += [Wanted(name, "id" if role == "ids" else read_as, classes) for name in names]
        read, pieces, schema = self._with_keys(wanted, request)
        stamp = sha256(repr([read, pieces, wanted, self.options]).encode()).hexdigest()
        convert = FileReader(read, tuple(wanted), self.options, stamp, _Versions(self.files))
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

    def _with_keys(self, wanted: Sequence[Wanted], request: Request) -> tuple[Any, list[Any], Any]:
        """A function from a piece to all the columns, the pieces, and the Arrow schema."""
        keys = {p: self._key(column) for p, column in enumerate(wanted) if column.name in self.keys}
        stored = [column for column in wanted if column.name not in self.keys]
        plan = self.plan(stored or [Wanted(self.names[0], "id")], request)  # which counts the rows
        pieces = [
            (piece, {place: values[index].as_py() for place, values in keys.items()})
            for index, of_file in enumerate(plan.pieces)
            for piece in of_file
        ]
        fields = [*plan.schema][: len(stored)]
        for place, values in keys.items():
            fields.insert(place, pa.field(wanted[place].name, values.type))
        return _WithKeys(plan.read, pa.schema(fields)), pieces, pa.schema(fields)

    def _key(self, column: Wanted) -> Any:
        stays = not self.keys_are_text or column.read_as in ("category", "label", "id")
        return self.keys[column.name] if stays else hive.typed(self.keys[column.name])


@dataclass(frozen=True)
class _WithKeys:
    read: Callable[[Any], pa.Table]
    schema: Any

    def __call__(self, job: tuple[Any, Mapping[int, Any]]) -> pa.Table:
        piece, keys = job
        table = self.read(piece)
        stored = iter(table.columns)
        columns = [
            pa.repeat(pa.scalar(keys[place], field.type), len(table))
            if place in keys
            else next(stored)
            for place, field in enumerate(self.schema)
        ]
        return pa.table(columns, names=self.schema.names)


@dataclass(frozen=True)
class _Versions:
    files: Sequence[File] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Versions, ()  # or each task would carry the list of all files


@dataclass(frozen=True)
class FileReader:
    read: Callable[[Any], pa.Table]
    wanted: tuple[Wanted, ...]
    options: Options
    token: str  # changes with the listing of the files, and with how they are cut and read
    versions: _Versions

    def fingerprint(self) -> str | None:
        """Text that changes whenever the rows do, if the file system can vouch for that."""
        versions = [file.version() for file in self.versions.files]
        is_known = versions and all(versions)
        return sha256(f"{self.token}{versions}".encode()).hexdigest() if is_known else None

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, piece: Any) -> pd.DataFrame:
        return self.frame(self.read(piece))

    def frame(self, table: pa.Table) -> pd.DataFrame:
        """Columns are named by position, since one can be wanted in two roles."""
        keys = [f"c{place}" for place in range(len(self.wanted))]
        table = table.rename_columns(keys).replace_schema_metadata()
        frame = table.to_pandas(use_threads=False, date_as_object=False, types_mapper=_NULLABLE.get)
        marks = [*self.options.missing, *self.options.missing_numbers]
        for key, column in zip(keys, self.wanted, strict=True):
            is_marked = frame[key].isin(marks) if marks else None
            if pa.types.is_integer(table[key].type) and (
                column.read_as in ("category", "label", "id")
                or ((marks or table[key].null_count) and are_long(frame[key].to_numpy()))
            ):
                frame[key] = pd.arrays.ArrowExtensionArray(table[key])  # gaps would make floats
            if marks and column.read_as != "id":
                frame[key] = frame[key].mask(is_marked)
            if column.read_as == "category":
                frame[key] = frame[key].astype("category")
            elif column.classes:
                frame[key] = _as_classes(frame[key], column.classes)
        return frame


def _as_classes(labels: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Labels as the model spells them: one file may have 1 where another has "1" or 1.0."""
    known = {spelling(label): label for label in classes}
    places, distinct = pd.factorize(labels)
    texts = [v if v in classes else known.get(spelling(v), spelling(v)) for v in distinct.tolist()]
    return pd.Series(np.array([*texts, None], object)[places], labels.index, "string")


def require_few_columns(count: int) -> None:
    if count > MAX_TABLE_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns, and the limit is {MAX_TABLE_COLUMNS:,}. Save it "
            "as one array in Zarr or HDF5, or as libsvm."
        )
