"""From a run of rows in the order of time, and the tails before it, to rows that carry a past."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskelm.data.cells.labels import checked_labels
from daskelm.data.identity import Keys, row_keys
from daskelm.data.long_integers import label_keys
from daskelm.data.series.spacing import Spacing
from daskelm.data.series.tails import Tails, runs_of
from daskelm.errors import InputError
from daskelm.features.reservoirs.steps import Steps
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask
from daskelm.linalg.sparse import dense

_FEW_STEPS, _MOST_STEPS_PER_ROW = 2**16, 16  # which bound the memory that gaps take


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
    time_column: int | None = None  # of X, by which their order is checked and gaps are found
    # With this, the times come from X's index, and the tails hold them as a last column.
    is_timed_by_index: bool = False
    spacing: Spacing | None = None

    def keys(self, x: HostArray, labels: Any = None) -> Keys:
        if labels is not None:
            return label_keys(checked_labels(np.asanyarray(labels), "series"))
        if self.series_column is None:
            return np.zeros(len(x), np.uint64)
        if np.isnan(column := x[:, self.series_column]).any():
            raise InputError("The column of series has empty cells. Fill in or drop those rows.")
        return row_keys(column)

    def timed(self, x: HostArray, times: Any = None) -> HostArray:
        """The rows as `stepped` and the tails take them. Without times, none is missing."""
        if not self.is_timed_by_index:
            return dense(x)
        if times is not None and np.isnan(times).any():
            raise _out_of_order()
        return np.column_stack([dense(x), np.full(len(x), np.nan) if times is None else times])

    def tails(self, timed: HostArray, keys: Keys) -> Tails:
        return Tails.of(timed, keys, self.reach)

    def no_tails(self, n_columns: int) -> Tails:
        return Tails.empty(n_columns + self.is_timed_by_index, self.reach)

    def spaced_as(self, tails: Tails) -> Stepping:
        """With the step that these rows show, unless it has one."""
        if self.spacing or self._time is None:
            return self
        keys, times = tails.step_keys, tails.values[:, self._time].astype(np.float64)
        later = self._following(times, np.r_[True, keys[1:] != keys[:-1]])
        intervals = times[later] - times[later - 1]
        return replace(self, spacing=Spacing.of(intervals)) if len(intervals) else self

    def continuing(self, learned: Tails, lead: Tails, timed: HostArray, keys: Keys) -> Tails:
        """The lead, after the learned steps of those series whose times follow on from them."""
        if self.spacing is None or self._time is None:
            return lead
        distinct, firsts = np.unique(np.r_[lead.step_keys, keys], return_index=True)
        times = np.r_[lead.values[:, self._time], timed[:, self._time]]
        learned = learned[(learned.counts > 0) & np.isin(learned.keys, distinct)]
        begins = times[firsts[np.searchsorted(distinct, learned.keys)]]
        n_steps = (
            begins - learned.values[learned.lengths.cumsum() - 1, self._time]
        ) / self.spacing.step
        return learned[(n_steps > 0.5) & (n_steps <= self.reach)] + lead

    def stepped(self, timed: HostArray, keys: Keys, lead: Tails) -> Stepped:
        n_lead = len(lead.values)
        every_key = np.concatenate([lead.step_keys, keys])
        order = np.argsort(every_key, kind="stable")
        values = np.concatenate([lead.values, timed])[order]
        distinct, counts = runs_of(every_key[order])
        firsts, starts = counts.cumsum() - counts, np.zeros(len(order), bool)
        starts[firsts] = True
        n_unheld = np.maximum(lead.counts_of(distinct) - lead.length, 0)
        ages = np.arange(len(order)) + (n_unheld - firsts).repeat(counts)
        places = np.flatnonzero(order >= n_lead)
        steps, rows = (
            self._bridged(Steps(values, starts, places, self.reach)),
            order[places] - n_lead,
        )
        if self.is_timed_by_index:
            steps = replace(steps, values=np.ascontiguousarray(steps.values[:, :-1]))
        return Stepped(steps, rows, keys[rows], ages[places])

    @property
    def _time(self) -> int | None:
        return -1 if self.is_timed_by_index else self.time_column

    def _following(self, times: Floats, starts: Mask) -> Integers:
        """The steps that have a time after that of the step before them."""
        intervals = np.diff(times)
        follows = ~starts[1 : len(times)] & ~(np.isnan(intervals) & self.is_timed_by_index)
        if not (intervals[follows] > 0).all():
            raise _out_of_order()
        return np.flatnonzero(follows) + 1

    def _bridged(self, steps: Steps) -> Steps:
        """With each missing step put in as a copy of the last one before it, at its own time."""
        if self._time is None:
            return steps
        times = steps.values[:, self._time].astype(np.float64)
        later = self._following(times, steps.starts)
        if self.spacing is None:
            return steps
        n_steps = np.ones(len(times), np.int64)  # from each to the next
        n_steps[later - 1] = self.spacing.n_steps(times[later - 1], times[later])
        copies = np.minimum(n_steps, self.reach + 1)  # the reservoir forgets any earlier ones
        if (total := copies.sum()) == len(times):
            return steps
        if total > max(_FEW_STEPS, _MOST_STEPS_PER_ROW * len(times)):
            raise self.spacing.mostly_missing()
        values, ends = steps.values.repeat(copies, axis=0), copies.cumsum()
        is_copy, starts = np.ones(total, bool), np.zeros(total, bool)
        is_copy[ends - copies], starts[ends - copies] = False, steps.starts
        added = np.flatnonzero(is_copy)
        before = np.searchsorted(ends, added, side="right")
        shares = (ends[before] - added) / n_steps[before]
        values[added, self._time] = times[before + 1] - shares * np.diff(times)[before]
        return Steps(values, starts, (ends - copies)[steps.places], self.reach)


def _out_of_order() -> InputError:
    return InputError(
        "A series has a time that is missing, repeated, or not later than the one before it, which "
        "may be among the rows learned already. An echo-state network takes each series in the "
        "order of time. Sort the rows, or name the series (series=, --by)."
    )
