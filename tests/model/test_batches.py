"""Named batches, parts and merging, against Ridge on the rows that should be left."""

import shutil
from itertools import permutations

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, load, verify
from daskelm.errors import DamagedStoreError, InputError, StoreExistsError
from tests.helpers import assert_is_ridge, classification, files_of, kinds_read, regression, shop

X, Y = regression(1200)
MONTH = np.arange(1200) // 200


def month(index):
    return X[index == MONTH], Y[index == MONTH]


def classic(n_hidden=16, **parameters):
    return ELMRegressor(n_hidden, init="random", **parameters)


@pytest.mark.parametrize("keep", [None, "statistics", "inputs", "hidden"])
@pytest.mark.parametrize("lazy", [False, True])
def test_labels_make_batches_that_can_be_dropped(store, keep, lazy):
    labels = np.random.default_rng(0).permutation(MONTH + 7)
    x = da.from_array(X, (250, 6)) if lazy else X
    options = {"store": store, "keep": keep} if keep else {}
    model = classic(cv=2).fit(x, Y, batch=labels, **options)
    assert model.batches_.rows.to_dict() == {str(label): 200 for label in range(7, 13)}
    assert [*model.batches_.index] == ["7", "8", "9", "10", "11", "12"]
    with kinds_read(store) as kinds:
        model.drop_batches([8, "11"])
    assert not kinds & {"rows", "hidden"}
    left = ~np.isin(labels, [8, 11])
    model = load(store, "r+") if keep else model
    rows = (
        {} if keep in ("inputs", "hidden") else {"X": X[left], "y": Y[left], "batch": labels[left]}
    )
    assert_is_ridge(model.add_nodes(4, **rows), X[left], Y[left])
    if keep:
        gone = X[~left][0].tobytes()
        assert not any(gone in content for content, _ in files_of(store).values())


@pytest.mark.parametrize("n_rows", [600, 12_000])
@pytest.mark.parametrize("keep", ["statistics", "inputs"])
def test_a_batch_of_huge_targets_leaves_no_trace(store, keep, n_rows):
    (x, y), (other, huge) = regression(n_rows, 30), regression(n_rows, 30, seed=1)
    model = classic(200).fit(x, y, batch="a", store=store, keep=keep)
    before = model.predict(x)
    model.partial_fit(other, 1e6 * huge, batch="b").drop_batches("b")
    np.testing.assert_allclose(load(store).predict(x), before, atol=1e-8, rtol=0)


def test_a_name_comes_once(store, caplog):
    model = classic().fit(*month(0), batch="a", store=store).partial_fit(*month(1), batch="b")
    before, (x, y) = files_of(store), month(1)
    model.partial_fit(da.from_array(x[::-1], 70), y[::-1], batch="b")
    assert "'b' has been learned already" in caplog.text
    for other in [month(2), (x, y, np.full(200, 2)), (x[1:], y[1:])]:
        with pytest.raises(InputError, match="replace=True"):
            model.partial_fit(*other, batch="b")
    with pytest.raises(InputError, match="no batch 'c'"):
        model.drop_batches(["a", "c"])
    with pytest.raises(InputError, match="every row"):
        model.drop_batches(["a", "b"])
    assert files_of(store) == before
    model.partial_fit(*month(2), batch="a", replace=True)
    assert [*model.batches_.index] == ["a", "b"]
    assert_is_ridge(load(store), X[200:600], Y[200:600])


def test_only_the_new_labels_of_a_call_are_learned():
    model = classic().fit(X[:400], Y[:400], batch=MONTH[:400])
    assert_is_ridge(model.partial_fit(X[200:], Y[200:], batch=pd.Series(MONTH[200:])), X, Y)


def test_unnamed_rows_are_recognised_until_they_are_forgotten(store):
    model = classic().fit(*month(0), store=store).partial_fit(*month(1))
    for index in (0, 1):
        assert load(store, "r+").partial_fit(*month(index), again=False).n_samples_seen_ == 400
    assert model.forget(*month(1)).partial_fit(*month(1), again=False).n_samples_seen_ == 400
    assert model.partial_fit(*month(1)).n_samples_seen_ == 600


@pytest.mark.parametrize("stored", [False, True])
def test_batches_stay_right_as_their_rows_change(store, stored):
    model = classic().fit(X, Y, batch=MONTH, store=store if stored else None)
    if not stored:
        with pytest.raises(InputError, match="batch="):
            model.forget(X[190:400], Y[190:400])
    model.forget(X[190:400], Y[190:400], batch=None if stored else MONTH[190:400])
    old = (X[400:410], Y[400:410], None, None, None if stored else 2)
    y = np.where(np.arange(1200) // 10 == 40, -Y, Y)
    model.correct(old, (X[400:410], y[400:410]))
    assert model.batches_.rows.to_dict() == {"0": 190, "2": 200, "3": 200, "4": 200, "5": 200}
    model.partial_fit(X[:190], Y[:190], batch=0).partial_fit(X[400:600], y[400:600], batch=2)
    assert model.n_samples_seen_ == 990
    assert_is_ridge(model.drop_batches([0]), X[400:], y[400:])


def test_each_batch_is_scored_before_it_is_learned():
    x, y = shop(900)
    model = ELMRegressor(24).fit(x[:600], y[:600], batch="first")
    within = x[600:].assign(**{name: x[name][:300].array for name in ("price", "count", "day")})
    expected = np.sqrt(np.mean((model.predict(within) - y[600:]) ** 2))
    model.partial_fit(within, y[600:], batch="second")
    model.partial_fit(within.assign(town="Lima", price=99.0), y[600:], batch="third")
    table = model.batches_
    assert table.error["second"] == pytest.approx(expected)
    np.testing.assert_allclose(table.outside, [np.nan, 0, 2 / 5])
    assert [batch["name"] for batch in model.info()["batches"]] == [*table.index]


@pytest.mark.parametrize("cv", ["forward", TimeSeriesSplit(5)], ids=str)
def test_forward_validation_judges_each_stretch_from_those_before(cv):
    model = classic(cv=cv).fit(X, Y, batch=MONTH if cv == "forward" else None)
    h = model.hidden(X)

    def squares(alpha, index):
        ridge = Ridge(alpha=alpha).fit(h[index > MONTH], Y[index > MONTH])
        return np.mean((ridge.predict(h[index == MONTH]) - Y[index == MONTH]) ** 2)

    if cv == "forward":
        expected = [squares(0.5, index) ** 0.5 for index in range(1, 6)]
        fixed = classic(cv=cv, alpha=0.5).fit(X, Y, batch=MONTH)
        np.testing.assert_allclose(fixed.batches_.error[1:], expected)
    results = model.tune([16], [0.1, 10]).cv_results_
    expected = [np.mean([squares(alpha, index) for index in range(1, 6)]) for alpha in (0.1, 10)]
    np.testing.assert_allclose(results.mse[0], expected)
    assert results.method == "forward"


def test_a_sliding_window_reads_few_summaries(store, monkeypatch):
    from daskelm.model.partitions import statistics

    x, y = regression(70 * 20)
    labels, reads, read = np.arange(len(x)) // 20, [], statistics._read
    classic(4, alpha=1.0).fit(
        x[:1300], y[:1300], batch=labels[:1300], store=store, keep="statistics"
    )
    monkeypatch.setattr(statistics, "_read", lambda *a: reads.append(1) or read(*a))
    for step in range(5):
        new = labels == 65 + step
        load(store, "r+").partial_fit(x[new], y[new], batch=65 + step).drop_batches([step])
    assert len(reads) < 5 * 25
    assert_is_ridge(load(store).set_alpha(2.0), x[100:], y[100:])
    verify(store)


@pytest.mark.parametrize("keep", ["statistics", "inputs", "hidden"])
def test_parts_merge_in_one_commit_and_each_once(store, tmp_path, keep):
    model = classic(cv=2).fit(*month(0), store=store, keep=keep)
    before, paths = files_of(store), [tmp_path / f"{index}.zarr" for index in range(1, 6)]
    for index, path in enumerate(paths, 1):
        load(store).fit_part(*month(index), batch=index if index < 4 else None, store=path)
    assert files_of(store) == before
    model.merge([*paths[:0:-1], paths[1]]).merge(paths).merge(paths[0])
    assert [path.name for path in (store / "commits").glob("0*")] == ["000003"]
    for path in paths:
        assert bool([*path.glob("rows/0*")]) == (keep != "statistics")
        shutil.rmtree(path)
    verify(store)
    model = load(store, "r+")
    assert_is_ridge(model if keep == "statistics" else model.add_nodes(5), X, Y)


def test_a_part_that_is_made_again_is_kept(store):
    model = classic().fit(*month(0))
    model.fit_part(*month(1), batch="a", store=store)
    before = files_of(store)
    assert model.fit_part(*month(1), batch="a", store=store).n_samples_seen_ == 200
    with pytest.raises(StoreExistsError, match="not this part"):
        model.fit_part(*month(2), batch="a", store=store)
    assert files_of(store) == before


@pytest.mark.parametrize("order", [*permutations(range(3))][::2])
def test_new_classes_categories_and_folds_merge_as_in_partial_fit(order):
    x, y = classification(1200, labels=[*"abcde"])
    table = pd.DataFrame(x).add_prefix("x").assign(town=np.array([*"PQRRSQ"])[MONTH])
    rows = [(MONTH < 2) & (y > "b") & (y < "e"), (MONTH == 2) & (y < "e"), MONTH == 3, MONTH > 3]
    first, *later = ({"X": table[r], "y": y[r], "folds": MONTH[r] % 4} for r in rows)
    merged, streamed = (ELMClassifier(16, init="random", alpha=1.0).fit(**first) for _ in range(2))
    parts = [merged.fit_part(**each) for each in later]
    merged.merge([parts[i] for i in order[:2]]).merge([parts[order[2]]])
    for each in later:
        streamed.partial_fit(**each)
    assert len(merged.node_ids_) == 18
    np.testing.assert_allclose(*(m.decision_function(table) for m in (merged, streamed)), atol=1e-9)
    counts = (m.statistics_["count"].to_series().to_dict() for m in (merged, streamed))
    assert next(counts) == next(counts)


@pytest.mark.parametrize("fault", ["nodes", "columns", "scaling", "name", "damage", "rows", "kind"])
def test_a_wrong_part_is_refused_by_name(store, tmp_path, fault):
    table = pd.DataFrame(X).add_prefix("x")
    model = classic().fit(table[:200], Y[:200], batch="a", store=store)
    good, bad = tmp_path / "good.zarr", tmp_path / "bad.zarr"
    model.fit_part(table[200:400], Y[200:400], store=good)
    table = table.rename(columns={"x0": "z"}) if fault == "columns" else table
    maker = classic(random_state=int(fault == "nodes"))
    some = slice(int(fault == "scaling"), 200)
    maker.fit(table[some], Y[some], store=tmp_path / "m")
    if fault == "kind":
        MLPRegressor((2,), tol=1).fit(table, Y, store=bad)
    else:
        maker.fit_part(table[400:], Y[400:], batch="a" if fault == "name" else "b", store=bad)
    for path in bad.glob(
        {"damage": "statistics/0*/hh/c.*", "rows": "rows/0*/x/c.*"}.get(fault, "-")
    ):
        path.write_bytes(path.read_bytes()[::-1])
    before = files_of(store)
    with pytest.raises((InputError, DamagedStoreError), match=r"bad\.zarr"):
        model.merge([good, bad])
    assert files_of(store) == before
    assert model.n_samples_seen_ == 200


@pytest.mark.parametrize("n_rows", [2, 300])
def test_a_part_without_rows_is_refused_if_it_would_give_one_away(store, n_rows):
    x, y = classification()
    model = ELMClassifier(16, init="random").fit(x[300:], y[300:])
    y[0] = "fox"
    with pytest.raises(InputError, match="give rows away"):
        model.fit_part(x[:n_rows], y[:n_rows], store=store, keep="statistics")
    assert not store.exists()
    assert (
        model.fit_part(x[:n_rows], y[:n_rows], store=store, keep="inputs").hidden().shape[0]
        == n_rows
    )


def test_a_part_whose_weights_were_rounded_in_another_way_is_refused():
    uneven = np.random.default_rng(0).uniform(0.5, 2, 200)
    plain, banded = (
        ELMRegressor(16, init="random", scaling=None, precision="int8").fit(X[:200], Y[:200], w)
        for w in (None, uneven)
    )
    part = banded.fit_part(X[200:400], Y[200:400], uneven, batch="b")
    with pytest.raises(InputError, match="rounding of sample weights"):
        plain.merge([part])
    assert banded.merge([part]).n_samples_seen_ == 400


def test_forward_validation_does_not_look_ahead_through_the_default_nodes():
    random, month = np.random.default_rng(0), np.arange(6000) // 2000
    x = random.normal(size=(6000, 3)) + np.outer(3 * month, [1, 0, 0])
    y = np.sign(np.sin(2 * x[:, 0])) + 0.1 * random.normal(size=6000)
    reported = ELMRegressor(64, cv="forward").fit(x, y, batch=month).info()["validation_rmse"]
    assert reported > 0.9  # no earlier month tells where a later one's steps are
