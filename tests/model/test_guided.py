"""Guided nodes in a model: the choice of kind, the promises, and what they learn."""

import logging

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.data.identity import row_keys
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, classification, regression, rmse, shop


def steps(n_rows, seed=0):
    """Jumps and kinks, which smooth random nodes cannot follow."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, 8))
    y = 2 * (x[:, 0] > 0.3) * (x[:, 1] < 1) + np.abs(x[:, 2]) + np.sign(np.sin(3 * x[:, 3]))
    return x, y + random.normal(0, 0.3, n_rows)


def kinds(model):
    return model.info()["kinds"]


def judges(x, y):
    return row_keys(x, y) % np.uint64(8) == 0


def test_the_default_beats_boosting_and_reports_an_honest_error():
    rows, test = ((x, y + x[:, 4] * x[:, 5]) for x, y in (steps(12_000), steps(8000, seed=1)))
    model = ELMRegressor().fit(*rows)
    assert kinds(model) == {"trained": 129, "rules": 895}
    assert rmse(model, *test) < rmse(HistGradientBoostingRegressor().fit(*rows), *test)
    assert_is_ridge(model, *rows, tolerance=1e-5)
    _, spread = model.predict(test[0], return_std=True)
    assert np.sqrt(np.mean(spread**2)) == pytest.approx(rmse(model, *test), rel=0.08)
    for size in 1024, 40:
        reported = model.prune(size).info()["validation_rmse"]
        assert reported == pytest.approx(rmse(model, *test), rel=0.08)


def test_random_nodes_stay_where_they_win_or_were_asked_for():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    smooth = x, np.sin(2 * x[:, 0]) * x[:, 1]
    classic = ELMRegressor(256, init="random").fit(*smooth)
    assert np.array_equal(ELMRegressor(256).fit(*smooth).predict(x), classic.predict(x))
    rows = steps(1500)
    classic_only = {"activation": "tanh"}, {"weight_scale": 1}, {"direct_links": True}
    for settings in (*classic_only, {"scaling": "standard"}, {"n_hidden": 16}):
        assert "rules" not in kinds(ELMRegressor(**{"n_hidden": 64} | settings).fit(*rows))
    assert "rules" not in kinds(ELMRegressor(64).fit(*steps(900)))
    with pytest.raises(InputError, match="activation"):
        ELMRegressor(init="guided", activation="relu").fit(*rows)


def test_neither_layout_nor_threads_nor_arithmetic_changes_the_nodes():
    x, y = steps(1200)
    x = x.astype(np.float32)
    x[x < -0.5] = 0
    h = ELMRegressor(64, init="guided").fit(x, y).hidden(x)
    order = np.random.default_rng(0).permutation(len(x))
    chunked = da.from_array(x[order].astype(float), (250, 3)), da.from_array(y[order], 400)
    assert np.array_equal(ELMRegressor(64, init="guided").fit(*chunked).hidden(x), h)
    with dask.config.set(num_workers=1):
        model = ELMRegressor(64, init="guided", precision="int8").fit(sparse.csr_array(x), y)
    assert np.array_equal(model.hidden(x), h)
    assert_is_ridge(model, x, y, tolerance=1e-5)


def test_judging_rows_choose_nothing_and_give_the_score():
    x, y = steps(1600)
    folds, other = np.arange(1600) % 4, np.random.default_rng(1).normal(size=1600)
    models = [
        ELMRegressor(80, init="guided", alpha=3).fit(x, targets, folds=folds)
        for targets in (y, np.where(folds == 3, other, y))
    ]
    for model, targets in zip(models, (y, np.where(folds == 3, other, y)), strict=True):
        model.add_nodes(20, x, targets, folds=folds).prune(50)
    assert np.array_equal(*(model.hidden(x) for model in models))

    model, held = ELMRegressor(64, init="guided").fit(x, y), judges(x, y)
    h = model.hidden(x)
    errors = Ridge(model.alpha_).fit(h[~held], y[~held]).predict(h[held]) - y[held]
    assert model.info()["validation_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_a_model_pruned_on_all_its_rows_reports_no_validation_error():
    model = ELMRegressor(64, init="random").fit(*regression())
    assert model.info()["validation_rmse"]
    assert model.prune(8).info()["validation_rmse"] is None


@pytest.mark.parametrize("task", ["classes", "labels", "targets"])
def test_every_task_with_weights(task):
    x, y = classification(1000) if task == "classes" else regression(1000, n_targets=3)
    y = (y > 0) * 1 if task == "labels" else y
    weight = np.random.default_rng(0).exponential(size=len(x))
    estimator = ELMRegressor if task == "targets" else ELMClassifier
    model = estimator(48, init="guided", precision="int8").fit(x, y, weight)
    assert_is_ridge(model.add_nodes(16, x, y, weight), x, y, weight, tolerance=1e-5)
    assert sum(kinds(model).values()) == 64
    assert model.score(x, y) > 0.95 * estimator(64, init="random").fit(x, y, weight).score(x, y)


@pytest.mark.parametrize("x", [np.ones((40, 2)), np.eye(3), np.arange(200.0)[:, None] % 2])
def test_the_count_is_exact_where_rows_offer_few_splits(x):
    y = np.random.default_rng(0).normal(size=len(x))
    model = ELMRegressor(100, init="guided").fit(x, y)
    assert len(model.node_ids_) == 100
    assert np.isfinite(model.predict(x + 1e50)).all()


def test_a_typing_error_in_one_target_does_not_spoil_the_nodes():
    (x, y), test = steps(2000), steps(2000, seed=1)
    typo = np.r_[1e5, y[1:]]
    model = ELMRegressor(100, init="guided", precision="float64").fit(x, typo)
    model.correct((x[:1], typo[:1]), (x[:1], y[:1]))
    assert not judges(x[:1], typo[:1])
    assert rmse(model, *test) < 1.2 * rmse(ELMRegressor(100, init="guided").fit(x, y), *test)


def test_leading_nodes_are_a_model_and_the_reserve_follows_on():
    rows, test = steps(3000), steps(2000, seed=1)
    model = ELMRegressor(8, init="guided", reserve=152).fit(*rows)
    assert rmse(model, *test) < 0.7 * rmse(ELMRegressor(160, init="random").fit(*rows), *test)
    assert rmse(model, *test) > rmse(model.add_nodes(152), *test)


@pytest.mark.parametrize("has_classes", [False, True])
def test_thousands_of_categories(has_classes):
    random = np.random.default_rng(0)
    effect, shops = random.normal(size=1000), random.integers(1000, size=30_000)
    x, y = pd.DataFrame({"shop": shops.astype(str)}), effect[shops] + random.normal(0, 0.3, 30_000)
    if has_classes:  # so that each row is one of many copies
        model, y = (
            ELMClassifier(64),
            random.random(30_000) < np.where(effect > 0, 0.93, 0.07)[shops],
        )
    else:
        model = ELMRegressor(64)
    assert model.fit(x[:25_000], y[:25_000]).score(x[25_000:], y[25_000:]) > 0.88


def test_a_rare_category_is_like_an_unseen_one():
    x, y = shop(1500)
    x.loc[:3, "town"], y[:4] = "Nuuk", 1000.0
    model = ELMRegressor(64, init="guided").fit(x, y)
    assert np.array_equal(model.hidden(x[:4]), model.hidden(x[:4].assign(town="Atlantis")))


def test_pairs_of_categories():
    random = np.random.default_rng(0)
    a, b = random.integers(30, size=(2, 16_000))
    x, y = pd.DataFrame({"a": a, "b": b}).astype(str), random.normal(size=(30, 30))[a, b]
    y += random.normal(0, 0.3, len(y))
    assert ELMRegressor(64).fit(x[2000:], y[2000:]).score(x[:2000], y[:2000]) > 0.8


def test_a_date_helps_to_predict_the_next_year():
    when = pd.date_range("2019", "2023", freq="6h")
    random = np.random.default_rng(0)
    y = np.sin(when.day_of_year / 58.1) + (when.day_of_week > 4) + when.hour / 18
    x, y = pd.DataFrame({"when": when}), y.to_numpy() + random.normal(0, 0.1, len(when))
    past = when.year < 2022
    assert rmse(ELMRegressor(256, init="guided").fit(x[past], y[past]), x[~past], y[~past]) < 0.14


@pytest.mark.parametrize("init", ["auto", "random"])
def test_probabilities_follow_a_rare_class(init):
    random = np.random.default_rng(0)
    x = random.normal(size=(40_000, 4))
    truth = 1 / (1 + np.exp(4.5 - 1.5 * x[:, 0]))
    y = random.random(len(x)) < truth
    chance = (
        ELMClassifier(64, init=init).fit(x[:30_000], y[:30_000]).predict_proba(x[30_000:])[:, 1]
    )
    for some in np.split(np.argsort(chance), [8000, 9800])[1:]:
        assert chance[some].mean() == pytest.approx(truth[30_000:][some].mean(), rel=0.25)


def test_growth_follows_drift():
    (x, y), (later, z) = steps(1500), steps(6000, seed=1)
    later[:, 4] += 10
    z = z + 3 * (later[:, 4] > 10.5) * (later[:, 5] > 0)
    both = np.r_[x, later[:4000]], np.r_[y, z[:4000]]
    model = ELMRegressor(100).fit(x, y).partial_fit(later[:4000], z[:4000])
    before = rmse(model, later[4000:], z[4000:])
    assert rmse(model.grow(250, *both, step=150), later[4000:], z[4000:]) < 0.6 * before
    assert_is_ridge(model, *both, tolerance=1e-5)


def test_a_column_that_begins_to_vary_gets_nodes_without_a_pass(tmp_path):
    (x, y), test = steps(4000), steps(2000, seed=1)
    x[:2000, 7] = 0.5
    y, test = y + 2 * np.sin(x[:, 7]), (test[0], test[1] + 2 * np.sin(test[0][:, 7]))
    model = ELMRegressor(100).fit(x[:2000], y[:2000], store=tmp_path / "m", keep="statistics")
    assert_is_ridge(model.partial_fit(x[2000:], y[2000:]), x, y)
    assert kinds(load(tmp_path / "m"))["later columns"] == 64
    assert rmse(model, *test) < 1.3 * rmse(ELMRegressor(100).fit(x, y), *test)


def test_forget_counts_the_rows_that_chose_and_nodes_can_be_chosen_again(tmp_path, caplog):
    (x, y), later = steps(1500), steps(100, seed=1)
    model = ELMRegressor(64, init="guided").fit(x, y, store=tmp_path / "m").partial_fit(*later)
    with caplog.at_level(logging.WARNING, "daskelm"):
        model.forget(*later)
        assert not caplog.text
        model = load(tmp_path / "m", mode="r+").forget(x[:300], y[:300])
    n_chose = np.count_nonzero(~judges(x[:300], y[:300]))
    assert f"{n_chose} of the forgotten rows helped to choose" in caplog.text
    assert model.history_[-2]["count"] == n_chose

    # Other forgotten rows leave no trace in the nodes that are chosen afterwards.
    other = np.r_[y[:300] + 5, y[300:]]
    twin = ELMRegressor(64, init="guided").fit(x, other).forget(x[:300], other[:300])
    assert not np.array_equal(model.hidden(x), twin.hidden(x))
    assert np.array_equal(
        model.choose_nodes().hidden(x), twin.choose_nodes(x[300:], y[300:]).hidden(x)
    )
    assert_is_ridge(load(tmp_path / "m"), x[300:], y[300:], tolerance=1e-5)
    with pytest.raises(InputError, match="keeps no rows"):
        twin.choose_nodes()
    with pytest.raises(InputError, match="rows"):
        twin.choose_nodes(x, y)
