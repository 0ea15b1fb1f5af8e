"""The time between a series' steps, and so how many steps each gap in it lacks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.errors import InputError
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, Integers

_DAY = 86_400
_TOLERANCE = 0.15  # of a step, which admits months, summer time and a logger's jitter
_BY_ORDER = (
    "To take each row as one step, whatever its time, drop the index of dates, or give a column "
    "that counts each series' rows as the time."
)


@storable("spacing")
@dataclass(frozen=True)
class Spacing:
    """Times are plain numbers here, or seconds in any zone or calendar, so steps are rounded."""

    step: float
    skips_weekends: bool = False

    @classmethod
    def of(cls, intervals: Floats) -> Self:
        """From the times between neighbouring rows."""
        middle = np.sort(intervals)[(len(intervals) - 1) // 2]
        usual = intervals[np.abs(intervals - middle) <= _TOLERANCE * middle]
        if 2 * len(usual) < len(intervals):
            raise InputError(
                "The times are not evenly spaced, but an echo-state network moves in equal steps. "
                f"Resample the series. {_BY_ORDER}"
            )
        step = float(usual.mean())
        twos, threes = (np.mean(np.rint(intervals / step) == count) for count in (2, 3))
        return cls(step, bool(abs(step / _DAY - 1) < 0.01 and threes > max(0.1, 2 * twos)))

    def n_steps(self, earlier: Floats, later: Floats) -> Integers:
        """From each earlier time to its later one."""
        counts = np.rint((later - earlier) / self.step).astype(np.int64)
        if not counts.all():
            raise InputError(
                f"Two rows of a series are {(later - earlier).min():g} apart, but its step is "
                f"{self.step:g} (in seconds, for dates). Resample the series. {_BY_ORDER}"
            )
        if not self.skips_weekends:
            return counts
        days = np.floor(np.array([earlier, later]) / _DAY + 0.5).astype(np.int64).astype("M8[D]")
        return np.asarray(np.maximum(np.busday_count(days[0], days[1]), 1))

    def mostly_missing(self) -> InputError:
        return InputError(
            f"Nearly all of the series' steps are missing: its step is {self.step:g} (in seconds, "
            f"for dates), and its rows lie much further apart. Resample the series. {_BY_ORDER}"
        )
