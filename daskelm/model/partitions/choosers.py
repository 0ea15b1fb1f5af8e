"""Which of a model's rows helped to choose its nodes."""

from dataclasses import dataclass, field

import numpy as np

from daskelm.data.identity import Keys, marks_of
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray


@storable("choosers", marks=("row",))
@dataclass(frozen=True)
class Choosers:
    """Each is known by 32 bits of its identity."""

    marks: HostArray = field(default_factory=lambda: np.empty(0, np.uint32))  # ascending
    n_unmarked: int = 0  # a copy for others has no marks, since they would confirm a guessed row

    def __len__(self) -> int:
        return len(self.marks) + self.n_unmarked

    def adding(self, keys: Keys) -> Choosers:
        marks = np.sort(np.concatenate([self.marks, marks_of(keys)]))
        return Choosers(marks[np.diff(marks, prepend=-1) > 0], self.n_unmarked)

    def unmarked(self) -> Choosers:
        return Choosers(n_unmarked=len(self))

    def without(self, keys: Keys) -> tuple[Choosers, int]:
        """Also gives how many of those rows were among them."""
        marks = marks_of(keys)
        found = marks[np.isin(marks, self.marks)]
        return Choosers(self.marks[~np.isin(self.marks, found)], self.n_unmarked), len(found)
