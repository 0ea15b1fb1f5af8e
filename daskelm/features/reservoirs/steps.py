"""Rows that carry their past, so that they can be picked, regrouped and stored like any others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskelm.features.nodes.kind import Tile
from daskelm.linalg.arrays import HostArray, Integers, Mask


@dataclass(frozen=True)
class Steps:
    """Stretches of series, end to end. Some steps are the rows; the others only lead up to them."""

    values: HostArray  # (step, column)
    starts: Mask  # where a stretch begins, and a reservoir is at rest
    places: Integers  # of the rows among the steps
    reach: int  # how many earlier steps a row rests on
    # The states that each block of nodes has worked out ahead. Slices share it.
    ahead: dict[int, Any] = field(default_factory=dict, compare=False)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: slice | Mask | Integers) -> Steps:
        return replace(self, places=self.places[which])

    @property
    def rows(self) -> HostArray:
        return self.values[self.places]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.starts.nbytes + self.places.nbytes

    def for_one_reader(self) -> Steps:
        """The same, such that the states worked out ahead go when the reader is done."""
        return replace(self, ahead={})

    def trimmed(self) -> Steps:
        """A copy without the steps that no row rests on."""
        is_row = np.zeros(len(self.values) + self.reach + 1, np.int64)
        is_row[self.places + 1] = 1
        n_rows_before = is_row.cumsum()
        needed = n_rows_before[self.reach + 1 :] > n_rows_before[: len(self.values)]
        starts = self.starts | ~np.r_[False, needed[:-1]]
        places = needed.cumsum()[self.places] - 1
        return Steps(self.values[needed], starts[needed], places, self.reach)

    @staticmethod
    def join(runs: Sequence[Steps]) -> Steps:
        runs = [run.trimmed() for run in runs]
        offsets = np.cumsum([0, *(len(run.values) for run in runs[:-1])])
        return Steps(
            np.concatenate([run.values for run in runs]),
            np.concatenate([run.starts for run in runs]),
            np.concatenate([run.places + at for run, at in zip(runs, offsets, strict=True)]),
            runs[0].reach,
        )


@dataclass(frozen=True)
class StepTile(Tile):
    """A tile whose rows know their past."""

    steps: Steps = field(kw_only=True)
    n_nodes: int = field(kw_only=True)  # in the whole layer, which shares the memory
