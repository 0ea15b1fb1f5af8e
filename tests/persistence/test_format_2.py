"""The stores that tests/stores/write_format_2.py wrote open whole, and take updates."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from daskelm import load, verify
from tests.helpers import assert_is_ridge
from tests.stores.write_format_2 import FOLDER, LEARNED

ROWS = pd.read_csv(FOLDER / "rows.csv", parse_dates=["day"])
X, WAVE = ROWS[["price", "count", "town", "member", "day"]], ROWS[["wave"]]


def copy_of(name, store):
    return load(shutil.copytree(FOLDER / name, store), "r+")


@pytest.mark.parametrize("name", ["guided", "classifier", "rowless", "esn", "perceptron"])
def test_it_predicts_as_it_did(name):
    verify(FOLDER / name)
    model, x = load(FOLDER / name), WAVE if name == "esn" else X
    outputs = model.predict_proba(x)[:, 1] if name == "classifier" else model.predict(x)
    np.testing.assert_allclose(outputs, ROWS[name], rtol=0, atol=1e-8)


def test_batches_and_kept_rows_take_updates(store):
    model = copy_of("guided", store)
    n_nodes = len(model.node_ids_)
    model.partial_fit(X[200:300][::-1], ROWS.y[200:300][::-1], batch="2024-03")  # known already
    model.partial_fit(X[LEARNED:], ROWS.y[LEARNED:], batch="2024-04").drop_batches(["2024-01"])
    model.forget(X[100:105], ROWS.y[100:105]).add_nodes(4)
    assert model.batches_.rows.to_dict() == {"2024-02": 95, "2024-03": 100, "2024-04": 100}
    assert len(model.node_ids_) == n_nodes + 4
    assert_is_ridge(load(store), X[105:], ROWS.y[105:])


def test_folds_parked_nodes_and_kept_activations_take_updates(store):
    model = copy_of("classifier", store).restore_nodes().add_nodes(4).forget(X[:5], ROWS.label[:5])
    assert len(model.node_ids_) == 12
    assert_is_ridge(load(store), X[5:LEARNED], ROWS.label[5:LEARNED])


def test_statistics_without_rows_take_updates(store):
    copy_of("rowless", store).forget(X[:5], ROWS.y[:5]).partial_fit(X[LEARNED:], ROWS.y[LEARNED:])
    assert_is_ridge(load(store), X[5:], ROWS.y[5:])


def test_a_series_goes_on_from_its_stored_steps(store):
    copy_of("esn", store).partial_fit(WAVE[LEARNED:], ROWS.following[LEARNED:]).add_nodes(32)
    model = load(store, "r+").set_alpha(0.01)
    h, start = np.asarray(model.hidden(WAVE)), model.washout_
    expected = Ridge(alpha=0.01).fit(h[start:], ROWS.following[start:]).predict(h)
    assert h.shape[1] == 64
    np.testing.assert_allclose(model.predict(WAVE), expected, atol=1e-6)
