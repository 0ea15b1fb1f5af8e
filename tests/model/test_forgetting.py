"""A model that keeps no rows forgets only those that it can prove to have learned."""

import pickle

import dask.array as da
import numpy as np
import pytest

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, classification, files_of, regression, shop

X, Y = regression(3000)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 3000)
MANY = 2**20


def classic(n_hidden=8, **parameters):
    return ELMRegressor(n_hidden, init="random", **parameters)


def many_rows(n_rows):
    x = np.random.default_rng(0).normal(size=(n_rows, 2))
    return x, np.sin(x[:, 0])


@pytest.mark.parametrize("made", ["fit", "stream", "pickle", "store", "pickle of a store"])
def test_rows_that_were_not_learned_like_that_are_refused(store, made):
    x, y, weights = X[:2000], Y[:2000], WEIGHTS[:2000]
    model = classic()
    if made == "stream":
        for rows in np.split(np.arange(2000), [3, 50, *range(100, 2000, 100)]):
            model.partial_fit(x[rows], y[rows], weights[rows])
    elif made == "store":
        model.fit(da.from_array(x, 300), y, weights, store=store, keep="statistics")
    else:
        model.fit(x, y, weights, store=store if "store" in made else None)
    model.forget(x[:10], y[:10], weights[:10])
    model = load(store, "r+") if made == "store" else model
    model = pickle.loads(pickle.dumps(model)) if "pickle" in made else model
    for rows, targets, given in [
        (slice(1990, 2001), slice(1990, 2001), WEIGHTS[1990:2001]),  # one was never learned
        (slice(9, 20), slice(9, 20), WEIGHTS[9:20]),  # one is forgotten already
        ([30, 30], [30, 30], WEIGHTS[[30, 30]]),
        ([30, 31], [31, 30], WEIGHTS[[30, 31]]),
        (slice(30, 40), slice(30, 40), None),
        (slice(30, 40), slice(30, 40), WEIGHTS[31:41]),
    ]:
        with pytest.raises(InputError, match="never learned"):
            model.forget(X[rows], Y[targets], given)
        with pytest.raises(InputError, match="never learned"):
            model.correct((X[rows], Y[targets], given), (X[rows], Y[rows]))
    model.forget(da.from_array(x[499:9:-1], 70), y[499:9:-1], weights[499:9:-1])
    assert_is_ridge(model, x[500:], y[500:], weights[500:])


def test_rows_of_another_batch_or_fold_are_refused(store):
    batch, folds = np.arange(3000) // 1000, np.arange(3000) % 3
    classic().fit(X, Y, folds=folds, batch=batch, store=store, keep="statistics")
    model = load(store, "r+").drop_batches([0])
    some, before = slice(1000, 1010), files_of(store)
    for labels in [{"folds": folds[some], "batch": 2}, {"folds": folds[:10], "batch": 1}]:
        with pytest.raises(InputError, match="never learned"):
            model.forget(X[some], Y[some], **labels)
    assert files_of(store) == before
    load(store, "r+").forget(X[some], Y[some], folds=folds[some], batch=1)
    assert_is_ridge(load(store), X[1010:], Y[1010:])


def test_each_copy_of_a_row_is_forgotten_once():
    x, y = classification()
    model = ELMClassifier(8).fit(x, y).partial_fit(x[:5], y[:5]).forget(x[[0, 0, 1]], y[[0, 0, 1]])
    model.forget(x[1:2], y[1:2])
    with pytest.raises(InputError, match="never learned"):
        model.forget(x[1:2], y[1:2])


def test_a_table_is_recognised_in_another_order_of_columns():
    x, y = shop(900)
    model = classic().fit(x, y).forget(x[:100].iloc[:, ::-1], y[:100])
    assert_is_ridge(model, x[100:], y[100:])


def test_beyond_the_marks_whole_calls_are_proved_and_the_rest_needs_trust(store):
    x, y = many_rows(MANY + 3000)
    first, second, third = slice(MANY - 1000), slice(MANY - 1000, -2000), slice(-2000, None)
    model = classic(2, precision="float64").fit(x[first], y[first], store=store, keep="statistics")
    model.partial_fit(x[second], y[second]).partial_fit(x[third], y[third])
    model = load(store, "r+").forget(x[third][::-1], y[third][::-1]).forget(x[:10], y[:10])
    some = slice(MANY, MANY + 10)
    for rows in (third, some):
        with pytest.raises(InputError, match=r"cannot confirm.*trust=True"):
            model.forget(x[rows], y[rows])
    model.forget(x[some], y[some], trust=True)
    with pytest.raises(InputError, match="cannot confirm"):  # it is no longer whole
        model.forget(x[second], y[second])
    left = np.r_[10:MANY, MANY + 10 : MANY + 1000]
    assert_is_ridge(model, x[left], y[left])


def test_the_marks_stop_growing():
    x, y = many_rows(MANY + 1)
    once, stream, half = classic(2).fit(x, y), classic(2), slice(MANY // 2)
    for name in "abcd":
        stream.partial_fit(x[half], y[half], batch=name)
    stream.merge([stream.fit_part(x[half], y[half], batch="e")])
    assert len(pickle.dumps(once)) < 50_000
    assert len(pickle.dumps(stream)) < 4 * MANY + 50_000
    assert stream.forget(x[half], y[half], batch="e").n_samples_seen_ == 2 * MANY


@pytest.mark.parametrize("made", ["save", "part"])
def test_what_leaves_the_site_cannot_confirm_a_guessed_row(store, made):
    model = classic().fit(X[:2000], Y[:2000])
    if made == "save":
        model.save(store)
    else:
        model.fit_part(X[:2000], Y[:2000], store=store, keep="statistics")
    for guess in (slice(1), slice(2000, 2001)):
        with pytest.raises(InputError, match=r"cannot confirm.* knows 0 of"):
            load(store).forget(X[guess], Y[guess])
    assert_is_ridge(load(store).forget(X[:50], Y[:50], trust=True), X[50:2000], Y[50:2000])


def test_a_saved_copy_proves_the_rows_that_it_learns_itself(store):
    classic().fit(X[:2000], Y[:2000]).save(store)
    load(store, "r+").partial_fit(X[2000:], Y[2000:])
    assert_is_ridge(load(store).forget(X[2500:], Y[2500:]), X[:2500], Y[:2500])
