"""Fields as outputs, against ridge regression on the cells that have values."""

import pickle
import tracemalloc

import dask
import numpy as np
import pytest
import xarray as xr
from onnxruntime import InferenceSession

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, ReadingOptions, load, read
from daskelm.errors import InputError, MemoryLimitError
from tests.helpers import assert_is_ridge, regression


def in_onnx(model, x):
    return InferenceSession(model.to_onnx().SerializeToString()).run(None, {"X": x})[0]


@pytest.fixture(scope="module")
def fields():
    """Three waves on a fine grid with land, and on a coarse one with the same names."""
    random = np.random.default_rng(0)
    time = xr.date_range("2000", periods=200, calendar="noleap")
    weather = xr.DataArray(random.normal(size=(200, 3)), {"time": time}, ("time", "wave"))

    def on(n_lat, n_lon):
        grid = xr.Dataset(
            coords={"lat": np.linspace(-60, 60, n_lat), "lon": np.arange(n_lon) * 360 / n_lon}
        )
        waves = np.cos(xr.DataArray([1, 2, 3], dims="wave") * np.deg2rad(grid.lat + grid.lon))
        return xr.dot(weather, waves).transpose("time", "lat", "lon")

    fine = on(8, 12) + random.normal(0, 0.05, (200, 8, 12))
    fine = fine.where(fine.lon > fine.lat + 40).rename("tos").assign_attrs(units="K")
    return on(3, 4).rename("tas"), fine


def test_masked_cells_are_left_out_and_come_back_as_nan(fields, store):
    X, y = fields
    ELMRegressor(20, init="random").fit(X, y, store=store)
    model, sea = load(store), y[0].notnull().values
    assert model.output_weights_.size == 20 * sea.sum()
    predicted, std = model.predict(X, return_std=True)
    for result in predicted, std:
        xr.testing.assert_equal(result.notnull(), y.notnull())
    assert (predicted.name, predicted.attrs) == ("tos", {"units": "K"})
    plain = ELMRegressor(20, init="random").fit(x := X.values.reshape(200, -1), y.values[:, sea])
    assert_is_ridge(plain, x, y.values[:, sea])
    np.testing.assert_allclose(predicted.values[:, sea], plain.predict(x), atol=1e-6)
    np.testing.assert_allclose(model.predict(x), predicted.values.reshape(200, -1))
    np.testing.assert_allclose(in_onnx(model, x), model.predict(x), atol=1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[7]), predicted[7:8])


def test_later_targets_go_by_their_coordinates(fields):
    X, y = fields
    other = y.isel(lat=slice(None, None, -1)).roll(lon=5, roll_coords=True).T
    other = other.assign_coords(lon=(other.lon + 180) % 360 - 180)
    models = [ELMRegressor(20, init="random").fit(X[:100], y[:100]) for _ in range(2)]
    models[0].partial_fit(X[100:], y[100:])
    models[1].partial_fit(X[100:], other[..., 100:])
    xr.testing.assert_allclose(*(model.predict(X) for model in models))
    assert models[0].score(X, other) == pytest.approx(models[0].score(X, y))
    with pytest.raises(InputError, match="'lat' of -60"):
        models[0].score(X, y.assign_coords(lat=y.lat + 1))


def test_occasional_gaps_cost_no_rows_and_are_not_scored(fields):
    X, y = fields
    gapped = y.where(np.random.default_rng(1).random(y.shape) > 0.1)
    gapped[3] = np.nan
    model = ELMRegressor(20, init="random").fit(X, gapped)
    assert (model.n_samples_seen_, model.n_samples_skipped_) == (199, 1)
    whole = ELMRegressor(20, init="random").fit(X, y)
    assert model.evaluate(X, y).model["rmse"] < 1.1 * whole.evaluate(X, y).model["rmse"]
    errors = (model.predict(X) - gapped) ** 2
    r2 = float((1 - errors.mean("time") / gapped.var("time")).mean())
    assert model.score(X, gapped) == pytest.approx(r2, abs=1e-9)
    rmse = float((errors.mean("time") ** 0.5).mean())
    assert model.evaluate(X, gapped).model["rmse"] == pytest.approx(rmse)


def linear_field(n_maps, noise):
    random = np.random.default_rng(0)
    x = random.normal(size=(n_maps, 3))
    y = 280 + x @ random.normal(size=(3, 200)) + random.normal(0, noise, (n_maps, 200))
    return xr.DataArray(x, dims=("time", "input")), xr.DataArray(y, dims=("time", "cell"))


def linear(**options):
    return ELMRegressor(4, init="random", direct_links=True, scaling="standard", **options)


@pytest.mark.parametrize("noise", [0.01, 0.5, 2])
def test_filled_gaps_do_not_bias_the_validation_error(noise):
    X, y = linear_field(1000, noise)
    gapped = y[:500].where(np.random.default_rng(1).random((500, 200)) > 0.4)
    model = linear(cv=5).fit(X[:500], gapped)
    real, without_gaps = (
        float(((each.predict(X[500:]) - y[500:]) ** 2).mean() ** 0.5)
        for each in (model, linear(cv=5).fit(X[:500], y[:500]))
    )
    assert real < 1.05 * without_gaps
    assert model.info()["validation_rmse"] == pytest.approx(real, rel=0.06)


def test_a_cell_that_is_seldom_seen_is_learned_rightly_or_left_out(caplog):
    X, y = linear_field(1500, 0.1)
    gapped, warmest = y[:1000].copy(), np.argsort(-X[:1000, 0].values)
    for cell, n_values in enumerate([1, 5, 40, 100, 300]):  # as with a sea that is mostly ice
        gapped[warmest[n_values:], cell] = np.nan
    model = linear().fit(X[:1000].chunk(time=300), gapped.chunk(time=300))
    errors = ((model.predict(X[1000:]) - y[1000:]) ** 2).mean("time", skipna=False).values ** 0.5
    assert np.isnan(errors[:2]).all()
    assert "2 cell(s)" in caplog.text
    assert errors[2:].max() < 0.2  # twice the noise
    assert float(gapped[:, 0].max()) not in model.schema_.target_field.cells.mean


def test_a_map_with_gaps_is_the_same_row_each_time(store):
    X, y = linear_field(200, 0.5)
    y = y.where(np.random.default_rng(1).random(y.shape) > 0.2)
    model = linear(alpha=1).fit(X[:150], y[:150], store=store)
    before = model.predict(X).compute()
    model.partial_fit(X[150:], y[150:])
    load(store, mode="r+").forget(X[150:].chunk(time=7), y[150:].chunk(time=7))
    xr.testing.assert_allclose(load(store).predict(X), before)


def test_marks_in_a_field_are_gaps(fields):
    X, y = fields
    y = y.where(np.random.default_rng(1).random(y.shape) > 0.1)
    marked = linear().fit(X, y.fillna(-999), reading=ReadingOptions(missing=[-999]))
    xr.testing.assert_allclose(marked.predict(X), linear().fit(X, y).predict(X), atol=1e-4)


def test_a_field_that_is_mostly_gaps_is_refused(fields):
    X, y = fields
    with pytest.raises(InputError, match=r"gaps in \d+% of its cells"):
        ELMRegressor(5).fit(X, y.where(np.random.default_rng(1).random(y.shape) > 0.7))


def test_cells_of_x_that_are_always_masked_change_nothing(fields):
    y, X = fields
    model = ELMRegressor(20, init="random", direct_links=True).fit(X, y)
    assert model.output_weights_.shape == (12, 20 + X[0].count())
    assert model.n_missing_ == {}
    xr.testing.assert_allclose(model.predict(X.fillna(5)), model.predict(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stacked_field_and_other_estimators(fields):
    X, y = fields
    stacked = y.stack(cell=["lat", "lon"])
    predicted = (
        MLPRegressor((4,), max_iter=1, tol=1).fit(X, stacked.rename(lat="j", lon="i")).predict(X)
    )
    assert predicted.unstack().notnull().values.tolist() == y.notnull().values.tolist()
    warm = (y > 0).where(y.notnull())
    assert (ELMClassifier(20).fit(X, warm).predict(X) == warm).where(y.notnull()).mean() > 0.9


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_downscaling_by_the_commands_writes_a_cf_file(daskelm, climate_year, output, tmp_path):
    for name in "tos", "wind":
        (tmp_path / "run" / name).mkdir(parents=True)
    for year in 2000, 2001:
        data = climate_year(year, "noleap")
        data.drop_vars("wind").assign_coords(depth=1.0).to_netcdf(f"run/tos/{year}.nc")
        coarse = data.drop_vars("tos").isel(lat=[0, 4], lon=[0, 4]).assign_coords(height=10.0)
        coarse.to_netcdf(f"run/wind/{year}.nc")
    daskelm("fit run --target tos --nodes 8 --model m")
    daskelm(f"predict m run/wind/2001.nc --std -o {output}")
    written = xr.load_dataset(output, **{"consolidated": False} if "zarr" in output else {})
    for name in "time_bnds", "lat_bnds":
        np.testing.assert_array_equal(written[name], data[name])
    xr.testing.assert_equal(written.tos.notnull(), data.tos.assign_coords(depth=1.0).notnull())
    assert written.tos.attrs.items() >= data.tos.attrs.items()
    assert written["std"].attrs["standard_name"] == "sea_surface_temperature standard_error"
    assert written.lat.attrs.items() >= data.lat.attrs.items()
    assert written.time.dt.calendar == "noleap"
    assert written.attrs["Conventions"].startswith("CF-")
    assert "daskelm" in written.attrs["history"]


def test_several_targets_are_written_as_their_own_variables(daskelm, climate_year):
    (data := climate_year(2000)).to_netcdf("data.nc")
    daskelm("fit data.nc --target tos,wind --features lat,lon,time.month --nodes 8 --model m")
    daskelm("predict m data.nc -o out.nc")
    written, predicted = xr.load_dataset("out.nc"), load("m").predict(data)
    for name in "tos", "wind":
        assert written[name].attrs["units"] == data[name].attrs["units"]
        np.testing.assert_allclose(written[name], predicted.sel(target=name))


@pytest.mark.parametrize("init", ["random", "guided"])
def test_longitude_is_periodic_in_either_convention(init, climate_year):
    data = climate_year(2000)
    model = ELMRegressor(30, init=init).fit(*read(data, "tos", "wind,lon,time.month"))
    for lon in (data.lon + 180) % 360 - 180, data.lon + 360:
        moved = data.assign_coords(lon=lon.assign_attrs(data.lon.attrs))
        np.testing.assert_allclose(model.predict(moved), model.predict(data), atol=1e-4)
    seam = data.isel(lon=[0, 0]).assign_coords(lon=("lon", [0.01, 359.99], data.lon.attrs))
    assert abs(model.predict(seam).diff("lon")).max() < 0.01
    x = np.array([[7, lon, 3.0] for lon in (-45, 315, 90)])
    np.testing.assert_allclose(in_onnx(model, x), model.predict(x), atol=1e-4)
    assert model.predict(x)[0] == model.predict(x)[1]


@pytest.mark.parametrize(("precision", "cv"), [("float64", None), ("float64", 3), ("int8", None)])
def test_more_targets_than_one_run_or_than_nodes(precision, cv):
    x, y = regression(400, n_targets=2100)
    weight = np.random.default_rng(0).uniform(1, 2, 400) if cv else None
    settings = {"init": "random", "precision": precision, "cv": cv}
    folds = np.arange(400) % 3 if cv else None
    model = ELMRegressor(12, **settings).fit(x, y, weight, folds)
    assert_is_ridge(model, x, y, weight, tolerance=0.05 if precision == "int8" else 1e-8)
    # The same targets, 20 at a time, are too few to be condensed.
    runs = [
        ELMRegressor(12, **settings).fit(x, y[:, start : start + 20], weight, folds)
        for start in (0, 20, 40)
    ]
    together = ELMRegressor(12, **settings).fit(x, y[:, :60], weight, folds)
    curves = [each._model.error_curve[1] for each in runs]
    np.testing.assert_allclose(together._model.error_curve[1], np.mean(curves, axis=0), rtol=1e-6)


def test_memory_is_linear_in_the_targets():
    x, y = regression(40, n_targets=20_000)
    with dask.config.set({"daskelm.memory-limit": "1GiB"}):
        tracemalloc.start()
        ELMRegressor(256, init="random").fit(x, y).predict(x[:1])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * 8 * 256 * 20_000
        with pytest.raises(MemoryLimitError, match="nodes times the targets"):
            ELMRegressor(4096).fit(x, y)


def test_a_first_batch_too_small_to_hide_its_maps_is_refused():
    random = np.random.default_rng(0)
    x = xr.DataArray(random.normal(size=(3, 2)), dims=("time", "input"))
    y = xr.DataArray(random.normal(size=(3, 4, 5)), dims=("time", "lat", "lon"))
    with pytest.raises(InputError, match="at least 3 maps"):
        ELMRegressor(4).partial_fit(x[:2], y[:2])
    assert ELMRegressor(4).partial_fit(x, y).partial_fit(x[:1], y[:1]).predict(x).shape == y.shape
