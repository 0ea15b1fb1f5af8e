"""Bad input gets an error that names the cause, and changes nothing."""

import dask
import dask.array as da
import numpy as np
import pytest

from daskelm import ELMClassifier, ELMRegressor
from daskelm.errors import InputError, MemoryLimitError, StoreError
from tests.helpers import assert_is_ridge, files_of, regression

X, Y = regression()


def spoiled(values, index, value):
    values = values.copy()
    values[index] = value
    return values


BAD_ROWS = {
    "NaN in column 4": (spoiled(X, (590, 4), np.nan), Y),
    "infinity in column 0": (da.from_array(spoiled(X, (3, 0), np.inf), 100), Y),
    "NaN in column 2": (np.ma.masked_equal(spoiled(X, (1, 2), -9), -9), Y),
    "y contains NaN": (X, spoiled(Y, 7, np.nan)),
    "600 rows but y has 599": (X, Y[1:]),
    "600 rows but sample_weight has 2": (X, Y, [1, 2]),
    "no rows": (X[:0], Y[:0]),
    "Negative values in sample_weight": (X, Y, spoiled(np.ones(600), 5, -1)),
    "Reshape your data": (X[:, 0], Y),
    "must hold numbers": (X, np.full(600, "a")),
    "would overflow": (spoiled(X, (0, 0), 1e300), Y),
}


@pytest.mark.parametrize("cause", BAD_ROWS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_rows(store, method, cause):
    model = ELMRegressor(10).fit(X, Y, store=store)
    before = files_of(store)
    options = {"store": store, "overwrite": True} if method == "fit" else {}
    with pytest.raises(InputError, match=cause):
        getattr(model, method)(*BAD_ROWS[cause], **options)
    assert files_of(store) == before
    assert_is_ridge(model.add_nodes(1), X, Y)


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        (lambda m: m.remove_nodes([3, 99]), "no node with id 99"),
        (lambda m: m.remove_nodes(3), "list of node ids"),
        (lambda m: m.remove_nodes([True, False]), "list of node ids"),
        (lambda m: m.remove_nodes(range(10)), "every node"),
        (lambda m: m.restore_nodes([3]), "Node 3 is active"),
        (lambda m: m.add_nodes(-1), "whole number"),
        (lambda m: m.set_alpha(-1), "0 or more"),
        (lambda m: m.prune(11), "has 10"),
        (lambda m: m.tune(sizes=[11]), "up to the 10"),
        (lambda m: m.grow(max_nodes=5), "10 nodes already"),
        (lambda m: m.predict(X[:, :5]), "5 features, but ELMRegressor is expecting 6"),
        (lambda m: m.predict(spoiled(X, (0, 1), np.nan)), "NaN in column 1"),
        (lambda m: m.partial_fit(X, np.c_[Y, Y]), "2 column"),
        (lambda m: m.partial_fit(X, Y, folds=np.arange(600) % 2), "without folds"),
    ],
)
def test_bad_calls(store, update, cause):
    model = ELMRegressor(10).fit(X, Y, store=store)
    before = files_of(store)
    with pytest.raises(InputError, match=cause):
        update(model)
    assert files_of(store) == before
    assert len(model.node_ids_) == 10


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_hidden": 0},
        {"n_hidden": 2.5},
        {"activation": "softmax"},
        {"alpha": np.nan},
        {"alpha": "best"},
        {"cv": 1},
        {"cv": "five"},
        {"scaling": "robust"},
        {"scaling": (0, 0)},
        {"precision": "int8", "activation": "relu"},
        {"device": "tpu"},
        {"class_weight": "even"},
        {"class_weight": {"typo": 2}},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ELMClassifier(**{"n_hidden": 5} | parameters).fit(X, Y > 0)


def test_measurements_are_not_classes():
    with pytest.raises(InputError, match="continuous"):
        ELMClassifier(5).fit(X, Y)
    with pytest.raises(InputError, match="more than 4,096 classes"):
        ELMClassifier(5).fit(np.zeros((5000, 1)), np.arange(5000))


def unreadable(n_rows):
    lazy = da.zeros((n_rows, 90), chunks=(10**8, 90))
    return lazy.map_blocks(lambda _: pytest.fail("rows were read"), meta=lazy._meta), lazy[:, 0]


def test_too_many_nodes_are_refused_before_reading():
    with dask.config.set({"daskelm.memory-limit": "16GiB"}):
        with pytest.raises(MemoryLimitError, match=r"100,000 nodes .* GiB .* fewer nodes"):
            ELMRegressor(100_000).fit(*unreadable(10**6))
        with pytest.raises(MemoryLimitError):
            ELMRegressor(5).fit(X, Y).add_nodes(100_000, X, Y)


def test_too_little_disk_is_refused_before_reading(store):
    with pytest.raises(StoreError, match=r'TiB more, but its disk has .* keep="statistics"'):
        ELMRegressor(10).fit(*unreadable(10**12), store=store)
    assert not store.exists()
