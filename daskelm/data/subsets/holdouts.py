"""The rules by which a model sets rows aside, to be scored on and never learned."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from daskelm.data.identity import Keys, scramble
from daskelm.data.long_integers import label_keys
from daskelm.data.rows import Rows
from daskelm.linalg.arrays import HostArray, Mask


class RowFilter(Protocol):
    def contains(self, rows: Rows) -> Mask: ...


@dataclass(frozen=True)
class RandomRows:
    """A share of the rows, by their values, so that copies go together."""

    share: float

    def contains(self, rows: Rows) -> Mask:
        places = (scramble(~rows.identities()) >> np.uint64(11)) / 2.0**53
        return places < self.share


@dataclass(frozen=True)
class Period:
    """The rows after one time and up to another. Those of later updates are learned."""

    column: int
    after: float
    until: float

    def contains(self, rows: Rows) -> Mask:
        times = rows.x[:, self.column].astype(np.float64)
        return (times > self.after) & (times <= self.until)


@dataclass(frozen=True)
class Groups:
    """The rows with some of the fold labels."""

    keys: tuple[int, ...]

    def contains(self, rows: Rows) -> Mask:
        if rows.fold is None:
            return np.zeros(len(rows), bool)
        return np.isin(group_keys(rows.fold), np.array(self.keys, np.uint64))


@dataclass(frozen=True)
class AllBut:
    others: RowFilter

    def contains(self, rows: Rows) -> Mask:
        return ~self.others.contains(rows)


def group_keys(labels: HostArray) -> Keys:
    return label_keys(labels)
