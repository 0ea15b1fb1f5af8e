"""Delta tables: the Parquet files that their log lists, as the deltalake library reads it."""

import posixpath
from dataclasses import replace

import pyarrow as pa
import pyarrow.dataset as ds

from daskelm.data.readers.files import File
from daskelm.data.readers.request import Options
from daskelm.data.readers.tabular.parquet import ParquetData
from daskelm.errors import InputError, require_extra


def open_delta(files: list[File], options: Options) -> ParquetData:
    folder, *others = files
    if others:
        raise InputError(f"Give one Delta table, not both {folder.name} and {others[0].name}.")
    deltalake = require_extra("deltalake", "delta")
    try:
        table = deltalake.DeltaTable(folder.url)
        dataset = table.to_pyarrow_dataset()  # which refuses what plain Parquet would misread
    except deltalake.exceptions.DeltaError as error:
        cause = str(error).partition(" but ")[0].strip()
        raise InputError(
            f"The Delta table {folder.name} cannot be read: {cause}. Export it to Parquet."
        ) from None
    fragments = sorted(dataset.get_fragments(), key=lambda fragment: fragment.path)
    if not fragments:
        raise InputError(f"The Delta table {folder.name} has no rows.")
    listing = folder.system.find(folder.path, detail=True)
    paths = [posixpath.join(folder.path, fragment.path) for fragment in fragments]
    if absent := [path for path in paths if path not in listing]:
        raise InputError(f"The Delta table {folder.name} lacks {absent[0]}, which its log lists.")
    values = [ds.get_partition_keys(fragment.partition_expression) for fragment in fragments]
    keys = {
        name: pa.array([found.get(name) for found in values], dataset.schema.field(name).type)
        for name in table.metadata().partition_columns
    }
    parts = [File.of(folder.location, path, listing[path], root=folder.path) for path in paths]
    return ParquetData(parts, replace(options, format="parquet"), keys=keys)
