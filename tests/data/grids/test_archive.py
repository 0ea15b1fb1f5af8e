"""Folders of files, against the one dataset that they were cut from."""

import numpy as np
import pytest
import xarray as xr

from daskelm import ELMRegressor, read
from daskelm.errors import InputError


def write(folder, **datasets):
    for name, data in datasets.items():
        data.to_netcdf(folder / f"{name}.nc")
    return folder


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_a_variable_and_a_year_in_each_file(calendar, climate_year, tmp_path):
    years = [climate_year(year, calendar) for year in (2001, 2000)]
    for place, data in enumerate(years):
        data.tos.attrs["cell_measures"] = "area: areacello"
        for name, other, height in ("tos", "wind", 0.0), ("wind", "tos", 10.0):
            write(
                tmp_path, **{f"{name}{place}": data.drop_vars(other).assign_coords(height=height)}
            )
    areas = (1 + data.lon + 0 * data.lat).drop_attrs(deep=False).rename("areacello")
    elsewhere = data[["wind"]].rename(wind="tas").isel(lon=slice(None, None, 2))
    X, y, weight = read(write(tmp_path, areas=areas, tas=elsewhere), "tos", weight="area")
    whole = xr.concat(years[::-1], "time", data_vars="minimal")
    assert [*X.data_vars] == ["wind"]
    xr.testing.assert_equal(X.wind.drop_vars("height"), whole.wind)
    xr.testing.assert_allclose(y.drop_vars("height"), whole.tos, atol=1e-3)
    xr.testing.assert_equal(weight, areas)
    assert (y.attrs["units"], X.lat.attrs["units"]) == ("K", "degrees_north")
    assert ELMRegressor(4).fit(X, y, weight).n_samples_seen_ == whole.tos.count()


@pytest.mark.parametrize("time", [lambda day: day, lambda day: [day]], ids=["scalar", "length 1"])
def test_maps_that_have_no_time_of_their_own(time, climate_year, tmp_path):
    whole = climate_year(2000)[["wind", "tos"]].isel(time=slice(3))
    for place, day in enumerate(whole.time.values):
        whole.sel(time=day, drop=True).assign_coords(time=time(day)).to_netcdf(
            tmp_path / f"{place}.nc"
        )
    np.testing.assert_allclose(read(tmp_path, "tos")[1], whole.tos, atol=1e-3)


def test_a_map_that_changes_by_the_year_and_one_that_does_not(climate_year, tmp_path):
    years = {f"y{year}": climate_year(year) for year in (2000, 2001)}
    for data in years.values():
        data["forest"] = data.wind.mean("time")
        data["depth"] = data.lat * data.lon
    X, _ = read(write(tmp_path, **years), "tos")
    assert X.depth.dims == ("lat", "lon")
    np.testing.assert_array_equal(X.forest[[0, 12]], [data.forest for data in years.values()])


def test_coordinates_that_differ_by_rounding_or_order(climate_year, tmp_path):
    first, second = climate_year(2000), climate_year(2001)
    other = second.assign_coords(lat=second.lat + 3e-6).isel(lat=slice(None, None, -1))
    X, _ = read(write(tmp_path, a=first, b=other), "tos")
    xr.testing.assert_equal(X.wind[12:], second.wind)


def test_tiles_and_records(climate_year, tmp_path_factory):
    whole = climate_year(2000)
    tiles = write(
        tmp_path_factory.mktemp("tiles"), a=whole.isel(lon=[3, 4]), b=whole.isel(lon=[1, 2])
    )
    xr.testing.assert_equal(read(tiles, "tos")[0].wind, whole.wind[..., 1:5])
    records = xr.Dataset({name: ("n", np.arange(9.0)) for name in "xy"})
    folder = write(tmp_path_factory.mktemp("records"), a=records.head(4), b=records.tail(5))
    xr.testing.assert_equal(read(folder, "y")[1], records.y)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda make: make(2000).assign(tos=lambda d: d.tos + 1), "a.nc and b.nc both hold"),
        (lambda make: xr.concat([make(2000).tail(time=1), make(2001)], "time", "minimal"), "both"),
        (lambda make: make(2001).assign_coords(lon=lambda d: d.lon + 1), "'lon'"),
        (lambda make: make(2001, "noleap"), "noleap calendar"),
        (lambda make: make(2001).assign(tos=lambda d: d.tos.assign_attrs(units="degC")), "degC"),
    ],
)
def test_files_that_disagree_are_refused(other, cause, climate_year, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path, a=climate_year(2000), b=other(climate_year)), "tos")


def test_variables_in_different_calendars_are_refused(climate_year, tmp_path):
    write(
        tmp_path, a=climate_year(2000, "noleap")[["tos"]], b=climate_year(2000, "360_day")[["wind"]]
    )
    with pytest.raises(InputError, match="'time'"):
        ELMRegressor(2).fit(*read(tmp_path, "tos"))


def test_a_replaced_file_is_read_afresh(tmp_path):
    targets = []
    for value in 1.0, 2.0:
        data = xr.Dataset({"x": ("time", np.arange(3.0)), "y": ("time", np.full(3, value))})
        data.to_netcdf(tmp_path / "new.nc")
        (tmp_path / "new.nc").replace(tmp_path / "latest.nc")
        targets.append(read(tmp_path / "latest.nc", "y")[1])  # which keeps the old file open
        np.testing.assert_array_equal(targets[-1], value)
