"""xarray objects, without stacking, against the same cells as plain rows."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from daskelm import ELMClassifier, ELMRegressor, load, read
from daskelm.data.containers import chunking
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge


@pytest.fixture
def ocean(monkeypatch):
    monkeypatch.setattr(chunking, "_PART_ROWS", 100)
    random = np.random.default_rng(0)
    data = xr.Dataset(
        {
            "wind": (("time", "lat", "lon"), random.normal(size=(5, 12, 17))),
            "depth": (("lon", "lat"), random.normal(size=(17, 12))),
        },
        {"time": pd.date_range("2020", periods=5), "lat": np.arange(12.0), "lon": np.arange(17.0)},
    )
    data["sst"] = (data.wind + np.sin(data.depth) + data.lat / 10).where(data.wind < 2)
    sea = data.depth < 1
    return data.assign(depth=data.depth.where(sea), wind=data.wind.where(sea))


def cells(data, names):
    table = data.to_dataframe(["time", "lat", "lon"]).reset_index().dropna()
    return table[names].to_numpy(), table.sst.to_numpy()


@pytest.mark.parametrize("chunks", [None, {"time": 2, "lon": 5}])
def test_a_dataset_s_variables_are_features_and_masked_cells_are_left_out(ocean, chunks, store):
    data = ocean.chunk(chunks) if chunks else ocean
    ELMRegressor(20).fit(data[["wind", "depth"]], data.sst.T, store=store)
    model, (x, y) = load(store), cells(ocean, ["wind", "depth"])
    assert (model.n_samples_seen_, model.n_samples_skipped_) == (len(x), ocean.sst.size - len(x))
    assert_is_ridge(model, x, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        predicted = model.predict(data).transpose(*ocean.sst.dims)
    assert predicted.coords.equals(ocean.coords)
    assert (predicted.isnull() == ocean.depth.isnull()).all()
    np.testing.assert_allclose(
        predicted.values[(ocean.sst + ocean.depth).notnull()], model.predict(x)
    )
    np.testing.assert_allclose(model.predict(data.isel(time=3)).T, predicted[3])


def test_a_feature_dimension_is_matched_by_its_labels(ocean):
    stacked = ocean[["wind", "depth"]].to_dataarray("band")
    model = ELMRegressor(20).fit(stacked, ocean.sst)
    assert_is_ridge(model, *cells(ocean, ["wind", "depth"]))
    expected = model.predict(stacked)
    assert expected.dims == ocean.sst.dims
    xr.testing.assert_allclose(model.predict(stacked[::-1].T), expected)
    xr.testing.assert_allclose(model.predict(ocean), expected)


def test_coordinates_can_be_features(ocean):
    model = ELMRegressor(20).fit(*read(ocean, "sst", features=["wind", "depth", "lat"]))
    assert_is_ridge(model, *cells(ocean, ["wind", "depth", "lat"]))
    dated = ELMRegressor(60).fit(*read(ocean, "sst", features="wind,depth,lat,time"))
    assert dated.score(ocean, ocean.sst) > 0.9


@pytest.mark.parametrize("labels", [(0, 1), ("cold", "warm")])
def test_classes_on_a_grid(ocean, labels):
    y = xr.where(ocean.wind > 0, labels[1], labels[0])
    model = ELMClassifier(20).fit(ocean[["wind", "depth"]], y)
    wet = ocean.depth.notnull()
    assert (model.predict(ocean) == y).where(wet).mean() > 0.95
    assert not model.predict(ocean).isin(labels).where(~wet, False).any()
    proba = model.predict_proba(ocean)
    assert proba["class"].values.tolist() == list(labels)
    assert (proba.sum("class").round(9) == wet).all()


def test_another_grid_is_refused(ocean):
    with pytest.raises(InputError, match="not on the same grid"):
        ELMRegressor(5).fit(ocean[["wind"]], ocean.sst.assign_coords(lat=ocean.lat + 1))


@pytest.mark.parametrize("source", ["ocean.nc", "parts/*.nc", "ocean.zarr"])
@pytest.mark.parametrize("output", ["out.nc", "out.zarr", "out.parquet"])
def test_a_predicted_map_is_on_the_input_s_grid(daskelm, ocean, source, output, tmp_path):
    (tmp_path / "parts").mkdir()
    ocean.to_netcdf("ocean.nc", format="NETCDF3_CLASSIC")
    ocean.chunk(lat=5).to_zarr("ocean.zarr", consolidated=False)
    for name, times in {"a": slice(3, 5), "b": slice(0, 3)}.items():
        ocean.isel(time=times).to_netcdf(f"parts/{name}.nc")
    daskelm(f"fit {source} --target SST --features wind,depth --model m.zarr --nodes 20")
    assert_is_ridge(load("m.zarr"), *cells(ocean, ["wind", "depth"]))
    assert "1,020 predictions" in daskelm(f"predict m.zarr {source} -o {output} --std")
    if output.endswith("parquet"):
        written = pd.read_parquet(output).set_index(["time", "lat", "lon"]).to_xarray()
    else:
        written = xr.load_dataset(output, **{"consolidated": False} if "zarr" in output else {})
    predicted = written.prediction if output.endswith("parquet") else written.sst
    xr.testing.assert_allclose(predicted, load("m.zarr").predict(ocean))


def test_a_lone_map_is_learned_from_its_coordinates(daskelm, ocean):
    (ocean.lat * ocean.lon).rename("height").to_netcdf("map.cdf")
    assert "features   2" in daskelm("fit map.cdf --target height --model m.zarr --nodes 50")
    assert "r2 1," in daskelm("score m.zarr map.cdf")
