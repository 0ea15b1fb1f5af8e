"""predict_to writes what predict gives, from every container and in every format."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

from daskelm import ELMClassifier, ELMRegressor
from daskelm.engine import writing
from daskelm.errors import InputError, StoreError
from tests.helpers import classification, files_of

X, LABELS = classification(300)
TABLE = pd.DataFrame(X).add_prefix("x")
FORMATS = pytest.mark.parametrize("suffix", ["parquet", "csv", "zarr", "nc"])


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(writing, "_FEWEST_ROWS", 1)


def read_back(path):
    if path.suffix in (".csv", ".parquet"):
        return (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)
    options = {"engine": "zarr", "consolidated": False} if path.suffix == ".zarr" else {}
    return xr.load_dataset(path, **options)


def unsized(x):
    rows = da.from_array(x, (100, -1))
    return rows[rows[:, 0] < np.inf]


@pytest.mark.parametrize("suffix", ["parquet", "nc"])  # which goes through Zarr
@pytest.mark.parametrize(
    "container",
    [
        lambda table: table,
        lambda table: table.to_numpy(),
        lambda table: da.from_array(table.to_numpy(), ((170, 0, 30, 100), -1)),
        lambda table: unsized(table.to_numpy()),
        lambda table: dd.from_pandas(table, 3),
        lambda table: pl.from_pandas(table).lazy(),
    ],
    ids=["pandas", "numpy", "dask", "unsized", "dask frame", "polars"],
)
def test_every_container_as_a_table_and_as_arrays(tmp_path, container, suffix):
    model, path = ELMClassifier(10).fit(X, LABELS), tmp_path / f"a.{suffix}"
    assert model.predict_to(container(TABLE), path, proba=True) == 300
    written, columns = read_back(path), [f"probability_{name}" for name in model.classes_]
    proba = written["probability"] if suffix in ("zarr", "nc") else written[columns]
    np.testing.assert_allclose(proba, model.predict_proba(X))
    assert [*written["prediction"].values] == [*model.predict(X)]
    assert os.listdir(tmp_path) == [path.name]


@FORMATS
def test_ids_keep_one_type_whatever_each_partition_holds(tmp_path, suffix):
    big = pd.array([2**60 + n if n != 250 else None for n in range(300)], "Int64")
    table = TABLE.assign(big=big, note=[None] * 100 + ["a"] * 200, keep=np.arange(300) // 50 != 2)
    model, lazy = ELMRegressor(10).fit(TABLE, X[:, :2]), dd.from_pandas(table, 6)
    model.predict_to(lazy[lazy.keep], path := tmp_path / f"a.{suffix}", ids=["big", "note"])
    expected = table[table.keep]
    if suffix == "parquet":
        written = pd.read_parquet(path, dtype_backend="numpy_nullable")
        assert written.big.dtype == "Int64"
    else:
        written = pd.read_csv(path, dtype=str) if suffix == "csv" else read_back(path)
    for name in "big", "note":
        text = [
            ["" if pd.isna(v) else str(v) for v in each[name].values]
            for each in (written, expected)
        ]
        assert text[0] == text[1]


def test_ids_that_are_not_of_these_rows_are_refused(tmp_path):
    model, ids = ELMRegressor(10).fit(TABLE, X[:, 0]), pd.Series(range(300))
    lazy = dd.from_pandas(TABLE, 3)
    for rows, given in [
        (TABLE, ids[::-1]),
        (X, ids[1:]),
        (lazy, ids),
        (lazy, dd.from_pandas(ids, 2)),
    ]:
        with pytest.raises(InputError, match="does not have the rows of X"):
            model.predict_to(rows, tmp_path / "a.csv", ids={"id": given})
    with pytest.raises(InputError, match="no column 'id'"):
        model.predict_to(TABLE, tmp_path / "a.csv", ids="id")
    assert not os.listdir(tmp_path)


@FORMATS
def test_a_grid_keeps_its_calendar_bounds_and_units(tmp_path, suffix):
    edges = xr.date_range("2001", periods=8, freq="MS", calendar="360_day", use_cftime=True)
    wind = np.random.default_rng(0).random((7, 4, 5))
    grid = xr.Dataset(
        {"wind": (("time", "lat", "lon"), wind)},
        {
            "time": ("time", edges[:-1], {"bounds": "time_bnds"}),
            "time_bnds": (("time", "ends"), np.stack([edges[:-1], edges[1:]], 1)),
            "lat": [0.0, 10, 20, 30],
            "lon": [0.0, 10, 20, 30, 40],
        },
    )
    model = ELMRegressor(10).fit(grid, (280 + grid.wind).rename("tos").assign_attrs(units="K"))
    path, expected = tmp_path / f"a.{suffix}", model.predict(grid)
    assert model.predict_to(grid.chunk(time=(1, 4, 2), lon=3), path, std=True) == 140
    written = read_back(path)
    if suffix in ("csv", "parquet"):
        np.testing.assert_allclose(written["prediction"], expected.values.ravel())
        assert [*written.lon[:6]] == [0, 10, 20, 30, 40, 0]
    else:
        np.testing.assert_allclose(written.tos, expected)
        assert (written.tos.units, written.time.dt.calendar) == ("K", "360_day")
        assert written.time_bnds.values.tolist() == grid.time_bnds.values.tolist()


@FORMATS
def test_a_failure_leaves_the_earlier_result(tmp_path, suffix):
    model, path = ELMRegressor(10).fit(X, X[:, 0]), tmp_path / f"a.{suffix}"
    model.predict_to(X, path)
    before = files_of(tmp_path)
    with pytest.raises(InputError, match="NaN"):
        model.predict_to(unsized(np.r_[X, [[0, *[np.nan] * 5]]]), path, overwrite=True)
    assert (files_of(tmp_path), os.listdir(tmp_path)) == (before, [path.name])


def test_a_worker_that_lacks_the_disk_says_so(tmp_path):
    def unmount(block):
        for draft in tmp_path.glob(".*.partial"):
            draft.rmdir()
        return block

    rows = da.from_array(X).map_blocks(unmount, meta=X[:0])
    with pytest.raises(StoreError, match="shared disk or S3"):
        ELMRegressor(10).fit(X, X[:, 0]).predict_to(rows, tmp_path / "a.csv")


@pytest.mark.parametrize("output", ["a.txt", "unknown://a.csv"])
def test_an_output_of_another_kind_is_refused(daskelm, output):
    ELMRegressor(10).fit(TABLE, X[:, 0]).save("m")
    TABLE.to_parquet("rows.parquet")
    assert "or an s3:// URL" in daskelm(f"predict m rows.parquet -o {output}", fails=True)
