"""Tables in ONNX, and the categories' text that a store keeps for it."""

import shutil
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import onnx
import pandas as pd
import pytest
import xarray as xr

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, ReadingOptions, load
from daskelm.errors import InputError

STORES = Path(__file__).parents[1] / "stores" / "format-1"


@pytest.fixture
def serve(monkeypatch):
    """As the manual says: text with "" for a gap, and dates in seconds."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    from onnxruntime import InferenceSession

    def outputs(proto, table):
        onnx.checker.check_model(proto, full_check=True)
        session, feed = InferenceSession(proto.SerializeToString()), {}
        for each in session.get_inputs():
            column = table[each.name]
            if column.dtype.kind == "M":
                column = (column - pd.Timestamp(0)).dt.total_seconds()
            if each.type == "tensor(string)":
                feed[each.name] = column.astype("string").fillna("").to_numpy(object)
            else:
                feed[each.name] = column.to_numpy(each.type[7:-1].replace("float", "f4"))
        return session.run(None, feed)

    return outputs


def sales(n_rows=600, seed=0, towns=("Ely", "Zürich", "m²", "None")):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "town": random.choice(towns, n_rows),
            "size": random.normal(size=n_rows),
            "sold": pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 9000, n_rows), "h"),
            "shop": pd.Categorical(random.zipf(1.5, n_rows) % 40),
        }
    )
    y = X["size"] * (X.town == "Ely") + X.town.str.len() + X.shop.astype(int) % 3
    return X.mask(random.random(X.shape) < 0.05), y


def content_of(path):
    return b"".join(file.read_bytes() for file in Path(path).rglob("*") if file.is_file())


def assert_served(serve, model, X):
    np.testing.assert_allclose(serve(model.to_onnx(), X)[0], model.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [ELMRegressor(64, init="guided"), ELMRegressor(64, init="random"), MLPRegressor(8, tol=0.5)],
    ids=str,
)
def test_categories_dates_and_gaps(serve, store, model):
    X, y = sales()
    model.fit(X, y, store=store)
    unseen = sales(seed=1, towns=("Ely", "Hay", "Zu\u0308rich", "m2"))[0]
    assert [each.name for each in model.to_onnx().graph.input] == [*X]
    assert_served(serve, load(store), pd.concat([X, unseen]))


def test_probabilities_marks_and_names_that_the_graph_uses(serve):
    X, y = sales()
    X = X.fillna({"size": -9.99, "town": "?"})
    X.columns = "prediction", "value_3", "constant_0", "input_0"
    model = ELMClassifier(32).fit(X, y > 4, reading=ReadingOptions([-9.99, "?"]))
    predicted, proba = serve(proto := model.to_onnx("float32"), X)
    assert [each.name for each in proto.graph.output] == ["prediction_", "probability"]
    assert predicted.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(proba, model.predict_proba(X), atol=1e-4)


def test_the_text_follows_every_update(serve, store):
    X, y = sales(1200)
    model = ELMRegressor(32).fit(X, y, store=store)
    later = [sales(200, seed, ("Ely", town)) for seed, town in enumerate(["Hay", "Rye", "Wem"], 1)]
    model.partial_fit(*later[0]).correct(later[0], later[2]).add_nodes(32, init="guided")
    model.merge(model.fit_part(*later[1], batch="b"))
    assert_served(serve, load(store), pd.concat([X, later[1][0], later[2][0]]))


def test_text_that_was_not_recorded_is_looked_up(serve, monkeypatch):
    monkeypatch.setattr("daskelm.data.cells.recording._MOST_TEXTS", 0)  # as on a cluster
    X, y = sales()
    X.loc[590:, "town"] = "Last"
    assert_served(serve, ELMRegressor(32).fit(*(dd.from_pandas(v, 4) for v in (X, y))), X)
    X = X[["town", "size"]].dropna()
    grid = xr.Dataset({name: ("site", X[name].to_numpy()) for name in X}).chunk(site=200)
    assert_served(
        serve, ELMRegressor(32).fit(grid, xr.DataArray(y[X.index].values, dims="site")), X
    )


@pytest.mark.parametrize("first", [100, 300])  # rows, whose categories are hashed or listed
def test_a_stream(serve, first):
    (X, y), later = sales(first), sales(seed=1, towns=("Ely", "Hay"))
    model = ELMRegressor(32).partial_fit(X, y).partial_fit(*later)
    unseen = [sales(seed=2, towns=("Wem",))[0]] * (first == 300)
    assert_served(serve, model, pd.concat([X, later[0], *unseen]))


@pytest.mark.parametrize("init", ["random", "guided"])
def test_more_categories_than_are_counted(serve, monkeypatch, init):
    monkeypatch.setattr("daskelm.features.encoders.categories.MAX_COUNTED", 4200)
    X, y = sales(12_000)
    X["user"] = [f"u{row % 7 if row % 2 else row + 7}" for row in range(len(X))]
    model = ELMRegressor(32, init=init).fit(X, y + 5 * (X.user == "u3"))
    assert_served(serve, model, X)
    assert model.effect(X, "user").iloc[:, 0].idxmax() == "u3"


@pytest.mark.parametrize("n_rows", [60, 600])
def test_no_id_is_stored(store, n_rows):
    X, y = sales(n_rows)
    X["name"] = [f"person-{min(row, n_rows - 2)}" for row in range(n_rows)]
    proto = ELMRegressor(16, init="random").fit(X, y, store=store).to_onnx()
    assert b"Ely" in content_of(store)
    assert b"person" not in content_of(store) + proto.SerializeToString()


def test_a_copy_has_no_rare_category_unless_the_export_is_given_it(serve, store, caplog):
    X, y = sales()
    X.loc[0, "town"] = "Hermitage"
    ELMRegressor(16, init="random").fit(X, y).save(store)
    assert b"Hermitage" not in content_of(store) + load(store).to_onnx().SerializeToString()
    assert "rare or forgotten categories as unseen" in caplog.text
    np.testing.assert_allclose(
        serve(load(store).to_onnx(X=X), X)[0], load(store).predict(X), atol=1e-4
    )


@pytest.mark.parametrize("keep", ["statistics", "inputs"])
def test_a_text_goes_with_the_last_of_its_rows(store, keep):
    X, y = sales(towns=("Ely", "Rye", "Secret"))
    model, secret = ELMRegressor(16).fit(X, y, store=store, keep=keep), X.index[X.town == "Secret"]
    model.forget(X.loc[secret[1:]], y[secret[1:]])
    model.partial_fit(*sales(99, 1, ("Ely", "Hidden")), batch="b")
    assert all(text in content_of(store) for text in (b"Secret", b"Hidden"))
    model.forget(X.loc[secret[:1]], y[secret[:1]], batch="").drop_batches(["b"])
    left = content_of(store) + load(store).to_onnx().SerializeToString()
    assert [text in left for text in (b"Ely", b"Secret", b"Hidden")] == [True, False, False]


def test_a_store_of_format_1_needs_rows_for_its_text(serve, daskelm):
    shutil.copytree(STORES / "regressor", "m")
    assert "only hashes" in daskelm("export m -o m.onnx", fails=True)
    daskelm(f"export m -o m.onnx --data {STORES / 'rows.csv'}")
    model, X = load("m"), pd.read_csv(STORES / "rows.csv")
    dates = [n for n, kind in model.info()["columns"].items() if kind == "date"]
    X = X.astype(dict.fromkeys(dates, "M8[s]"))
    np.testing.assert_allclose(serve(onnx.load("m.onnx"), X)[0], model.predict(X), atol=1e-4)
    with pytest.raises(InputError, match="only hashes"):
        model.to_onnx(X=X[:1])
