"""With many rows to a node, return_std estimates leverage. It must stay within 1%."""

import numpy as np
import pytest

from daskelm import ELMRegressor
from tests.helpers import regression

X, Y = regression(12_000, 12)
NEW = regression(3000, 12, seed=1)[0]
NEW[:300] *= np.geomspace(1, 100, 300)[:, None]


def inflation(model, weight):
    """The spread of new rows over the noise's, from H itself."""
    h, mean_weight = model.hidden(X), model._model.spread.mean_weight
    mean = np.average(h, axis=0, weights=weight)
    gram = (h - mean).T * weight @ (h - mean) + model.alpha_ * np.eye(len(mean))
    new = model.hidden(NEW) - mean
    leverage = 1 / weight.sum() + np.vecdot(new, np.linalg.solve(gram, new.T).T)
    return np.sqrt(1 + mean_weight * leverage)


def errors(model, weight):
    noise = np.sqrt(model._model.spread.noise_variance)
    return np.abs(model.predict(NEW, return_std=True)[1] / noise / inflation(model, weight) - 1)


@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize(
    "nodes",
    [
        {"init": "random"},
        {"init": "random", "activation": "relu", "scaling": "standard"},
        {"init": "guided"},
    ],
)
def test_the_spread_is_within_one_percent_on_near_and_far_rows(nodes, scale):
    weight = np.full(len(Y), float(scale))
    model = ELMRegressor(160, **nodes).fit(X, Y, weight)
    found, is_far = errors(model, weight), inflation(model, weight) > 1.1
    assert 1e-4 < found.mean() < 2e-3  # a sketch was used
    assert found.max() < 0.01
    assert is_far.any() or "scaling" not in nodes
    assert (found[is_far] < 1e-3).all()


def test_float64_gives_the_exact_spread():
    model = ELMRegressor(160, init="random", precision="float64").fit(X, Y)
    assert errors(model, np.ones(len(Y))).max() < 1e-8


def test_a_rows_spread_does_not_depend_on_its_company():
    model = ELMRegressor(160, init="random").fit(X, Y)
    alone, among = (model.predict(rows, return_std=True)[1] for rows in (NEW[-2:], NEW))
    np.testing.assert_allclose(alone, among[-2:], rtol=1e-5)
