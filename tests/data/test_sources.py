"""Sources that have moved, changed or need a secret."""

import os
import pickle
import shutil

import cloudpickle
import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from daskelm import ELMRegressor, read
from daskelm.data.containers.dispatch import as_features
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, regression, write_group

X, Y = regression(300)
X[100:200] = 0  # a chunk that Zarr does not write
OPENERS = {
    "zarr": lambda path: zarr.open_array(f"{path}/x"),
    "dask": lambda path: da.from_zarr(f"{path}/x") * 1,
    "xarray": lambda path: xr.open_zarr(path, consolidated=False).x,
    "read": lambda path: read(path, "y")[0],
}


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = xr.Dataset({"x": (("row", "feature"), X), "y": ("row", Y)}).chunk(row=100)
    data.to_zarr(
        "rows.zarr", consolidated=False, encoding={"x": {"fill_value": 0.0, "_FillValue": None}}
    )
    assert not os.path.exists("rows.zarr/x/c/1/0")
    return "rows.zarr"


@pytest.mark.parametrize("opener", OPENERS)
def test_a_zarr_source_that_is_gone_is_not_read_as_zeros(rows, opener):
    x, y = OPENERS[opener](rows), xr.DataArray(Y, dims="row")
    model = ELMRegressor(10).fit(x, y)
    assert_is_ridge(model, X, Y)
    predicted = model.predict(x)
    shutil.rmtree(rows)  # which is also what a worker without the mount sees
    for action in predicted.compute, lambda: model.score(x, y), lambda: model.fit(x, y):
        with pytest.raises(InputError, match=r"rows\.zarr.* cannot be reached"):
            action()


@pytest.mark.parametrize("opener", OPENERS)
def test_a_relative_path_is_found_from_another_directory(rows, opener):
    model = ELMRegressor(10).fit(x := OPENERS[opener](rows), xr.DataArray(Y, dims="row"))
    sent = cloudpickle.dumps(model.predict(x))
    os.chdir(rows)
    np.testing.assert_allclose(pickle.loads(sent), model.predict(X))


def test_persisted_rows_outlive_their_source(tmp_path):
    write_group(path := tmp_path / "plain.zarr", x=X, y=Y)
    lazy = read(path, "y")
    held = [part.persist() for part in lazy]
    shutil.rmtree(path)
    assert_is_ridge(ELMRegressor(10).fit(*held), X, Y)


def test_a_file_of_the_same_size_and_time_is_known_to_have_changed(tmp_path):
    def fingerprint(x, y):
        return as_features(x).fingerprint({"y": y})

    (path := tmp_path / "rows.csv").write_text("a,y\n1,2\n3,4\n")
    opened, status = read(path, "y"), path.stat()
    before = fingerprint(*opened)
    assert before
    assert fingerprint(*read(path, "y")) == before
    path.write_text("a,y\n1,2\n3,5\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before not in (fingerprint(*read(path, "y")), fingerprint(*opened))


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.svm", "rows.zarr"])
def test_fsspec_s_configuration_stays_out_of_the_graph(name, monkeypatch, tmp_path):
    url, table = f"memory://{tmp_path}/{name}", pd.DataFrame({"a": [1.0, 2], "y": [3.0, 4]})
    {
        "rows.csv": lambda: table.to_csv(url, index=False),
        "rows.parquet": lambda: table.to_parquet(url),
        "rows.svm": lambda: fsspec.filesystem("memory").pipe(url, b"3 1:1\n4 1:2\n"),
        "rows.zarr": lambda: write_group(url, a=table.a.to_numpy(), y=table.y.to_numpy()),
    }[name]()
    monkeypatch.setitem(fsspec.config.conf, "memory", {"secret": "open-sesame"})
    sent = cloudpickle.dumps(dict(read(url, "y")[1].__dask_graph__()))
    assert b"open-sesame" not in sent
    assert b"open-sesame" not in cloudpickle.dumps(pickle.loads(sent))  # as a scheduler does
    assert np.asarray(read(url, "y")[1]).tolist() == [3, 4]
    fsspec.filesystem("memory").rm(url, recursive=True)
