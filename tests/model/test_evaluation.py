"""Metrics against scikit-learn's, and explanations against known causes."""

import json
import shutil

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray as xr
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier, DummyRegressor

from daskelm import ELMClassifier, ELMRegressor, MLPClassifier, load
from daskelm.errors import DamagedStoreError, InputError
from tests.helpers import classification, regression


def weights_for(y):
    return np.random.default_rng(1).integers(0, 4, len(y)) / 2


def assert_metrics(found, expected):
    for metric, value in expected.items():
        tolerance = 1e-3 if metric.startswith(("roc_auc", "average_precision")) else 1e-5
        assert found[metric] == pytest.approx(value, abs=tolerance), metric


@pytest.mark.parametrize("n_targets", [None, 3])
def test_a_regressor_s_metrics(n_targets):
    x, y = regression(900, n_targets=n_targets)
    y, weight = y + 1e6, weights_for(y)
    model = ELMRegressor(20).fit(x[:300], y[:300])
    found = model.evaluate(da.from_array(x, (70, -1)), y, weight)
    functions = {"rmse": sk.root_mean_squared_error, "mae": sk.mean_absolute_error}
    for column, each in ("model", model), ("baseline", DummyRegressor().fit(x[:300], y[:300])):
        for name, function in (functions | {"r2": sk.r2_score}).items():
            values = function(y, each.predict(x), sample_weight=weight, multioutput="raw_values")
            by_target = {f"{name}[{i}]": v for i, v in enumerate(values) if n_targets}
            assert_metrics(found[column], {name: values.mean(), **by_target})
    assert found.attrs["rows"] == np.count_nonzero(weight)


@pytest.mark.parametrize("n_rows", [150, 40_000])  # ranked exactly, and by a histogram
@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (ELMClassifier(20), ("no", "yes")),
        (ELMClassifier(20), (1, 2, 5, 7)),
        (MLPClassifier(8, tol=0.3, n_iter_no_change=3), ("a", "b", "c")),
    ],
)
def test_a_classifier_s_metrics_in_any_chunking(model, labels, n_rows):
    x, y = classification(n_rows, labels=labels)
    y = np.where(x[:, -1] > -1, np.where(np.arange(n_rows) % 3, labels[0], y), y)
    weight = weights_for(y)
    found = model.fit(x[:500], y[:500]).evaluate(x, y, weight)
    chunked = model.evaluate(da.from_array(x, (n_rows // 7, -1)), y, weight)
    pd.testing.assert_frame_equal(chunked, found, atol=1e-5)
    for column, each in ("model", model), ("baseline", DummyClassifier().fit(x, y, weight)):
        predicted, proba, members = each.predict(x), each.predict_proba(x), y[:, None] == labels
        ranked = slice(len(labels) == 2, None)
        expected = {
            "accuracy": sk.accuracy_score(y, predicted, sample_weight=weight),
            "balanced_accuracy": sk.balanced_accuracy_score(y, predicted, sample_weight=weight),
            "log_loss": sk.log_loss(y, proba, sample_weight=weight),
            "brier": np.average(((proba - members)[:, ranked] ** 2).sum(axis=1), weights=weight),
        }
        for name in "roc_auc", "average_precision":
            function = getattr(sk, f"{name}_score")
            expected[name] = function(members[:, ranked], proba[:, ranked], sample_weight=weight)
        recalls = sk.recall_score(y, predicted, sample_weight=weight, average=None)
        expected |= {f"recall[{label}]": v for label, v in zip(labels, recalls, strict=True)}
        first = y == labels[0], predicted == labels[0]
        expected[f"precision[{labels[0]}]"] = sk.precision_score(*first, sample_weight=weight)
        assert_metrics(found[column], expected)


def test_the_baseline_reads_no_products_of_the_nodes(store):
    x, y = regression()
    expected = ELMRegressor(20, cv=3).fit(x, y, store=store).evaluate(x, y)
    for products in store.glob("statistics/*/hh"):
        shutil.rmtree(products)
    with pytest.raises(DamagedStoreError):
        load(store).set_alpha(1.0)
    pd.testing.assert_frame_equal(load(store).evaluate(x, y), expected)


def test_multilabel_metrics():
    x, _ = regression()
    y, weight = (x[:, :3] + x[:, 3:] > [0, 1, -1]).astype(int), weights_for(x)
    model = ELMClassifier(10).fit(x, y)
    found, proba, predicted = model.evaluate(x, y, weight), model.predict_proba(x), model.predict(x)
    for name, function, values in [
        ("balanced_accuracy", sk.balanced_accuracy_score, predicted),
        ("log_loss", sk.log_loss, proba),
        ("brier", sk.brier_score_loss, proba),
        ("average_precision", sk.average_precision_score, proba),
    ]:
        each = [function(y[:, i], values[:, i], sample_weight=weight) for i in range(3)]
        assert_metrics(found.model, {name: np.mean(each)})
    guesses = predicted, DummyClassifier().fit(x, y).predict(x)
    accuracies = [sk.accuracy_score(y, guess, sample_weight=weight) for guess in guesses]
    assert found.loc["accuracy"].tolist() == pytest.approx(accuracies)


def test_classes_that_the_model_or_the_rows_lack():
    x, y = classification(labels=("a", "b", "c"))
    model = ELMClassifier(10).fit(x, y)
    y = np.where(y == "c", np.where(x[:, 0] > 0, "new", "newer"), y)
    found, predicted = model.evaluate(x, y).model, model.predict(x)
    recalls = [(predicted[y == label] == label).mean() for label in np.unique(y)]
    assert_metrics(
        found, {"accuracy": (predicted == y).mean(), "balanced_accuracy": np.mean(recalls)}
    )
    assert np.isnan(found[["recall[c]", "roc_auc[c]"]]).all()
    assert found.roc_auc == pytest.approx(found[["roc_auc[a]", "roc_auc[b]"]].mean())
    assert np.isnan(model.evaluate(x[:1], y[:1]).model.roc_auc)


def houses(n_rows=3000):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "noise": random.normal(size=n_rows),
            "area": random.uniform(50, 150, n_rows),
            "town": random.choice(["Ely", "Rye", "Zürich", None], n_rows, p=[0.4, 0.3, 0.2, 0.1]),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n_rows) % 99, "D"),
        }
    )
    return X, (2 * X.area + 60 * (X.town == "Rye")).rename("price")


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, da.from_array])
def test_importance_is_the_share_of_variance_that_a_column_carries(container):
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 53)) * (random.random((6000, 53)) < 0.5)
    y = 3 * x[:, 40] + 2 * x[:, 7] + x[:, 21]
    found = ELMRegressor(8, direct_links=True).fit(x, y).importance(container(x), y)
    assert found.index[:3].tolist() == [40, 7, 21]
    np.testing.assert_allclose(found, np.r_[9, 4, 1, [0] * 50] * 2 / 14, rtol=0.1, atol=0.01)


@pytest.mark.parametrize(
    "container", [pd.DataFrame, lambda t: dd.from_pandas(t, 3), lambda t: pl.from_pandas(t).lazy()]
)
def test_explanations_are_in_the_columns_own_terms(container):
    X, y = houses()
    model, X = ELMRegressor(128).fit(X, y), container(X)
    assert model.importance(X, y.to_numpy()).index[:2].tolist() == ["area", "town"]
    area = model.effect(X, "area").price
    assert np.polyfit(area.index, area, 1)[0] == pytest.approx(2, rel=0.03)
    town = model.effect(X, "town").price
    assert town.index.fillna("").tolist() == ["Ely", "Rye", "Zürich", ""]
    np.testing.assert_allclose(town - town["Ely"], [0, 60, 0, 0], atol=3)
    assert model.effect(X, "sold").index.isin(houses()[0].sold).all()
    with pytest.raises(InputError, match="Its columns are: noise, area"):
        model.effect(X, "price")


def test_a_classifier_on_a_grid_is_explained():
    X, _ = houses()
    grid = xr.Dataset({"area": ("site", X.area), "town": ("site", X.town.fillna("Hay").to_numpy())})
    y = grid.town == "Rye"
    model = ELMClassifier(32).fit(grid, y)
    assert model.importance(grid, y).idxmax() == "town"
    assert model.effect(grid.chunk(site=999), "town")["P(True)"].idxmax() == "Rye"


def test_one_row_as_a_dict_or_a_series():
    X, y = houses(300)
    X.loc[1, ["area", "town", "sold"]] = None
    regressor, classifier = ELMRegressor(16).fit(X, y), ELMClassifier(16).fit(X, y > 200)
    for position in range(3):
        series, table = X.iloc[position], X.iloc[[position]]
        as_json = json.loads(series[::-1].to_json(date_format="iso")) | {"tags": ["unused"]}
        for row in series, series.to_dict(), as_json:
            assert regressor.predict(row) == pytest.approx(regressor.predict(table).item())
            assert np.ndim(classifier.predict(row)) == 0
            expected = classifier.predict_proba(table)[0]
            np.testing.assert_allclose(classifier.predict_proba(row), expected, strict=True)
    with pytest.raises(InputError, match=r"lacks 1 .* 'noise'"):
        regressor.predict(X.iloc[0].drop("noise"))
    with pytest.raises(InputError, match="holds several values"):
        regressor.predict(X.to_dict("list"))


def test_the_commands_score_and_explain(daskelm):
    X, y = houses()
    X = X.replace("Ely", "\x1b[2JEly")
    X.assign(dear=y > 300).to_parquet("rows.parquet")
    fitted = daskelm("fit rows.parquet --target dear --nodes 32 --holdout 0.2 --model m --json")
    held_out = load("m").evaluate(X, y > 300, held_out=True)
    assert json.loads(fitted)["holdout"]["baseline"]["brier"] == held_out.baseline.brier
    assert json.loads(fitted)["holdout"]["rows"] + json.loads(fitted)["rows"] == len(X)
    scores = json.loads(daskelm("score m rows.parquet --json"))
    assert scores["score"] == scores["accuracy"] == load("m").score(X, y > 300)
    assert f"(baseline: accuracy {(y <= 300).mean():.5g})" in daskelm("score m rows.parquet")
    text = daskelm("explain m rows.parquet")
    assert all(part in text for part in ("Effect of town", "Zürich", "(missing)", "\\x1b[2JEly"))
    found = json.loads(daskelm("explain m rows.parquet --column sold --json"))
    assert ({*[*found["importance"]][:2]}, [*found["effects"]]) == ({"area", "town"}, ["sold"])
