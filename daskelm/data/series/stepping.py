"""From a run of rows in the order of time, and the tails before it, to rows that carry a past."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.data.cells.labels import checked_labels
from daskelm.data.identity import Keys, row_keys
from daskelm.data.series.tails import Tails, runs_of
from daskelm.errors import InputError
from daskelm.features.reservoirs.steps import Steps
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray, Integers
from daskelm.linalg.sparse import dense


@dataclass(frozen=True)
class Stepped:
    """A run's rows, series by series."""

    steps: Steps
    order: Integers  # where each stood in the run
    keys: Keys
    ages: Integers  # how many steps of its series came before each


@storable("stepping")
@dataclass(frozen=True)
class Stepping:
    """How rows form series."""

    reach: int
    series_column: int | None = None  # of X, unless the labels come beside it
    time_column: int | None = None  # by which their order can be checked

    def keys(self, x: HostArray, labels: Any = None) -> Keys:
        if labels is not None:
            return row_keys(checked_labels(np.asanyarray(labels), "series"))
        if self.series_column is None:
            return np.zeros(len(x), np.uint64)
        if np.isnan(column := x[:, self.series_column]).any():
            raise InputError("The column of series has empty cells. Fill in or drop those rows.")
        return row_keys(column)

    def tails(self, x: HostArray, keys: Keys) -> Tails:
        return Tails.of(dense(x), keys, self.reach)

    def stepped(self, x: HostArray, keys: Keys, lead: Tails) -> Stepped:
        n_lead = len(lead.values)
        every_key = np.concatenate([lead.step_keys, keys])
        order = np.argsort(every_key, kind="stable")
        values = np.concatenate([lead.values, dense(x)])[order]
        distinct, counts = runs_of(every_key[order])
        firsts, starts = counts.cumsum() - counts, np.zeros(len(order), bool)
        starts[firsts] = True
        self._require_in_order(values, starts)
        n_unheld = np.maximum(lead.counts_of(distinct) - lead.length, 0)
        ages = np.arange(len(order)) + (n_unheld - firsts).repeat(counts)
        places = np.flatnonzero(order >= n_lead)
        steps, rows = Steps(values, starts, places, self.reach), order[places] - n_lead
        return Stepped(steps, rows, keys[rows], ages[places])

    def _require_in_order(self, values: HostArray, starts: HostArray) -> None:
        if self.time_column is None:
            return
        if not ((np.diff(values[:, self.time_column]) > 0) | starts[1:]).all():
            raise InputError(
                "A series has a time that is missing, repeated, or not later than the one before "
                "it, which may be among the rows learned already. An echo-state network takes each "
                "series in the order of time. Sort the rows, or name the series (series=, --by)."
            )
