"""Fitting: the ridge solution, whatever the layout, the scale or the weights."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from zarr.codecs import BloscCodec, Crc32cCodec, GzipCodec

from daskelm import ELMClassifier, ELMRegressor, read
from daskelm.data.containers.dispatch import as_features
from daskelm.data.containers.slicing import read_rows
from daskelm.data.source import AlignedData
from tests.helpers import CountingStore, assert_is_ridge, classification, regression, write_group


@st.composite
def chunkings(draw, size):
    cuts = sorted(draw(st.lists(st.integers(0, size), max_size=6)))
    return tuple(np.diff([0, *cuts, size]).tolist())


@given(chunkings(300), chunkings(300), st.sampled_from([(6,), (2, 4), (1,) * 6]), st.booleans())
def test_chunking_is_irrelevant(x_rows, y_rows, columns, weighted):
    """Including empty chunks, chunks of columns, and X and y chunked differently."""
    x, y = regression(300, n_targets=2)
    weight = np.arange(300) % 4 if weighted else None
    lazy_x, lazy_y = da.from_array(x, (x_rows, columns)), da.from_array(y, (y_rows, 1))
    model = ELMRegressor(25, cv=3).fit(lazy_x, lazy_y, weight)
    whole = ELMRegressor(25, cv=3).fit(x, y, weight)
    assert_is_ridge(model, x, y, weight)
    np.testing.assert_allclose(model.predict(lazy_x).compute(), whole.predict(x), atol=1e-9)
    np.testing.assert_array_equal(model.statistics_["count"], whole.statistics_["count"])


@pytest.mark.parametrize(
    ("activation", "function"),
    [("tanh", np.tanh), ("sigmoid", lambda z: 1 / (1 + np.exp(-z))), ("relu", lambda z: z.clip(0))],
)
def test_hidden_is_the_activation_of_standardised_inputs(activation, function):
    x, y = regression()
    weight = np.linspace(0.1, 3, len(x))
    model = ELMRegressor(30, activation=activation, scaling="standard").fit(x, y, weight)
    mean = np.average(x, 0, weight)
    scaled = (x - mean) / np.sqrt(np.average((x - mean) ** 2, 0, weight))
    (block,) = model._model.layer.blocks
    np.testing.assert_allclose(
        model.hidden(x), function(scaled @ block.nodes.weights.T + block.nodes.biases), atol=1e-12
    )
    assert_is_ridge(model, x, y, weight)


def test_given_scalings_are_used_as_they_are():
    x, y = regression()
    mean, scale = np.arange(6.0), np.arange(1.0, 7)
    given_pair = ELMRegressor(10, scaling=(mean, scale)).fit(x, y)
    none = ELMRegressor(10, scaling=None).fit((x - mean) / scale, y)
    np.testing.assert_allclose(given_pair.hidden(x), none.hidden((x - mean) / scale), atol=1e-12)


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
@pytest.mark.parametrize("chunk_rows", [7, 250, 10_000])
def test_zarr_arrays_on_each_local_scheduler(tmp_path, scheduler, chunk_rows):
    x, y = regression(1000)
    group = write_group(tmp_path / "data.zarr", chunk_rows, x=x, y=y)
    with dask.config.set(scheduler=scheduler):
        model = ELMRegressor(20).fit(group["x"], group["y"])
        assert model.score(group["x"], group["y"]) == pytest.approx(model.score(x, y))
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize("wrap", [lambda a: a, da.from_zarr])
@pytest.mark.parametrize("keep", [None, "inputs", "hidden"])
def test_the_source_is_read_once_with_a_store_and_twice_without(tmp_path, store, keep, wrap):

    x, y = regression(20_000, 30)
    write_group(tmp_path / "data.zarr", 1500, x=x, y=y)
    counting = CountingStore(tmp_path / "data.zarr")
    group = zarr.open_group(counting, mode="r")
    options = {"store": store, "keep": keep} if keep else {}
    ELMRegressor(200, cv=2).fit(wrap(group["x"]), wrap(group["y"]), **options)
    keys, times = np.unique(counting.reads, return_counts=True)
    assert len(keys) == 2 * 14
    assert set(times) == {1 if keep else 2}


def test_unknown_chunk_lengths():
    x, y = regression()
    lazy_x, lazy_y = da.from_array(x, (100, 6)), da.from_array(y, 100)
    wanted = lazy_y > 0
    model = ELMRegressor(20).fit(lazy_x[wanted], lazy_y[wanted])
    assert_is_ridge(model, x[y > 0], y[y > 0])
    np.testing.assert_allclose(model.predict(lazy_x[wanted]).compute(), model.predict(x[y > 0]))


def test_a_million_tiny_chunks_make_few_parts():

    x = zarr.create_array({}, shape=(2_000_000, 4), chunks=(2, 4), dtype="f4")
    y = zarr.create_array({}, shape=(2_000_000,), chunks=(2,), dtype="f4")
    assert len(AlignedData.of(as_features(x), y, labels=False).source(8).parts) <= 16


def test_small_data_builds_no_graph():
    def refuse(*_, **__):
        raise AssertionError("a scheduler was used")

    with dask.config.set(scheduler=refuse):
        assert_is_ridge(ELMRegressor(20).fit(*regression()), *regression())


def test_rows_sorted_by_class():
    x, y = classification()
    order = np.argsort(y)
    model = ELMClassifier(20).fit(da.from_array(x[order], (50, 6)), da.from_array(y[order], 50))
    assert list(model.classes_) == ["cat", "dog", "eel"]
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["é", "=1+1", "<b>"], object),
        np.array([b"a", b"bb", b"c"]),
        np.array(["2020-01-01", "2021-01-01", "2019-05-05"], "M8[D]"),
        np.array([2**63 + 1, 2**63 + 2, 0], np.uint64),
        np.array([-1.0, 0.0, 5.0]),
    ],
)
def test_any_labels_come_back(labels, store):
    from daskelm import load

    x, codes = classification(labels=(0, 1, 2))
    ELMClassifier(20, alpha=1.0, cv=2).fit(x, labels[codes], store=store)
    expected = labels[ELMClassifier(20, alpha=1.0).fit(x, codes).predict(x)]
    np.testing.assert_array_equal(load(store).predict(x), expected)


def test_multilabel():
    x, scores = regression(n_targets=4)
    y = (scores > 0.2).astype(int)
    model = ELMClassifier(40).fit(x, y)
    assert_is_ridge(model, x, y)
    np.testing.assert_array_equal(model.predict(x), model.predict_proba(x) > 0.5)
    assert model.score(x, y) == pytest.approx((model.predict(x) == y).all(axis=1).mean())


def test_millions_of_float32_rows_do_not_drift():
    x, y = regression(2_000_000, 2)
    x, y = (x + 100).astype(np.float32), (y + 100).astype(np.float32)
    model = ELMRegressor(6, alpha=1.0, precision="float64").fit(x, y)
    assert_is_ridge(model, x.astype(float), y.astype(float))


@pytest.mark.parametrize("precision", ["float64", "float32", "int8"])
def test_offsets_near_1e9_change_nothing(precision):
    x, y = regression(5000)
    plain, offset = (ELMRegressor(20, alpha=1.0, precision=precision) for _ in range(2))
    expected = plain.fit(x, y).predict(x)
    np.testing.assert_allclose(
        offset.fit(x + 1e9, y + 1e9).predict(x + 1e9) - 1e9, expected, atol=1e-3
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_has_no_effect(dtype):
    x, y = regression()
    x = x.astype(dtype)
    x[:, 2] = 14.62
    model = ELMRegressor(20).fit(da.from_array(x, (77, 6)), y, np.linspace(1, 2, len(x)))
    moved = x.copy()
    moved[:, 2] = 15
    np.testing.assert_array_equal(model.predict(moved), model.predict(x))
    assert_is_ridge(model, x, y, np.linspace(1, 2, len(x)))


def test_a_singular_system_gets_the_least_norm_solution():
    x, y = regression(15)
    model = ELMRegressor(60, alpha=0).fit(x, y)
    h = model.hidden(x)
    assert model.solver_ == "eigh"
    expected = np.linalg.lstsq(h - h.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(model.output_weights_, expected, atol=1e-7)
    assert ELMRegressor(5, alpha=0).fit(x, y).solver_ == "cholesky"


def test_weights_from_2e5_to_2e11():
    x, y = regression()
    weight = np.geomspace(2e5, 2e11, len(x))
    assert_is_ridge(ELMRegressor(20).fit(x, y, weight), x, y, weight)


def test_a_parabola():
    x = np.linspace(-1, 1, 200)[:, None]
    assert ELMRegressor(50).fit(x, x[:, 0] ** 2).score(x, x[:, 0] ** 2) > 0.9999


@pytest.mark.parametrize(("kind", "cost"), [(ELMRegressor, 1.4), (ELMClassifier, 1.1)])
def test_auto_alpha_minimises_the_modified_gcv(kind, cost):
    x, y = regression(400, noise=0.6)
    y = y > np.median(y) if kind is ELMClassifier else y
    model = kind(120).fit(x, y)
    h = model.hidden(x)
    spectrum = np.linalg.svd(h - h.mean(axis=0), compute_uv=False) ** 2

    def gcv(alpha):
        squares = np.sum((Ridge(alpha=alpha).fit(h, y).predict(h) - y) ** 2)
        return squares / (1 - cost * np.sum(spectrum / (spectrum + alpha)) / len(x)) ** 2

    assert gcv(model.alpha_) <= 1.002 * min(map(gcv, np.geomspace(1e-6, 1e4, 101)))


def test_auto_alpha_scales_with_the_weights():
    x, y = regression()
    plain, heavy = (ELMRegressor(50).fit(x, y, np.full(len(x), w)) for w in (1, 1e6))
    assert heavy.alpha_ == pytest.approx(1e6 * plain.alpha_)


def test_the_seed_decides_the_nodes():
    x, y = regression()
    first, again, other = (ELMRegressor(9, random_state=s).fit(x, y).hidden(x) for s in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "<i2"])
@pytest.mark.parametrize("rows", [slice(0, 250), slice(100, 130), slice(200, 250), slice(30, 70)])
@pytest.mark.parametrize("codec", [None, "auto", BloscCodec(), GzipCodec(), Crc32cCodec()])
def test_chunks_read_as_zarr_reads_them(tmp_path, dtype, rows, codec):
    values = np.arange(750).reshape(250, 3).astype(dtype)
    values[:100] = 0  # which zarr does not write
    array = zarr.create_array(tmp_path, name="a/b", data=values, chunks=(50, 3), compressors=codec)
    np.testing.assert_array_equal(read_rows(array, rows), values[rows])


@pytest.mark.parametrize("codec", [None, "auto"])
def test_a_short_chunk_is_an_error(tmp_path, codec):
    for name, height in {"whole": 50, "short": 40}.items():
        values = np.ones((100, 3))
        zarr.create_array(tmp_path / name, data=values, chunks=(height, 3), compressors=codec)
    (tmp_path / "short/c/0/0").replace(tmp_path / "whole/c/0/0")
    with pytest.raises(ValueError, match="reshape"):
        read_rows(zarr.open_array(tmp_path / "whole"), slice(0, 50))


def test_a_zarr_group_is_walked_and_not_held_in_chunks(tmp_path):
    x, y = regression()
    write_group(tmp_path / "data.zarr", x=x, y=y)
    lazy_x, lazy_y = read(tmp_path / "data.zarr", "y")
    model = ELMRegressor(20).fit(lazy_x, lazy_y)
    assert not model._aligned(lazy_x, lazy_y).source(4).collections
    assert_is_ridge(model, x, y)
    assert_is_ridge(model.fit(lazy_x * 2, lazy_y[::-1]), x * 2, y[::-1])
