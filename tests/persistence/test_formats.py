"""Stores of every released format open whole, and take updates."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from daskelm import ELMRegressor, load, verify
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, regression

FORMAT_1 = Path(__file__).parents[1] / "stores" / "format-1"
ROWS = pd.read_csv(FORMAT_1 / "rows.csv", parse_dates=["day"])
X = ROWS[["price", "count", "town", "member", "day"]]


@pytest.mark.parametrize("name", ["regressor", "classifier", "blocked", "perceptron"])
def test_format_1_predicts_as_it_did(name):
    verify(FORMAT_1 / name)
    model = load(FORMAT_1 / name)
    outputs = model.predict_proba(X)[:, 1] if name == "classifier" else model.predict(X)
    np.testing.assert_allclose(outputs, ROWS[name], rtol=1e-9)


def test_format_1_takes_updates(store):
    model = load(shutil.copytree(FORMAT_1 / "regressor", store), "r+")
    model.forget(X[:5], ROWS.y[:5]).partial_fit(X[30:], ROWS.y[30:]).restore_nodes().add_nodes(4)
    assert_is_ridge(load(store), X[5:], ROWS.y[5:])
    assert len(model.node_ids_) == 12


@pytest.fixture
def updated(tmp_path):
    """Version 0.1.0 fitted 30 of the rows, learned 10 more from Lima, and pruned and tuned."""
    shutil.unpack_archive(FORMAT_1.with_name("format-1-updated.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize("how", ["partial_fit", "correct", "merge"])
def test_format_1_learns_a_later_category(store, how):
    model = load(shutil.copytree(FORMAT_1 / "regressor", store), "r+")
    later, first = (X[30:].assign(town="Lima"), ROWS.y[30:] + 50), int(how == "correct")
    if how == "correct":
        model.correct((X[:1], ROWS.y[:1]), later)
    elif how == "merge":
        model.merge([load(store).fit_part(*later)])
    else:
        model.partial_fit(*later)
    x, y = pd.concat([X[first:30], later[0]]), pd.concat([ROWS.y[first:30], later[1]])
    assert_is_ridge(load(store), x, y)
    assert np.abs(load(store).predict(later[0]) - later[1]).mean() < 5
    load(store, "r+").partial_fit(*later, batch="again")
    assert len(load(store).node_ids_) == 8


def test_format_1_without_rows_learns_a_later_category():
    model, later = load(FORMAT_1 / "classifier"), X[:20].assign(town="Lima")
    model.partial_fit(later, ["low"] * 20)
    assert len(model.node_ids_) == 6
    assert (model.predict(later) == "low").all()
    assert not model.hidden(X)[:, -1].any()


def test_a_category_that_an_earlier_version_ignored_is_learned_or_refused(updated):
    x = pd.concat([X[:30], X[30:].assign(town="Lima"), X[:2]])
    y = pd.concat([ROWS.y[:30], ROWS.y[30:] + 5, ROWS.y[:2]])
    load(updated / "inputs", "r+").partial_fit(X[:2], ROWS.y[:2])
    assert len(load(updated / "inputs").node_ids_) == 7
    assert_is_ridge(load(updated / "inputs"), x, y)
    bare = load(updated / "statistics", "r+").partial_fit(X[:2], ROWS.y[:2])
    assert_is_ridge(bare, x, y)
    for learn in (bare.partial_fit, bare.fit_part):
        with pytest.raises(InputError, match=r"'town'.* cannot learn"):
            learn(X[:5].assign(town="Lima"), ROWS.y[:5])


def test_a_pruned_model_of_format_1_reports_no_validation_error(updated):
    model = load(updated / "inputs")
    assert model.info()["validation_rmse"] is None
    assert model.tune().cv_results_.mse.isnull().all()


def test_large_given_weights_survive_a_reload(store):
    x, y = regression(n_features=400)
    weights, biases = np.random.default_rng(0).normal(size=(400, 300)) / 20, np.zeros(300)
    ELMRegressor(init=(weights, biases), alpha=1.0).fit(x, y, store=store).set_alpha(2.0)
    load(store).save(copy := store.with_name("copy"))
    np.testing.assert_array_equal(load(copy).init[0], weights, strict=True)
    np.testing.assert_allclose(load(copy).fit(x, y).hidden(x), load(store).hidden(x))
