"""Each kind of hidden node against its formula, and through the store and the updates."""

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit, ndtr
from scipy.stats import kstest

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import InputError
from daskelm.features.nodes.ltdahp import equal_area_points
from tests.helpers import assert_is_ridge, classification, regression, rmse

KINDS = [
    {"init": "normal", "activation": "sigmoid"},
    {"init": "sobol"},
    {"init": "ltdahp"},
    {"activation": "rbf"},
    {"activation": "fourier", "weight_scale": 0.5},
    {"direct_links": True},
    {"init": (np.random.default_rng(0).normal(size=(6, 60)), np.linspace(-1, 1, 60))},
]


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def weights_of(x, **parameters):
    """Recovered from linear nodes: (bias and weights, node)."""
    model = ELMRegressor(activation="identity", alpha=1.0, **parameters).fit(x, x[:, 0])
    return np.linalg.lstsq(np.c_[np.ones(len(x)), standardised(x)], model.hidden(x))[0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_works_with_the_store_updates_and_selection(kind, store):
    x, y = regression(900)
    model = ELMRegressor(60, alpha=0.01, cv=3, **kind)
    model.fit(x[:600], y[:600], store=store, keep="hidden")
    first = model.hidden(x[:600])
    load(store, "r+").add_nodes(10, activation="rbf").partial_fit(x[600:], y[600:])
    load(store, "r+").add_nodes(10, init="guided").forget(x[:100], y[:100])
    model = load(store, "r+").add_nodes(5, init="sobol", activation="relu", weight_scale=2)
    np.testing.assert_allclose(model.hidden(x[:600])[:, :-25], first, atol=1e-12)
    np.testing.assert_allclose(model.hidden().compute(), model.hidden(x[100:]), atol=1e-12)
    assert_is_ridge(model, x[100:], y[100:])
    model.prune(40).compact().tune()
    assert_is_ridge(load(store), x[100:], y[100:], tolerance=1e-6)
    assert load(store).score(*regression(seed=1)) > 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_chunking_and_order_do_not_change_the_nodes(kind):
    x, y = regression(6000)
    whole = ELMRegressor(60, **kind).fit(x, y)
    chunked = ELMRegressor(60, **kind).fit(da.from_array(x[::-1], (700, 6)), y[::-1])
    np.testing.assert_allclose(chunked.hidden(x), whole.hidden(x), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_low_precision_costs_no_kind_its_accuracy(kind):
    (x, y), test = regression(20_000, 30), regression(5000, 30, seed=1)
    auto, exact = (
        ELMRegressor(256, alpha=1e-6, precision=precision, **kind).fit(x, y)
        for precision in ("auto", "float64")
    )
    assert rmse(auto, *test) < 1.005 * rmse(exact, *test)
    for model in (auto, exact):
        model.add_nodes(32, x, y, activation="relu")
    assert rmse(auto, *test) < 1.005 * rmse(exact, *test)


@pytest.mark.parametrize(
    ("activation", "function"),
    [("sigmoid", expit), ("fourier", np.cos), ("relu", lambda z: z.clip(0))],
)
def test_given_weights_apply_to_the_scaled_inputs(activation, function):
    (x, y), (weights, biases) = regression(), KINDS[-1]["init"]
    model = ELMRegressor(activation=activation, init=(weights, biases)).fit(x, y)
    np.testing.assert_allclose(
        model.hidden(x), function(standardised(x) @ weights + biases), atol=1e-12
    )


def test_the_distributions_of_the_weights():
    x, _ = regression(50, 9)
    assert kstest(weights_of(x, init="normal").ravel(), "norm").pvalue > 0.01
    assert weights_of(x, weight_scale=6)[1:].std() == pytest.approx(2, rel=0.03)
    # 256 Sobol points put exactly one into each of 256 equal intervals, on every axis.
    cells = ndtr(3 * weights_of(x, init="sobol", n_hidden=256)[1:]) * 256
    assert (np.sort(cells.astype(int)) == np.arange(256)).all()


@pytest.mark.parametrize("init", ["sobol", "ltdahp"])
def test_deterministic_nodes_ignore_the_seed(init):
    x, y = regression()
    first, second = (ELMRegressor(60, init=init, random_state=s).fit(x, y) for s in (1, 2))
    np.testing.assert_array_equal(first.predict(x), second.predict(x))


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[1], KINDS[4], KINDS[5]])
def test_added_nodes_are_those_of_a_larger_fit(kind):
    x, y = regression()
    grown = ELMRegressor(50, **kind).fit(x, y).add_nodes(100, x, y)
    np.testing.assert_allclose(
        grown.hidden(x), ELMRegressor(150, **kind).fit(x, y).hidden(x), atol=1e-12
    )


def test_direct_links_pass_the_inputs_on():
    x, _ = regression()
    model = ELMRegressor(10, direct_links=True, scaling="standard").fit(x, x @ np.arange(6))
    np.testing.assert_allclose(model.hidden(x)[:, :6], standardised(x), atol=1e-12)
    np.testing.assert_allclose(model.predict(50 * x), 50 * x @ np.arange(6), atol=0.01)


@pytest.mark.parametrize(
    ("n_features", "zones"),
    [(3, [1, 6, 11, 15, 17, 17, 15, 11, 6, 1]), (4, [1, 15, 34, 34, 15, 1])],
)
def test_the_zones_of_the_equal_area_partition(n_features, zones):
    heights = equal_area_points(n_features, 100)[:, -1]
    assert np.unique(heights.round(9), return_counts=True)[1].tolist() == zones


@pytest.mark.parametrize(("n_features", "gap"), [(2, 0.02), (8, 0.57), (15, 0.59), (90, 0.54)])
def test_equal_area_points_are_far_apart_on_the_sphere(n_features, gap):
    points = equal_area_points(n_features, 300)
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1)
    assert pdist(points).min() == pytest.approx(gap, abs=0.01)


def test_ltdahp_nodes_are_every_direction_at_every_threshold():
    x, y = regression(200, 3)
    model = ELMRegressor(80, init="ltdahp", activation="sigmoid", n_thresholds=4).fit(x, y)
    wider = 1.5 * x
    unit = ((wider - x.min(axis=0)) / np.ptp(x, axis=0) - 0.5).clip(-0.5, 0.5) / np.sqrt(3)
    along = unit @ equal_area_points(3, 20).T
    expected = np.hstack([expit(4 * np.log(15) * (along - b)) for b in (-0.25, 0, 0.25, 0.5)])
    gaps = cdist(expected.T, model.hidden(wider).T)
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-9


def test_ltdahp_sees_every_input_or_refuses():
    x, y = regression(500, 400)
    with pytest.raises(InputError, match="span only 171 of the 400 features"):
        ELMRegressor(init="ltdahp").fit(x, y)
    for n_features in (1, 2, 40):
        model = ELMRegressor(240, init="ltdahp").fit(x[:, :n_features], x[:, 0])
        assert model.score(x[:, :n_features], x[:, 0]) > 0.98


@pytest.mark.parametrize("n_rows", [12, 3000])
def test_radial_centres_are_not_training_rows(n_rows):
    x, y = regression(n_rows, 3)
    x, y = np.tile(standardised(x), (4, 1)), np.r_[y, y + 1, y, y + 2]
    model = ELMRegressor(200, activation="rbf").fit(x, y)
    terms = np.c_[np.ones(len(x)), x, (x**2).sum(axis=1)]
    fitted = np.linalg.lstsq(terms, np.log(model.hidden(x)))[0]
    centres = (fitted[1:4] / (-2 * fitted[4])).T
    squares = cdist(x, centres, "sqeuclidean")
    np.testing.assert_allclose(model.hidden(x), np.exp(fitted[4] * squares), atol=1e-9)
    assert squares.min() > 1e-8


@pytest.mark.parametrize("kind", KINDS[2:4])
def test_a_tiny_first_batch_does_not_fix_nodes_that_come_from_the_rows(kind):
    (x, y), test = regression(2000), regression(seed=1)
    stream = ELMRegressor(90, **kind).partial_fit(x[:2], y[:2]).partial_fit(x[2:], y[2:])
    assert rmse(stream, *test) < 1.05 * rmse(ELMRegressor(90, **kind).fit(x, y), *test)


def test_guided_nodes_beat_random_ones():
    x = np.random.default_rng(0).normal(size=(8000, 20))
    y = np.sin(3 * x[:, 0]) + (x[:, 1] > 0.5) + x[:, 2] * x[:, 3]
    errors = [
        rmse(
            ELMRegressor(64, init="random")
            .fit(x[:6000], y[:6000])
            .grow(400, x[:6000], y[:6000], init=init),
            x[6000:],
            y[6000:],
        )
        for init in (None, "random")
    ]
    assert errors[0] < 0.3 * errors[1]


@pytest.mark.parametrize("cv", [None, 4])
def test_guided_nodes_do_not_flatter_the_scores(cv, store):
    """On pure noise, nodes chosen on the validation rows would seem to explain a good part."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2000, 10)), random.normal(size=2000)
    ELMRegressor(16, cv=cv).fit(x, y, store=store).add_nodes(300, init="guided")
    model = load(store).tune(sizes=[16, 316], alphas=[1, 30, 1e3, 1e5])
    small, large = model.cv_results_.mse.min("alpha").values
    assert large > 0.99 * small
    assert np.std(load(store).predict(random.normal(size=(2000, 10)))) < 0.15


def test_growth_within_the_reserve_needs_no_rows():
    x, y = classification(3000)
    model = ELMClassifier(4, reserve=60).fit(x, y).grow(64)
    assert len(model.node_ids_) > 30
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"init": "guided", "direct_links": True}, "takes no direct_links"),
        ({"init": "sobol", "activation": "rbf"}, "come from the rows"),
        ({"init": "ltdahp", "reserve": 3}, "no reserve"),
        ({"init": (np.ones((5, 4)), np.ones(4))}, r"need \(6, 4\)"),
        ({"init": (np.ones((6, 4)), np.ones(3))}, "with shapes"),
        ({"weight_scale": 0}, "above 0"),
        ({"direct_links": True, "precision": "int8"}, "bounded"),
    ],
)
def test_impossible_layers_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        ELMRegressor(60, **parameters).fit(*regression())


@pytest.mark.parametrize(("kind", "message"), [(KINDS[2], "move them all"), (KINDS[6], "init=")])
def test_whole_sets_cannot_be_added_to(kind, message):
    x, y = regression()
    with pytest.raises(InputError, match=message):
        ELMRegressor(60, **kind).fit(x, y).add_nodes(3, x, y)
