"""Stores of every released format open whole, and take updates."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from daskelm import ELMRegressor, load, verify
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


def test_large_given_weights_survive_a_reload(store):
    x, y = regression(n_features=400)
    weights, biases = np.random.default_rng(0).normal(size=(400, 300)) / 20, np.zeros(300)
    ELMRegressor(init=(weights, biases), alpha=1.0).fit(x, y, store=store).set_alpha(2.0)
    load(store).save(copy := store.with_name("copy"))
    np.testing.assert_array_equal(load(copy).init[0], weights, strict=True)
    np.testing.assert_allclose(load(copy).fit(x, y).hidden(x), load(store).hidden(x))
