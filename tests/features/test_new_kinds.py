"""A kind of node and an encoder that are written as docs/architecture.md says need nothing else."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from daskelm import ELMRegressor, load
from daskelm.errors import InputError
from daskelm.features import encoding
from daskelm.features.nodes.recipes import INITS
from daskelm.features.storable import storable


@storable("test-products", left=("node",), right=("node",))
@dataclass(frozen=True)
class Products:
    left: np.ndarray
    right: np.ndarray

    label = "products"
    levels = None

    def __len__(self):
        return len(self.left)

    @property
    def rounding(self):
        return np.full(len(self), 1e-5)

    def select(self, which):
        return Products(self.left[which], self.right[which])

    def evaluator(self, dtype, backend):
        return lambda tile: [(tile.scaled[:, self.left] * tile.scaled[:, self.right]).T]

    def to_onnx(self, graph, inputs):
        x = inputs.scaled
        return graph("Mul", graph.columns(x, self.left), graph.columns(x, self.right))


def draw_products(choices, first_id, count, survey):
    random = np.random.default_rng([choices.seed, first_id])
    return Products(*random.integers(survey.n_features, size=(2, count)))


@storable("test-logarithms", columns=("logarithm",))
@dataclass(frozen=True)
class Logarithms:
    columns: np.ndarray

    statistics = ()

    @classmethod
    def fit(cls, profile):
        columns = profile.columns_of("number")
        return cls(columns[~(profile.sample[:, columns] <= 0).any(axis=0)])

    @property
    def n_features(self):
        return len(self.columns)

    def write(self, x, out):
        out[:] = np.log1p(np.fmax(x[:, self.columns], 0))

    def to_onnx(self, graph, x):
        cells = graph.columns(x, self.columns)
        positive = graph("Where", graph("Greater", cells, 0.0), cells, 0.0)
        return graph("Log", graph("Add", positive, 1.0))


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setitem(INITS, "products", draw_products)
    monkeypatch.setattr(encoding, "TABLE_ENCODERS", (*encoding.TABLE_ENCODERS, Logarithms))
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.normal(size=500), "b": random.lognormal(size=500)})
    return X, (X.a - X.a.mean()) * np.log1p(X.b)


def test_they_fit_load_grow_and_export(rows, tmp_path):
    X, y = rows
    ELMRegressor(2, init="products", alpha=1e-6).fit(X, y, store=tmp_path / "model")
    load(tmp_path / "model", mode="r+").add_nodes(40).save(tmp_path / "copy")
    model = load(tmp_path / "copy")

    predicted = model.predict(X)
    assert np.allclose(predicted, y, atol=1e-4)  # which takes both the product and the logarithm
    h = model.hidden(X)
    assert np.allclose(predicted, Ridge(1e-6).fit(h, y).predict(h), atol=1e-6)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert np.allclose(session.run(["prediction"], {"X": X.to_numpy()})[0], predicted, atol=1e-6)


def test_int8_refuses_unbounded_nodes_by_name(rows, tmp_path):
    with pytest.raises(InputError, match="bounded nodes, not products"):
        ELMRegressor(4, init="products", precision="int8").fit(*rows)
    model = ELMRegressor(4, precision="int8").fit(*rows, store=tmp_path / "model")
    with pytest.raises(InputError, match="bounded nodes, not products"):
        model.add_nodes(4, init="products")
    assert len(load(tmp_path / "model").node_ids_) == 4
