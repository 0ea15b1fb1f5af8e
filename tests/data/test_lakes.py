"""Folders of tables, as their real writers leave them, give the rows that were written."""

import datetime
import os
import shutil
import zipfile
from decimal import Decimal
from pathlib import Path

import deltalake
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from daskelm import ELMRegressor, read
from daskelm.data.containers import chunking
from daskelm.errors import InputError

TABLE = pd.DataFrame({"x": np.arange(12) / 4, "y": np.arange(12.0)})
KEYS = {
    "one value": ["north"] * 12,
    "leading zeros": ["01", "02", "10"] * 4,
    "escaped": ["a b", "c/d", "São=1%"] * 4,
    "whole": [2023, 2024, -1] * 4,
    "missing": ["a", None, "b"] * 4,
    "dates": [datetime.date(2024, 1, day) for day in (1, 2, 3)] * 4,
    "truth": [True, False] * 6,
}


def copy_with_duckdb(table, options):
    database = duckdb.connect()
    database.register("rows", table)
    database.execute(f"COPY rows TO 'lake' (PARTITION_BY (key), {options})")


WRITERS = {
    "arrow": lambda table: pq.write_to_dataset(table, "lake", partition_cols=["key"]),
    "arrow csv": lambda table: ds.write_dataset(
        table, "lake", format="csv", partitioning=["key"], partitioning_flavor="hive"
    ),
    "polars": lambda table: pl.from_arrow(table).write_parquet("lake", partition_by="key"),
    "duckdb": lambda table: copy_with_duckdb(table, "FORMAT parquet"),
    "duckdb csv": lambda table: copy_with_duckdb(table, "FORMAT csv, COMPRESSION gzip"),
    "delta": lambda table: deltalake.write_deltalake("lake", table, partition_by="key"),
}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(source, **options):
    return read(source, **options)[0].compute().sort_values("y", ignore_index=True)


def cells(column):
    return column.astype(object).where(column.notna(), None).tolist()


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("kind", KEYS)
def test_partition_keys_are_columns(writer, kind):
    WRITERS[writer](pa.table({**TABLE, "key": KEYS[kind]}))
    table = rows("lake")
    pd.testing.assert_frame_equal(table[["x", "y"]], TABLE)
    assert cells(table.key.dt.date if kind == "dates" else table.key) == KEYS[kind]


def test_a_key_in_the_given_path_is_a_feature_only_when_asked_for():
    WRITERS["arrow"](pa.table({**TABLE, "key": KEYS["leading zeros"]}))
    assert [*rows("lake/key=01")] == ["x", "y"]
    assert cells(read("lake/key=01", "y", ["key"])[0].compute().key) == ["01"] * 4
    assert cells(rows(["lake/key=01", "lake/key=02"]).key) == ["01", "02"] * 4
    assert cells(read("lake", "key", ["x"])[1].compute()) == sorted(KEYS["leading zeros"])


@pytest.mark.parametrize("source", ["out", "out/*", "out/**", "out/**/*.parquet", "*/*/*.parquet"])
def test_hidden_and_temporary_files_are_left_out(source):
    for name in "_day=1/0", "_temporary/1", ".hive-staging/2", "_day=1/.3", "_day=1/~$4":
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        TABLE.to_parquet(f"out/{name}.parquet")
    for name in "_SUCCESS", ".0.parquet.crc", "5.parquet._COPYING_", "6.parquet.tmp":
        Path("out", name).write_text("x")
    pd.testing.assert_frame_equal(rows(source)[["x", "y"]], TABLE)
    assert len(rows("out/_temporary")) == len(rows("out/_temp*/*")) == 12


@pytest.mark.parametrize("write", [TABLE.to_parquet, lambda path: TABLE.to_csv(path, index=False)])
def test_files_with_no_suffix(write):
    os.mkdir("hive")
    write("hive/000000_0"), write("hive/part-1.c000"), Path("hive/README").write_text("Hello")
    assert len(rows("hive")) == 24


def test_a_delta_table_is_read_through_its_log():
    deltalake.write_deltalake("lake/table", TABLE.assign(y=-1.0))
    deltalake.write_deltalake("lake/table", TABLE, mode="overwrite")
    deltalake.DeltaTable("lake/table").delete("y >= 9")
    pd.testing.assert_frame_equal(rows("lake/table"), TABLE[:9])
    for raw in "lake", "lake/table/*.parquet":
        with pytest.raises(InputError, match="table of Delta"):
            read(raw)
    deltalake.write_deltalake(
        "marked", TABLE, configuration={"delta.enableDeletionVectors": "true"}
    )
    with pytest.raises(InputError, match="Delta table marked cannot be read"):
        read("marked")


@pytest.mark.parametrize("source", ["table", "table/data", "table/data/*.parquet"])
def test_an_iceberg_table_is_not_read_raw(source):
    os.makedirs("table/data"), os.mkdir("table/metadata")
    TABLE.to_parquet("table/data/0.parquet")
    assert len(rows(source)) == 12
    Path("table/metadata/00001-a.metadata.json").write_text("{}")
    with pytest.raises(InputError, match="table of Iceberg"):
        read(source)


def test_spark_s_dates_reach_the_year_9999():
    ends = [datetime.datetime(year, 12, 31) for year in (9999, 1500, 2024)] * 4
    table = pa.table({**TABLE, "end": ends})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert cells(rows("a.parquet").end) == ends


NOON = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), ["a", "b"]),
        (pa.array([np.nan]), pa.array(["b"]), [None, "b"]),
        (pa.nulls(1, pa.string()), pa.array([2]), [None, 2]),
        (pa.array([1], pa.int8()), pa.array([2**40]), [1, 2**40]),
        (pa.array([True]), pa.array([Decimal("2.5")]), [1, 2.5]),
        (pa.array([NOON]), pa.array([NOON], pa.timestamp("ns", "Europe/Oslo")), [NOON, NOON]),
        (pa.array([NOON.date()]), pa.array([NOON]), [NOON.replace(hour=0), NOON]),
    ],
    ids=range(7),
)
def test_files_may_store_a_column_differently(first, second, expected):
    pq.write_table(pa.table({"c": first, "y": [0]}), "0.parquet")
    pq.write_table(pa.table({"y": [1], "C": second, "late": [5]}), "1.parquet")
    assert cells(rows("*.parquet").c) == expected
    assert cells(rows("*.parquet").late) == [None, 5]


def test_numbers_in_one_file_and_text_in_another_are_refused_if_wanted():
    TABLE.assign(c=7).to_parquet("0.parquet"), TABLE.assign(c="x").to_parquet("1.parquet")
    with pytest.raises(InputError, match=r"'c' holds numbers in 0\.parquet, but text in 1\.parq"):
        read("*.parquet")
    assert len(rows("*.parquet", drop="c")) == 24
    assert {*rows("*.parquet", categorical="c").c} == {"7", "x"}


def test_parquet_files_that_are_empty_or_named_after_their_compression(monkeypatch):
    monkeypatch.setattr(chunking, "_PART_ROWS", 4)
    TABLE.to_parquet("0.parquet.gz", compression="gzip", row_group_size=4)
    pq.ParquetWriter("1.parquet", pa.Schema.from_pandas(TABLE)).close()
    pd.testing.assert_frame_equal(rows("."), TABLE)


def test_long_codes_with_gaps_stay_apart():
    codes = [2**60, 2**60 + 1, None] * 4
    pq.write_table(pa.table({**TABLE, "c": codes}), "a.parquet")
    assert cells(rows("a.parquet", categorical="c").c) == codes


def test_a_zip_is_read_as_a_folder():
    os.makedirs("years/__MACOSX")
    TABLE[:5].to_csv("years/9.csv", index=False), TABLE[5:].to_csv("years/10.csv", index=False)
    Path("years/notes.txt").write_text("Hello"), Path("years/__MACOSX/9.csv").write_text("\0")
    shutil.make_archive("years", "zip", "years")
    assert read("years.zip", "y")[1].compute().tolist() == [*TABLE.y]
    with zipfile.ZipFile("years.zip", "a") as archive:
        archive.writestr("towns.csv", "town,size\nOslo,1\n")
    with pytest.raises(InputError, match=r"towns\.csv has no column"):
        rows("years.zip")


def test_read_gives_weights_and_folds_in_the_order_of_fit_s_arguments():
    (table := TABLE.assign(w=1 + np.arange(12.0), f=["a", "b"] * 6)).to_parquet("a.parquet")
    for weight, folds in ("w", None), (None, "f"), ("w", "f"):
        found = read("a.parquet", "y", "x", weight=weight, folds=folds)
        expected = ELMRegressor(5).fit(table[["x"]], table.y, table.get(weight), table.get(folds))
        model = ELMRegressor(5).fit(*found)
        np.testing.assert_allclose(model.statistics_.weight, expected.statistics_.weight)
    assert [*read("a.parquet", "y", weight="w", folds="f")[0]] == ["x"]
