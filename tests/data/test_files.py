"""Files as people save them give the clean file's model, or a message that names the remedy."""

import json
import os
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from daskelm import ELMRegressor, load, read
from daskelm.data.readers import pieces
from daskelm.data.readers.tabular import dialects
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, regression, shop

X, Y = shop(300)
TABLE = X.assign(y=Y)
FIT = "fit {} --target y --model m.zarr --nodes 20 --alpha 0.1 --overwrite"


def csv(table=TABLE, **options):
    return table.to_csv(**{"index": False} | options)


def assert_is_the_table_s_model(model):
    expected = ELMRegressor(20, alpha=0.1).fit(X, Y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-8)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 4000)
    monkeypatch.setattr(pieces, "_LARGEST_WHOLE", 1000)
    monkeypatch.setattr(dialects, "_SAMPLE_BYTES", 2000)


AS_SAVED = {
    "clean": csv(),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "a title row": "Sales by town\n" + csv(),
    "a BOM and CRLF": "\ufeff" + csv(lineterminator="\r\n"),
    "blank rows": csv().replace("\n", "\n\n,,,,,\n", 5) + "\n",
    "NA": csv(na_rep="NA"),
    "question marks after spaces": csv(na_rep="?", sep=";").replace(";", "; "),
    "stars": csv(TABLE.assign(price=X.price.astype(object).fillna("***"))),
    "an index and empty columns": csv(index=True).replace("\n", ",,\n"),
    "thousands": csv(TABLE.assign(count=X["count"].map("{:,}".format))),
    "day first": csv(date_format="%d/%m/%Y %H:%M"),
    "capitals": csv(TABLE.rename(columns={"y": "Y"})),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_csv_as_people_save_it(daskelm, form, small_pieces):
    Path("data.csv").write_bytes(AS_SAVED[form].encode())
    daskelm(FIT.format("data.csv"))
    assert_is_the_table_s_model(load("m.zarr"))


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (csv().encode("cp1252"), "--encoding cp1252"),
        (csv().encode("utf-16"), "--encoding utf-16"),
        (("Sales,,,,,\n" + csv()).encode(), "--skip-rows 1"),
        (csv(TABLE.assign(price=X.price.astype(object).fillna("tbd"))).encode(), "--missing tbd"),
    ],
    ids=range(4),
)
def test_the_message_names_the_option_that_settles_it(daskelm, content, option, small_pieces):
    Path("data.csv").write_bytes(content)
    assert option.split()[0] in daskelm(FIT.format("data.csv"), fails=True)
    daskelm(f"{FIT.format('data.csv')} {option}")
    assert_is_the_table_s_model(load("m.zarr"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,y\n"1,234",1\n"5,678",2\n', "--decimal"),
        ("a,y\n01/02/2024,1\n03/04/2024,2\n", "--date-format '%d/%m/%Y'"),
        ("a,a,y\n1,2,3\n", "two columns named 'a'"),
        ("a,y\n" + "1,2\n" * 5 + "1,2,3\n" + "1,2\n" * 5, "number of cells|Expected Number"),
        ("a,y\n" + "1,2\n" * 3000 + "x,2\n", "column 'a' holds numbers, but also 'x'"),
        ("a," * 30_000 + "y\n", "the limit is 20,000"),
        ("a,y\n", "no rows to learn"),
        ("", "is empty"),
    ],
    ids=range(8),
)
def test_what_cannot_be_settled_is_named(content, message, tmp_path, small_pieces):
    (tmp_path / "data.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        ELMRegressor(5).fit(*read(tmp_path / "data.csv", "y"))


def test_late_decimals_and_cells_of_several_lines_lose_no_rows(tmp_path, small_pieces):
    table = pd.DataFrame(
        {"a": [*range(3000), 0.5], "note": 'one\n"two",\nthree', "y": 1}, dtype=object
    )
    table.to_csv(tmp_path / "data.csv", index=False)
    x, _ = read(tmp_path / "data.csv", "y")
    assert x.npartitions > 10
    assert x.compute().values.tolist() == table[["a", "note"]].values.tolist()


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.tsv.bz2", "a.csv.zip", "a.parquet", "csvs", "p*/*"]
)
def test_files_folders_and_globs(daskelm, name, small_pieces):
    os.mkdir("csvs"), os.mkdir("parquets")
    for index, start in enumerate(range(0, 300, 25)):
        TABLE[start : start + 25].to_parquet(f"parquets/{index}.parquet")
        columns = np.roll(TABLE.columns, index if index else 0)
        TABLE[start : start + 25][columns].to_csv(f"csvs/{index}.csv", index=False)
    Path("csvs/_SUCCESS").touch()
    TABLE.to_parquet("a.parquet", row_group_size=70)
    if name.startswith("a.") and "sv" in name:
        TABLE.to_csv(name, index=False, sep="\t" if "tsv" in name else ",")
    daskelm(FIT.format(name))
    assert_is_the_table_s_model(load("m.zarr"))
    daskelm(f"predict m.zarr {name} -o out.parquet")
    np.testing.assert_allclose(pd.read_parquet("out.parquet").prediction, load("m.zarr").predict(X))


def test_hive_partitions_are_columns(tmp_path):
    TABLE.assign(year=X.day.dt.year).to_parquet(tmp_path, partition_cols=["year"])
    x = read(tmp_path, "y")[0].compute()
    assert len(x) == 300
    assert (x.year == x.day.dt.year).all()


def test_hdf5(daskelm):
    x, y = regression()
    with h5py.File("data.h5", "w") as file:
        file["inputs/x"], file["y"], file["names"] = x, y, ["a", "b"]
    daskelm(FIT.format("data.h5"))
    assert_is_ridge(load("m.zarr"), x, y)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm(daskelm, zero_based, small_pieces):
    x = sparse.random_array((300, 9), density=0.5, rng=0, format="csr")
    y = np.where(x @ np.linspace(-1, 1, 9) > 0, 1, -1)
    dump_svmlight_file(x, y, "train", zero_based=zero_based)
    dump_svmlight_file(x[:, :7], y, "narrow.svm", zero_based=zero_based)
    facts = json.loads(daskelm("fit train --model m.zarr --nodes 20 --json"))
    assert (facts["task"], facts["rows"], facts["features"]) == ("classification", 300, 9)
    daskelm("predict m.zarr narrow.svm -o out.csv")
    assert set(Path("out.csv").read_text().split()[1:]) == {"1", "-1"}
    assert_is_ridge(load("m.zarr"), x.toarray(), y)
    dump_svmlight_file(x @ sparse.diags_array([0.0] + [1] * 8), y, "late", zero_based=zero_based)
    score = json.loads(daskelm("score m.zarr late --json"))["accuracy"]
    assert score == load("m.zarr").score(x.toarray() * ([0] + [1] * 8), y)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "zarr", "nc"])
def test_predictions_carry_ids_in_order(daskelm, suffix, small_pieces):
    ids = [f"{n:05d}" for n in range(300)]
    labels = np.where(Y > 5, "a/b", "c")
    X.assign(id=ids, y=labels).to_csv("data.csv", index=False)
    daskelm(FIT.format("data.csv") + " --drop id")
    daskelm(f"predict m.zarr data.csv -o out.{suffix} --id id --proba")
    if suffix in ("csv", "parquet"):
        written = (
            pd.read_csv("out.csv", dtype={"id": str})
            if suffix == "csv"
            else pd.read_parquet("out.parquet")
        )
        proba = written[["probability_a/b", "probability_c"]]
    else:
        written = xr.load_dataset(
            f"out.{suffix}", **{"consolidated": False} if suffix == "zarr" else {}
        )
        proba = written.probability
    assert written["id"].values.tolist() == ids
    assert written["prediction"].values.tolist() == load("m.zarr").predict(X).tolist()
    np.testing.assert_allclose(proba, load("m.zarr").predict_proba(X))
    assert sorted(os.listdir()) == ["data.csv", "m.zarr", f"out.{suffix}"]


def test_text_stays_text_in_a_spreadsheet(daskelm):
    table = pd.DataFrame({"=id": ["=1+1", "@a", "-1", "+x"], "a": range(4), "y": ["=A1", "-b"] * 2})
    table.to_csv("data.csv", index=False)
    daskelm(FIT.format("data.csv") + " --features a")
    daskelm("predict m.zarr data.csv -o out.csv --id =id")
    written = pd.read_csv("out.csv")
    assert written["'=id"].tolist() == ["'=1+1", "'@a", "-1", "'+x"]
    assert {*written.prediction} == {"'=A1", "'-b"}
    assert "never" in daskelm("predict m.zarr data.csv -o data.csv --overwrite", fails=True)


def test_marks_of_missing_values_are_remembered(daskelm):
    TABLE.fillna({"price": -200}).to_csv("data.csv", index=False)
    daskelm(FIT.format("data.csv") + " --missing -200")
    assert_is_the_table_s_model(load("m.zarr"))
    score = json.loads(daskelm("score m.zarr data.csv --json"))["r2"]
    assert score == pytest.approx(load("m.zarr").score(X, Y))


def test_weights_and_a_holdout(daskelm):
    TABLE.assign(w=np.arange(300) % 3).to_csv("data.csv", index=False)
    facts = json.loads(daskelm(FIT.format("data.csv") + " --weight w --holdout 0.3 --json"))
    assert facts["columns"] == dict(
        zip(X, ["number", "number", "category", "number", "date"], strict=True)
    )
    assert facts["rows"] + facts["holdout"]["rows"] == 200
    assert 40 < facts["holdout"]["rows"] < 80


def test_an_id_column_is_refused_as_the_class(daskelm):
    pd.DataFrame({"a": 1, "y": [f"n{n}" for n in range(5000)]}).to_csv("data.csv", index=False)
    assert "more than 4,096 classes" in daskelm(FIT.format("data.csv"), fails=True)


def r2(daskelm, data):
    return json.loads(daskelm(f"score m.zarr {data} --json"))["score"]


@pytest.mark.parametrize("fitted_on", ["whole.csv", "gapped.csv", "whole.parquet"])
def test_a_code_is_the_same_with_a_decimal_point(daskelm, fitted_on):
    table = pd.DataFrame({"code": np.arange(90) % 3, "y": np.arange(90) % 3 // 2})
    table.to_csv("whole.csv", index=False), table.to_parquet("whole.parquet")
    table.astype(float).to_csv("gapped.csv", index=False)
    daskelm(FIT.format(fitted_on) + " --categorical code,y --task classification")
    assert [r2(daskelm, name) for name in ("whole.csv", "gapped.csv", "whole.parquet")] == [1] * 3


def test_a_class_can_be_called_na(daskelm):
    Path("data.csv").write_text("a,y\n" + "1,NA\n2,EU\n3,\n" * 9)
    daskelm(FIT.format("data.csv") + " --categorical y")
    assert (list(load("m.zarr").classes_), load("m.zarr").n_samples_seen_) == (["EU", "NA"], 18)
    assert json.loads(daskelm("score m.zarr data.csv --json"))["rows"] == 18


def test_the_fit_s_files_settle_what_later_ones_leave_open(daskelm):
    days = pd.date_range("2024-01-01", periods=60)
    table = pd.DataFrame({"a": np.arange(1001, 1061), "day": days, "y": np.arange(60)})
    saved = table.assign(a=table.a.map("{:,}".format).str.replace(",", "."))
    for name, rows in {"all.tsv": saved, "few.tsv": saved[1:5]}.items():
        rows.to_csv(name, sep="\t", index=False, date_format="%d/%m/%Y")
    daskelm(FIT.format("all.tsv") + " --decimal ,")
    daskelm("predict m.zarr few.tsv -o out.csv")
    expected = load("m.zarr").predict(table[1:5])
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, expected)


def test_later_rows_have_their_weights_where_the_fit_s_had_them(daskelm):
    weight = 1 + np.arange(300) % 3
    TABLE.assign(w=weight).to_csv("data.csv", index=False), TABLE.to_csv("bare.csv", index=False)
    daskelm(FIT.format("data.csv") + " --weight w --keep statistics")
    daskelm("add-rows m.zarr data.csv --again")
    assert "--weight ''" in daskelm("forget m.zarr bare.csv", fails=True)
    daskelm("add-rows m.zarr bare.csv --weight ''")
    assert load("m.zarr").statistics_.weight.sum() == 2 * weight.sum() + 300


def test_held_out_rows_stay_out_of_new_nodes(daskelm):
    TABLE.to_csv("data.csv", index=False)
    facts = json.loads(daskelm(FIT.format("data.csv") + " --keep statistics --holdout 0.2 --json"))
    assert f"25 active. Rows: {facts['rows']}." in daskelm("add-nodes m.zarr 5 --data data.csv")
    assert "holdout" not in json.loads(daskelm(FIT.format("data.csv") + " --holdout 1e-9 --json"))


@pytest.mark.parametrize(
    ("names", "saving", "reading"),
    [
        (["0", "1", "2"], {}, {}),
        (["2020", "2021", "2022"], {}, {"header": True}),
        (["a", "b", "c"], {"sep": ";", "decimal": ","}, {}),
        (["a", "b", "c"], {"sep": "\t", "decimal": ","}, {}),
        (["column0", "column1", "column2"], {"sep": ";", "decimal": ",", "header": False}, {}),
    ],
)
def test_a_csv_of_numbers_alone(tmp_path, names, saving, reading):
    table = pd.DataFrame(regression()[0][:, :3].round(2), columns=names)
    table.to_csv(tmp_path / "data.csv", index=False, **saving)
    pd.testing.assert_frame_equal(read(tmp_path / "data.csv", **reading)[0].compute(), table)


def test_predictions_stay_level_with_their_rows(daskelm):
    TABLE.to_csv("data.csv", index=False)
    gapped = X.astype({"member": object, "count": float}).mask(X.index.to_series() == 7, axis=0)
    Path("new.csv").write_text(csv(gapped) + ",,,,\n" * 3)
    daskelm(FIT.format("data.csv"))
    daskelm("predict m.zarr new.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, load("m.zarr").predict(gapped))


def test_ids_come_through_unchanged_or_are_refused(daskelm):
    ids = {
        "big": [Decimal(10**19 + n) for n in range(300)],
        "zoned": X.day.dt.tz_localize("Asia/Tokyo"),
        "took": X.day - X.day.min(),
        "km/h": 1,
        "class": 2,
    }
    TABLE.assign(**ids, y=Y > 5).to_parquet("data.parquet")
    daskelm(FIT.format("data.parquet") + " --features price")
    daskelm("predict m.zarr data.parquet -o out.nc --id big,zoned,day,took,day")
    written = xr.load_dataset("out.nc", decode_timedelta=True).to_dataframe()
    assert [*map(Decimal, written.big)] == ids["big"]
    assert [*written.zoned] == [*ids["zoned"].astype(str)]
    assert ([*written.day], [*written.took]) == ([*X.day], [*ids["took"]])
    for options in ["-o a.nc --id km/h", "-o a.zarr --id km/h", "-o a.csv --id class --proba"]:
        assert "Error" in daskelm(f"predict m.zarr data.parquet {options}", fails=True)
    Path("new.csv").write_text("id,price\nNA,1\n?,2\n")
    daskelm("predict m.zarr new.csv -o out.parquet --id id")
    assert [*pd.read_parquet("out.parquet").id] == ["NA", "?"]


def test_parquet_s_index_and_bytes(tmp_path):
    TABLE.assign(blob=b"\xff").set_index("count").to_parquet(path := tmp_path / "data.parquet")
    assert "count" not in read(path, "y")[0].columns
    assert "count" in read(path, "y", ["count"])[0].columns
    with pytest.raises(InputError, match="'blob' holds bytes"):
        read(path, "y")[0].compute()


def test_a_folder_of_txt_files(tmp_path):
    TABLE.to_csv(tmp_path / "1.txt", index=False), TABLE.to_csv(tmp_path / "2.txt", index=False)
    assert len(read(tmp_path, "y")[0]) == 600


def test_hdf5_test_arrays_and_records(daskelm):
    x, y = regression()
    records = np.empty(len(x), [("x", float, 6), ("town", h5py.string_dtype()), ("y", float)])
    records["x"], records["town"], records["y"] = x, "São Paulo", y
    with h5py.File("data.h5", "w") as file, h5py.File("records.h5", "w") as other:
        file["x"], file["y"], file["x_test"], file["y_test"] = x, y, x[:50], y[:50]
        other["table"] = records
    daskelm(FIT.format("data.h5"))
    expected = load("m.zarr").score(x[:50], y[:50])
    assert r2(daskelm, "data.h5 --features x_test --target y_test") == pytest.approx(expected)
    table, target = read("records.h5", "table/y")
    np.testing.assert_array_equal(table["table/x"], x)
    np.testing.assert_array_equal(target, y)
    assert {*table["table/town"].values} == {"São Paulo"}


def test_netcdf_codes_in_a_file_for_each_moment(daskelm):
    soil = np.arange(60).reshape(3, 20) % 4
    variables = {"soil": (("time", "cell"), soil), "y": (("time", "cell"), np.sin(3.0 * soil))}
    for time in range(3):
        xr.Dataset(variables, {"time": range(3)}).isel(time=time).to_netcdf(f"{time}.nc")
    facts = json.loads(daskelm(FIT.format("*.nc") + " --categorical soil --json"))
    assert (facts["rows"], facts["encoded_features"]) == (60, 4)
    assert r2(daskelm, "*.nc") > 0.99
