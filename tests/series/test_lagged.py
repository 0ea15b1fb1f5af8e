"""Lagged rows against a dictionary of each series' values, and the commands that use them."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from daskelm import ELMClassifier, lagged, load
from daskelm.errors import InputError

HOUR = pd.Timedelta(hours=1)


def stations(n_hours=60, seed=0):
    """Three series that start at different times, with gaps and empty cells."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + HOUR * np.arange(n_hours).repeat(3),
            "site": np.tile(["a", "b", "=c"], n_hours),
            "wind": random.normal(size=3 * n_hours),
            "v": np.sin(np.arange(3 * n_hours) / 12) + np.tile([0, 3, 6], n_hours),
        }
    )
    table.loc[40, "v"] = np.nan
    return table.drop([0, 3, 20, 23, 77])


def expected_rows(table, lags, horizons):
    known = table.dropna().set_index(["site", "time"]).v.to_dict()
    rows = []
    for site, time, wind in table[["site", "time", "wind"]].itertuples(index=False):
        values = [known.get((site, time + HOUR * k)) for k in [*range(0, -lags, -1), *horizons]]
        rows += [(time, site, wind, *values)] * (None not in values)
    return sorted(rows)


def rows_of(x, y):
    x, y = x.compute(), y.compute()
    return sorted(zip(*(x[name] for name in x), *np.array(y).reshape(len(y), -1).T, strict=True))


LAYOUTS = {
    "pandas": lambda table: table,
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "indexed": lambda table: table.set_index(["time", "site"]),
    "text times": lambda table: dd.from_pandas(table.astype({"time": str}), 2),
    "by time": lambda table: dd.from_pandas(table, 25),
    "by series": lambda table: dd.from_pandas(table.sort_values(["site", "time"]), 7, sort=False),
    "backwards": lambda table: dd.from_pandas(table[::-1], 7, sort=False),
    "xarray": lambda table: table.set_index(["site", "time"]).to_xarray().chunk(time=7),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_never_cross_a_gap_or_a_series(layout):
    table = stations()
    x, y = lagged(LAYOUTS[layout](table), "v", lags=4, horizon=[1, 6], time="time", by="site")
    assert [*x.columns, *y.columns][3:] == [*(f"v_lag{k}" for k in range(4)), "v_lead1", "v_lead6"]
    assert rows_of(x, y) == expected_rows(table, 4, [1, 6])


def test_no_value_from_after_a_row_s_time_reaches_its_inputs():
    table, cut = stations(), pd.Timestamp("2024-01-02 06:00")
    changed = table.copy()
    changed.loc[table.time > cut, ["wind", "v"]] += 1000
    (x, y), (other_x, other_y) = (
        dd.compute(*lagged(dd.from_pandas(each, 9), "v", 5, 3, "time", "site"))
        for each in (table, changed)
    )
    pd.testing.assert_frame_equal(x[x.time <= cut], other_x[x.time <= cut])
    assert (x.time == cut).sum() == 3
    assert ((y != other_y) == (x.time + 3 * HOUR > cut)).all()


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-31", periods=40, freq="ME"),
        pd.date_range("2020-01-01", periods=40, freq="QS"),
        pd.date_range("1980-01-01", periods=40, freq="YS"),
        pd.date_range("2020-01-01", periods=40, freq="28D"),
        pd.date_range("2020-01-01", periods=40, freq="B"),
        pd.date_range("2020-03-10", periods=40, freq="D", tz="Europe/Oslo"),
        pd.date_range("2020-10-24", periods=40, freq="h", tz="Europe/Oslo"),
        pd.date_range("2020-01-01", periods=40, freq="100ms"),
        pd.period_range("1749-01", periods=40, freq="M").astype(str),
        np.arange(40) * 5,
        2000 + np.arange(40) / 12,
    ],
    ids=lambda times: str(times[1]),
)
def test_the_step_follows_the_calendar(times):
    table = pd.DataFrame({"t": times, "v": np.arange(40)}).drop(20)
    x, y = dd.compute(*lagged(table, "v", lags=2, horizon=1, time="t"))
    assert x.v_lag0.tolist() == [*range(1, 19), *range(22, 39)]
    assert (x.v_lag1 + 2 == y).all()


def test_without_a_time_the_index_or_the_order_serves():
    table = pd.DataFrame({"site": [*"ab"] * 10, "v": np.arange(20.0)})
    x, y = dd.compute(*lagged(dd.from_pandas(table, 7), "v", lags=[0, 2], by="site"))
    assert x.v_lag2.tolist() == [*range(14)]
    assert (y == x.v_lag0 + 2).all()
    days = pd.Series([1, 2, 3, 5, 6], pd.to_datetime([1, 2, 3, 5, 6], unit="D"), name="v")
    assert lagged(days)[1].compute().tolist() == [2, 3, 6]
    assert lagged(days, step="2D")[1].compute().tolist() == [3, 5]
    field = xr.DataArray(np.arange(24.0).reshape(2, 3, 4), dims=["y", "x", "time"], name="v")
    x, y = dd.compute(*lagged(field, lags=2))
    assert len(x) == 12
    assert (y == x.v_lag1 + 2).all()


def test_labels_can_be_lagged_for_a_classifier():
    x, y = lagged(pd.Series([*"aab"] * 50, name="state"), lags=2)
    assert ELMClassifier(16).fit(x, y).score(x, y) == 1


def test_bad_tables_are_refused_by_name():
    table = stations()
    shuffled = dd.from_pandas(table.sample(frac=1, random_state=0), 3, sort=False)
    twice = dd.concat([dd.from_pandas(part, 1) for part in (table[:50], table[49:])])
    uneven = table.assign(time=np.random.default_rng(0).random(len(table)))
    for data, changes, message in [
        (table, {"by": None}, "repeated in 'time'"),
        (twice, {}, "repeated in 'time'"),
        (shuffled, {}, "'time' are not sorted"),
        (uneven, {}, "not evenly spaced"),
        (table.assign(time=table.time.mask(table.v > 6)), {}, "'time', has empty"),
        (table.assign(time="noon"), {}, "neither numbers nor dates"),
        (table.assign(site=table.site.mask(table.v > 6)), {}, "'site', has empty"),
        (table.assign(v_lag0=1), {}, "'v_lag0' already"),
        (table, {"time": "date"}, "no column 'date'"),
        (table, {"horizon": 0}, "horizon"),
        (table, {"lags": 0}, "lags"),
        (table, {"step": "soon"}, "step"),
        (table.to_numpy(), {}, "ndarray"),
    ]:
        with pytest.raises(InputError, match=message):
            lagged(data, "v", **{"time": "time", "by": "site"} | changes)


@pytest.mark.parametrize(("estimator", "suffix"), [("elm", "csv"), ("esn", "parquet")])
def test_the_commands(daskelm, estimator, suffix, caplog):
    whole = stations(500)
    for name, rows in ("early", whole[:900]), ("later", whole[885:-30]), ("all", whole[:-30]):
        getattr(rows, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    options = "--lags 3 --horizon 1,3 --time time --by site --holdout 0.2 --json"
    options += " --nodes 64 --direct-links"
    fit = f"fit early.{suffix} --target v --model m --estimator {estimator} {options}"
    assert json.loads(daskelm(fit))["holdout"]["rows"] > 150
    daskelm(f"add-rows m later.{suffix}")
    daskelm("add-nodes m 32")
    assert "v_lead3" in daskelm(f"score m all.{suffix}")
    daskelm(f"predict m all.{suffix} -o predicted.parquet --id site,time")
    assert "6 forecasts" in daskelm(f"forecast m all.{suffix} -o next.parquet")
    found = pd.read_parquet("next.parquet").merge(whole, on=["site", "time"])
    assert found.horizon.tolist() == [1, 3] * 3
    assert {*found.time} == {whole.time.iloc[-31] + HOUR * k for k in (1, 3)}
    np.testing.assert_allclose(found.prediction, found.v, atol=0.1)
    last = pd.read_parquet("predicted.parquet").tail(3).sort_values("site")
    np.testing.assert_allclose(found.prediction, last.iloc[:, 2:].to_numpy().ravel(), atol=1e-5)
    assert load("m").kind == f"{estimator.upper()}Regressor"

    whole[:-30].drop(whole.index[-34]).query("site != 'a' or time < '2024-01-01 04:00'").to_parquet(
        "gaps.parquet"
    )
    assert "4 forecasts" in daskelm("forecast m gaps.parquet -o next.csv")
    assert "(a) have too few steps" in caplog.text
    assert "(=c) lack some recent values" in caplog.text
    assert pd.read_csv("next.csv").site[0] == "'=c"


def test_months_and_a_model_without_lags(daskelm):
    months = pd.period_range("1990-01", periods=300, freq="M").astype(str)
    table = pd.DataFrame({"Month": months, "u": np.arange(300) % 12, "v": np.arange(300) % 4})
    table.to_csv("t.csv", index=False)
    daskelm("fit t.csv --target u,v --model m --lags 12 --time Month --drop Month --nodes 30")
    daskelm("forecast m t.csv -o next.csv")
    (row,) = pd.read_csv("next.csv", parse_dates=["Month"]).to_dict("records")
    assert [*row.values()] == [pd.Timestamp("2015-01-01"), 1, *[pytest.approx(0, abs=0.05)] * 2]
    daskelm("fit t.csv --target v --features u --model plain --estimator esn --nodes 8 --washout 5")
    assert load("plain").n_samples_seen_ == 295
    assert "--lags" in daskelm("forecast plain t.csv -o other.csv", fails=True)
    assert "single rows" in daskelm("forget plain t.csv", fails=True)
    dropped = "fit t.csv --target v --model n --estimator esn --lags 1 --time Month --drop Month"
    assert "finds its gaps by 'Month'" in daskelm(dropped, fails=True)
    assert "--init" in daskelm("add-nodes plain 3 --init sobol", fails=True)
    assert "--time" in daskelm("fit t.csv --target v --model n --lags 2 --holdout 0.2", fails=True)
    assert "--by" in daskelm("fit t.csv --target v --model n --by u", fails=True)
