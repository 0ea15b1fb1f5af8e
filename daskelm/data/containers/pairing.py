"""Pair the rows of y, the weights and any other labels with those of X."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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

    An index with other labels is refused, unless one of the two only counts the rows, as the
    0, 1, 2... that a scaler leaves does. Then the rows stay in place.
    """
    labelled = [field for field, data in fields.items() if _has_index(data)]
    ordered = dict(fields)
    for field in labelled[1:]:
        first, data = fields[labelled[0]], fields[field]
        if _may_disagree(first, data):
            names = argument_name(labelled[0]), argument_name(field)
            ordered[field] = _in_order_of(_computed_index(first), data, names)
    return ordered


def share_partitions(first: Any, second: Any) -> bool:
    """Whether both are lazy and cut alike, so that their indexes are compared as they are read."""
    if not (is_dask_frame(first) and is_dask_frame(second)):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(first.expr, second.expr))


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


def _may_disagree(first: Any, second: Any) -> bool:
    """Lazy indexes are compared by their digests, since they may not fit in memory."""
    if share_partitions(first, second):
        return False
    if not (is_dask_frame(first) or is_dask_frame(second)):
        return True
    ours, theirs = _digest(first), _digest(second)
    if ours.labels == theirs.labels:
        return ours.order != theirs.order
    return not (ours.only_counts and theirs.only_counts)


class _Digest(NamedTuple):
    length: int
    labels: int  # in any order
    order: int
    only_counts: bool  # each label is 0 or follows the one before it


def _digest(data: Any) -> _Digest:
    if is_dask_frame(data):
        from dask.base import compute
        from dask.delayed import delayed

        runs = compute(*map(delayed(_digest_of_run), data.index.to_delayed()))
    else:
        runs = (_digest_of_run(_computed_index(data)),)
    start = labels = order = 0
    only_counts = True
    for run, first_label in runs:
        only_counts &= run.only_counts and first_label in (0, start)
        order += run.order + start * run.labels
        start, labels = start + run.length, labels + run.labels
    return _Digest(start, labels % 2**64, order % 2**64, only_counts)


def _digest_of_run(index: Any) -> tuple[_Digest, Any]:
    """Also gives the first label. Here the count may start anywhere."""
    import pandas as pd

    index = index.as_unit("us") if hasattr(index, "as_unit") else index  # files change the unit
    hashes = pd.util.hash_pandas_object(index).to_numpy()
    order = int(hashes @ np.arange(len(index), dtype=np.uint64))
    digest = _Digest(len(index), int(hashes.sum()), order, _is_whole(index) and _counts_on(index))
    return digest, index[0] if len(index) else 0


def _in_order_of(index: Any, data: Any, names: tuple[str, str]) -> Any:
    import pandas as pd

    own = _computed_index(data)
    if len(own) != len(index) or own.equals(index):
        return data
    remedy = f"To pair the rows by position, pass {names[1]}.to_numpy()."
    by_label = f"To pair them by label, pass {names[1]}.loc[{names[0]}.index]."
    if own.nlevels > 1 and {*own.names} == {*index.names} and None not in own.names:
        own = own.reorder_levels(index.names)
    wanted, given = np.split(pd.factorize(index.append(own), use_na_sentinel=False)[0], 2)
    if (wanted == given).all():
        return data
    if (np.sort(wanted) != np.sort(given)).any():
        if _is_level_of(index, own) or _is_level_of(own, index) or _one_counts_rows(index, own):
            return data
        place = (wanted != given).argmax()
        raise InputError(
            f"The index of {names[1]} has other labels than that of {names[0]}: {own[place]} "
            f"stands beside {index[place]}. Select the same rows of both. {remedy}"
        )
    opening = f"The index of {names[1]} has the labels of {names[0]}'s index in another order"
    if not index.is_unique:
        raise InputError(f"{opening}, and some are repeated. Put both in one order. {remedy}")
    if any(labels.equals(pd.RangeIndex(len(labels))) for labels in (index, own)):
        raise InputError(
            f"{opening}, but one is 0, 1, 2..., which may only count the rows. {by_label} {remedy}"
        )
    positions = np.argsort(given)  # the first index numbers the labels in its own order
    data = data.compute() if is_dask_frame(data) else data
    return data[positions] if is_instance(data, "xarray", "DataArray") else data.iloc[positions]


def _one_counts_rows(first: Any, second: Any) -> bool:
    """Whether one is the 0, 1, 2... that an array was given, or what a split has left of that."""
    whole = [index for index in (first, second) if _is_whole(index)]
    has_count = any(index[0] == 0 and _counts_on(index) for index in whole)
    if len(whole) < 2:
        return has_count or (bool(whole) and "f" not in (first.dtype.kind, second.dtype.kind))
    ours, theirs = (index.to_numpy().astype(np.int64) for index in whole)
    if ours.max() < theirs.min() or theirs.max() < ours.min():
        return True
    lead = np.abs(ours - theirs)[np.argsort(ours, kind="stable")]
    if lead.min() == lead.max():  # a shift
        return False
    # The labels that a filter leaves run ever further ahead of their count.
    is_one_sided = (ours >= theirs).all() or (ours <= theirs).all()
    return has_count or bool(is_one_sided and (np.diff(lead) >= 0).all())


def _is_whole(index: Any) -> bool:
    return index.dtype.kind in "iu" and not index.hasnans


def _counts_on(index: Any) -> bool:
    """The count starts again where tables were put end to end."""
    labels = index.to_numpy()
    return bool(((labels[1:] == labels[:-1] + 1) | (labels[1:] == 0)).all())


def _is_level_of(plain: Any, levelled: Any) -> bool:
    return any(plain.equals(levelled.get_level_values(i)) for i in range(levelled.nlevels))
