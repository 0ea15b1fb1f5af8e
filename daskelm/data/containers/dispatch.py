"""Tell what kind of container X is. The libraries for tables and grids load only when needed."""

from typing import Any

import numpy as np

from daskelm.data.cells.codes import KnownCodes
from daskelm.data.cells.columns import Columns
from daskelm.data.containers.matrix import Features, array_features
from daskelm.data.containers.recognition import is_instance, is_xarray

_TABLES = [
    ("pandas", "DataFrame"),
    ("dask.dataframe", "DataFrame"),
    ("polars", "DataFrame"),
    ("polars", "LazyFrame"),
    ("pyarrow", "Table"),
]


def as_features(
    data: Any,
    y: Any = None,
    expected: Columns | None = None,
    model: str = "the model",
    *,
    categories: KnownCodes | None = None,
) -> Features:
    """X, in the order and with the kinds of the `expected` columns if there are any."""
    if type(data) is np.ndarray:  # for one row, the other checks cost as much as the arithmetic
        return array_features(data, expected, model)
    if any(is_instance(data, *kind) for kind in _TABLES):
        from daskelm.data.containers.frames import frame_features

        return frame_features(data, expected, model, categories or {})
    if is_xarray(data):
        from daskelm.data.containers.grids import grid_features

        return grid_features(data, y, expected, model, categories or {})
    return array_features(data, expected, model)
