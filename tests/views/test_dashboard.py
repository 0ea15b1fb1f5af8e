"""The dashboard shows what Apply then gives, and says only what has happened."""

import re
import time

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from daskelm import ELMClassifier, ELMRegressor, ESNRegressor, load
from daskelm.views.dashboard import panels
from tests.helpers import assert_is_ridge, classification, files_of, regression

X, Y = regression(2000)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a step's time."""
    monkeypatch.setattr(panels, "as_svg", lambda *_, **__: "")


def press(board, name):
    """Like a user, who waits for the button."""
    button = getattr(board, name)
    while button in board._resting:
        time.sleep(0.01)
    assert not button.disabled
    button.click()
    return board.message.value


def shown(board, metric):
    found = re.search(rf"{metric}</td><td>(.*?)</td><td>(.*?)</td>", board.score.value)
    return [pytest.approx(float(text), rel=1e-3) for text in found.groups()]


def test_nothing_changes_until_it_is_applied(store, undrawn):
    model = ELMRegressor(40, cv=3, init="random").fit(X, Y, store=store, keep="hidden")
    before, board = files_of(store), model.dashboard()
    board.size.value, board.ridge.value = 25, 2.0
    expected = load(store).tune([25], [2.0]).cv_results_.mse.item() ** 0.5
    assert shown(board, "RMSE")[0] == expected
    board.count.value = 10
    assert press(board, "add") == "Added 10 guided nodes. Not applied yet."
    assert (board.size.value, board.size.max) == (35, 50)
    board.size.value = 12
    press(board, "prune")
    assert (files_of(store), len(model.node_ids_)) == (before, 40)
    assert "saved in" in press(board, "apply")
    assert (len(load(store).node_ids_), load(store).alpha_) == (12, 2.0)
    assert shown(board, "RMSE")[0] == load(store).info()["validation_rmse"]
    assert_is_ridge(load(store).add_nodes(20), X, Y)
    model.partial_fit(X[:5], Y[:5])
    board.ridge.value = 3.0
    assert "has changed" in press(board, "apply")
    assert load(store).n_samples_seen_ == 2005


def test_apply_after_a_plain_load_keeps_the_alpha_shown_and_saves_nothing(store, undrawn):
    ELMRegressor(40).fit(X, Y, store=store)
    before, model = files_of(store), load(store)
    alpha, board = model.alpha_, model.dashboard()
    board.size.value, board.ridge.index = 5, 0
    board.ridge.value = alpha
    assert "Nothing was saved" in press(board, "apply")
    assert (len(model.node_ids_), model.alpha_, model.info()["alpha_is_auto"]) == (5, alpha, True)
    assert files_of(store) == before
    board.size.value = 6
    assert board.message.value == "Not applied yet."


def test_a_double_click_is_one_step_and_so_is_an_undo(undrawn):
    board = ELMRegressor(20, init="random", reserve=10).fit(X, Y).dashboard(X, Y)
    assert [board.undo.disabled, board.apply.disabled] == [True, True]
    board.kind.value, board.count.value = "random", 7
    board.add.click()
    board.add.click()
    assert (board.size.value, board.size.max) == (27, 37)
    board.size.value = 20
    board.size.value = 33
    assert "33 most useful of 37" in press(board, "prune")
    for name, size in [("pruning", 33), ("change of size", 27), ("addition", 20)]:
        assert f"Undid the {name}" in press(board, "undo")
        board.undo.click()
        assert board.size.value == size
    assert "Not applied" not in board.message.value


def test_no_score_is_shown_after_every_row_has_helped_to_prune(undrawn):
    board = ELMRegressor(40, init="random").fit(X, Y).dashboard()
    assert "GCV" in board.score.value
    assert shown(board, "RMSE")[1] == Y.std()
    assert "dashboard(X, y)" in press(board, "add")
    board.size.value = 10
    press(board, "prune")
    assert "no validation score" in board.score.value
    assert "RMSE" not in board.score.value


def test_a_reservoir_gets_more_reservoirs(store, undrawn):
    model = ESNRegressor(20).fit(X[:400], Y[:400], store=store)
    board = model.dashboard()
    board.count.value = 10
    assert "Added 10 reservoir nodes" in press(board, "add")
    press(board, "apply")
    assert load(store).hidden(X[:50]).shape == (50, 30)


@pytest.mark.parametrize("rows", ["in this process", "kept", "given"])
def test_a_classifier_s_scores_are_those_of_fits_without_each_fold(store, rows, undrawn):
    x, y = classification(900)
    folds = np.arange(900) % 3
    model = ELMClassifier(150, init="random", alpha=0.01)
    model.fit(x, y, folds=folds, store=store, keep="auto" if rows == "kept" else "statistics")
    model = model if rows == "in this process" else load(store)
    board = model.dashboard(x, y, folds=folds) if rows == "given" else model.dashboard()
    h, targets, outputs = model.hidden(x), y[:, None] == model.classes_, np.empty((900, 3))
    for own in (folds == fold for fold in range(3)):
        outputs[own] = Ridge(alpha=0.01).fit(h[~own], targets[~own] * 1.0).predict(h[own])
    accuracy, shares = np.mean(model.classes_[outputs.argmax(axis=1)] == y), targets.mean(axis=0)
    assert accuracy < model.score(x, y) - 0.03
    assert shown(board, "accuracy") == [accuracy, shares.max()]
    proba = np.exp(model._model.link.log_probabilities(outputs))
    assert shown(board, "log loss") == [log_loss(y, proba), log_loss(y, [shares] * 900)]


@pytest.mark.parametrize("task", ["regression", "classification", "multilabel"])
def test_every_view_is_drawn(task):
    y = {"regression": Y, "classification": Y > 0, "multilabel": np.c_[Y > 0, Y > 1]}[task]
    kind = ELMRegressor if task == "regression" else ELMClassifier
    board = kind(16).fit(X, y, batch=np.arange(2000) // 500).dashboard(X, y)
    assert ">nodes</text>" in board.curve.value
    for place, tab in enumerate(board.tabs.children):
        board.tabs.selected_index = place
        assert tab.value.startswith("<figure><svg")
