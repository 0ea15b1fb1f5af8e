"""A row's earlier and later values, looked up by series and time."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.identity import Keys
from daskelm.data.series.clocks import Clock
from daskelm.data.series.timelines import Timeline
from daskelm.linalg.arrays import Integers, Mask


@dataclass(frozen=True)
class Values:
    """The targets at some steps."""

    keys: Keys
    ticks: Integers
    table: pd.DataFrame

    def __getitem__(self, rows: Mask | Integers) -> Values:
        return Values(self.keys[rows], self.ticks[rows], self.table.iloc[rows])


class Lookup:
    """Finds steps that have all their targets."""

    def __init__(self, runs: Sequence[Values]) -> None:
        table = pd.concat([run.table for run in runs], ignore_index=True)
        present = np.flatnonzero(table.notna().all(axis=1))
        keys = np.concatenate([run.keys for run in runs])[present]
        ticks = np.concatenate([run.ticks for run in runs])[present]
        self._keys, self._ticks = np.unique(runs[0].keys), np.unique(ticks)
        wanted = np.isin(keys, self._keys)
        codes = self._codes(keys[wanted], np.searchsorted(self._ticks, ticks[wanted]))
        order = np.argsort(codes)
        self._sorted, self.table = codes[order], table.iloc[present[wanted][order]]

    def latest(self, keys: Keys, ticks: Integers) -> tuple[Integers, Mask]:
        """The row of `table` with each series' last step up to then, or -1; and if it is then."""
        if not len(self._sorted):
            return np.full(len(keys), -1), np.zeros(len(keys), bool)
        ranks = np.searchsorted(self._ticks, ticks, side="right") - 1
        codes = self._codes(keys, ranks)
        rows = np.searchsorted(self._sorted, codes, side="right") - 1
        is_own = (rows >= 0) & (self._sorted[rows] >= codes - ranks)
        is_then = is_own & (self._sorted[rows] == codes) & (self._ticks[ranks] == ticks)
        return np.where(is_own, rows, -1), is_then

    def _codes(self, keys: Keys, ranks: Integers) -> Integers:
        return np.searchsorted(self._keys, keys) * len(self._ticks) + ranks


@dataclass(frozen=True)
class Windows:
    """How a table of series becomes rows. A model's reading options keep this."""

    targets: tuple[str, ...]
    lags: tuple[int, ...]  # steps back from t
    horizons: tuple[int, ...]  # steps ahead
    timeline: Timeline
    clock: Clock

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Windows:
        timeline = Timeline(record["timeline"]["time"], tuple(record["timeline"]["by"]))
        lists = (tuple(record[name]) for name in ("targets", "lags", "horizons"))
        return cls(*lists, timeline, Clock(**record["clock"]))  # type: ignore[call-arg,arg-type]

    @property
    def inputs(self) -> dict[str, tuple[str, int]]:
        """Each new column of X, with its source and its step from t."""
        return {f"{name}_lag{lag}": (name, -lag) for name in self.targets for lag in self.lags}

    @property
    def outputs(self) -> dict[str, tuple[str, int]]:
        return {f"{name}_lead{h}": (name, h) for name in self.targets for h in self.horizons}

    def values(self, table: pd.DataFrame, offsets: pd.Series | None = None) -> Values:
        keys, ticks = self.timeline.keys(table), self.clock.ticks(self.timeline.times(table))
        if offsets is not None:
            ticks = ticks + offsets.reindex(keys, fill_value=0).to_numpy()
        return Values(keys, ticks, table[[*self.targets]])

    def edges(self, table: pd.DataFrame, offsets: pd.Series | None) -> Values:
        """The first and last steps of each series, which other partitions' rows can need."""
        values, stride = self.values(table, offsets), self.clock.stride
        by_series = pd.Series(values.ticks).groupby(values.keys)
        first, last = (by_series.transform(end).to_numpy() for end in ("min", "max"))
        is_early = values.ticks <= first + max(self.horizons, default=0) * stride
        return values[is_early | (values.ticks >= last - max(self.lags) * stride)]

    def rows(self, table: pd.DataFrame, offsets: pd.Series | None, *edges: Values) -> pd.DataFrame:
        """Those whose lags and horizons are all there, with a column for each."""
        table = self.timeline.in_order(table)
        own = self.values(table, offsets)
        lookup = Lookup([own, *edges])
        found = self.found(own, lookup)
        is_whole = np.logical_and.reduce([is_then for _, is_then in found.values()])
        return self.joined(table, lookup, {s: rows for s, (rows, _) in found.items()}, is_whole)

    def found(self, own: Values, lookup: Lookup) -> dict[int, tuple[Integers, Mask]]:
        """By step from t."""
        order = np.lexsort([own.ticks, own.keys])  # in which the search is several times faster
        keys, ticks, back = own.keys[order], own.ticks[order], order.argsort()
        found = {}
        for step in [*(-lag for lag in self.lags), *self.horizons]:
            rows, is_then = lookup.latest(keys, ticks + step * self.clock.stride)
            found[step] = rows[back], is_then[back]
        return found

    def joined(
        self, table: pd.DataFrame, lookup: Lookup, rows: Mapping[int, Integers], kept: Mask
    ) -> pd.DataFrame:
        table = table[kept]
        columns = {name: table[name].array for name in table if name not in self.targets}
        if self.timeline.time is not None:
            columns[self.timeline.time] = self.timeline.times(table).array
        for name, (source, step) in (self.inputs | self.outputs).items():
            columns[name] = lookup.table[source].array.take(rows[step][kept])
        return pd.DataFrame(columns, table.index)
