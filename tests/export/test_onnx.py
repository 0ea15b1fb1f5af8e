"""An exported model, run by ONNX Runtime, predicts as the model does."""

import numpy as np
import onnx
import pytest

from daskelm import ELMClassifier, ELMRegressor, MLPClassifier, MLPRegressor, load
from tests.helpers import classification, regression, shop


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    from onnxruntime import InferenceSession

    def outputs(proto, x):
        onnx.checker.check_model(proto, full_check=True)
        return InferenceSession(proto.SerializeToString()).run(None, {"X": x})

    return outputs


@pytest.mark.parametrize("n_targets", [None, 3])
def test_every_kind_of_node(run, n_targets):
    x, y = regression(n_targets=n_targets)
    model = ELMRegressor(40, init="ltdahp", direct_links=True, alpha=0.01).fit(x + 1e9, y)
    for activation in ("sigmoid", "relu", "fourier", "rbf"):
        model.add_nodes(5, x + 1e9, y, activation=activation)
    model.add_nodes(20, x + 1e9, y, init="guided").remove_nodes([7])
    (predicted,) = run(model.to_onnx(), 2 * x + 1e9)
    np.testing.assert_allclose(predicted, model.predict(2 * x + 1e9), atol=1e-9, strict=True)


@pytest.mark.parametrize("model", [ELMClassifier(30), MLPClassifier((8, 8), tol=0.5)])
@pytest.mark.parametrize("labels", [(3, -1), ("cat", "dog", "élan"), None])
def test_classes(run, model, labels):
    x, y = classification(labels=labels) if labels else regression(n_targets=3)
    x, y = x.astype(np.float32), y if labels else 1 * (y > 0)
    predicted, proba = run(model.fit(x, y).to_onnx("float32"), x)
    assert predicted.tolist() == model.predict(x).tolist()
    np.testing.assert_allclose(proba, model.predict_proba(x), atol=1e-6)


@pytest.mark.parametrize("model", [ELMRegressor(30), MLPRegressor(8, tol=0.5)])
def test_a_numeric_table_with_gaps_keeps_one_input(run, daskelm, model):
    x, y = shop()
    numbers = x[["price", "count", "member"]]
    model.fit(numbers, y, store="m.zarr")
    daskelm("export m.zarr -o m.onnx")
    (predicted,) = run(onnx.load("m.onnx"), numbers.to_numpy(float))
    np.testing.assert_allclose(predicted, load("m.zarr").predict(numbers), atol=1e-9)


def test_the_fit_s_marks_of_missing_values_are_in_the_graph(daskelm, run):
    x, y = shop()
    table = x[["price", "count"]].assign(y=y).fillna(-200)
    table.to_csv("data.csv", index=False)
    daskelm("fit data.csv --target y --model m.zarr --nodes 20 --missing -200")
    (served,) = run(load("m.zarr").to_onnx(), table.to_numpy()[:, :2])
    np.testing.assert_allclose(served, load("m.zarr").predict(x))
