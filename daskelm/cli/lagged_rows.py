"""From a command's DATA to rows of lags, for a model of series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daskelm.cli.options import Series, parse_numbers
from daskelm.data.cells.columns import Columns
from daskelm.data.containers.recognition import is_dask_frame
from daskelm.data.readers.request import Data, Request
from daskelm.data.series.lagging import SeriesTable
from daskelm.data.series.timelines import Timeline
from daskelm.data.series.windows import Windows
from daskelm.errors import InputError
from daskelm.handles.forecasting import windows_of
from daskelm.handles.handle import Handle


def for_fit(data: Data, request: Request, series: Series) -> tuple[dict[str, Any], Windows]:
    """`request` names the columns as the data has them."""
    targets, features = request.others["y"], request.chosen(data.names)
    timeline = Timeline(series.time and data.resolved(series.time)[0], (*data.resolved(series.by),))
    table = _table(data, request, [*features, *targets], timeline)
    checked = SeriesTable.of(table, targets, timeline.time, timeline.by)
    lags, horizons = (parse_numbers(text, int) or [1] for text in (series.lags, series.horizon))
    step: Any = series.step
    if step and step.replace(".", "", 1).isdecimal():
        step = float(step)
    windows = checked.windows(lags[0] if len(lags) == 1 else lags, horizons, step)
    return _by_role(checked.rows(windows), [*features, *windows.inputs], request, windows), windows


def for_model(handle: Handle, data: Data, request: Request, *, has_y: bool) -> dict[str, Any]:
    windows = windows_of(handle)
    table, timeline = table_for(handle, data, request), windows.timeline
    checked = SeriesTable.of(table, windows.targets, timeline.time, timeline.by)
    windows = windows if has_y else replace(windows, horizons=())
    return _by_role(checked.rows(windows), [*handle.feature_names_in_], request, windows)


def table_for(handle: Handle, data: Data, request: Request) -> Any:
    """The columns behind a model's features, read as those were."""
    windows, columns = windows_of(handle), handle.schema_.columns
    sources = {name: source for name, (source, _) in windows.inputs.items()}
    pairs = zip(columns.names or (), columns.kinds or (), strict=True)
    kinds = {sources.get(name, name): kind for name, kind in pairs}
    request = replace(request, conventions=handle.reading_.conventions)
    return _table(data, request, [*kinds], windows.timeline, kinds)


def _table(
    data: Data,
    request: Request,
    names: Sequence[str],
    timeline: Timeline,
    kinds: Mapping[str, Any] | None = None,
) -> Any:
    beside = [name for role, own in request.others.items() if role != "y" for name in own]
    axes = [*timeline.by, *filter(None, [timeline.time])]
    names = [*dict.fromkeys([*names, *axes, *beside])]
    read_as: Any = kinds and tuple(map(kinds.get, names))  # None leaves it to the file
    expected = Columns(len(names), tuple(names), read_as)
    table = data.select(Request(None, expected=expected, conventions=request.conventions))["X"]
    if not is_dask_frame(table):
        raise InputError(
            "--lags and --horizon take a table, such as Parquet or CSV. For a grid, call "
            "daskelm.lagged in Python."
        )
    return table


def _by_role(
    rows: Any, features: Sequence[str], request: Request, windows: Windows
) -> dict[str, Any]:
    roles = {**request.others, "y": [*windows.outputs]}
    if "ids" in roles:  # a target is no longer a column of its own
        roles["ids"] = [f"{n}_lag0" if n in windows.targets else n for n in roles["ids"]]
    return {"X": rows[[*features]]} | {
        role: rows[names[0] if len(names) == 1 and role != "ids" else [*names]]
        for role, names in roles.items()
        if names
    }
