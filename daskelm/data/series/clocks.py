"""The step of a series: times as whole ticks, in the calendar that spaces them most evenly."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from daskelm.errors import InputError
from daskelm.linalg.arrays import Integers

_DAY = 86_400_000_000  # microseconds
_PARTS = 1000  # of a step, for times that are fractions
_LEAST_REGULAR = 0.5  # share of the gaps that are whole steps
type Gaps = Mapping[str, Counter[Any]]  # by unit: how often each gap between neighbours comes


def _days(times: pd.Series) -> Any:
    return times.dt.tz_localize(None).to_numpy("datetime64[D]")


_TICKS: dict[str, Callable[[pd.Series], Any]] = {
    "month": lambda times: _days(times).astype("datetime64[M]").astype(np.int64),
    "day": lambda times: _days(times).astype(np.int64),
    "business day": lambda times: np.busday_count("1970-01-01", _days(times)),
    "microsecond": lambda times: times.to_numpy("datetime64[us]").astype(np.int64),
    "number": lambda times: times.to_numpy(np.int64 if times.dtype.kind in "iu" else np.float64),
}


@dataclass(frozen=True)
class Clock:
    unit: str
    size: float  # of a step, in that unit

    @classmethod
    def given(cls, step: Any) -> Clock:
        """From a number, a duration, or a frequency such as "15min", "B" or "MS"."""
        offsets = pd.offsets
        if isinstance(step, Real) and 0 < float(step) < np.inf:
            return cls("number", int(step) if float(step).is_integer() else float(step))  # type: ignore[call-overload]
        try:
            offset = pd.tseries.frequencies.to_offset(step)
        except ValueError, TypeError:
            offset = None
        for kinds, unit, size in (
            (offsets.Day, "day", 1),
            (offsets.Week, "day", 7),
            (offsets.BusinessDay, "business day", 1),
            (offsets.MonthBegin | offsets.MonthEnd, "month", 1),
            (offsets.QuarterBegin | offsets.QuarterEnd, "month", 3),
            (offsets.YearBegin | offsets.YearEnd, "month", 12),
        ):
            if isinstance(offset, kinds) and offset.n > 0:
                return cls(unit, size * offset.n)
        if isinstance(offset, offsets.Tick) and offset.nanos >= 1000:
            return cls("microsecond", offset.nanos // 1000)
        raise InputError(
            f'step must be a number above 0, or a frequency such as "15min", "D", "B" or "MS", '
            f"not {step!r}."
        )

    @classmethod
    def inferred(cls, gaps: Gaps, name: str) -> Clock:
        """The commonest gap, in the unit in which it is commonest."""
        usual = {
            unit: min(tally.items(), key=lambda pair: (-pair[1], pair[0]))
            for unit, tally in gaps.items()
            if tally and 0 not in tally
        }
        if not usual:
            raise InputError(f"No series has two different times in {name}, so it has no step.")
        if "day" in usual and usual["day"][0] % 7 == 0 and usual["day"][1] > 1:
            usual.pop("month", None)  # four weeks are no month
        unit = max(usual, key=lambda unit: usual[unit][1])
        size, tally = usual[unit][0], gaps[unit]
        multiples = np.array([*tally]) / size
        is_whole = np.abs(multiples - multiples.round()) < 1e-4
        if np.dot(is_whole, [*tally.values()]) < _LEAST_REGULAR * tally.total():
            raise InputError(
                f"The times in {name} are not evenly spaced, so they have no step to lag by. "
                "Resample them, or leave the time out to go by the order of the rows."
            )
        return cls(unit, size)

    @property
    def stride(self) -> int:
        """The ticks in a step."""
        return self.size if isinstance(self.size, int) else _PARTS

    def ticks(self, times: pd.Series) -> Integers:
        if (self.unit == "number") != (times.dtype.kind != "M"):
            raise InputError(
                f"The times are {times.dtype}, which does not suit a step of {self.size:g} "
                f"{self.unit}(s)."
            )
        values = _TICKS[self.unit](times)
        if values.dtype.kind == "f" or not isinstance(self.size, int):
            values = np.rint(values * (self.stride / self.size))
        return np.asarray(values, np.int64)

    def later(self, times: pd.Series, n_steps: int) -> pd.Series:
        count: Any = n_steps * self.size
        if self.unit in ("number", "microsecond"):
            return times + (count if self.unit == "number" else pd.Timedelta(count, "us"))
        if self.unit == "month" and times.dt.is_month_end.all():
            return times + pd.offsets.MonthEnd(count)
        if self.unit == "business day":
            return times + pd.offsets.BusinessDay(count)
        return times + pd.DateOffset(**{f"{self.unit}s": count})


def gaps_between(earlier: pd.Series, later: pd.Series) -> Gaps:
    """In each unit that such times can have. One in which two are the same has a gap of 0."""
    units = [unit for unit in _TICKS if (unit == "number") != (earlier.dtype.kind == "M")]
    found = {}
    for unit in units:
        gaps = _TICKS[unit](later) - _TICKS[unit](earlier)
        if gaps.dtype.kind == "f":  # to seven digits, beyond which subtraction has made them differ
            distinct, places = np.unique(gaps, return_inverse=True)
            gaps = np.array([float(f"{gap:.7g}") for gap in distinct])[places]
        sizes, counts = np.unique(gaps, return_counts=True)
        found[unit] = Counter(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
    if "day" in found:  # a day is no step for times that wander through it
        hours = (np.array([*found["microsecond"]]) + _DAY // 24) % _DAY
        found["day"][0] += int((hours > _DAY // 12).sum())
        found["business day"][0] += found["day"][0]
    return {unit: +tally for unit, tally in found.items()}


def checked_times(values: pd.Series, name: str) -> pd.Series:
    """As numbers, or as dates to the microsecond."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.isna().any():
        raise InputError(f"The time, {name}, has empty cells. Fill in or drop those rows.")
    if values.dtype.kind in "iuf":
        return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    try:
        if values.dtype.kind != "M":
            has_zone = values.astype(str).str.contains(r":\d\d.*[-+Z]").any()
            values = pd.to_datetime(values.astype(str), format="ISO8601", utc=bool(has_zone))
        return pd.Series(pd.DatetimeIndex(values).as_unit("us"), values.index, name=values.name)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The time, {name}, holds neither numbers nor dates of the usual calendar. Convert it, "
            f"or give their form with --date-format. ({str(error).splitlines()[0]})"
        ) from None
