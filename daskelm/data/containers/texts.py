"""Find the text behind categories' codes, in the container that they came from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from daskelm.data.cells.codes import codes_among, spellings
from daskelm.data.cells.columns import as_given
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.recognition import is_dask, is_dask_frame, is_xarray
from daskelm.linalg.arrays import Floats

_FIRST_ROWS = 2**14


def find_texts(
    data: Any, features: Features, wanted: Floats, columns: Sequence[int] | None = None
) -> dict[float, str]:
    """Those of the wanted codes that the rows have. Reading stops once all are found."""
    kinds, found = features.columns.kinds or (), dict[float, str]()
    columns = columns or [place for place, kind in enumerate(kinds) if kind == "category"]
    walk = _grid_values if is_xarray(data) else _table_values
    for values in walk(data, features, [*columns]) if len(wanted) else ():
        texts = spellings(values)
        codes = codes_among(wanted, texts, np.zeros(len(texts)))
        hits = np.isin(codes, wanted)
        found |= zip(codes[hits].tolist(), as_given(values[hits], texts[hits]), strict=True)
        if len(found) == len(wanted):
            break
    return found


def _table_values(_: Any, features: Any, columns: list[int]) -> Iterator[Any]:
    """Distinct values, from runs of rows that grow, since the first mostly has them all."""
    frame = (features.frame if features.array is None else features.array.frame).iloc[:, columns]
    if not is_dask_frame(frame):
        for rows in _growing(len(frame), _FIRST_ROWS, np.inf):
            yield from _distinct_by_column(frame.iloc[rows])
        return
    from dask.base import compute
    from dask.delayed import delayed

    partitions = frame.to_delayed()
    for some in _growing(len(partitions), 1, 64):
        for by_column in compute(*map(delayed(_distinct_by_column), partitions[some])):
            yield from by_column


def _grid_values(data: Any, features: Features, columns: list[int]) -> Iterator[Any]:
    from daskelm.data.grids.arrangement import variables_behind

    arrays = [data]
    if hasattr(data, "data_vars"):
        names = [(features.columns.names or ())[column] for column in columns]
        arrays = [data[name] for name in variables_behind(names, data.variables)]
    for array in (each.data for each in arrays):
        for block in array.blocks.ravel() if is_dask(array) else [array]:
            yield _distinct(np.asarray(block).ravel())


def _growing(count: int, size: int, most: float) -> Iterator[slice]:
    start = 0
    while start < count:
        yield slice(start, start + size)
        start, size = start + size, int(min(4 * size, most))


def _distinct_by_column(frame: Any) -> list[Any]:
    return [_distinct(values) for _, values in frame.items()]


def _distinct(values: Any) -> Any:
    import pandas as pd

    return np.asarray(pd.Series(values, copy=False).dropna().unique(), object)
