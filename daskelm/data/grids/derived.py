"""Variables that a dataset implies: the parts of its times, and the areas of its cells."""

from typing import Any

import numpy as np
import xarray as xr

from daskelm.data.grids.conventions import (
    attribute,
    bounds_name,
    is_latitude,
    is_longitude,
    is_time,
)
from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats, HostArray

AREA = "area"
TIME_PARTS = "year", "season", "quarter", "month", "day", "dayofyear", "dayofweek", "hour", "minute"
_DAYS_IN_YEAR = {"noleap": 365, "all_leap": 366, "360_day": 360}


def is_time_part(data: Any, name: str) -> bool:
    time, _, part = name.rpartition(".")
    return part in TIME_PARTS and time in data.variables and is_time(data[time])


def time_part(data: xr.Dataset, name: str) -> xr.DataArray:
    """Such as "time.month", in the time's own calendar."""
    stem, _, part = name.rpartition(".")
    time = data[stem]
    if time.dtype.kind in "iuf":
        time = time.copy(data=_dates(time))
    values: xr.DataArray = getattr(time.dt, part).rename(name)
    values.attrs, values.encoding = {}, {}
    return values


def in_standard_calendar(dates: HostArray) -> HostArray:
    """Dates of a model's calendar at the same part of the real year, and the same time of day."""
    first = next(dates.flat, None)
    days_in_year = _DAYS_IN_YEAR.get(getattr(first, "calendar", ""))
    if days_in_year is None:
        return dates
    index = xr.CFTimeIndex(dates.ravel())
    years = (index.year - 1970).astype("datetime64[Y]")
    lengths = ((years + np.timedelta64(1, "Y")).astype("datetime64[D]") - years).astype(int)
    days = ((index.dayofyear - 0.5) * lengths / days_in_year).astype(int)
    seconds = 86_400 * days + 3600 * index.hour + 60 * index.minute + index.second
    return np.reshape(years + seconds.astype("timedelta64[s]"), dates.shape)


def cell_areas(data: xr.Dataset, dims: set[Any]) -> xr.DataArray:
    """On the sphere, in units of a cell of one degree by one at the equator."""
    axes = [data[dim] for dim in data.indexes if dim in dims]
    latitude = next(filter(is_latitude, axes), None)
    if latitude is None:
        raise InputError(
            f"The areas of cells need a dimension of latitude, and there is none among "
            f"{sorted(map(str, dims))}. Name a variable that holds the areas."
        )
    edges = np.sin(np.deg2rad(_edges(data, latitude, latitude.values).clip(-90, 90)))
    areas = xr.DataArray(np.rad2deg(np.ptp(edges, axis=1)), latitude.coords, latitude.dims)
    for longitude in filter(is_longitude, axes):
        widths = np.ptp(_edges(data, longitude, np.unwrap(longitude.values, period=360)), axis=1)
        widths = np.where((widths > 180) & (widths < 360), 360 - widths, widths)
        areas = areas * xr.DataArray(widths, longitude.coords, longitude.dims)
    return areas.rename(AREA)


def _edges(data: xr.Dataset, coordinate: xr.DataArray, centres: Floats) -> Floats:
    """(cell, 2): its bounds, or else the points halfway to its neighbours."""
    if (name := bounds_name(coordinate)) in data.variables:
        return np.asarray(data[name].transpose(*coordinate.dims, ...), float)
    if len(centres) == 1:
        return np.array([[centres[0] - 0.5, centres[0] + 0.5]])
    order = np.argsort(centres)
    padded = np.pad(centres[order].astype(float), 1, "reflect", reflect_type="odd")
    halfway = (padded[1:] + padded[:-1]) / 2
    return np.column_stack([halfway[:-1], halfway[1:]])[np.argsort(order)]


def _dates(time: xr.DataArray) -> Any:
    """Of a time that was left as numbers, as that of a climatology in the year 0 is."""
    import cftime

    units, calendar = attribute(time, "units"), attribute(time, "calendar")
    try:
        return cftime.num2date(time.values, units, calendar or "proleptic_gregorian")
    except ValueError as error:
        raise InputError(f"{time.name!r} in {units!r} cannot be read as dates: {error}.") from None
