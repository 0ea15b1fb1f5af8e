"""Polars and Arrow tables as pandas ones, and lazy Polars queries as Dask DataFrames."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from daskelm.data.containers.chunking import most_rows
from daskelm.data.containers.pairing import argument_name, unfixed_order
from daskelm.data.containers.recognition import is_query
from daskelm.data.temporary import TemporaryFile
from daskelm.errors import InputError
from daskelm.linalg.arrays import spans

# The steps of a plan that can give their rows in another order each time.
_UNORDERED = re.compile(
    r"maintain_order: false|^\s*(?!ASOF)\w+ JOIN\b.*:$|SORT BY (?!.*maintain_order: true)"
    r"|\.(shuffle|sample|unique|mode|value_counts|top_k|bottom_k)\(",
    re.MULTILINE,
)


def as_pandas(table: Any) -> pd.DataFrame:
    """With dtypes that follow from the schema alone, whatever the rows hold."""
    return table.to_pandas(types_mapper=_pandas_type, date_as_object=False)


def as_dask_frames(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The same fields, with each query as a Dask DataFrame, partitioned alike.

    Apart from X, a query of one column becomes a Series, since Polars has no lazy one.
    """
    import dask.dataframe as dd
    import polars as pl

    queries = {field: data for field, data in fields.items() if is_query(data)}
    steps = {f: _count_unordered(queries[f]) if f in queries else 0 for f in fields}
    if strays := [field for field in fields if steps[field] != steps["x"]]:
        raise unfixed_order(strays[0])
    n_rows, *others = (query.select(pl.len()).collect().item() for query in queries.values())
    for field, count in zip([*queries][1:], others, strict=True):
        if count != n_rows:
            raise InputError(
                f"{argument_name(next(iter(queries)))} has {n_rows:,} rows but "
                f"{argument_name(field)} has {count:,}. Pass one entry per row of X."
            )
    readers = _evaluated(queries, steps["x"]) if steps["x"] else [*map(_Slices, queries.values())]
    width = sum(len(query.collect_schema()) for query in queries.values())
    runs, frames = spans(max(n_rows, 1), most_rows(8 * max(width, 1))), {}
    for field, read in zip(queries, readers, strict=True):
        frame = dd.from_map(read, runs, meta=read(slice(0, 0)), enforce_metadata=False)
        frames[field] = frame[frame.columns[0]] if field != "x" and frame.shape[1] == 1 else frame
    return {**fields, **frames}


def require_fixed_order(query: Any) -> None:
    """For results that have only their position to say which row each belongs to."""
    if _count_unordered(query):
        raise InputError(
            "A join, sort or grouping leaves the order of this Polars query's rows open, so "
            "results for it would not line up with another run of it. Pass X.collect(), write it "
            "to a file with sink_parquet first, or use predict_to with ids= naming a column of X."
        )


@dataclass(frozen=True)
class _Slices:
    query: Any
    file: TemporaryFile | None = None  # which the query reads, and so must outlive it

    def __call__(self, rows: slice) -> pd.DataFrame:
        frame = as_pandas(self.query[rows].collect())
        return frame.set_axis(pd.RangeIndex(rows.start, rows.start + len(frame)))


def _count_unordered(query: Any) -> int:
    return len(_UNORDERED.findall(query.explain(optimized=False)))


def _evaluated(queries: Mapping[str, Any], n_unordered: int) -> Sequence[_Slices]:
    """Run the queries together, once, into a file. Their slices would each have another order."""
    import polars as pl

    renamed = [query.select(pl.all().name.prefix(f"{f} ")) for f, query in queries.items()]
    joint = pl.concat(renamed, how="horizontal")
    # Polars prints a step that the queries share only once.
    if len(queries) > 1 and len(_UNORDERED.findall(joint.explain())) > n_unordered:
        raise unfixed_order([*queries][1])
    file = TemporaryFile()
    joint.sink_parquet(file.path, compression="lz4")
    stored = pl.scan_parquet(file.path, glob=False)
    columns = ({f"{f} {name}": name for name in q.collect_schema()} for f, q in queries.items())
    return [
        _Slices(stored.select(pl.selectors.by_name(*names)).rename(names), file)
        for names in columns
    ]


def _pandas_type(stored: pa.DataType) -> Any:
    """pandas would make objects of these, and floats of long whole numbers with gaps."""
    if pa.types.is_decimal(stored) or pa.types.is_nested(stored) or "binary" in str(stored):
        return pd.ArrowDtype(stored)
    nullable = {pa.bool_(): "boolean", pa.int64(): "Int64", pa.uint64(): "UInt64"}
    return pd.api.types.pandas_dtype(nullable[stored]) if stored in nullable else None
