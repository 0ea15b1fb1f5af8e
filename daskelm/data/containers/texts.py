"""Find the text behind categories' codes, in the container that they came from."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from daskelm.data.categories import KnownCodes, codes_among, spellings
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.recognition import is_dask, is_dask_frame, is_xarray

Texts: TypeAlias = Mapping[int, Mapping[float, str]]  # by the position of the column, and by code
_FIRST_ROWS = 2**14


def find_texts(data: Any, features: Features, wanted: KnownCodes) -> Texts:
    """Those of the wanted codes that the rows have. Reading stops once all are found."""
    left = {column: codes for column, codes in wanted.items() if len(codes)}
    found: dict[int, dict[float, str]] = {column: {} for column in wanted}
    walk = _grid_values if is_xarray(data) else _table_values
    for column, values in walk(data, features, left) if left else ():
        if column not in left:
            continue
        texts = spellings(values)
        codes = codes_among(wanted[column], texts, np.zeros(len(texts)))
        is_new = np.isin(codes, left[column])
        found[column] |= dict(zip(codes[is_new].tolist(), texts[is_new].tolist(), strict=True))
        left[column] = np.setdiff1d(left[column], codes)
        if not len(left[column]):
            del left[column]
        if not left:
            break
    return found


def _table_values(_: Any, features: Any, columns: KnownCodes) -> Iterator[tuple[int, Any]]:
    """Distinct values, from runs of rows that grow, since the first mostly has them all."""
    frame = features.frame if features.array is None else features.array.frame
    if not is_dask_frame(frame):
        for rows in _growing(len(frame), _FIRST_ROWS, np.inf):
            yield from ((column, _distinct(frame.iloc[rows, column])) for column in [*columns])
        return
    from dask.base import compute
    from dask.delayed import delayed

    partitions = frame.iloc[:, (places := [*columns])].to_delayed()
    for some in _growing(len(partitions), 1, 64):
        for by_column in compute(*map(delayed(_distinct_by_column), partitions[some])):
            yield from zip(places, by_column, strict=True)


def _grid_values(data: Any, features: Features, columns: KnownCodes) -> Iterator[tuple[int, Any]]:
    from daskelm.data.containers.grids import variables_behind

    names = features.columns.names or ()
    for column in [*columns]:
        is_dataset = hasattr(data, "data_vars")
        name = variables_behind([names[column]], data.variables)[0] if is_dataset else None
        array = (data[name] if is_dataset else data).data
        for block in array.blocks.ravel() if is_dask(array) else [array]:
            if column in columns:
                yield column, _distinct(np.asarray(block).ravel())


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
