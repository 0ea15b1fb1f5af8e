"""tune, prune and grow."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit

from daskelm import ELMRegressor, load
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, regression, rmse


@pytest.mark.parametrize("weighted", [False, True])
def test_fold_scores_are_ridge_s_after_updates(store, weighted):
    x, y = regression(n_targets=2)
    folds, weight = np.arange(len(x)) % 4, np.linspace(1, 3 if weighted else 1, len(x))
    model = ELMRegressor(20).fit(x[:400], y[:400], weight[:400], folds[:400], store=store)
    model.partial_fit(x[400:], y[400:], weight[400:], folds[400:]).add_nodes(12)
    model.forget(x[:50], y[:50]).remove_nodes([2, 25])
    x, y, folds, weight = x[50:], y[50:], folds[50:], weight[50:]
    h = model.hidden(x)
    results = model.tune(sizes=[3, 17, 30], alphas=[0.01, 1, 30]).cv_results_
    for (fold, size, alpha), score in results.fold_mse.to_series().items():
        out = folds == fold
        ridge = Ridge(alpha=alpha).fit(h[~out, :size], y[~out], weight[~out])
        squares = ((ridge.predict(h[out, :size]) - y[out]) ** 2).mean(axis=1)
        assert score == pytest.approx(np.average(squares, weights=weight[out]), abs=1e-8)
    assert (len(model.node_ids_), model.alpha_) == results.mse.to_series().idxmin()
    assert load(store).alpha_ == model.alpha_
    assert_is_ridge(model, x, y, weight)


def test_gcv_scores_follow_their_formula():
    x, y = regression()
    model = ELMRegressor(30).fit(x, y)
    h = model.hidden(x)
    results = model.tune().cv_results_
    assert (results.method, results.mse.shape) == ("gcv", (8, 12))
    for (size, alpha), score in results.mse.to_series().iloc[::7].items():
        part = h[:, :size] - h[:, :size].mean(axis=0)
        smoother = part @ np.linalg.solve(part.T @ part + alpha * np.eye(size), part.T)
        error = np.mean((y - y.mean() - smoother @ y) ** 2)
        assert score == pytest.approx(error / (1 - 1.4 * smoother.trace() / len(x)) ** 2, rel=1e-8)


def test_auto_alpha_with_folds_minimises_the_k_fold_error():
    x, y = regression(300, noise=0.6)
    splits = list(KFold(3, shuffle=True, random_state=0).split(x))
    model = ELMRegressor(60, cv=splits).fit(x, y)
    h = model.hidden(x)

    def error(alpha):
        fits = ((Ridge(alpha=alpha).fit(h[a], y[a]), b) for a, b in splits)
        return sum(np.sum((ridge.predict(h[b]) - y[b]) ** 2) for ridge, b in fits)

    assert error(model.alpha_) <= 1.002 * min(map(error, np.geomspace(1e-4, 1e3, 57)))


def test_splits_must_partition_the_rows():
    with pytest.raises(InputError, match="partition"):
        ELMRegressor(5, cv=ShuffleSplit(3, random_state=0)).fit(*regression())


def test_nodes_that_tune_leaves_out_become_reserve():
    model = ELMRegressor(30).fit(*regression()).remove_nodes([0]).tune(sizes=[10])
    assert list(model.add_nodes(19).node_ids_) == list(range(1, 30))


def test_prune_is_forward_selection():
    x, y = regression(200, n_targets=2)
    model = ELMRegressor(25, alpha=0.5).fit(x, y).remove_nodes([4])
    h, ids, chosen = model.hidden(x), model.node_ids_, []

    def objective(nodes):
        ridge = Ridge(alpha=0.5).fit(h[:, nodes], y)
        return np.sum((ridge.predict(h[:, nodes]) - y) ** 2) + 0.5 * np.sum(ridge.coef_**2)

    for _ in range(6):
        chosen.append(
            min(set(range(24)) - set(chosen), key=lambda node: objective([*chosen, node]))
        )
    assert list(model.prune(6).node_ids_) == sorted(ids[chosen])
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize("cv", [None, 3])
def test_grow_keeps_the_best_size(store, cv):
    (x, y), test = regression(1500, 12), regression(3000, 12, seed=1)
    model = ELMRegressor(4, cv=cv, alpha=1e-3).fit(x, y, store=store)
    before = rmse(model, *test)
    sizes, errors = np.array(model.grow(max_nodes=1000).history_[-1]["errors"]).T
    assert len(model.node_ids_) == sizes[errors.argmin()] < sizes[-1] < 1000
    assert rmse(load(store), *test) < 0.8 * before
    assert rmse(model, *test) == pytest.approx(np.sqrt(errors.min()), rel=0.1)
    assert_is_ridge(model, x, y)


def test_sizes_count_the_active_nodes_before_an_older_reserve():
    x, y = regression()
    model = ELMRegressor(5, reserve=10).fit(x, y).add_nodes(4, x, y, activation="rbf")
    assert model.tune(sizes=[10]).node_ids_.tolist() == [0, 1, 2, 3, 4, 5, 15, 16, 17, 18]
    assert_is_ridge(model, x, y)
