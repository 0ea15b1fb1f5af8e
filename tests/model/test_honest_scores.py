"""No error is reported that the judged rows, or later ones, have had a say in."""

import shutil

import numpy as np
import pytest

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import InputError
from tests.helpers import regression, rmse

MONTH = np.arange(8000) // 2000
X = np.random.default_rng(0).normal(size=(8000, 3)) + np.outer(3 * MONTH, [1, 0, 0])
# No earlier month tells where a later one's steps are, so an honest RMSE is about 1 or more.
Y = np.sign(np.sin(2 * X[:, 0])) + 0.1 * np.random.default_rng(1).normal(size=8000)
FIRST, LAST = MONTH < 3, MONTH == 3


def test_after_pruning_on_every_row_choices_are_ranked_but_not_scored(caplog):
    x, y = regression(500)
    model = ELMRegressor(256, init="random").fit(x, y)
    before = model.tune([256]).cv_results_
    np.testing.assert_allclose(before.relative, before.mse / before.mse.min())
    results = model.prune(64).tune().cv_results_
    assert results.mse.isnull().all()
    assert results.relative.sel(size=len(model.node_ids_), alpha=model.alpha_) == 1
    assert "only ranked" in caplog.text
    errors = model.grow(128, x, y, init="random").history_[-1]["errors"]
    assert {error for _, error in errors} == {None}
    with pytest.raises(InputError, match="no validation score"):
        model.plot.growth()


def test_batches_that_chose_the_nodes_get_no_error():
    model = ELMRegressor(64).fit(X[FIRST], Y[FIRST], batch=MONTH[FIRST])
    errors = model.partial_fit(X[LAST], Y[LAST], batch=3).batches_.error
    assert errors[:3].isna().all()
    assert errors["3"] > 0.9


def test_a_first_fit_scores_a_batch_with_a_ridge_from_those_before():
    x, y = regression(1200)
    month, parameters = np.arange(1200) // 300, {"n_hidden": 100, "scaling": None}
    errors = ELMRegressor(**parameters).fit(x, y, batch=month).batches_.error
    for index in (1, 2):
        earlier = ELMRegressor(**parameters).fit(x[month < index], y[month < index])
        assert errors.iloc[index] == pytest.approx(
            rmse(earlier, x[month == index], y[month == index])
        )
    noisy = y + (month == 3) * np.random.default_rng(0).normal(0, 10, 1200)
    others = ELMRegressor(**parameters).fit(x, noisy, batch=month).batches_.error
    np.testing.assert_allclose(others[:3], errors[:3])


@pytest.mark.parametrize("choice", ["grow", "add_nodes", "prune"])
def test_forward_validation_waits_for_a_batch_that_the_nodes_have_not_seen(store, choice):
    model = ELMRegressor(64, cv="forward", scaling="standard")
    model.fit(X[FIRST], Y[FIRST], batch=MONTH[FIRST], store=store)
    getattr(model, choice)(
        32 if choice == "prune" else 128, **{"init": "guided"} if choice == "add_nodes" else {}
    )
    assert model.info()["validation_rmse"] is None
    assert model.tune().cv_results_.mse.isnull().all()
    model = load(store).partial_fit(X[LAST], Y[LAST], batch=3)
    assert model.info()["validation_rmse"] > 0.9
    judged = model.tune().cv_results_.fold_mse.dropna("fold")
    assert [*judged.fold] == ["3"]


def test_a_lone_batch_is_not_said_to_be_judged_forward():
    model = ELMRegressor(32, init="guided", cv="forward").fit(X[LAST], Y[LAST], batch="a")
    assert model.tune().cv_results_.method == "k-fold"


@pytest.mark.parametrize("stored", [False, True])
def test_a_batch_beyond_the_range_gets_the_error_that_the_model_had(store, stored):
    (x, y), weight = regression(3000), np.random.default_rng(0).uniform(0.5, 2, 3000)
    month = np.arange(3000) // 1000
    x[:, 0] += 40 * month
    at_once, in_turn = (
        ELMRegressor(64, init="random", alpha=1.0).fit(x[:1000], y[:1000], batch=0, store=path)
        for path in (store if stored else None, None)
    )
    at_once.partial_fit(x[1000:], y[1000:], weight[1000:], batch=month[1000:])
    for index in (1, 2):
        rows = month == index
        expected = np.average((in_turn.predict(x[rows]) - y[rows]) ** 2, weights=weight[rows])
        in_turn.partial_fit(x[rows], y[rows], weight[rows], batch=index)
        for model in (at_once, in_turn):
            assert model.batches_.error.iloc[index] == pytest.approx(np.sqrt(expected))


@pytest.mark.parametrize("task", ["two", "rare", "three", "labels"])
@pytest.mark.parametrize("alphas", [("auto", 3e4), (3e4, "auto")], ids=str)
@pytest.mark.parametrize("keep", ["inputs", "statistics"])
def test_a_loaded_model_s_probabilities_follow_its_ridge(store, task, alphas, keep):
    x, scores = regression(8000, n_targets=3)
    y = {
        "two": scores[:, 0] > 0,
        "rare": scores[:, 0] > 0.7,
        "three": scores.argmax(axis=1),
        "labels": (scores > 0) * 1,
    }[task]
    with_rows = ELMClassifier(64, init="random", alpha=alphas[0]).fit(
        x[:4000], y[:4000], store=store, keep=keep
    )
    shutil.copytree(store, store := store.with_name("copy"))
    load(store, "r+").set_alpha(alphas[1])
    losses = [
        model.evaluate(x[4000:], y[4000:]).loc["log_loss", "model"]
        for model in (load(store), with_rows.set_alpha(alphas[1]))
    ]
    assert losses[0] < (1.01 if keep == "inputs" else 1.2) * losses[1]


def test_batches_that_chose_the_first_nodes_give_no_forward_score():
    model = ELMRegressor(64, init="guided", cv="forward")
    assert model.fit(X[FIRST], Y[FIRST], batch=MONTH[FIRST]).info()["validation_rmse"] is None
    assert model.partial_fit(X[LAST], Y[LAST], batch=3).info()["validation_rmse"] > 0.9
