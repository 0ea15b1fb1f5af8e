"""How many different rows there are, in constant memory: a HyperLogLog sketch.

It holds no row's hash, so it can travel with a saved model. (Flajolet and others, 2007.)
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from daskelm.data.identity import Keys
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray, Integers

_INDEX_BITS = 14
_SIZE = 2**_INDEX_BITS
_CERTAIN = 0.97  # estimates err by 0.8%, so a smaller share of the rows shows copies
_CHANCE_MEETINGS = 4  # of a few rows in one register
_FEWEST_TELLING = 12  # rows that would outrank their registers, if all were new
_POWERS = 2.0 ** -np.arange(64)


@storable("distinct-rows", registers=("register",))
@dataclass(frozen=True)
class DistinctRows:
    registers: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(_SIZE, np.uint8))
    n_unseen: int = 0  # rows that came before the sketch was kept, and are taken as distinct

    @classmethod
    def of(cls, keys: Keys) -> Self:
        registers = np.zeros(_SIZE, np.uint8)
        np.maximum.at(registers, *_places_and_ranks(keys))
        return cls(registers)

    def __add__(self, other: DistinctRows) -> DistinctRows:
        registers = np.maximum(self.registers, other.registers)
        return DistinctRows(registers, self.n_unseen + other.n_unseen)

    def among(self, n_rows: int) -> int:
        """How many of that many rows are distinct, where all of them have been sketched."""
        estimate = round(self._estimate) + self.n_unseen
        return estimate if estimate < min(_CERTAIN * n_rows, n_rows - _CHANCE_MEETINGS) else n_rows

    def share_known(self, keys: Keys) -> float | None:
        """About what share of those distinct rows were sketched. None if it cannot be told.

        A sketched row never outranks its register, and a new one does so with a known chance.
        """
        places, ranks = _places_and_ranks(keys)
        expected = len(keys) * _POWERS[self.registers].mean()
        if self.n_unseen or expected < _FEWEST_TELLING:
            return None
        n_new = np.count_nonzero(ranks > self.registers[places])
        return float(1 - n_new / expected) if n_new < expected - 3 * np.sqrt(expected) else 0.0

    @cached_property
    def _estimate(self) -> float:
        n_empty = _SIZE - np.count_nonzero(self.registers)
        if n_empty > _SIZE / 12:
            return float(_SIZE * np.log(_SIZE / n_empty))
        return float(0.7213 * _SIZE**2 / _POWERS[self.registers].sum())


def _places_and_ranks(keys: Keys) -> tuple[Integers, HostArray]:
    """A rank is the number of trailing zeros, plus 1."""
    places = (keys >> np.uint64(64 - _INDEX_BITS)).view(np.int64)
    return places, np.bitwise_count(keys ^ (keys - np.uint64(1))) & 63
