"""The rows to forecast from: the latest of each series."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.containers.recognition import is_dask_frame
from daskelm.data.series.windows import Lookup, Windows
from daskelm.errors import InputError

logger = logging.getLogger("daskelm")


def latest_rows(table: Any, windows: Windows, count: int) -> pd.DataFrame:
    """Up to `count` rows of each series, with their lags, ending at its last value.

    A forecast is wanted even after a gap, so a missing lag takes the last value before it.
    """
    windows, timeline = replace(windows, horizons=()), windows.timeline
    n_steps = count + max(windows.lags)
    if is_dask_frame(table):
        table = table.map_partitions(_last, windows, n_steps, meta=table._meta).compute()
    table = _last(table, windows, n_steps)
    own = windows.values(table)
    found = windows.found(own, lookup := Lookup([own]))
    has_lags = np.logical_and.reduce([rows >= 0 for rows, _ in found.values()])
    is_whole = np.logical_and.reduce([is_then for _, is_then in found.values()])
    is_last = ~pd.Series(own.keys).duplicated(keep="last").to_numpy()
    if not has_lags.any():
        raise InputError(f"No series has the {max(windows.lags) + 1} steps that a forecast needs.")
    for rows, what in (
        (is_last & ~has_lags, "have too few steps, and get no forecast"),
        (is_last & has_lags & ~is_whole, "lack some recent values; the last before each stands in"),
    ):
        if rows.any():
            names = table[rows][[*timeline.by]].head(5).astype(str).to_numpy().tolist()
            listing = ", ".join("/".join(name) for name in names) or "the only one"
            logger.warning("%d series (%s) %s.", rows.sum(), listing, what)
    return windows.joined(table, lookup, {s: rows for s, (rows, _) in found.items()}, has_lags)


def _last(table: pd.DataFrame, windows: Windows, count: int) -> pd.DataFrame:
    if not windows.timeline.goes_by_order(table):  # where it does, an empty cell is still a step
        table = windows.timeline.in_order(table.dropna(subset=[*windows.targets]))
    return table.groupby(windows.timeline.keys(table)).tail(count)
