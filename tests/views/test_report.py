"""The report's order, its numbers, and what it must not give away."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from daskelm import ELMRegressor, ESNRegressor, MLPClassifier, ReadingOptions, load
from daskelm.data.distinct import DistinctRows
from daskelm.views import report
from tests.helpers import classification, regression, rmse, shop

HOSTILE = "<script>$\\x{$</script>"


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a report's time."""
    monkeypatch.setattr(report, "as_png", lambda *_, **__: "<img>")


def test_the_report_is_one_page_that_names_its_data_and_no_path(daskelm, tmp_path):
    for name, seed in [("train", 0), ("test", 1)]:
        x, y = shop(seed=seed)
        x, y = x.rename(columns={"town": HOSTILE}), np.where(y > 5, HOSTILE, "b")
        x.assign(y=y).to_parquet(f"{name}.parquet")
    daskelm("fit train.parquet --target y --model m.zarr --nodes 20")
    daskelm(f"report '{tmp_path}/m.zarr' -o report.html --data '{tmp_path}/test.parquet'")
    page = Path("report.html").read_text("utf-8")
    headings = ["What it predicts", "How well", "Why", "Inside the model"]
    assert re.findall("<h2>(.*?)</h2>", page) == headings
    assert "on 600 rows of test.parquet" in page
    baseline = max(np.mean(y == "b"), np.mean(y != "b"))
    assert f"accuracy</td><td>{load('m.zarr').score(x, y):.4f}</td><td>{baseline:.4f}" in page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * page.count("<figcaption>")
    for text in ("<script", tmp_path.name, "flatters"):
        assert text not in page
    assert "--overwrite" in daskelm("report m.zarr -o report.html", fails=True)


def test_every_target_is_shown_and_a_fixed_alpha_keeps_its_validation(undrawn):
    x, y = regression(n_targets=3)
    y = pd.DataFrame(y, columns=["p", "q", "r"])
    model = ELMRegressor(20, alpha=0.5, cv=3).fit(x, y)
    page, display = model.report(x, y), model._repr_html_()
    assert page.count("Exact predictions") == 3
    assert f"{r2_score(y.r, model.predict(x)[:, 2]):.4f}" in page
    expected = model.tune([20], [0.5]).cv_results_.mse.item() ** 0.5
    for html in (page, display):
        assert f"validation</td><td>RMSE {expected:.5g}" in html


def test_training_rows_are_not_passed_off_as_new(undrawn):
    x, y = regression(2000)
    assert "About 50% of them equal" in ELMRegressor(20).fit(x[:1000], y[:1000]).report(x, y)
    model = ELMRegressor(20).fit(x, y, reading=ReadingOptions(holdout=0.25))
    assert f"on {2000 - model.n_samples_seen_} rows" in model.report(x, y)
    x, y = regression(2000, seed=1)
    assert f"RMSE</td><td>{rmse(model, x, y):.4f}" in model.report(x, y)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_sketch_tells_what_share_of_rows_it_has_seen(share):
    keys = np.random.default_rng(0).integers(2**64, size=520_000, dtype=np.uint64)
    sketch, start = DistinctRows.of(keys[:500_000]), 500_000 - int(16_000 * share)
    assert sketch.share_known(keys[start : start + 16_000]) == pytest.approx(share, abs=0.1)
    assert sketch.share_known(keys[:50]) is None


def test_a_report_needs_neither_rows_nor_an_elm(store, undrawn):
    x, y = classification()
    perceptron = MLPClassifier(tol=0.5).fit(x, y)
    assert "No rows were given" in perceptron.report()
    assert "The commonest mistakes" in perceptron.report(x, y)
    page = ELMRegressor(20).fit(*regression(), store=store).report()
    for text in ("Validation error", "baseline", "What each column is worth"):
        assert text in page


def test_a_reservoir_s_report_scores_its_steps(undrawn):
    wave = np.sin(np.arange(501) / 5) + np.random.default_rng(0).normal(0, 0.1, 501)
    x, y = wave[:-1, None], wave[1:]
    model = ESNRegressor(20).fit(x, y)
    assert f"R²</td><td>{model.score(x, y):.4f}" in model.report(x, y)
    assert "Validation error" in model.report()
