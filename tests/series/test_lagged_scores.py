"""Rows of lags get a validation error only from rows that do not overlap those that train."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit

from daskelm import ELMClassifier, ELMRegressor, ESNRegressor, lagged, load
from daskelm.errors import InputError
from daskelm.model.evaluation.held_out import validation_rmse

NOISE = np.random.default_rng(0).normal(size=1217)
TABLE = pd.DataFrame(
    {"date": pd.date_range("2020", periods=1217, freq="h"), "v": lfilter([1], [1, -0.97], NOISE)}
)
X, Y = (each.compute() for each in lagged(TABLE, "v", lags=6, horizon=12, time="date"))
PERIOD = np.arange(1200) // 400
REASON = "rows share their lags"


def score_of(model):
    """`info` has it only where the ridge was chosen by it."""
    return model.info()["validation_rmse"] or validation_rmse(model._model)


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({}, {}),
        ({"init": "guided"}, {}),
        ({"alpha": 1.0}, {"batch": PERIOD}),
        ({"cv": 3}, {}),
        ({"cv": KFold(3, shuffle=True, random_state=0)}, {}),
        ({"cv": "forward"}, {"batch": "lone"}),
        ({}, {"folds": 0 * PERIOD}),
    ],
)
def test_no_error_comes_from_a_row_s_neighbours(parameters, arguments, store):
    fitted = ELMRegressor(32, **parameters).fit(X, Y, store=store, **arguments)
    for model in fitted, load(store):
        assert score_of(model) is None
        assert REASON in model._repr_html_()


def test_nor_does_one_come_later(store, caplog):
    ELMRegressor(32).fit(X[:1000], Y[:1000], store=store)
    model = load(store, "r+").partial_fit(X[1000:], Y[1000:]).forget(X[:5], Y[:5])
    results = model.tune().cv_results_
    assert results.mse.isnull().all()
    assert results.relative.min() == 1
    assert REASON in caplog.text
    assert {error for _, error in model.grow(64).history_[-1]["errors"]} == {None}
    assert score_of(model) is None
    for plot in model.plot.growth, model.plot.error:
        with pytest.raises(InputError, match=REASON):
            plot()
    assert REASON in model.report()
    assert REASON in model.dashboard().score.value


@pytest.mark.parametrize(
    ("cv", "arguments", "splitter"),
    [
        (None, {"folds": PERIOD}, KFold(3)),
        (KFold(3), {}, KFold(3)),
        (TimeSeriesSplit(2), {}, TimeSeriesSplit(2)),
        ("forward", {"batch": PERIOD}, TimeSeriesSplit(2)),
    ],
)
def test_blocks_of_time_give_an_error(cv, arguments, splitter, store):
    ELMRegressor(32, init="random", alpha=1.0, cv=cv).fit(X, Y, store=store, **arguments)
    model = load(store)
    h, y = np.asarray(model.hidden(X)), Y.to_numpy()
    errors = [Ridge(1.0).fit(h[a], y[a]).predict(h[b]) - y[b] for a, b in splitter.split(h)]
    assert score_of(model) == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-4)


def test_the_error_goes_with_all_periods_but_one():
    model = ELMRegressor(32, init="random").fit(X, Y, folds=PERIOD, batch=PERIOD)
    assert score_of(model.drop_batches([0, 1])) is None


def test_classes_are_not_scored_on_a_sample_of_neighbours(store):
    model = ELMClassifier(32, cv="forward").fit(X, Y > 0, batch=PERIOD, store=store)
    text = model.report()
    assert "800 held-out rows, forward in time" in text
    assert "not forward in time" not in text


def test_the_commands_say_how_to_get_one(daskelm):
    TABLE.assign(period=np.arange(len(TABLE)) // 400).to_parquet("t.parquet")
    fit = "fit t.parquet --target v --lags 6 --horizon 12 --time date --nodes 32 --model"
    for command in f"{fit} m", "add-nodes m 8", "info m":
        assert not re.search("validation +RMSE", shown := daskelm(command))
    assert f"{REASON}; use --holdout with --time" in shown
    assert re.search("validation +RMSE", daskelm(f"{fit} n --cv forward --batch-by period"))


def test_an_echo_state_network_keeps_its_forward_error():
    assert score_of(ESNRegressor(32, washout=10).fit(X, Y)) > 1
