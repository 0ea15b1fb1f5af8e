"""Lazy results, intervals and probabilities."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct

from daskelm import ELMClassifier, ELMRegressor, load
from tests.helpers import classification, regression


def calibration_error(model, x, y):
    proba = model.predict_proba(x)
    confidence, right = proba.max(axis=1), model.predict(x) == y
    bins = (confidence * 10).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(x)


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba", "hidden"])
def test_lazy_in_lazy_out(method):
    x, y = classification()
    model = ELMClassifier(20).fit(x, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        lazy = getattr(model, method)(da.from_array(x, ((100, 0, 500), 3)))
    expected = getattr(model, method)(x)
    model.remove_nodes([0, 1, 2])  # the result keeps the model as it was
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    if method == "predict":
        np.testing.assert_array_equal(lazy.compute(), expected)
    else:
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)


def test_the_weights_are_in_the_graph_once():
    x, y = regression(400, 200)
    model = ELMRegressor(300, alpha=1.0).fit(x, y)
    graph = dict(model.predict(da.zeros((2000, 200), chunks=(10, 200))).dask)
    weight_bytes = 8 * 200 * 300
    assert sum(len(pickle.dumps(task)) > weight_bytes for task in graph.values()) == 1


def test_score_streams_its_rows():
    x, y = regression(1000)
    model, seen = ELMRegressor(20).fit(x, y), []
    lazy = da.from_array(x, (100, 6)).map_blocks(lambda c: seen.append(len(c)) or c, meta=x[:0])
    assert model.score(lazy, da.from_array(y, 300)) == pytest.approx(model.score(x, y))
    assert seen == [100] * 10


def test_many_rows_are_predicted_as_few_are():
    x, y = regression(30_000, 30)
    model = ELMRegressor(200, scaling="standard").fit(x, y)
    assert model.precision_ != "float64"
    exact = model.hidden(x) @ model.output_weights_ + model.intercept_
    np.testing.assert_allclose(model.predict(x), exact, atol=1e-4)
    far = x[:500] * 1e40  # beyond float32
    np.testing.assert_allclose(
        model.predict(far), model.hidden(far) @ model.output_weights_ + model.intercept_
    )


@pytest.mark.parametrize(("n_nodes", "precision"), [(30, "auto"), (300, "auto"), (300, "float32")])
def test_the_spread_is_a_gaussian_process_s(n_nodes, precision):
    x, y = regression(200)
    model = ELMRegressor(n_nodes, alpha=2.0, precision=precision).fit(x, y)
    x_new = 3 * regression(20, seed=1)[0]
    flat_intercept = DotProduct(1e3, "fixed")
    process = GaussianProcessRegressor(flat_intercept, alpha=2.0).fit(model.hidden(x), y)
    shape = np.sqrt(1 + process.predict(model.hidden(x_new), return_std=True)[1] ** 2 / 2.0)
    ratio = model.predict(x_new, return_std=True)[1] / shape
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=1e-5 if precision == "auto" else 1e-3)


@pytest.mark.parametrize("n_rows", [1000, 20_000])
def test_90_percent_intervals_cover(n_rows):
    (x, y), (x_test, y_test) = regression(n_rows, 5, 2), regression(10_000, 5, 2, seed=1)
    mean, std = ELMRegressor(200).fit(x, y).predict(x_test, return_std=True)
    covered = (np.abs(y_test - mean) < 1.645 * std).mean(axis=0)
    np.testing.assert_allclose(covered, 0.9, atol=0.03)


@pytest.mark.parametrize("labels", [(0, 1), tuple("abcde")])
@pytest.mark.parametrize("cv", [None, 3])
def test_probabilities_are_calibrated_and_keep_the_ranking(labels, cv):
    (x, y), test = (
        classification(5000, labels=labels),
        classification(20_000, labels=labels, seed=1),
    )
    model = ELMClassifier(200, cv=cv).fit(x, y)
    assert calibration_error(model, *test) < 0.03
    scores, proba = model.decision_function(x), model.predict_proba(x)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    if len(labels) == 2:
        np.testing.assert_array_equal(scores.argsort(), proba[:, 1].argsort())
    else:
        np.testing.assert_array_equal(scores.argsort(axis=1), proba.argsort(axis=1))


def test_probabilities_stay_calibrated_after_updates(store, tmp_path):
    labels = tuple("abcde")
    (x, y), test = (
        classification(8000, labels=labels),
        classification(20_000, labels=labels, seed=1),
    )
    model = ELMClassifier(8).fit(x[:500], y[:500], store=store)
    np.testing.assert_allclose(load(store).predict_proba(x), model.predict_proba(x))
    load(store, "r+").partial_fit(x[500:], y[500:])
    load(store, "r+").add_nodes(200).save(tmp_path / "light.zarr")
    assert calibration_error(load(store), *test) < 0.03
    assert calibration_error(load(tmp_path / "light.zarr").prune(10), *test) < 0.07
