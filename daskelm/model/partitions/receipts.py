"""Proof, in bounded memory, of which rows a partition has learned.

No bounded record can vouch for any subset of any number of rows. So a model has a mark for each of
up to `MAX_MARKS` rows, and beyond those only a checksum for each call that brought rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskelm.engine.jobs.grouping import BatchScan
from daskelm.linalg.arrays import HostArray

_CHECKSUMS_KEPT = 10_000


@dataclass(frozen=True)
class Receipts:
    """A row is under a mark or a checksum, and never both, so it can be redeemed only once."""

    runs: tuple[HostArray, ...] = ()  # of marks
    checksums: tuple[int, ...] = ()

    @property
    def n_marks(self) -> int:
        return sum(map(len, self.runs))

    @property
    def marks(self) -> HostArray:
        return _joined(self.runs)

    def adding(self, scan: BatchScan) -> Receipts:
        if not scan.marks:
            return replace(self, checksums=(*self.checksums[1 - _CHECKSUMS_KEPT :], scan.digest))
        runs = [*self.runs, _joined(scan.marks)]
        # Joining runs of like size keeps them few, without copying all of them for each batch.
        while len(runs) > 1 and len(runs[-2]) <= 2 * len(runs[-1]):
            runs[-2:] = [_joined(runs[-2:])]
        return replace(self, runs=tuple(runs))

    def without(self, scan: BatchScan) -> Receipts | None:
        """None unless they prove that all of those rows were learned."""
        if scan.digest in self.checksums:
            checksums = [*self.checksums]
            checksums.remove(scan.digest)
            return replace(self, checksums=tuple(checksums))
        if not scan.marks:
            return None
        held, asked = np.sort(self.marks), np.sort(_joined(scan.marks))
        earlier_copies = np.arange(len(asked)) - np.searchsorted(asked, asked)
        places = np.searchsorted(held, asked) + earlier_copies
        if places.max() >= len(held) or (held[places] != asked).any():
            return None
        return replace(self, runs=(np.delete(held, places),))


def _joined(runs: Sequence[HostArray]) -> HostArray:
    return np.concatenate([np.empty(0, np.uint32), *runs])
