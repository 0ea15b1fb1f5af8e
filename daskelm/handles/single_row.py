"""One row, as a dict or a pandas Series."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daskelm.data.cells.columns import Columns
from daskelm.data.containers.recognition import is_instance, is_xarray
from daskelm.errors import InputError


def is_single_row(data: Any, columns: Columns) -> bool:
    """For a model of one column, a Series without its name could as well be many rows."""
    if is_instance(data, "pandas", "Series"):
        return columns.count > 1 or any(name in data.index for name in columns.names or ())
    is_array = is_xarray(data) or hasattr(data, "shape")  # as a sparse dictionary of keys is
    return isinstance(data, Mapping) and not is_array


def as_table(row: Any, columns: Columns) -> Any:
    """A table of that row. What the model does not use is left out, whatever it holds."""
    import pandas as pd

    names, cells = [*row.keys()], [value for _, value in row.items()]
    places = columns.positions_in(Columns.labelled(names), "the model") or range(len(names))
    if many := [
        names[place] for place in places if isinstance(cells[place], list | np.ndarray | pd.Series)
    ]:
        raise InputError(
            f"A dict is read as one row, but {many[0]!r} holds several values. For several rows, "
            "pass pandas.DataFrame(X)."
        )
    kinds = columns.kinds or ["number"] * columns.count
    table = np.empty((1, columns.count), object)
    for column, place in enumerate(places):
        table[0, column] = cells[place]
    is_plain = all(isinstance(cell, int | float | np.number) for cell in table[0])
    if is_plain and {*kinds} == {"number"}:
        table = table.astype(np.float64)
    return pd.DataFrame(table, columns=[names[place] for place in places], dtype=table.dtype)
