"""Lazy X and y from a table of series."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from numbers import Integral
from typing import Any
from uuid import uuid4

import dask.dataframe as dd
import pandas as pd
from dask.base import compute
from dask.delayed import delayed
from dask.task_spec import Task, TaskRef

from daskelm.data.containers.chunking import most_rows
from daskelm.data.containers.recognition import is_dask_frame, is_xarray
from daskelm.data.series.clocks import Clock
from daskelm.data.series.timelines import Layout, Timeline
from daskelm.data.series.windows import Windows
from daskelm.errors import InputError

type Names = str | Sequence[str]
_MOST_LAGS = 10_000


def lagged(
    data: Any,
    target: Names | None = None,
    lags: int | Sequence[int] = 1,
    horizon: int | Sequence[int] = 1,
    time: str | None = None,
    by: Names | None = None,
    *,
    step: Any = None,
) -> tuple[Any, Any]:
    """Turn series into rows to forecast from, for any of the estimators.

    With ``lags=3, horizon=1``, a row has the target's values at t, t−1 and t−2, and its y is the
    value at t+1. A row that lacks any of them, at a gap or at an end of its series, is left out.
    The times and series are read once now, to check them; the rest only when the rows are.

    Parameters
    ----------
    data : pandas or Dask DataFrame or Series, or xarray object
        Its rows may be in any order, but two partitions' stretches of a series may not overlap.
    target : str or sequence of str
        What to lag and forecast. A Series or a DataArray is its own target.
    lags : int or sequence of int
        How many of the latest values a row has, or else their steps back from t.
    horizon : int or sequence of int
        The steps ahead. Several give a target each.
    time : str, optional
        The column of times: dates or numbers. By default an index of dates, an xarray object's
        dimension of dates, or else the order of the rows.
    by : str or sequence of str, optional
        The columns that tell series apart. Of an xarray object, by default its other dimensions.
    step : str, timedelta or number, optional
        Such as "15min", "B" or "MS". By default, the commonest gap between a series' times.

    Returns
    -------
    X : Dask DataFrame
        The other columns as of time t, and then the lags, named like "sales_lag0".
    y : Dask Series or DataFrame
        Named like "sales_lead1". It is a table for several targets or a sequence of horizons.

    Examples
    --------
    >>> import pandas as pd
    >>> from daskelm import lagged
    >>> table = pd.DataFrame({"day": [1, 2, 3, 4, 7, 8, 9], "sales": [10, 20, 30, 40, 70, 80, 90]})
    >>> X, y = lagged(table, "sales", lags=2, horizon=1, time="day")
    >>> X.assign(y=y).compute()
       day  sales_lag0  sales_lag1   y
    1    2          20          10  30
    2    3          30          20  40
    5    8          80          70  90
    """
    series = SeriesTable.of(data, target, time, by)
    windows = series.windows(lags, horizon, step)
    rows, names = series.rows(windows), [*windows.outputs]
    is_one = len(names) == 1 and isinstance(horizon, Integral)
    return rows.drop(columns=names), rows[names[0] if is_one else names]


@dataclass(frozen=True)
class SeriesTable:
    """A table whose times and series have been read and checked."""

    table: Any  # Dask
    targets: tuple[str, ...]
    timeline: Timeline
    layout: Layout

    @classmethod
    def of(cls, data: Any, target: Names | None, time: str | None, by: Names | None) -> SeriesTable:
        table, targets, timeline = _as_table(data, _listed(target), Timeline(time, _listed(by)))
        if not is_dask_frame(table):
            # Sorted whole, so that its partitions do not overlap.
            n_rows = most_rows(8 * (table.shape[1] + 32))
            table = dd.from_pandas(timeline.in_order(table), chunksize=n_rows, sort=False)
        axes = [*timeline.by, *filter(None, [timeline.time])] or [targets[0]]
        surveys = compute(*map(delayed(timeline.survey), table[axes].to_delayed()))
        layout = Layout(surveys, timeline, by_order=timeline.goes_by_order(table._meta))
        return cls(table, targets, timeline, layout)

    def windows(self, lags: Any, horizon: Any, step: Any = None) -> Windows:
        if (
            isinstance(lags, Integral)
            and not isinstance(lags, bool)
            and 0 < int(lags) <= _MOST_LAGS
        ):
            lags = range(int(lags))
        elif isinstance(lags, Integral):
            raise InputError(f"lags must be from 1 to {_MOST_LAGS:,}, not {lags}.")
        return Windows(
            targets=self.targets,
            lags=_checked_steps(lags, "lags", 0),
            horizons=_checked_steps(horizon, "horizon", 1),
            timeline=self.timeline,
            clock=self.layout.clock() if step is None else Clock.given(step),
        )

    def rows(self, windows: Windows) -> Any:
        """With the lags and the horizons. A partition takes only its neighbours' edges."""
        if taken := {*self.table.columns} & {*windows.inputs, *windows.outputs}:
            raise InputError(f"The table has a column {taken.pop()!r} already. Rename or drop it.")
        reach = max(windows.lags), max(windows.horizons, default=0)
        neighbours, offsets = self.layout.neighbours(windows.clock, *reach), self.layout.offsets()
        source, order, token = self.table.optimize(), self.layout.order(), uuid4().hex
        graph, partitions = dict(source.__dask_graph__()), [*map(TaskRef, source.__dask_keys__())]
        for index in order:
            own = partitions[index], offsets.get(index)
            edges = [TaskRef((f"edges-{token}", other)) for other in neighbours[index]]
            for task in (
                Task((f"edges-{token}", index), windows.edges, *own),
                Task((f"windows-{token}", index), windows.rows, *own, *edges),
            ):
                graph[task.key] = task
        keys = [(f"windows-{token}", index) for index in order]
        meta = windows.rows(self.table._meta, None)
        # The graph that from_delayed makes does not survive being optimised as an array's.
        return dd.from_graph(graph, meta, (None,) * (len(keys) + 1), keys, "lagged")


def _as_table(
    data: Any, targets: tuple[str, ...], timeline: Timeline
) -> tuple[Any, tuple[str, ...], Timeline]:
    if not (is_xarray(data) or is_dask_frame(data) or isinstance(data, pd.DataFrame | pd.Series)):
        raise InputError(
            f"lagged takes a pandas or Dask table or an xarray object, not {type(data).__name__}."
        )
    if hasattr(data, "dtype"):  # a Series or a DataArray
        targets = targets or (str(data.name or "value"),)
        data = (data.to_dataset if is_xarray(data) else data.to_frame)(name=targets[0])
    if is_xarray(data):
        data, timeline = _flattened(data, timeline)
    index = data._meta.index if is_dask_frame(data) else data.index
    roles = [*targets, *timeline.by, *filter(None, [timeline.time])]
    if {*roles} & {*index.names} - {*data.columns}:
        data = data.reset_index()
    if not targets:
        raise InputError("Name the column to lag and forecast, as in lagged(data, 'sales').")
    if unknown := [name for name in roles if name not in data.columns]:
        listing = ", ".join(map(str, data.columns[:30]))
        raise InputError(f"The data has no column {unknown[0]!r}. Its columns are: {listing}.")
    if len({*roles}) < len(roles):
        raise InputError("The target, the time and the series must be different columns.")
    return data, targets, timeline


def _flattened(data: Any, timeline: Timeline) -> tuple[Any, Timeline]:
    """A row for each cell at each time, in partitions of whole times."""
    dates = [dim for dim in data.dims if data[dim].dtype.kind == "M" or dim == "time"]
    time = timeline.time or next(iter(data.dims if len(data.dims) == 1 else dates), None)
    if time not in (*data.variables, *data.dims) or data[time].ndim != 1:
        raise InputError(f"Name a time along one dimension with time=: {', '.join(data.dims)}.")
    if not data[time].to_index().is_monotonic_increasing:
        data = data.sortby(time)
    (along,) = data[time].dims
    others = [dim for dim in data.dims if dim != along]
    n_cells = prod(data.sizes[dim] for dim in others)
    height = max(1, most_rows(8 * (len(data.variables) + 32)) // n_cells)
    data = data.chunk(dict.fromkeys(others, -1) | {along: height})
    table = data.to_dask_dataframe(dim_order=[along, *others])
    return table, Timeline(time, timeline.by or tuple(others))


def _listed(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(() if names is None else names)


def _checked_steps(steps: Any, name: str, least: int) -> tuple[int, ...]:
    listed = [*steps] if hasattr(steps, "__iter__") else [steps]
    are_whole = all(isinstance(s, Integral) and not isinstance(s, bool) for s in listed)
    if not (listed and are_whole and min(listed) >= least and len({*listed}) == len(listed)):
        raise InputError(f"{name} takes different whole numbers, {least} or more, not {steps!r}.")
    return tuple(map(int, listed))
