"""The next values of each series, from a model that has stored how it lags them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.series.lagging import SeriesTable
from daskelm.data.series.latest import latest_rows
from daskelm.data.series.windows import Windows
from daskelm.errors import InputError
from daskelm.handles.handle import Handle

STEP = "horizon"


def windows_of(handle: Handle) -> Windows:
    if not handle.reading_.lags:
        raise InputError(
            "The model was not fitted on lags, so it cannot forecast. Fit it with --lags and "
            "--horizon, or use predict."
        )
    return Windows.from_json(handle.reading_.lags)


def forecasts(handle: Handle, table: Any) -> tuple[pd.DataFrame, Any]:
    """A row for each series and horizon: which and when it is, and the values of its targets."""
    windows, memory = windows_of(handle), handle.schema_.series
    timeline, n_targets = windows.timeline, len(windows.targets)
    checked = SeriesTable.of(table, windows.targets, timeline.time, timeline.by)
    rows = latest_rows(checked.table, windows, 1 + (memory.stepping.reach if memory else 0))
    is_last = ~pd.Series(timeline.keys(rows)).duplicated(keep="last").to_numpy()
    predicted = np.asarray(handle.predict(rows[[*handle.feature_names_in_]]))[is_last]
    last = rows[is_last].reset_index(drop=True)
    by_horizon = []
    for horizon in windows.horizons:
        labels = last[[*timeline.by]].copy()
        if timeline.time is not None:
            labels[timeline.time] = windows.clock.later(last[timeline.time], horizon)
        by_horizon.append(labels.assign(**{STEP: horizon}))
    labels = pd.concat(by_horizon).sort_index(kind="stable").reset_index(drop=True)
    values = predicted.reshape(len(last), n_targets, -1).transpose(0, 2, 1).reshape(-1, n_targets)
    order = labels.sort_values([*timeline.by], kind="stable").index
    return labels.loc[order].reset_index(drop=True), values[order]


def write_forecasts(handle: Handle, table: Any, path: str, *, overwrite: bool = False) -> int:
    """In the formats of `predict_to`. Gives the number of rows."""
    from daskelm.data.writers.replacing import publishing
    from daskelm.engine.writing import SUFFIXES, write_results

    with publishing(path, SUFFIXES, overwrite=overwrite) as draft:
        (labels, values), targets = forecasts(handle, table), windows_of(handle).targets
        schema = replace(
            handle.schema_,
            y_shape=(len(targets),) * (len(targets) > 1),
            target_name=None,
            target_columns=targets,
        )
        results = {"prediction": values.reshape(len(values), *schema.y_shape)}
        return write_results(results, dict(labels.items()), draft, X=None, schema=schema)
