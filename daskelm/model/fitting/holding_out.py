"""Find which period, or which groups, make up a share of the first fit's rows."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from daskelm.data.cells.columns import Columns
from daskelm.data.reading import ReadingOptions
from daskelm.data.rows import Rows
from daskelm.data.source import AlignedData
from daskelm.data.subsets.holdouts import group_keys
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.scan import Scan
from daskelm.engine.reduction import parallelism, run_pass
from daskelm.errors import InputError

_SAMPLED_TIMES = 100_000


@dataclass(frozen=True)
class _Times:
    column: int
    sample: Sample = Sample(_SAMPLED_TIMES)
    latest: float = -np.inf

    def adding(self, index: int, rows: Rows) -> _Times:
        times = rows.x[:, self.column].astype(np.float64)
        sample = self.sample.adding(index, Rows(times[:, None], times, key=rows.quick_keys))
        return replace(
            self, sample=sample, latest=float(np.fmax.reduce(times, initial=self.latest))
        )

    def __add__(self, other: _Times) -> _Times:
        return replace(
            self, sample=self.sample + other.sample, latest=max(self.latest, other.latest)
        )


@dataclass(frozen=True)
class _GroupSizes:
    sizes: Counter[int] = field(default_factory=Counter)

    def adding(self, index: int, rows: Rows) -> _GroupSizes:
        keys, counts = np.unique(group_keys(np.asarray(rows.fold)), return_counts=True)
        return self + _GroupSizes(Counter(dict(zip(keys.tolist(), counts.tolist(), strict=True))))

    def __add__(self, other: _GroupSizes) -> _GroupSizes:
        return _GroupSizes(self.sizes + other.sizes)


def settled(options: ReadingOptions, data: AlignedData, columns: Columns) -> ReadingOptions:
    """The options with what they hold out of these rows, which takes a pass over all of them."""
    share, source = options.holdout or 0, data.source(parallelism())
    if options.time is None:
        sizes = run_pass(Scan((_GroupSizes(),)), source, "Counting groups")[_GroupSizes].sizes
        keys = sorted(sizes)  # which are hashes, and so in a random order
        n_held = _nearest(np.array([sizes[key] for key in keys]), share, "fold label")
        return replace(options, held_out_groups=tuple(keys[:n_held]))
    found = run_pass(Scan((_Times(options.time_column(columns)),)), source, "Finding times")[_Times]
    sampled = found.sample.rows.y if found.sample.rows else np.empty(0)
    times, counts = np.unique(sampled[~np.isnan(sampled)], return_counts=True)
    after = times[-1 - _nearest(counts[::-1], share, f"time in {options.time!r}")]
    return replace(options, held_out_period=(float(after), found.latest))


def _nearest(sizes: np.ndarray, share: float, what: str) -> int:
    """How many of the first come nearest to that share, leaving some on either side."""
    if len(sizes) < 2:
        raise InputError(f"Every row has the same {what}, so none can be held out by that.")
    return 1 + int(np.abs(sizes.cumsum()[:-1] - share * sizes.sum()).argmin())
