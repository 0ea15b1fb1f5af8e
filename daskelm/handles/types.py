"""The types in public signatures."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    import xarray as xr


class Shaped(Protocol):
    """An array of any library, such as Zarr's or SciPy's, or an Arrow or Polars table."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


class Tabular(Protocol):
    """A table, even one whose length is unknown."""

    @property
    def columns(self) -> Any: ...


type PathLike = str | os.PathLike[str]
type Data = ArrayLike | Shaped | Tabular | Mapping[Any, Any]
# In the kind of container that X came in.
type Result = (
    NDArray[Any]
    | np.generic
    | str
    | pd.Series
    | pd.DataFrame
    | da.Array
    | dd.Series
    | dd.DataFrame
    | xr.DataArray
)
