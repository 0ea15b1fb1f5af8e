"""Pair the rows of y, the weights and any other labels with those of X."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daskelm.data.containers.recognition import is_dask, is_dask_frame, is_instance
from daskelm.errors import InputError

_ARGUMENTS = {"x": "X", "weight": "sample_weight", "fold": "folds"}
# The tasks that send rows to other partitions, where they arrive in any order.
_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p", "shuffle-barrier")


def argument_name(field: str) -> str:
    """What the user calls a field of `Rows`."""
    return _ARGUMENTS.get(field, field)


def in_one_order(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The same fields, with every index that holds the labels of the first in that one's order.

    An index with other labels, such as the 0, 1, 2... that a scaler leaves, says nothing about
    which rows belong together, so its rows stay in place.
    """
    labelled = [field for field, data in fields.items() if _has_index(data)]
    ordered = dict(fields)
    for field in labelled[1:]:
        first, data = fields[labelled[0]], fields[field]
        if _may_be_reordered(first, data):
            names = argument_name(labelled[0]), argument_name(field)
            data = data.compute() if is_dask_frame(data) else data
            ordered[field] = _in_order_of(_computed_index(first), data, names)
    return ordered


def shuffles_behind(data: Any) -> set[str]:
    """The steps of a Dask collection that leave its rows in no fixed order."""
    if not (is_dask(data) or is_dask_frame(data)):
        return set()
    graph = data.__dask_graph__()
    # An array's own layers are never shuffles, and listing their tasks would build them.
    layers = (
        [layer for layer in graph.layers.values() if layer.is_materialized()]
        if hasattr(graph, "layers")
        else [graph]
    )
    names = {key[0] if isinstance(key, tuple) else key for layer in layers for key in layer}
    return {name for name in map(str, names) if name.startswith(_SHUFFLES)}


def require_same_shuffles(fields: Mapping[str, Any]) -> None:
    """Rows that are shuffled stay together only if one evaluation gives them all."""
    shuffles = {field: shuffles_behind(data) for field, data in fields.items()}
    for field in fields:
        if shuffles[field] != shuffles["x"]:
            raise unfixed_order(field)


def unfixed_order(field: str) -> InputError:
    name = argument_name(field)
    return InputError(
        f"The rows of X and {name} cannot be paired: a join, sort, grouping or shuffle leaves "
        f"their order open, and they do not share it. Pass X and {name} as columns of one lazy "
        "table, not as arrays, or write that table to a file first."
    )


def _has_index(data: Any) -> bool:
    if is_instance(data, "xarray", "DataArray"):
        return bool(data.ndim) and data.dims[0] in data.indexes
    in_pandas = any(is_instance(data, "pandas", name) for name in ("Series", "DataFrame"))
    return in_pandas or is_dask_frame(data)


def _computed_index(data: Any) -> Any:
    if is_instance(data, "xarray", "DataArray"):
        return data.indexes[data.dims[0]]
    return data.index.compute() if is_dask_frame(data) else data.index


def _may_be_reordered(first: Any, second: Any) -> bool:
    """Lazy indexes are compared by their digests, since they may not fit in memory."""
    lazy = [data for data in (first, second) if is_dask_frame(data)]
    if len(lazy) == 2:
        from dask.dataframe.dask_expr._expr import are_co_aligned

        if are_co_aligned(first.expr, second.expr):  # then their partitions are compared as read
            return False
    if not lazy:
        return True
    (labels, order), (other_labels, other_order) = _digests(first), _digests(second)
    return labels == other_labels and order != other_order


def _digests(data: Any) -> tuple[int, int]:
    """Of the labels in any order, and of the labels in this order."""
    if is_dask_frame(data):
        from dask.base import compute
        from dask.delayed import delayed

        runs = compute(*map(delayed(_sums), data.index.to_delayed()))
    else:
        runs = (_sums(_computed_index(data)),)
    start = labels = order = 0
    for length, plain, by_position in runs:
        start, labels, order = start + length, labels + plain, order + by_position + start * plain
    return labels % 2**64, order % 2**64


def _sums(index: Any) -> tuple[int, int, int]:
    import pandas as pd

    index = index.as_unit("us") if hasattr(index, "as_unit") else index  # files change the unit
    hashes = pd.util.hash_pandas_object(index).to_numpy()
    return len(index), int(hashes.sum()), int(hashes @ np.arange(len(index), dtype=np.uint64))


def _in_order_of(index: Any, data: Any, names: tuple[str, str]) -> Any:
    import pandas as pd

    own = _computed_index(data)
    if len(own) != len(index) or own.nlevels != index.nlevels or own.equals(index):
        return data
    if own.nlevels > 1 and {*own.names} == {*index.names} and None not in own.names:
        own = own.reorder_levels(index.names)
    wanted, given = np.split(pd.factorize(index.append(own), use_na_sentinel=False)[0], 2)
    if (wanted == given).all() or (np.sort(wanted) != np.sort(given)).any():
        return data
    remedy = f"To pair the rows by position, pass {names[1]}.to_numpy()."
    opening = f"The index of {names[1]} has the labels of {names[0]}'s index in another order"
    if not index.is_unique:
        raise InputError(f"{opening}, and some are repeated. Put both in one order. {remedy}")
    if any(labels.equals(pd.RangeIndex(len(labels))) for labels in (index, own)):
        raise InputError(
            f"{opening}, but one is 0, 1, 2..., which may only count the rows. To pair them by "
            f"label, pass {names[1]}.loc[{names[0]}.index]. {remedy}"
        )
    positions = np.argsort(given)  # the first index numbers the labels in its own order
    return data[positions] if is_instance(data, "xarray", "DataArray") else data.iloc[positions]
