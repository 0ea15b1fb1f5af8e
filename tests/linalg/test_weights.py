"""Uneven weights in int8: no accuracy is lost, and the rows can be taken out exactly."""

import numpy as np
import pandas as pd
import pytest

from daskelm import ELMRegressor, load
from daskelm.linalg import kernel
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.backends.cpu import CPU
from daskelm.linalg.kernel import Examples, Kernel, KernelPlan
from daskelm.linalg.summary import pooled
from daskelm.linalg.weights import band_tops
from tests.helpers import assert_is_ridge, regression, rmse

pytestmark = pytest.mark.skipif(not CPU.int8_pays(256), reason="this CPU has no fast int8")
X, Y = regression(30_000, 40)
TEST = regression(5000, 40, seed=1)
RANDOM = np.random.default_rng(0)
RANKS = Y.argsort().argsort() / len(Y)
WEIGHTS = {
    "classes": 0.3 + np.floor(RANKS * 10),
    "a few odd ones": np.where(np.arange(len(Y)) % 2000, 1.7, RANDOM.uniform(0, 3, len(Y))),
    "lognormal": RANDOM.lognormal(0, 0.7, len(Y)),
    "by target": 0.1 + RANKS,
    "nearly equal": 1 - RANKS / 100,
    "nearly classes": np.where(RANKS > 0.5, 0.99, 0.6) + RANDOM.uniform(0, 1e-6, len(Y)),
}


def classic(**parameters):
    return ELMRegressor(192, init="random", scaling=(X.mean(axis=0), X.std(axis=0)), **parameters)


def assert_same_statistics(model, expected):
    """But for the rare level that float32 tips over. Rounding alone would leave 1e-4 everywhere."""
    for name, tolerance in {"hh": 1e-7, "ht": 1e-6}.items():
        ours, theirs = (getattr(each.statistics_, name) for each in (model, expected))
        gaps = np.abs(ours - theirs) / np.abs(theirs).max()
        assert np.median(gaps) < tolerance
        assert gaps.max() < 1e-3


def test_bands_end_at_powers_of_two():
    weights = np.array([0, 1e-300, 0.3, 0.5, np.nextafter(0.5, 1), 1, 5])
    assert band_tops(weights).tolist() == [0, 2.0**-996, 0.5, 0.5, 1, 1, 8]


def test_the_cpu_shrinks_levels_as_any_device_does():
    levels = RANDOM.integers(0, 181, (70, 5000), np.uint8)
    factors = RANDOM.uniform(0.7, 1, 5000).astype(np.float32)
    expected = Backend(np).shrink_levels(levels, factors)
    np.testing.assert_array_equal(CPU.shrink_levels(levels, factors), expected)


@pytest.mark.parametrize("staged_bytes", [0, 2**25])
@pytest.mark.parametrize("kind", ["classes", "a few odd ones", "lognormal"])
def test_each_folds_sums_are_the_weighted_products(kind, staged_bytes, monkeypatch):
    monkeypatch.setattr(kernel, "_STAGED_BYTES", staged_bytes)
    # Short binary fractions project exactly, so no level depends on a row's place in its tile.
    x, nodes = np.round(X * 16) / 16, np.random.default_rng(0).integers(-16, 17, (41, 192)) / 64
    model = ELMRegressor(192, init=(nodes[1:], nodes[0]), scaling=(np.zeros(40), np.ones(40)))
    layer, in_bands = model.fit(x[:300], Y[:300])._model.layer, kind == "lognormal"
    examples = Examples(x, Y[:, None], WEIGHTS[kind], np.arange(len(Y)) % 3 // 2)
    summing = Kernel(KernelPlan(layer, "int8", CPU, 1, n_folds=2, bands_weights=in_bands))
    summing.add(examples[:11_000])
    summing.add(examples[11_000:])
    h = layer.evaluator("float64" if in_bands else "int8", CPU).hidden(x)
    for fold, found in enumerate(summing.finish()):
        rows = examples.fold == fold
        weight = WEIGHTS[kind][rows]
        hh = np.cov(layer.decoded(h[:, rows]), aweights=weight, ddof=0) * weight.sum()
        np.testing.assert_allclose(found.hh, hh, atol=(1e-3 if in_bands else 3e-6) * hh.max())


def test_the_guard_is_told_of_both_roundings():
    layer = classic().fit(X[:300], Y[:300])._model.layer
    exact = layer.evaluator("float64", CPU).hidden(X).T
    summing = Kernel(KernelPlan(layer, "int8", CPU, len(layer), bands_weights=True))
    summing.add(Examples(X, exact, WEIGHTS["lognormal"]))
    (found,) = summing.finish()
    squared_error = np.diag(found.hh) - 2 * np.diag(found.ht) + found.tt
    np.testing.assert_allclose(found.noise, squared_error, rtol=0.15)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "rbf"])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_cost_no_accuracy(kind, activation):
    auto, exact = (
        classic(activation=activation, precision=precision, alpha=1e-7).fit(X, Y, WEIGHTS[kind])
        for precision in ("auto", "float64")
    )
    assert rmse(auto, *TEST) == pytest.approx(rmse(exact, *TEST), rel=0.005)
    assert auto.precision_ == "int8" or activation != "tanh"


@pytest.mark.parametrize("keep", ["statistics", "hidden"])
@pytest.mark.parametrize("kind", ["classes", "lognormal"])
def test_updates_equal_a_fresh_fit(store, kind, keep):
    x, y, weight = X[:20_000], Y[:20_000], WEIGHTS[kind][:20_000]
    classic(cv=2).fit(X[:25_000], Y[:25_000], WEIGHTS[kind][:25_000], store=store, keep=keep)
    model = load(store, "r+").partial_fit(X[25_000:], Y[25_000:], WEIGHTS[kind][25_000:])
    for rows in (slice(20_000, 20_001), slice(20_001, None)):
        model.forget(X[rows], Y[rows], WEIGHTS[kind][rows])
    model.add_nodes(16, *((x, y, weight) if keep == "statistics" else ()))
    assert model.precision_ == "int8"
    assert_same_statistics(model, classic(cv=2).set_params(n_hidden=208).fit(x, y, weight))


def test_rows_leave_exactly_after_exact_nodes_have_joined():
    table, weight = pd.DataFrame(X).add_prefix("x").assign(town="Ely"), WEIGHTS["lognormal"]
    table.loc[::2, "town"] = "York"
    table.loc[29_000:, "town"] = "Hull"
    models = []
    for start in (0, 5000):
        model = ELMRegressor(192, init="random", precision="int8")
        model.fit(table[5000:29_000], Y[5000:29_000], weight[5000:29_000])
        for rows in (slice(start, 5000), slice(29_000, None))[bool(start) :]:
            model.partial_fit(table[rows], Y[rows], weight[rows])
        models.append(model)
    models[0].forget(table[:5000], Y[:5000], weight[:5000])
    assert models[0].precision_ == "int8"
    assert models[0]._model.layer.has_exact_nodes
    assert_same_statistics(*models)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_guided_nodes_stay_exact_under_any_weights(n_targets):
    x, weight = X[:6000, :8], WEIGHTS["lognormal"][:6000] ** 3 * (np.arange(6000) % 50 > 0)
    y = np.column_stack([Y[:6000], np.sin(x[:, :2])])[:, :n_targets]
    model = ELMRegressor(512, init="guided").fit(x, y, weight)
    assert model.precision_ == "int8"
    hh = np.cov(model.hidden(x).T, aweights=weight, ddof=0) * weight.sum()
    found = pooled(model._model.folds).hh
    np.testing.assert_allclose(found, hh, atol=1e-7 * hh.max())
    assert np.linalg.eigvalsh(found)[0] > -1e-12 * hh.max()
    model.forget(x[5000:], y[5000:], weight[5000:])
    assert_is_ridge(model, x[:5000], y[:5000], weight[:5000], tolerance=1e-5)
    model.add_nodes(16, x[:5000], y[:5000], weight[:5000])
    assert_is_ridge(model, x[:5000], y[:5000], weight[:5000], tolerance=1e-5)
