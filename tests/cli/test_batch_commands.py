"""Batches, parts and holdouts through the commands."""

import json

import numpy as np
import pandas as pd
import pytest

from daskelm import load
from tests.helpers import assert_is_ridge, shop

FIT = "--target y --nodes 16 --model m"


@pytest.fixture
def months(daskelm):
    x, y = shop(900)
    table = x.assign(y=y, month=np.repeat(["jan", "feb", "mar"], 300))
    for name, rows in table.groupby("month"):
        rows.drop(columns="month").to_parquet(f"{name}.parquet")
    table.to_parquet("all.parquet")
    return x, y


def test_a_retried_job_counts_its_rows_once(daskelm, months, caplog):
    daskelm(f"fit jan.parquet {FIT}")
    for name in ("feb", "feb", "jan"):
        assert "Rows: 600" in daskelm(f"add-rows m {name}.parquet")
    assert "--again" in caplog.text
    assert "Rows: 900" in daskelm("add-rows m feb.parquet --again")


def test_named_batches(daskelm, months):
    x, y = months
    daskelm(f"fit all.parquet {FIT} --batch-by month --cv forward")
    assert "--replace" in daskelm("add-rows m feb.parquet --batch jan", fails=True)
    daskelm("add-rows m all.parquet")
    daskelm("drop-batches m jan feb")
    daskelm("add-rows m jan.parquet --batch april")
    daskelm("add-rows m feb.parquet --batch april --replace")
    assert [b["name"] for b in json.loads(daskelm("info m --json"))["batches"]] == ["mar", "april"]
    assert "beforehand" in daskelm("info m")
    assert_is_ridge(load("m"), x[300:], y[300:])


def test_parts(daskelm, months):
    daskelm(f"fit jan.parquet {FIT}")
    for name in ("feb", "mar", "mar"):
        assert "300 rows" in daskelm(f"fit-part m {name}.parquet -o part-{name} --batch {name}")
    daskelm("merge m 'part-*'")
    daskelm("merge m part-feb")
    daskelm("add-nodes m 3")
    assert_is_ridge(load("m"), *months)


def test_a_holdout_of_the_latest_rows(daskelm, months):
    x, y = months
    facts = json.loads(
        daskelm(f"fit all.parquet {FIT} --drop month --holdout 0.2 --time day --json")
    )
    early = x.day <= x.day.sort_values().iloc[719]
    assert (facts["rows"], facts["holdout"]["rows"]) == (720, 180)
    assert_is_ridge(load("m"), x[early], y[early])
    x.assign(y=y, day=x.day + pd.Timedelta(days=1000))[:50].to_parquet("later.parquet")
    assert "Rows: 770" in daskelm("add-rows m later.parquet")
    assert f"Rows: {770 - early[:300].sum()}" in daskelm("forget m jan.parquet")


def test_a_holdout_of_whole_groups(daskelm, months):
    facts = json.loads(daskelm(f"fit all.parquet {FIT} --holdout 0.3 --folds month --json"))
    assert (facts["rows"], facts["holdout"]["rows"]) == (600, 300)
    assert load("m").statistics_["count"].values.tolist() == [300, 300]
