"""The perceptron against finite differences, one pooled batch, and problems with known answers."""

import json
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

from daskelm import ELMClassifier, ELMRegressor, MLPClassifier, MLPRegressor, load
from daskelm.data.containers import chunking
from daskelm.errors import InputError
from daskelm.features.encoders.scaling import Scaling
from daskelm.features.encoding import Encoding
from daskelm.mlp import training
from daskelm.mlp.perceptron import Perceptron
from tests.helpers import classification, regression, shop

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        *((name, "squared_error") for name in ("identity", "sigmoid", "tanh", "relu")),
        *((name, "cross_entropy") for name in ("sigmoid", "softmax")),
    ],
)
def test_gradients_match_finite_differences(last, loss):
    random, names = np.random.default_rng(0), ("sigmoid", "relu", "identity", "tanh", last)
    encoding = Encoding(3, Scaling(np.arange(3), np.zeros(3), np.ones(3), np.empty(0)))
    layers = Perceptron.random(encoding, [4, 5, 3, 4, 2], names, loss, 0).layers
    batch = random.normal(size=(9, 3)), np.eye(2)[random.integers(2, size=9)], random.random(9)
    gradients = [each for signal in layers.backward(*batch)[1] for each in signal.gradients()]
    for index, gradient in enumerate(gradients):
        for place in np.ndindex(gradient.shape):
            costs = []
            for step in (1e-6, -1e-6):
                moved = [*map(np.copy, layers.parameters)]
                moved[index][place] += step
                costs.append(replace(layers, parameters=moved).backward(*batch)[0])
            assert gradient[place] == pytest.approx((costs[0] - costs[1]) / 2e-6, abs=1e-8)


def test_a_linear_network_with_a_penalty_reaches_the_ridge_solution():
    x, y = regression()
    model = MLPRegressor((), alpha=0.5, batch_size=600, max_iter=400, n_iter_no_change=400).fit(
        x, y
    )
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = np.linalg.solve(scaled.T @ scaled / 600 + 0.5 * np.eye(6), scaled.T @ y / 600)
    np.testing.assert_allclose(model.coefs_[0][:, 0], expected, atol=1e-7)
    np.testing.assert_allclose(model.intercepts_[0], y.mean())


def test_with_one_step_a_round_several_tasks_are_one_pooled_batch():
    (x, y), weight = regression(603), 1 + np.arange(603) % 4
    pooled, split = (
        MLPRegressor((7, 5), batch_size=100 // n, n_tasks=n, local_steps=1, max_iter=5)
        for n in (1, 5)
    )
    np.testing.assert_allclose(
        split.fit(x, y, weight).predict(x), pooled.fit(x, y, weight).predict(x), atol=1e-12
    )


@pytest.mark.parametrize("seed", range(3))
def test_xor(seed):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = MLPClassifier(4, activation="tanh", learning_rate=0.5, momentum=0.5, random_state=seed)
    assert model.fit(x, y).predict(x).tolist() == y


@pytest.mark.parametrize("where", ["memory", "disk", "cluster"])
def test_rows_sorted_by_class_still_train(where, monkeypatch, request, store):
    (x, y), test = classification(8000), classification(3000, seed=1)
    order = np.argsort(y)
    if where != "memory":
        monkeypatch.setattr(training, "_HELD_BYTES", 0)
        monkeypatch.setattr(chunking, "_PART_ROWS", 500)
    if where == "cluster":
        request.getfixturevalue("client")
    model = MLPClassifier(30, n_tasks=2, max_iter=10)
    model.fit(da.from_array(x[order], (500, 6)), y[order], store=store)
    assert not [*store.glob("rows/0*")]
    assert load(store).score(*test) > max(model.fit(x, y).score(*test) - 0.01, 0.7)


def test_a_rate_that_is_far_too_high_is_brought_down():
    x, y = regression()
    assert MLPRegressor(learning_rate=50).fit(x, 1e6 * y + 1e9).score(x, 1e6 * y + 1e9) > 0.7


@pytest.mark.parametrize("kind", ["regression", "classes", "labels"])
def test_fine_tuning_starts_from_the_elm_and_improves_on_it(kind):
    x, y = regression(3000, 10, 3, noise=0.05)
    y = {"regression": y, "classes": y.argmax(axis=1), "labels": 1 * (y > 0)}[kind]
    elm, mlp = (
        (ELMRegressor, MLPRegressor) if kind == "regression" else (ELMClassifier, MLPClassifier)
    )
    start = elm(20).fit(x, y)
    model = mlp.from_elm(start, max_iter=30)
    np.testing.assert_allclose(model.predict(x), start.predict(x), atol=1e-10)
    if kind != "regression":  # a perceptron has one slope where the ELM's link bends
        assert np.abs(model.predict_proba(x) - start.predict_proba(x)).mean() < 0.05
    assert model.fit(x, y).score(x, y) > start.score(x, y) + 0.02
    with pytest.raises(InputError, match="nodes are random rbf"):
        mlp.from_elm(elm(5, activation="rbf").fit(x, y))


def test_the_commands(daskelm):
    x, y = shop()
    x.assign(y=y).to_csv("data.csv", index=False)
    fit = "fit data.csv --target y --model m.zarr --estimator mlp --layers 16,8 --max-iter 40"
    assert "--cv does not apply" in daskelm(fit + " --cv 3", fails=True)
    assert "16 relu, 8 relu, 1 identity" in daskelm(fit)
    assert "Rows: 1,200" in daskelm("add-rows m.zarr data.csv")
    daskelm("save m.zarr copy.zarr")
    assert json.loads(daskelm("score copy.zarr data.csv --json"))["r2"] > 0.85
    assert "600 predictions" in daskelm("predict m.zarr data.csv -o out.parquet")
    assert "holds a perceptron" in daskelm("prune m.zarr --keep 3", fails=True)


@pytest.mark.parametrize("n_first", [1, 2])
def test_a_tiny_first_batch_does_not_fix_the_scaling(n_first):
    x, y = (100 * values + 500 for values in regression())
    late, prompt = MLPRegressor(20).partial_fit(x[:n_first], y[:n_first]), MLPRegressor(20)
    for _ in range(30):
        late.partial_fit(x, y), prompt.partial_fit(x, y)
    assert late.score(x, y) > prompt.score(x, y) - 0.05


def test_a_warm_start_refuses_other_layers():
    model = MLPRegressor(8, warm_start=True).partial_fit(*regression())
    with pytest.raises(InputError, match="layers or activations have changed"):
        model.set_params(hidden_layer_sizes=(3, 3)).fit(*regression())


def test_a_category_that_first_comes_in_later_rows_is_learned(store):
    x, y = shop(2000)
    MLPRegressor((16,), tol=0.5).fit(x[:1000], y[:1000], store=store)
    is_new = np.arange(2000) % 3 == 0
    x, y = x.assign(town=x.town.mask(is_new, "Lima")), y + 5 * y.std() * is_new
    model = load(store, "r+")
    before = model.predict(x)
    model.set_params(learning_rate=0).partial_fit(x, y)
    np.testing.assert_allclose(model.predict(x[:1000]), before[:1000], atol=1e-6)
    model.set_params(learning_rate=0.02, warm_start=True, tol=0.1).fit(x[1000:], y[1000:])
    model.save(store := store.with_name("copy"))
    unseen = x[:1000][is_new[:1000]]
    gain = load(store).predict(unseen) - load(store).predict(unseen.assign(town="Quito"))
    assert gain.mean() > 0.5 * (y[is_new].mean() - y[~is_new].mean())
