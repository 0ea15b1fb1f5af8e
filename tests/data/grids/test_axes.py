"""Dimensions go by their names and coordinates, against a model of the same rows as a matrix."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from daskelm import ELMRegressor, load
from daskelm.data.containers.dispatch import as_features
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge

random = np.random.default_rng(0)
COORDS = {
    "time": pd.date_range("2020", periods=20),
    "site": [*"abc"],
    "level": [1000, 850, 500],
    "lon": [0.1, 120.1, 240.1],
}


def field(*dims):
    shape = [len(COORDS[dim]) for dim in dims]
    return xr.DataArray(random.normal(size=shape), {dim: COORDS[dim] for dim in dims}, dims)


X = xr.Dataset({"t": field(*COORDS), "p": field("time", "lon")})
Y, WEIGHT = X.t.isel(level=1, lon=2, drop=True) + field("time", "site"), abs(field("site"))
FOLDS = (field("time") > 0).astype(int)


def shuffled(data, random):
    data = data.isel({dim: random.permutation(size) for dim, size in data.sizes.items()})
    data = data.transpose(*random.permutation([*data.dims]).tolist())
    if "lon" in data.dims and random.random() < 0.5:
        data = data.assign_coords(lon=((data.lon + 180) % 360 - 180).astype("float32"))
    return data.chunk(2) if random.random() < 0.3 else data


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    store = tmp_path_factory.mktemp("axes") / "model"
    ELMRegressor(12, init="random").fit(X, Y, sample_weight=WEIGHT, folds=FOLDS, store=store)
    return load(store)


def test_the_rows_are_those_of_a_stacked_matrix(model):
    x = np.hstack([X.t.values.reshape(60, 9), np.repeat(X.p.values, 3, axis=0)])
    assert_is_ridge(model, x, Y.values.ravel(), np.tile(WEIGHT, 20))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_any_order_under_the_same_labels_gives_the_same_rows(model, seed):
    random = np.random.default_rng(seed)
    x, y, weight, folds = (shuffled(data, random) for data in (X, Y, WEIGHT, FOLDS))
    xr.testing.assert_allclose(model.predict(x).reindex_like(Y), model.predict(X))
    assert model.score(x, y, weight) == pytest.approx(model.score(X, Y, WEIGHT))
    again = ELMRegressor(12, init="random").fit(X, y, sample_weight=weight, folds=folds)
    xr.testing.assert_allclose(again.predict(X).transpose(*Y.dims), model.predict(X), atol=1e-5)


def test_more_levels_are_passed_over(model):
    more = X.reindex(level=[1000, 925, 850, 500], fill_value=7)
    xr.testing.assert_allclose(model.predict(more), model.predict(X))


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (X.assign_coords(level=[1, 2, 3]), Y, "'level' of 1000"),
        (X.assign_coords(level=[1000, 1000, 500]), Y, "'level' of 1000"),
        (X.isel(level=0), Y, "lacks the dimension 'level'"),
        (X.assign_coords(lon=X.lon + 1), Y, "'lon' of 0.1"),
        (X, Y.assign_coords(site=[*"abd"]), "'site'"),
        (X, Y[1:], "'time' has 19"),
    ],
)
def test_other_labels_are_refused(model, x, y, cause):
    with pytest.raises(InputError, match=cause):
        model.score(x, y)


def test_weights_along_a_feature_dimension_are_refused(model):
    with pytest.raises(InputError, match="varies along 'level'"):
        model.score(X, Y, X.level)


def test_a_curvilinear_grid_goes_by_its_latitudes():
    lat = xr.DataArray(np.arange(4.0)[:, None] + np.arange(3) / 10, dims=("j", "i"))
    x = xr.DataArray(random.normal(size=(30, 4, 3)), {"lat": lat}, ("time", "j", "i"))
    flipped = x[:, ::-1, [1, 2, 0]]
    as_features_ = ELMRegressor(8).fit(x, x[:, 0, 0].drop_vars("lat"))
    xr.testing.assert_allclose(as_features_.predict(flipped), as_features_.predict(x))
    as_samples = ELMRegressor(8).fit(x.to_dataset(name="x"), flipped)
    assert as_samples.score(x.to_dataset(name="x"), x) > 0.99


@pytest.mark.parametrize("convert", [xr.DataArray.to_series, lambda y: y.rename(time="date")])
def test_targets_under_another_name_for_the_same_labels(convert):
    x = field("time", "level")
    y = x.sel(level=850, drop=True)
    assert ELMRegressor(12, direct_links=True).fit(x, convert(y[::-1])).score(x, y) > 0.99


def test_levels_are_a_table_s_columns():
    x = field("time", "level")
    y, table = x.values[:, 0], x.to_pandas()
    for first, later in (x, table.iloc[:, ::-1]), (table, x[:, ::-1]):
        model = ELMRegressor(8).fit(first, y)
        np.testing.assert_allclose(model.predict(later), model.predict(first))


def test_a_model_that_knows_no_axes_goes_by_position():
    x = X.assign(q=X.t.transpose(..., "level")).isel(site=0)
    columns = replace(as_features(x, Y[:, 0]).columns, feature_axes=(), follows_cf=False)
    rows = as_features(x.assign_coords(level=[1, 2, 3]), None, columns).array
    np.testing.assert_array_equal(rows, np.hstack([v.values.reshape(20, -1) for v in x.values()]))
