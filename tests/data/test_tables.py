"""Tables, sparse matrices and arrays on disk give the model of their numbers."""

import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.data.cells.columns import as_numbers
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, regression, shop


def test_the_encoding_is_pandas_by_hand():
    x, y = shop()
    model = ELMRegressor(200, activation="identity", alpha=1e-7).fit(x, y)
    seconds = (x.day - pd.Timestamp(0)).dt.total_seconds()
    by_hand = pd.get_dummies(x.drop(columns="day"), dummy_na=True).astype(float)
    by_hand["gap"], by_hand["price"] = x.price.isna(), x.price.fillna(x.price.mean())
    by_hand["time"] = (seconds - seconds.mean()) / seconds.std()
    for days in (1, 7, 365.2425):
        angles = 2 * np.pi * seconds / 86_400 / days
        by_hand[f"sin{days}"], by_hand[f"cos{days}"] = np.sin(angles), np.cos(angles)
    expected = Ridge(alpha=1e-7).fit(by_hand, y).predict(by_hand)
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-5)
    assert model.n_missing_ == {name: x[name].isna().sum() for name in ("price", "town")}
    assert model.n_features_in_ == 5


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: dd.from_pandas(x, 4),
        lambda x: x.convert_dtypes(),
        lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
        lambda x: x.astype({"town": "category", "count": object}),
        lambda x: x.assign(day=x.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        pl.from_pandas,
        lambda x: pl.from_pandas(x).lazy(),
        lambda x: pa.Table.from_pandas(x, preserve_index=False),
    ],
)
def test_the_container_is_irrelevant(convert):
    x, y = shop()
    reference = ELMRegressor(40, alpha=0.1).fit(x, y)
    model = ELMRegressor(40, alpha=0.1).fit(convert(x), y)
    np.testing.assert_allclose(model.predict(x), reference.predict(x), atol=1e-8)
    np.testing.assert_allclose(reference.predict(convert(x)), reference.predict(x), atol=1e-8)


def test_a_dask_frame_is_read_once_with_empty_partitions_and_all(store):
    (x, y), reads = shop(), []
    table = x.assign(y=y, w=1.0)

    def partition(rows):
        reads.append(rows)
        return table.iloc[slice(*rows)]

    lazy = dd.from_map(partition, [(0, 0), (0, 250), (250, 250), (250, 600)], meta=table[:0])
    model = ELMRegressor(30).fit(lazy[[*x]], lazy.y, lazy.w, store=store)
    assert len(reads) == 4
    predicted = model.predict(lazy)
    assert len(reads) == 4
    pd.testing.assert_series_equal(predicted.compute(), model.predict(x))
    np.testing.assert_allclose(model.hidden(lazy).compute(), model.hidden(x), atol=1e-12)
    assert_is_ridge(model, x, y)


def test_columns_go_by_name_and_the_index_is_kept():
    x, y = shop()
    model = ELMRegressor(20).fit(x, pd.DataFrame({"a": y, "b": -y}))
    shuffled = x[x.columns[::-1]].assign(extra="x").set_axis(x.index * 3)
    predicted = model.predict(shuffled)
    assert predicted.index.equals(shuffled.index)
    assert list(predicted) == ["a", "b"]
    np.testing.assert_allclose(predicted, model.predict(x))
    with pytest.raises(InputError, match="such as 'town'"):
        model.predict(x.drop(columns="town"))
    with pytest.raises(InputError, match="'price' cannot be read as number"):
        model.predict(x.assign(price="cheap"))


def test_scikit_learn_s_scorers_take_tables():
    x, y = shop()
    assert cross_val_score(ELMClassifier(60), x, y > y.median(), scoring="roc_auc").min() > 0.9


def test_a_stored_table_takes_every_update(store):
    x, y = shop(900)
    ELMRegressor(30, alpha=0.1).fit(x[:600], y[:600], store=store)
    later = x[600:].assign(town="New")
    load(store, "r+").partial_fit(later, y[600:]).forget(x[:100], y[:100]).add_nodes(10)
    load(store, "r+").add_nodes(8, init="guided").add_nodes(5, activation="rbf")
    assert_is_ridge(load(store), pd.concat([x[100:600], later]), y[100:])


@pytest.mark.parametrize("labels", [["a", "b"], pd.array([1, 2], "Int64"), [1.0, 2.0]])
def test_rows_with_no_target_are_skipped(labels):
    x, y = shop()
    y = pd.Series(pd.Series(labels).array.take((y > y.median()).astype(int))).mask(x.index < 50)
    model = ELMClassifier(20).fit(x, y)
    assert (model.n_samples_skipped_, model.n_samples_seen_) == (50, 550)
    assert model.classes_.tolist() == list(labels)
    assert model.score(x, y) == ELMClassifier(20).fit(x[50:], y[50:]).score(x[50:], y[50:])


@pytest.mark.parametrize("n_rows", [3000, 60_000])
def test_width_is_bounded_and_common_categories_still_count(n_rows):
    names = np.char.add("n", np.arange(n_rows).astype(str))
    common = np.arange(n_rows) % 10 == 0
    x = pd.DataFrame({"id": names, "name": np.where(common, "Smith", names)})
    model = ELMRegressor(100).fit(x, 1.0 * common)
    assert model._model.layer.n_features <= 128
    new = pd.DataFrame({"id": ["p", "q"], "name": ["Smith", "Unseen"]})
    np.testing.assert_allclose(model.predict(new), [1, 0], atol=0.3)


def test_a_stream_learns_the_categories_of_later_batches():
    x, y = shop(3000)
    order = np.argsort(x.town.fillna("").to_numpy(), kind="stable")
    model = ELMRegressor(200, init="random")
    for rows in np.split(order, [2, 500, 1500]):
        model.partial_fit(x.iloc[rows], y.iloc[rows])
    assert model.score(x, y) > ELMRegressor(200, init="random").fit(x, y).score(x, y) - 0.02


def test_numbers_with_odd_cells_do_not_become_categories():
    x, y = shop()
    x["price"] = x.price.astype(str).mask(x.index == 7, "n.a.")
    with pytest.raises(InputError, match=r"'price' holds numbers as text, and also 'n\.a\.'"):
        ELMRegressor(5).fit(x, y)


def test_category_codes_are_part_of_the_format():
    codes = as_numbers(pd.Series(["a", 7, 7.0, "7"]), "category", "")
    assert codes.tolist() == [13950350942979735504 >> 12, *[codes[3]] * 3]


@pytest.mark.parametrize("density", [0.01, 0.3])
@pytest.mark.parametrize("kind", [{}, {"activation": "rbf"}, {"precision": "float32"}])
def test_sparse_rows_equal_dense_ones(density, kind, store):
    x = sparse.random_array((900, 200), density=density, rng=0, format="csr")
    y, tolerance = x @ np.linspace(-1, 1, 200), 1e-3 if "precision" in kind else 1e-6
    dense = ELMRegressor(30, alpha=1.0, cv=2, **kind).fit(x.toarray(), y)
    model = ELMRegressor(30, alpha=1.0, cv=2, **kind).fit(x.tocsc(), y, store=store)
    np.testing.assert_allclose(model.predict(x), dense.predict(x.toarray()), atol=tolerance)
    load(store, "r+").forget(x[:50].toarray(), y[:50]).partial_fit(x[:20], y[:20]).add_nodes(7)
    rows = np.r_[0:20, 50:900]
    assert_is_ridge(load(store), x[rows], y[rows], tolerance=100 * tolerance)


def test_a_wide_sparse_matrix_is_never_dense():
    x = sparse.random_array((200_000, 100_000), density=2e-5, rng=0)  # 160 GB if it were
    assert ELMRegressor(8).fit(x, np.arange(200_000) % 2).predict(x).shape == (200_000,)


@pytest.mark.parametrize("kind", ["zarr2", "sharded", "npy", "hdf5"])
def test_arrays_on_disk(kind, tmp_path):
    x, y = regression(3000)
    np.save(tmp_path / "x.npy", x)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = {
            "zarr2": lambda: zarr.create_array(tmp_path / "x", data=x, zarr_format=2),
            "sharded": lambda: zarr.create_array(
                tmp_path / "x", data=x, chunks=(100, 3), shards=(1000, 6)
            ),
            "npy": lambda: np.load(tmp_path / "x.npy", mmap_mode="r"),
            "hdf5": lambda: file.create_dataset("x", data=x, chunks=(70, 6)),
        }[kind]()
        model = ELMRegressor(300, alpha=1.0, precision="float64").fit(stored, y)
        np.testing.assert_allclose(model.predict(stored), model.predict(x), atol=1e-10)
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize(
    "form", [pd.DataFrame, lambda y: y.to_xarray(), lambda y: y.to_xarray().to_dataarray().T]
)
def test_targets_are_matched_by_name(form):
    x, y = regression(n_targets=2)
    targets = pd.DataFrame(y, columns=["a,b", "c"])
    model = ELMRegressor(20).fit(x, form(targets)).partial_fit(x, form(targets[["c", "a,b"]]))
    assert_is_ridge(model, np.r_[x, x], np.r_[y, y])
    assert model.statistics_.target.values.tolist() == ["a,b", "c"]
    with pytest.raises(InputError, match="lacks the model's target 'a,b'"):
        model.score(x, form(targets.rename(columns={"a,b": "d"})))


def test_a_given_scaling_is_matched_by_name():
    x, y = regression()
    table = pd.DataFrame(x).add_prefix("x")
    scaling = table.mean()[::-1], table.std(ddof=0)[::-1]
    given, found = (ELMRegressor(9, scaling=s).fit(table, y) for s in (scaling, "standard"))
    np.testing.assert_allclose(given.hidden(table), found.hidden(table))
