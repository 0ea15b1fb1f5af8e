"""Whole numbers that float64 would make equal are refused, wherever they come from."""

from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr

from daskelm import ELMRegressor, MLPRegressor, ReadingOptions, read
from daskelm.errors import InputError

RANDOM = np.random.default_rng(0)
Y = np.arange(200) % 4
IDS = 10**18 + Y
TABLE = pd.DataFrame({"noise": RANDOM.normal(size=200), "id": IDS})
WITH_A_GAP = TABLE.astype({"id": "Int64"}).assign(id=lambda table: table.id.mask(table.index == 7))
CONTAINERS = {
    "array": lambda: np.c_[Y, IDS],
    "unsigned": lambda: IDS.astype(np.uint64)[:, None] + np.uint64(2**63),
    "objects": lambda: np.c_[TABLE.noise, IDS.astype(object) + 10**22],
    "negative, in two far groups": lambda: -(IDS + Y // 2 * 10**18)[:, None],
    "exact, but within the scaling's rounding": lambda: 2**52 + Y[:, None],
    "a chunk for each id": lambda: da.from_array(np.sort(IDS)[:, None], 50),
    "zarr": lambda: zarr.array(IDS[:, None]),
    "pandas": lambda: TABLE,
    "nullable": lambda: WITH_A_GAP,
    "decimals": lambda: TABLE.assign(id=[*map(Decimal, IDS.tolist())]),
    "dask": lambda: dd.from_pandas(TABLE, 3),
    "polars": lambda: pl.from_pandas(WITH_A_GAP),
    "query": lambda: pl.from_pandas(TABLE).lazy().cast({"id": pl.Decimal(38, 0)}),
    "arrow": lambda: pa.table(WITH_A_GAP),
    "dataset": TABLE.to_xarray,
    "data array": lambda: xr.DataArray(np.c_[Y, IDS], dims=["row", "column"]),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_ids_that_would_count_as_equal_are_refused(make):
    with pytest.raises(InputError, match=r"too long.*category"):
        ELMRegressor(8).fit(make(), Y)


def test_so_they_are_by_a_perceptron_and_a_stream():
    for start in MLPRegressor().fit, ELMRegressor(8).partial_fit:
        with pytest.raises(
            InputError, match="'id' holds whole numbers such as 1000000000000000000"
        ):
            start(TABLE, Y)


@pytest.mark.parametrize("options", [{}, {"missing": [-1]}], ids=["plain", "marks"])
@pytest.mark.parametrize("table", [TABLE, WITH_A_GAP], ids=["whole", "gap"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_are_refused_too_and_the_way_out_works(suffix, table, options, tmp_path):
    path = tmp_path / f"rows.{suffix}"
    getattr(pl.from_pandas(table.assign(y=Y + 0.5)), f"write_{suffix}")(path)
    with pytest.raises(InputError, match=r"'id'.*--categorical"):
        ELMRegressor(8).fit(*read(path, "y", **options))
    x, y = read(path, "y", categorical="id", **options)
    assert ELMRegressor(32).fit(x, y).score(x, y) > 0.98


def test_times_in_nanoseconds_only_lose_digits(tmp_path):
    seconds = np.arange(200) * 60.0
    table = pd.DataFrame({"time": 17 * 10**17 + seconds.astype(int) * 10**9 + 1, "y": seconds})
    table.to_csv(tmp_path / "rows.csv", index=False)
    for x in table[["time"]], table[["time"]].to_numpy(), read(tmp_path / "rows.csv", "y")[0]:
        assert ELMRegressor(16).fit(x, seconds).score(x, seconds) > 0.99


def test_long_fold_labels_are_held_out_one_by_one():
    x, reading = TABLE[["noise"]], ReadingOptions(holdout=0.25)
    assert ELMRegressor(8).fit(x, Y, folds=IDS, reading=reading).n_samples_seen_ == 150
