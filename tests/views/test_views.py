"""Displays and plots show the numbers that other code computes."""

import re
import sys

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import confusion_matrix

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor
from daskelm.errors import InputError
from tests.helpers import classification, regression, shop

HOSTILE = "<script>$\\x{$</script>"


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_a_model_displays_itself_with_its_names_escaped(store):
    x, y = shop()
    x, y = x.rename(columns={"price": HOSTILE}), np.where(y > 5, HOSTILE, "b")
    model = ELMClassifier(20, reserve=7).fit(x, y, store=store).remove_nodes([1, 2, 3])
    page = model._repr_mimebundle_()["text/html"]
    assert "<script>" not in page
    for text in ("&lt;script&gt;", "17 active, 3 parked, 7 in reserve", "remove nodes", "kiB)"):
        assert text in page
    assert "ELMClassifier" in ELMClassifier()._repr_html_()


def test_the_plots_of_the_statistics():
    x, y = regression()
    model = ELMRegressor(20, alpha=0.5, solver="cg").fit(x, y)
    h = model.hidden(x)

    def objective(h):
        ridge = Ridge(alpha=0.5).fit(h, y)
        return ((ridge.predict(h) - y) ** 2).sum() + 0.5 * ridge.coef_ @ ridge.coef_

    heights = [segment[1, 1] for segment in model.plot.usefulness().collections[0].get_segments()]
    rises = [100 * (objective(np.delete(h, node, 1)) / objective(h) - 1) for node in range(20)]
    np.testing.assert_allclose(heights, rises, atol=1e-6)
    singular = np.linalg.svd(h - h.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(model.plot.spectrum().lines[0].get_ydata(), singular**2)
    assert model.plot.convergence().lines[0].get_ydata()[-1] <= 1e-10
    best = model.plot.error().lines[-1].get_ydata()
    assert best**2 == pytest.approx(float(model.tune().cv_results_.mse.min()))
    with pytest.raises(InputError, match="grow"):
        model.plot.growth()
    assert model.grow(60, x, y).plot.growth().lines[0].get_xdata()[-1] == 60


def test_the_plots_that_stream_rows():
    x, y = classification(labels=("a", "b", HOSTILE))
    model, lazy = ELMClassifier(20).fit(x, y), da.from_array(x, (100, 6))
    axes = model.plot.confusion(lazy, y)
    np.testing.assert_array_equal(axes.images[0].get_array(), confusion_matrix(y, model.predict(x)))
    axes.figure.canvas.draw()
    confident = model.predict_proba(x).max(axis=1) // 0.1 == 7
    accuracy = pytest.approx(model.score(x[confident], y[confident]))
    assert accuracy in list(model.plot.calibration(lazy, y).lines[0].get_ydata())
    for kind in (ELMRegressor(50), MLPRegressor(tol=0.5)):
        density = kind.fit(x, x[:, 0]).plot.predictions(lazy, x[:, 0]).collections[0].get_array()
        assert density.sum() == 600
        assert np.corrcoef(np.nonzero(density.filled(0)))[0, 1] > 0.99


def test_a_large_miss_is_drawn_where_it_is():
    x, y = regression()
    x[:, 0], y[:4] = np.arange(600) < 4, 100  # twelve spreads from the mean
    model = ELMRegressor(50, init="random").fit(x, y)
    y[0] = 1000
    true, predicted = y[0], model.predict(x)[0]
    assert 70 < predicted < 130
    axes = model.plot.predictions(x, y)
    mesh = axes.collections[0]
    edges = mesh.get_coordinates()[0, :, 0]
    assert mesh.get_array()[tuple(np.searchsorted(edges, [predicted, true]) - 1)] == 1
    assert axes.get_xlim()[1] > true
    axes.figure.canvas.draw()


def test_several_targets_get_a_panel_each_or_are_pooled():
    x, y = regression(n_targets=3)
    model = ELMRegressor(8).fit(x, y)
    labels = [each.get_xlabel() for each in model.plot.predictions(x, y).figure.axes]
    assert [*filter(None, labels)] == ["true 0", "true 1", "true 2"]
    pooled = model.plot.predictions(x, y, ax=plt.subplots()[1]).collections[0].get_array()
    assert pooled.sum() == pytest.approx(600)
    with pytest.raises(InputError, match="among the 3 targets"):
        model.plot.predictions(x, y, target=3)


def test_a_few_mistakes_among_many_classes_get_the_full_colour():
    y = np.arange(26).repeat(100)
    x = np.eye(26)[y]
    model = ELMClassifier(64, init="random").fit(x, y)
    y[:3] = 1
    image = model.plot.confusion(x, y).images[0]
    assert (image.get_array()[1, 0], image.norm(3)) == (3, 1)


def test_the_plot_of_batches_shows_drift():
    x, y = regression()
    model = ELMRegressor(20).fit(x[:200], y[:200], batch="a")
    with pytest.raises(InputError, match="batch="):
        model.plot.batches()
    for name, rows, shift in [("b", slice(200, 400), 0), (HOSTILE, slice(400, 600), 1000)]:
        model.partial_fit(x[rows] + [shift, 0, 0, 0, 0, 0], y[rows], batch=name)
    line, bars = model.plot.batches().figure.axes
    np.testing.assert_allclose(line.lines[0].get_ydata(), model.batches_.error)
    assert bars.patches[2].get_height() == pytest.approx(100 / 6, abs=1)
    assert [label.get_text() for label in line.get_xticklabels()][:2] == ["a", "b"]
    line.figure.canvas.draw()


@pytest.mark.parametrize(
    ("module", "action", "extra"),
    [
        ("ipywidgets", lambda model: model.dashboard(), "jupyter"),
        ("matplotlib.pyplot", lambda model: model.plot.spectrum(), "jupyter"),
        ("onnx", lambda model: model.to_onnx(), "onnx"),
        ("s3fs", lambda model: model.save("s3://bucket/model.zarr"), "s3"),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(module, action, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape(f'pip install ".[{extra}]"')):
        action(ELMRegressor(5).fit(*regression()))
