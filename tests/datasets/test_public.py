"""The public tables are prepared from small made-up files in their sources' layouts."""

import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from benchmarks import large_tables, tables
from datasets.public import sources
from datasets.public.catalogue import TABLES
from datasets.public.table import Table, write_all


@pytest.fixture
def downloads(tmp_path):
    """A file that is there already is not downloaded."""
    (tmp_path / "downloads").mkdir()
    return tmp_path / "downloads"


@pytest.fixture
def served(tmp_path):
    (folder := tmp_path / "served").mkdir()
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_every_table_of_the_comparison_with_boosting_is_listed():
    assert {*large_tables.NAMES, *tables.CLASSIFICATION} <= TABLES.keys()


def test_a_source_that_has_moved_or_changed_stops_no_other(served, tmp_path, capsys):
    folder, address = served
    (folder / "rows.csv").write_text("y,kind,id\n1.5,7,1\n,8,2\n2.5,,3\n")
    source = sources.files(f"{address}/rows.csv")
    good = Table("good.parquet", (3, 2), "Us", source, drop=["id"], codes=["kind"], target="y")
    moved = replace(good, file="moved.parquet", source=sources.files(f"{address}/gone.csv"))
    wider = replace(good, file="wider.parquet", drop=[])

    assert write_all([moved, wider, good], tmp_path) == ["moved", "wider"]
    assert [path.name for path in tmp_path.glob("*.parquet")] == ["good.parquet"]
    expected = pd.DataFrame({"kind": ["7", None], "y": [1.5, 2.5]})
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "good.parquet"), expected)
    out, err = capsys.readouterr()
    assert "a copy with 3 rows" in out
    assert f"{address}/gone.csv" in err
    assert "3 columns, not 2" in err


@pytest.mark.parametrize("line", ["M,1.5,2", "M, 1.5, 2", "M 1.5 2", "M,1.5,2,"])
def test_arff_rows_may_be_parted_in_any_way(line, tmp_path):
    head = "% @data\n@attribute 'Sex' { M, F}\n@attribute 'Dry weight' real\n@attribute y  numeric"
    (path := tmp_path / "rows.arff").write_text(f"{head}\n\n@data\n{line}\n{line}\n%\n")
    assert (
        sources.read_arff(path).to_dict("records") == [{"Sex": "M", "Dry weight": 1.5, "y": 2}] * 2
    )


def test_adult_has_its_test_rows_last_with_the_same_labels(downloads):
    row = "30, ?, 1, Masters, 14, Divorced, Sales, Unmarried, Other, Male, 0, 0, 40, Peru"
    (downloads / "adult.data").write_text(f"{row}, >50K\n\n")
    (downloads / "adult.test").write_text(f"|1x3 Cross validator\n{row}, <=50K.\n\n")
    TABLES["adult"].write(downloads.parent)
    (x, y), _ = tables.frames(downloads.parent, "adult")
    assert y.tolist() == [">50K", "<=50K"]
    assert x.workclass.isna().all()
    assert x.iloc[0, -2:].tolist() == [40, "Peru"]


def test_stations_are_put_in_time_order_without_rows_that_lack_a_target(downloads):
    head = "No,year,month,day,hour,PM2.5,PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,RAIN,wd,WSPM,station\n"
    with ZipFile(downloads / "PRSA2017_Data_20130301-20170228.zip", "w") as archive:
        for station, levels in {"B": ["NA", 4], "A": [1, 2]}.items():
            rows = (f"1,2014,5,6,{h},{v},{'9,' * 9}N,3,{station}\n" for h, v in enumerate(levels))
            archive.writestr(f"PRSA_Data/PRSA_Data_{station}.csv", head + "".join(rows))
    TABLES["beijing_multisite"].write(downloads.parent)
    x, y = large_tables.read(downloads.parent, "beijing_multisite")
    found = [*zip(x.time.dt.hour, x.station, y, strict=True)]
    assert found == [(0, "A", 1), (1, "A", 2), (1, "B", 4)]


def test_trips_outside_their_month_or_of_odd_lengths_are_left_out(downloads):
    names = "VendorID RatecodeID PULocationID DOLocationID passenger_count trip_distance trip_type"
    for month in (f"{year}-0{number}" for year in (2022, 2023) for number in (1, 2, 3)):
        start = pd.to_datetime([month, month, month, "2009-01"])
        end = start + pd.to_timedelta([0.5, 12, 61, 12], "min")
        trips = pd.DataFrame(dict.fromkeys([*names.split(), "fare_amount"], 1.0), range(4))
        trips = trips.assign(lpep_pickup_datetime=start, lpep_dropoff_datetime=end)
        trips.to_parquet(downloads / f"green_tripdata_{month}.parquet")
    TABLES["nyc_green_taxi"].write(downloads.parent)
    x, y = large_tables.read(downloads.parent, "nyc_green_taxi")
    assert y.tolist() == [12] * 6
    assert x.RatecodeID.tolist() == ["1"] * 6


def test_indicators_from_an_r_file_become_categories(downloads):
    rdata = pytest.importorskip("rdata")
    cells = np.c_[np.full((2, 10), 5.0), np.eye(4)[[3, 0]], np.eye(40)[[0, 39]]]
    rows = pd.DataFrame(cells).add_prefix("V").assign(Target=pd.Categorical(["class2", "class1"]))
    rdata.write_rda(downloads / "covertype.rda", {"covertype": rows})
    TABLES["covertype_50k"].write(downloads.parent)
    written = pd.read_parquet(downloads.parent / "covertype_50k.parquet")
    expected = [[5, "Cache la Poudre", "1", "class2"], [5, "Rawah", "40", "class1"]]
    assert written.iloc[:, 9:].to_numpy().tolist() == expected
