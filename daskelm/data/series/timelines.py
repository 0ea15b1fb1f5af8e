"""Which series a table's rows are in and when, within one partition and across all of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.cells.codes import spellings
from daskelm.data.identity import Keys, row_keys, scramble
from daskelm.data.series.clocks import Clock, Gaps, checked_times, gaps_between
from daskelm.errors import InputError
from daskelm.linalg.arrays import Integers


@dataclass(frozen=True)
class Timeline:
    """Without a `time` the dates in the index serve, or else the order of the rows."""

    time: str | None
    by: tuple[str, ...]

    @property
    def label(self) -> str:
        return "the index" if self.time is None else repr(self.time)

    def goes_by_order(self, table: pd.DataFrame) -> bool:
        return self.time is None and not isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex)

    def keys(self, table: pd.DataFrame) -> Keys:
        keys = np.zeros(len(table), np.uint64)
        for name in self.by:
            places, labels = pd.factorize(table[name])
            if (places < 0).any():
                raise InputError(f"The series, {name!r}, has empty cells. Fill in or drop them.")
            keys = scramble(keys + row_keys(spellings(labels).astype(str))[places])
        return keys

    def times(self, table: pd.DataFrame) -> pd.Series:
        if self.goes_by_order(table):
            return pd.Series(keys := self.keys(table)).groupby(keys).cumcount()
        values = table.index.to_series() if self.time is None else table[self.time]
        return checked_times(values.reset_index(drop=True), self.label)

    def is_in_order(self, table: pd.DataFrame) -> bool:
        keys, times = self.keys(table), self.times(table)
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], times.array.take(order)
        return bool(((values[1:] >= values[:-1]) | (keys[1:] != keys[:-1])).all())

    def in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """As it is if each series runs forward in time, and else sorted by time."""
        if self.is_in_order(table):
            return table
        return table.iloc[self.times(table).array.argsort(kind="stable")]

    def survey(self, table: pd.DataFrame) -> Stretches:
        steps = pd.DataFrame({"key": self.keys(table), "time": self.times(table)})
        steps = steps.sort_values(["key", "time"])
        follows = np.flatnonzero(steps.key.to_numpy()[1:] == steps.key.to_numpy()[:-1])
        earlier, later = steps.time.iloc[follows], steps.time.iloc[follows + 1]
        if (is_same := earlier.array == later.array).any():
            time = later[is_same].iloc[0]
            raise self.repeated(time, table.iloc[later.index[is_same][0]])
        ranges = steps.groupby("key").time.agg(["min", "max", "size"]).reset_index()
        return Stretches(ranges, gaps_between(earlier, later))

    def repeated(self, time: Any, row: Any = None) -> InputError:
        where = "" if row is None else "".join(f" for {n} {str(row[n])!r}" for n in self.by)
        return InputError(
            f"The time {time} is repeated in {self.label}{where}. Keep one row for each time, or "
            "name the columns that tell the series apart with by= (--by)."
        )


@dataclass(frozen=True)
class Stretches:
    """Of one partition."""

    ranges: pd.DataFrame  # each series' key, its min and max time, and its size
    gaps: Gaps


class Layout:
    """Where each series lies among a table's partitions, whose stretches of it must not overlap."""

    def __init__(self, surveys: Sequence[Stretches], timeline: Timeline, *, by_order: bool) -> None:
        tables = [s.ranges.assign(partition=i) for i, s in enumerate(surveys) if len(s.ranges)]
        if not tables:
            raise InputError("The table has no rows to lag.")
        ranges = pd.concat(tables, ignore_index=True).assign(offset=0)
        if by_order:
            ranges["offset"] = ranges.groupby("key")["size"].cumsum() - ranges["size"]
            ranges[["min", "max"]] = ranges[["min", "max"]].add(ranges.offset, axis=0)
        self.ranges = ranges = ranges.sort_values(["key", "min"], ignore_index=True)
        follows = np.flatnonzero(ranges.key.to_numpy()[1:] == ranges.key.to_numpy()[:-1])
        ends, starts = ranges["max"].iloc[follows], ranges["min"].iloc[follows + 1]
        if (is_same := ends.array == starts.array).any():
            raise timeline.repeated(starts[is_same].iloc[0])
        if (ends.array > starts.array).any():
            raise InputError(
                f"The times in {timeline.label} are not sorted, or are repeated: two partitions or "
                "files hold overlapping stretches of one series. Sort the table by time, or name "
                "the columns that tell the series apart with by= (--by)."
            )
        self._runs_forward = bool((np.diff(ranges.partition.to_numpy())[follows] > 0).all())
        self._gaps = [*(s.gaps for s in surveys if len(s.ranges)), gaps_between(ends, starts)]
        self._label, self._by_order = timeline.label, by_order

    def clock(self) -> Clock:
        if self._by_order:
            return Clock("number", 1)
        gaps = {unit: sum((g[unit] for g in self._gaps), Counter()) for unit in self._gaps[-1]}
        return Clock.inferred(gaps, self._label)

    def order(self) -> list[int]:
        """The partitions that have rows: by time, unless each series runs forward as they are."""
        firsts = self.ranges.groupby("partition")["min"].min()
        return [*(firsts if self._runs_forward else firsts.sort_values(kind="stable")).index]

    def offsets(self) -> dict[int, pd.Series]:
        """For each partition, the rows of its series in earlier ones, where order is the time."""
        later = self.ranges[self.ranges.offset > 0]
        return {i: own.set_index("key").offset for i, own in later.groupby("partition")}

    def neighbours(self, clock: Clock, n_back: int, n_ahead: int) -> dict[int, set[int]]:
        """For each partition, the others that hold steps so near to its own."""
        keys, partitions = self.ranges.key.to_numpy(), self.ranges.partition.to_numpy()
        firsts, lasts = clock.ticks(self.ranges["min"]), clock.ticks(self.ranges["max"])
        found: dict[int, set[int]] = {i: set() for i in np.unique(partitions).tolist()}

        def note(readers: Integers, holders: Integers) -> None:
            for reader, holder in np.unique(np.c_[readers, holders], axis=0).tolist():
                found[reader].add(holder)

        for apart in range(1, len(keys)):
            steps = (firsts[apart:] - lasts[:-apart]) / clock.stride
            steps[keys[apart:] != keys[:-apart]] = np.inf
            if steps.min() > max(n_back, n_ahead):
                break
            earlier, later = partitions[:-apart], partitions[apart:]
            note(later[steps <= n_back], earlier[steps <= n_back])
            note(earlier[steps <= n_ahead], later[steps <= n_ahead])
        return found
