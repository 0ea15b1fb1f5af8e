"""Ordinary data that once gave wrong numbers: copies, outliers, later categories, level shifts."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, load
from daskelm.data.distinct import DistinctRows
from daskelm.data.identity import row_keys
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, classification, files_of, regression, rmse

TEST = regression(2000, seed=9)


def classic(n_hidden, **parameters):
    return ELMRegressor(n_hidden, init="random", **parameters)


@pytest.mark.parametrize("way", ["tiled", "bootstrap", "later", "batches", "saved"])
def test_copies_of_rows_do_not_ruin_the_ridge(way, store):
    x, y = regression(300)
    picks = np.random.default_rng(0).integers(300, size=900) if way == "bootstrap" else np.r_[:300]
    model = classic(400)
    once = classic(400).fit(x[np.unique(picks)], y[np.unique(picks)])
    if way in ("tiled", "bootstrap"):
        picks = np.tile(picks, 3 if way == "tiled" else 1)
        model.fit(x[picks], y[picks])
    elif way == "batches":
        model.fit(x, y, batch="a").partial_fit(x, y, batch="b")
    elif way == "saved":
        model.fit(x, y).save(store)
        model = load(store).partial_fit(x, y)
    else:
        model.fit(x, y)
        for rows in np.array_split(picks, 30):
            model.partial_fit(x[rows], y[rows])
    assert rmse(model, *TEST) < 1.1 * rmse(once, *TEST)
    assert model.info()["validation_rmse"] > 0.8 * rmse(model, *TEST)
    assert model.predict(TEST[0], return_std=True)[1].mean() > 0.8 * rmse(model, *TEST)


@pytest.mark.parametrize("noise", ["counts", "none"])
def test_rows_that_recur_by_chance_are_not_taken_for_copies(noise):
    random = np.random.default_rng(0)
    code, rate = random.integers(20, size=40_000), random.uniform(2, 3, 20)
    y = random.poisson(rate[code]) if noise == "counts" else rate[code]
    model = classic(64).fit(np.eye(20)[code], y)
    np.testing.assert_allclose(model.predict(np.eye(20)), rate, atol=0.12)


@given(st.integers(1, 100_000), st.integers(1, 4))
def test_the_count_of_distinct_rows(n_distinct, n_copies):
    sketch = DistinctRows.of(row_keys(np.arange(n_distinct) / 7))
    assert (sketch + sketch).among(n_distinct) == n_distinct
    if n_distinct > 4:
        assert sketch.among(n_copies * n_distinct) == pytest.approx(n_distinct, rel=0.03, abs=4)


@pytest.mark.parametrize("share", [0.001, 0.05])
@pytest.mark.parametrize("way", ["fit", "stream", "lazy", "sparse", "table", "perceptron"])
def test_sentinels_do_not_erase_their_column(share, way):
    x, y = regression(1500)
    y, test = y + x[:, 3] / x[:, 3].std(), (TEST[0], TEST[1] + TEST[0][:, 3] / x[:, 3].std())

    def fitted(x):
        if way == "perceptron":
            return MLPRegressor((32,), tol=0.01).fit(x, y)
        if way == "stream":
            model = classic(128)
            for rows in np.array_split(np.arange(len(x)), 15):
                model.partial_fit(x[rows], y[rows])
            return model
        wrap = {"lazy": da.from_array, "sparse": sparse.csr_array, "table": pd.DataFrame}
        return classic(128).fit(wrap.get(way, np.asarray)(x), y)

    marked = x.copy()
    marked[: int(share * len(x)), 3] = 999_999
    assert rmse(fitted(marked), *test) < 1.15 * rmse(fitted(x), *test)


def test_rows_without_outliers_are_standardised():
    x, y = regression()
    models = (classic(20, scaling=scaling).fit(x, y) for scaling in ("auto", "standard"))
    np.testing.assert_allclose(*(model.hidden(x) for model in models), atol=1e-12)


def test_very_sparse_rows_are_bounded_as_dense_ones_are():
    random = np.random.default_rng(0)
    x = sparse.random_array((3000, 300), density=0.01, rng=random).tocsr()
    x.data[::500] = 1e6
    model = classic(20, alpha=1.0).fit(x, x @ np.ones(300) > 1)
    np.testing.assert_allclose(model.hidden(3 * x), model.hidden(3 * x.toarray()), atol=1e-9)


@pytest.mark.parametrize("kind", [classic(200), MLPRegressor((16,), tol=0.05)], ids=type)
def test_inputs_stay_within_the_range_learned_so_far(kind, store):
    x = np.random.default_rng(0).uniform(0, 1, (2000, 2))
    model = kind.fit(x, np.sin(6 * x[:, 0]), store=store)
    far, farther = model.predict([[3, 0.5], [1e9, 0.5]])
    assert far == farther == pytest.approx(model.predict([[1, 0.5]])[0], abs=0.3)
    for _ in range(1 if isinstance(model, ELMRegressor) else 15):
        model.partial_fit(
            np.r_[x, x + np.array([3, 0])], np.r_[np.sin(6 * x[:, 0]), np.full(2000, 5)]
        )
    far, farther = load(store).predict([[3.5, 0.5], [1.2, 0.5]])
    assert abs(far - 5) < 0.5 < abs(far - farther)


def test_the_stored_range_is_no_rows_cell(store):
    x, y = regression()
    classic(8).fit(x, y).save(store)
    cells = [value.tobytes() for value in (*x.min(axis=0), *x.max(axis=0))]
    assert not any(cell in content for content, _ in files_of(store).values() for cell in cells)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("scaling", ["auto", "standard"])
@pytest.mark.parametrize(("nodes", "cell"), [("relu", 1e6), ("tanh", 3e38), ("identity", 3e38)])
def test_one_wild_cell_in_a_small_batch(store, stored, scaling, nodes, cell):
    (x, y), (few, targets), test = (regression(n, 30, seed=n) for n in (12_000, 50, 2000))
    few[0, 5], errors = cell, []
    for precision in ("auto", "float64"):
        model = classic(24 if nodes == "identity" else 200, activation=nodes, scaling=scaling)
        model.set_params(precision=precision).fit(x, y, store=store / precision if stored else None)
        errors.append(rmse(model.partial_fit(few, targets), *test))
    assert errors[0] <= 1.005 * errors[1]


def carriers(names, n_rows=2000, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame({"carrier": random.choice(names, n_rows), "x": random.normal(size=n_rows)})
    effect = x.carrier.map({"A": 0, "B": 5, "C": 30, "D": -30}).fillna(12)
    return x, x.x + effect + random.normal(size=n_rows)


@pytest.mark.parametrize("n_calls", [1, 12])
@pytest.mark.parametrize("stored", [False, True])
def test_later_categories_are_learned_without_a_pass(store, stored, n_calls):
    first, later = carriers(["A", "B"]), carriers(["A", "C", "D", None], 48, seed=1)
    model = ELMRegressor(32).fit(*first, store=store if stored else None, keep="statistics")
    for rows in np.array_split(np.arange(48), n_calls):
        model.partial_fit(later[0].iloc[rows], later[1].iloc[rows])
    model = load(store) if stored else model
    asked = pd.DataFrame({"carrier": [*"ABCD", None], "x": 0.0})
    np.testing.assert_allclose(model.predict(asked), [0, 5, 30, -30, 12], atol=1.5)
    x, y = (pd.concat(pair, ignore_index=True) for pair in zip(first, later, strict=True))
    assert_is_ridge(model.add_nodes(3, x, y), x, y)


def test_a_later_category_of_a_few_rows_has_no_weight_of_its_own(store):
    model = classic(32).fit(*carriers(["A", "B"]))
    x, y = carriers(["C"], 5)
    model.partial_fit(x[:4], y[:4]).compact().save(store)
    assert len(model.node_ids_) == load(store).statistics_.sizes["node"] == 32
    assert len(model.partial_fit(x[4:], y[4:]).node_ids_) == 33


def test_later_ids_get_no_nodes():
    x = pd.DataFrame({"id": [f"n{i}" for i in range(1000)], "x": np.arange(1000.0)})
    model = classic(8).fit(x[:500], x.x[:500]).partial_fit(x[500:], x.x[500:])
    assert model.statistics_.sizes["node"] == 8


@pytest.mark.parametrize("n_rows", [1, 100, 3000])
@pytest.mark.parametrize("kind", [ELMClassifier(16), MLPRegressor((4,))], ids=type)
def test_a_pickle_holds_no_row(kind, n_rows):
    x, y = classification(n_rows + 3, labels=(0, 1))
    x[:, 5] = 0
    model = type(kind)(**kind.get_params()).partial_fit(x, y).partial_fit(x[:2] + 1, y[:2])
    content = pickle.dumps(model)
    assert not any(cell.tobytes() in content for cell in (*x[:, 0], *x[:2, 0] + 1))
    np.testing.assert_array_equal(pickle.loads(content).predict(x), model.predict(x))


@pytest.mark.parametrize("few", ["class", "fold", "batch", "label"])
def test_a_copy_leaves_out_statistics_that_give_rows_away(few, store, caplog):
    x, y = classification()
    marks = np.where(np.arange(len(x)) < 2, "fox", y)
    y = {"class": marks, "label": np.c_[marks == "fox", y == "cat"]}.get(few, y)
    options = {"fold": {"folds": marks == "fox"}, "batch": {"batch": marks == "fox"}}
    model = ELMClassifier(16, init="random").fit(x, y, **options.get(few, {}))
    model.save(store)
    assert few.replace("label", "class") in caplog.text
    assert not [*store.glob("statistics/*/h*/c.*")]
    np.testing.assert_array_equal(load(store).predict_proba(x), model.predict_proba(x))
    assert load(store).evaluate(x, y).equals(model.evaluate(x, y))
    with pytest.raises(InputError, match="statistics=True"):
        load(store).partial_fit(x, y)
    model.save(store, overwrite=True, statistics=True)
    assert load(store).statistics_.equals(model.statistics_)
