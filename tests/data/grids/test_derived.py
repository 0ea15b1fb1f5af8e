"""Parts of times, areas, calendars and cells with gaps."""

import numpy as np
import pytest
import xarray as xr

from daskelm import ELMRegressor, read
from daskelm.data.containers.dispatch import as_features
from tests.helpers import assert_is_ridge


@pytest.mark.parametrize("bounds", [True, False])
def test_the_areas_of_cells_add_up_to_the_sphere_s(bounds, climate_year):
    data = climate_year(2000)
    if not bounds:
        data = data.drop_vars("lat_bnds").assign_coords(lat=np.linspace(90, -90, 5))
        data = data.assign_coords(lon=(data.lon + 180) % 360 - 180)
    areas = read(data, "tos", weight="area")[2]
    assert float(areas.sum()) == pytest.approx(4 * np.pi * np.rad2deg(1) ** 2)
    edge = np.sin(np.deg2rad(10 if bounds else 22.5))
    assert float(areas.sel(lat=0).sum() / areas.sum()) == pytest.approx(edge)


def test_parts_of_a_time_as_features_and_folds(climate_year):
    data = xr.concat([climate_year(year, "360_day") for year in (2000, 2001)], "time", "minimal")
    X, y, _, folds = read(data, "tos", "wind,TIME.month", folds="time.year")
    model = ELMRegressor(20, init="random").fit(X, y, folds=folds)
    table = data[["wind", "tos"]].assign(month=data.time.dt.month).to_dataframe().dropna()
    assert_is_ridge(model, table[["wind", "month"]].to_numpy(), table.tos)
    assert model.schema_.fold_labels.tolist() == [2000, 2001]
    xr.testing.assert_allclose(model.predict(data), model.predict(X))


@pytest.mark.parametrize("calendar", ["noleap", "all_leap", "360_day"])
def test_a_date_keeps_its_season_in_any_calendar(calendar):
    times = xr.date_range("1850-07-01T06", periods=3, freq="100YS-JUL", calendar=calendar)
    seconds = as_features(xr.Dataset(coords={"time": times})).array.compute().ravel()
    real = np.array([f"{year}-07-01T06" for year in (1850, 1950, 2050)], "M8[s]").astype(float)
    assert {*(seconds - real) / 86_400} <= {-1, 0, 1, 2}


def test_a_cell_needs_one_predictor_that_is_not_a_coordinate(climate_year):
    data = climate_year(2000)
    random, sea = np.random.default_rng(0), data.tos.notnull()
    data["air"] = data.tos.where(random.random(sea.shape) < 0.7)
    data["wind"] = data.wind.where(sea & (random.random(sea.shape) < 0.7))
    model = ELMRegressor(20, init="random").fit(*read(data, "tos", "air,wind,lat"))
    known = data.air.notnull() | data.wind.notnull()
    table = data[["air", "wind", "tos"]].to_dataframe().reset_index()[known.values.ravel()]
    as_table = ELMRegressor(20, init="random").fit(table[["air", "wind", "lat"]], table.tos)
    predicted = model.predict(data).compute()
    assert (predicted.notnull() == known).all()
    np.testing.assert_allclose(predicted.values[known.values], as_table.predict(table))
