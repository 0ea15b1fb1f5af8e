"""Displays, plots and the dashboard show the numbers that other code computes."""

import re
import sys
from pathlib import Path

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import confusion_matrix

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, load
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, classification, files_of, regression, shop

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


def test_the_dashboard_changes_nothing_until_it_is_applied(store):
    x, y = regression(2000)
    model = ELMRegressor(40, cv=3).fit(x, y, store=store, keep="hidden")
    before, board, messages = files_of(store), model.dashboard(), []
    board.message.observe(lambda change: messages.append(change.new), "value")
    board.size.value, board.ridge.value = 25, 2.0
    expected = load(store).tune([25], [2.0]).cv_results_.mse.item() ** 0.5
    assert f"{expected:.5g}" in board.score.value
    board.count.value = 10
    board.add.click()
    assert (board.size.value, board.size.max) == (35, 50)
    assert any(re.search(r"rows/s, \d+ s left", message) for message in messages)
    for undo in (True, False):
        board.size.value = 12
        board.prune.click()
        if undo:
            board.undo.click()
            assert board.size.value == 35
    assert (files_of(store), len(model.node_ids_)) == (before, 40)
    board.apply.click()
    assert (len(load(store).node_ids_), load(store).alpha_) == (12, 2.0)
    assert_is_ridge(load(store).add_nodes(20), x, y)
    model.partial_fit(x[:5], y[:5])
    board.apply.click()
    assert "has changed" in board.message.value
    assert load(store).n_samples_seen_ == 2005


def test_the_report_is_one_page(daskelm):
    x, y = shop()
    x.assign(y=np.where(y > 5, HOSTILE, "b")).to_parquet("data.parquet")
    daskelm("fit data.parquet --target y --model m.zarr --nodes 20")
    daskelm("report m.zarr -o report.html --data data.parquet")
    page = Path("report.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 5
    assert "<script" not in page
    assert "--overwrite" in daskelm("report m.zarr -o report.html", fails=True)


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
