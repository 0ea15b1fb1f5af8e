"""The names of the targets, by which later rows are matched to the first."""

from collections.abc import Sequence
from typing import Any

from daskelm.data.cells.columns import label_texts, positional_labels, text_names
from daskelm.data.cells.marks import Marks
from daskelm.data.containers.recognition import Container, is_instance, is_query
from daskelm.data.grids.field import Field
from daskelm.errors import InputError

_TABLE_LIBRARIES = "pandas", "dask.dataframe", "polars"


def as_targets(
    y: Any,
    sample_dims: Sequence[str] = (),
    known: Sequence[str] | None = None,
    field: Field | None = None,
) -> Any:
    """y as one array or table, in the order of a fitted model's `known` columns or `field`."""
    if is_instance(y, "xarray", "Dataset"):
        from daskelm.data.grids.target_arrays import as_target

        y = as_target(y)
    if field and is_instance(y, "xarray", "DataArray"):
        from daskelm.data.grids.target_arrays import in_order_of, require_units_of

        require_units_of(field, y)
        if not field.lists_variables:
            return in_order_of(field, y, sample_dims)
    given = target_columns(y, sample_dims)
    if known is None or not _labels(y, sample_dims):
        return y
    positions = _positions(known, given or positional_labels(len(_labels(y, sample_dims))))
    if positions is None:
        return y
    if is_instance(y, "xarray", "DataArray"):
        return y.isel({_axis(y, sample_dims): positions})
    if hasattr(y, "iloc"):
        return y.iloc[:, positions]
    return y.select([given[position] for position in positions])


def target_field(
    y: Any, sample_dims: Sequence[str], rows: Container, marks: Marks | None
) -> Field | None:
    """Of a DataArray, whose values `rows` holds."""
    if not is_instance(y, "xarray", "DataArray"):
        return None
    from daskelm.data.grids.target_arrays import field_of

    return field_of(y, sample_dims, rows, marks)


def target_name(y: Any) -> str | None:
    """Of a Series, a DataArray, or a lazy Polars query of one column."""
    if is_query(y):
        return names[0] if len(names := _labels(y, ())) == 1 else None
    is_series = any(is_instance(y, library, "Series") for library in _TABLE_LIBRARIES)
    has_name = is_series or is_instance(y, "xarray", "DataArray")
    return y.name if has_name and isinstance(y.name, str) and y.name else None


def target_columns(y: Any, sample_dims: Sequence[str]) -> tuple[str, ...]:
    """The names in a table, or along a DataArray's dimension of targets, unless 0, 1, 2..."""
    labels = _labels(y, sample_dims)
    if is_query(y) and len(labels) == 1:
        return ()
    texts = label_texts(labels)
    return text_names(labels) or (() if texts == positional_labels(len(texts)) else texts)


def _positions(known: Sequence[str], given: tuple[str, ...]) -> list[int] | None:
    """Where the known targets stand among those given, or None if they go by position."""
    counted = positional_labels(len(given))
    wanted = tuple(known) or counted
    if wanted == given:
        return None
    for spell in str, str.casefold:
        places = {spell(name): place for place, name in enumerate(given)}
        if len(places) == len(given) and all(spell(name) in places for name in wanted):
            return [places[spell(name)] for name in wanted]
    if (
        not known
        or len(given) == 1 == len(known)
        or (given == counted and {*known}.isdisjoint(given))
    ):
        return None
    missing = next((name for name in known if name not in given), known[0])
    raise InputError(f"y lacks the model's target {missing!r}. Targets are matched by name.")


def _labels(y: Any, sample_dims: Sequence[str]) -> list[Any]:
    if is_instance(y, "xarray", "DataArray"):
        return [*y.indexes.get(_axis(y, sample_dims), ())]
    if is_query(y):
        return [*y.collect_schema()]
    if is_instance(y, "pyarrow", "Table"):
        return [*y.column_names]
    is_table = any(is_instance(y, library, "DataFrame") for library in _TABLE_LIBRARIES)
    return [*y.columns] if is_table else []


def _axis(y: Any, sample_dims: Sequence[str]) -> Any:
    others = [dim for dim in y.dims if dim not in sample_dims]
    others = others[1:] if len(others) == y.ndim else others
    return others[0] if len(others) == 1 else None
