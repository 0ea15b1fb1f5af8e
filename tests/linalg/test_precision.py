"""precision="auto" costs no accuracy, and int8 is exact."""

import logging
import os
import subprocess
import sys
from functools import partial

import dask.array as da
import numpy as np
import pytest

from daskelm import ELMRegressor, load
from daskelm.errors import DeviceError, PrecisionError
from daskelm.linalg.arrays import MAX_LEVEL_ROWS, MID_LEVEL
from daskelm.linalg.backends import cpu
from daskelm.model import precision
from tests.helpers import regression, rmse

classic = partial(ELMRegressor, init="random")  # guided nodes are exact, and need no guard
N_TEST = 5000


def problem(kind, n_rows=25_000):
    random = np.random.default_rng(0)
    x, y = regression(n_rows, 2 if kind == "sinc" else 40)
    if kind == "sinc":
        y = np.sinc(np.linalg.norm(x / x.std(axis=0), axis=1)) + random.normal(0, 0.01, n_rows)
    elif kind == "linear":
        x = x[:, :5]
        y = x @ np.arange(5.0)
    elif kind == "heavy tails":
        x, y = x / np.sqrt(random.chisquare(2, x.shape)), y + 0.1 * random.standard_t(3, n_rows)
    elif kind == "sorted":
        x[N_TEST : N_TEST + 3000] = 1e-3 * x[N_TEST : N_TEST + 3000] + 8
        y[N_TEST : N_TEST + 3000] += 50
    return (x[N_TEST:], y[N_TEST:]), (x[:N_TEST], y[:N_TEST])


def assert_costs_no_accuracy(model, x, y, test, weight=None):
    scaling = model._model.encoding.scaling
    exact = classic(len(model.node_ids_), activation=model.activation, precision="float64")
    with pytest.MonkeyPatch.context() as patch:  # the same hidden layer, whatever rows are left
        patch.setattr(type(scaling), "fit", lambda _: scaling)
        exact.fit(x, y, weight)
    for alpha in ("auto", 1e-7, 10.0):
        ours, theirs = (rmse(m.set_alpha(alpha), *test) for m in (model, exact))
        assert abs(ours - theirs) <= 0.005 * theirs + 1e-6 * y.std()


@pytest.mark.parametrize("kind", ["plain", "sinc", "linear", "heavy tails", "sorted"])
@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu"])
def test_auto_costs_no_accuracy(kind, activation):
    (x, y), test = problem(kind)
    model = classic(256, activation=activation).fit(da.from_array(x, (3000, -1)), y)
    assert_costs_no_accuracy(model, x, y, test)
    if kind == "sinc":
        assert model.precision_ == "float64"
    elif kind == "plain":
        assert model.precision_ != "float64"


@pytest.mark.parametrize("spread", [1, 8])
def test_auto_costs_no_accuracy_with_weights(spread):
    (x, y), test = problem("plain")
    weight = np.random.default_rng(0).lognormal(0, spread, len(x))
    assert_costs_no_accuracy(classic(256).fit(x, y, weight), x, y, test, weight)


def test_the_guard_overrules_a_wrong_pilot_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(precision, "attempts", lambda *_: ["int8", "float32", "float64"])
    (x, y), test = problem("sinc")
    with caplog.at_level(logging.INFO, "daskelm"):
        model = classic(256).fit(x, y)
    assert [entry["operation"] for entry in model.history_] == ["extra pass", "extra pass", "fit"]
    assert "again in float64" in caplog.text
    assert {record.levelname for record in caplog.records} == {"INFO"}  # Jupyter paints worse red
    assert_costs_no_accuracy(model, x, y, test)
    monkeypatch.undo()
    forced = classic(256, alpha=1e-7, precision="int8").fit(x, y)
    assert rmse(forced, *test) > 1.1 * rmse(model.set_alpha(1e-7), *test)


@pytest.mark.parametrize("keep", ["inputs", "hidden", None])
def test_growth_that_spoils_the_conditioning_raises_the_precision(store, keep):
    (x, y), test = regression(80_000, 4), regression(N_TEST, 4, seed=1)
    model = classic(80).fit(x, y, **({"store": store, "keep": keep} if keep else {}))
    before = model.precision_
    model.add_nodes(500, *(() if keep else (x, y)))
    assert before != "float64" == model.precision_
    assert_costs_no_accuracy(load(store) if keep else model, x, y, test)


@pytest.mark.parametrize("keep", ["inputs", "hidden", None])
def test_forgetting_99_percent_costs_no_accuracy(store, keep):
    (x, y), test = problem("plain", N_TEST + 200_000)
    model = classic(192).fit(x, y, **({"store": store, "keep": keep} if keep else {}))
    if not keep and model.precision_ != "int8":
        pytest.skip("only int8 can be subtracted exactly")
    for rows in np.array_split(np.arange(2000, len(x)), 3):
        model.forget(x[rows], y[rows])
    assert_costs_no_accuracy(model, x[:2000], y[:2000], test)


def test_an_unsafe_update_without_rows_is_refused():
    (x, y), test = problem("plain")
    model = classic(256).fit(x, y)
    with pytest.raises(PrecisionError, match='precision="float64"'):
        model.forget(x[200:], y[200:])
    assert_costs_no_accuracy(model, x, y, test)


def test_updates_in_mixed_arithmetics_cost_no_accuracy():
    (x, y), test = problem("plain", 45_000)
    model = classic(256).fit(x[:30_000], y[:30_000]).partial_fit(x[30_000:], y[30_000:])
    x_left, y_left = x[10_000:-5000], y[10_000:-5000]
    model.forget(x[:10_000], y[:10_000]).forget(x[-5000:], y[-5000:])
    assert_costs_no_accuracy(model, x_left, y_left, test)
    assert_costs_no_accuracy(model.add_nodes(50, x_left, y_left), x_left, y_left, test)


def test_level_products_neither_saturate_nor_overflow():
    patterns = np.array([[0, 0], [180, 180], [0, 180], [180, 0], [179, 180]], np.uint8)
    levels = np.tile(patterns, (4, MAX_LEVEL_ROWS // 2))
    centred = levels.astype(np.int64) - MID_LEVEL
    np.testing.assert_array_equal(cpu.CPU.level_product(levels, levels), centred @ centred.T)


def test_saturated_nodes_over_more_rows_than_int32_could_sum():
    x = np.where(np.arange(600_000) % 3, 1e4, -1e4)[:, None]
    y = x[:, 0] / 1e4
    models = (classic(8, precision=p, scaling=None, alpha=1.0) for p in ("int8", "float64"))
    levels, exact = (model.fit(x, y).statistics_ for model in models)
    np.testing.assert_allclose(levels.hh, exact.hh, rtol=1e-10)
    np.testing.assert_allclose(levels.ht, exact.ht, rtol=1e-6)


def test_int8_is_not_used_where_it_is_inexact(monkeypatch):
    monkeypatch.setattr(cpu, "_levels_are_exact", lambda: False)
    rows, _ = problem("plain")
    assert classic(256).fit(*rows).precision_ == "float32"
    with pytest.raises(DeviceError, match="not exact"):
        classic(256, precision="int8").fit(*rows)


def test_onnx_runtime_leaves_no_usage_data(tmp_path):
    program = "import numpy, daskelm.linalg.backends.onnx_ops as ops; ops.tanh(numpy.eye(3))"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    subprocess.run(
        [sys.executable, "-c", program], env=inherited | {"HOME": str(tmp_path)}, check=True
    )
    assert not list(tmp_path.iterdir())
