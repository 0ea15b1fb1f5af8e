"""The names of the targets, by which later rows are matched to the first."""

from collections.abc import Sequence
from typing import Any

from daskelm.data.columns import text_names
from daskelm.data.containers.recognition import is_instance
from daskelm.errors import InputError

_TABLE_LIBRARIES = "pandas", "dask.dataframe", "polars"


def as_targets(y: Any, sample_dims: Sequence[str] = (), known: Sequence[str] = ()) -> Any:
    """y as one array or table, in the order of the `known` columns if it has them."""
    if is_instance(y, "xarray", "Dataset"):
        first, *others = y.data_vars.values()
        y = y.to_dataarray("target").transpose(..., "target") if others else first
    given = target_columns(y, sample_dims)
    if given == tuple(known) or {*known}.isdisjoint(given):
        return y
    if missing := [name for name in known if name not in given]:
        raise InputError(f"y lacks the model's target {missing[0]!r}. Targets are matched by name.")
    return y[[*known]] if _is_table(y) else y.sel({_axis(y, sample_dims): [*known]})


def target_name(y: Any) -> str | None:
    """Of a Series or a DataArray."""
    is_series = any(is_instance(y, library, "Series") for library in _TABLE_LIBRARIES)
    has_name = is_series or is_instance(y, "xarray", "DataArray")
    return y.name if has_name and isinstance(y.name, str) and y.name else None


def target_columns(y: Any, sample_dims: Sequence[str]) -> tuple[str, ...]:
    """The names in a table, or along a DataArray's dimension of targets."""
    if is_instance(y, "xarray", "DataArray"):
        return text_names(y.indexes.get(_axis(y, sample_dims), ())) or ()
    return (_is_table(y) and text_names(y.columns)) or ()


def _is_table(y: Any) -> bool:
    return any(is_instance(y, library, "DataFrame") for library in _TABLE_LIBRARIES)


def _axis(y: Any, sample_dims: Sequence[str]) -> Any:
    others = [dim for dim in y.dims if dim not in sample_dims]
    others = others[1:] if len(others) == y.ndim else others
    return others[0] if len(others) == 1 else None
