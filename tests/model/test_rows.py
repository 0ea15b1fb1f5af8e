"""Adding, forgetting and correcting rows."""

import dask.array as da
import numpy as np
import pytest

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import InputError, PrecisionError
from daskelm.linalg.solvers import ridge
from tests.helpers import assert_is_ridge, classification, files_of, kinds_read, regression


@pytest.mark.parametrize("stored", [False, True])
def test_a_stream_is_not_solved_batch_by_batch(monkeypatch, store, stored):
    x, y = regression(1400)
    model, solves = ELMRegressor(20).fit(x[:1000], y[:1000], store=store if stored else None), []
    solve = ridge.solve_ridge
    monkeypatch.setattr(ridge, "solve_ridge", lambda *a: solves.append(1) or solve(*a))
    for rows in np.split(np.arange(1000, 1400), 40):
        model.partial_fit(x[rows], y[rows])
    assert model.n_samples_seen_ == 1400
    assert not solves
    assert_is_ridge(load(store) if stored else model, x, y)
    assert len(solves) == 1


def test_a_stream_leaves_few_files_and_reads_no_old_rows(store):
    x, y = regression(300_200)
    model = ELMRegressor(5).fit(x[:300_000], y[:300_000], store=store)
    old = files_of(store / "rows")
    with kinds_read(store) as kinds:
        model.partial_fit(x[300_000:300_002], y[300_000:300_002])
    assert "rows" not in kinds
    for start in range(300_002, 300_200, 2):
        model.partial_fit(x[start : start + 2], y[start : start + 2])
    assert old.items() <= files_of(store / "rows").items()
    assert len(list((store / "rows").iterdir())) < 12
    assert_is_ridge(model.add_nodes(2), x, y)


def test_a_batch_is_copied_before_the_caller_reuses_its_array():
    x, y = regression()
    model, buffer = ELMRegressor(20), np.empty((20, 6))
    for start in range(0, len(x), 20):
        buffer[:] = x[start : start + 20]
        model.partial_fit(buffer, y[start : start + 20])
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize("declared", [None, ["cat", "dog", "eel", "fox"]])
def test_a_later_class_is_added(declared):
    x, y = classification()
    model = ELMClassifier(20, cv=2).partial_fit(x[y != "cat"], y[y != "cat"], classes=declared)
    model.partial_fit(x[y == "cat"], y[y == "cat"])
    assert list(model.classes_) == (declared or ["cat", "dog", "eel"])
    assert_is_ridge(model, x, y)


def test_class_weights_stay_as_the_first_fit_set_them(store):
    x, y = classification()
    first = y != "dog"
    ELMClassifier(20, class_weight={"cat": 4, "eel": 0}).fit(x[first], y[first], store=store)
    model = load(store, "r+").partial_fit(x[~first], y[~first]).partial_fit(x[:9], y[:9])
    model.forget(x[:9], y[:9]).add_nodes(3)
    assert_is_ridge(model, x, y, np.select([y == "cat", y == "dog"], [4, 1]))
    assert model.n_samples_seen_ == np.sum(y != "eel")


@pytest.mark.parametrize("keep", ["inputs", "hidden"])
def test_forgotten_rows_leave_the_disk(store, keep):
    x, y = classification()
    model = ELMClassifier(20).fit(x, y, store=store, keep=keep)
    traces = [x[7].tobytes(), x[300].tobytes()]

    def on_disk():
        return [any(t in content for content, _ in files_of(store).values()) for t in traces]

    assert on_disk() == [True, True]
    model.forget(x[:10], y[:10])
    assert on_disk() == [False, True]
    assert_is_ridge(load(store, "r+").add_nodes(10), x[10:], y[10:])
    assert model.hidden().shape == (590, 20)


def test_kept_rows_are_found_by_value_one_copy_at_a_time(store):
    x, y = regression()
    x = np.round(x).astype(np.int16)
    model = ELMRegressor(20).fit(x, y, np.full(len(x), 2.0), store=store).partial_fit(x[:5], y[:5])
    model.forget(da.from_array(x[:5].astype(float), 2), y[:5], np.full(5, 2.0))
    assert_is_ridge(model, x, y, np.where(np.arange(len(x)) < 5, 1, 2))
    model.forget(x[:6], y[:6])
    before = files_of(store)
    for rows in [(x[:1], y[:1]), (x[[8, 8]], y[[8, 8]]), (x[8:9], y[9:10]), (x[8:9], y[8:9], [3])]:
        with pytest.raises(InputError, match="never learned"):
            model.forget(*rows)
    assert files_of(store) == before
    assert_is_ridge(model, x[6:], y[6:], np.full(len(x) - 6, 2))


def test_the_summary_refuses_the_impossible():
    x, y = regression(100)
    model = ELMRegressor(20).fit(x, y)
    other_x, other_y = regression(200, seed=1)
    impossible = [(other_x, other_y), (other_x[:100], other_y[:100]), (other_x[:90], other_y[:90])]
    for rows in [*impossible, (x[:1], [1e3]), (x[:1], y[:1], [500])]:
        with pytest.raises(InputError, match="cannot have learned"):
            model.forget(*rows)
    with pytest.raises(InputError, match="every row"):
        model.forget(x, y)
    assert_is_ridge(model.forget(x[:95], y[:95]).set_alpha(0.1), x[95:], y[95:])


def test_more_of_a_class_than_was_learned_is_refused():
    x, y = classification()
    y[y == "eel"], y[0] = "cat", "eel"
    model = ELMClassifier(5).fit(x, y)
    with pytest.raises(InputError, match="cannot have learned"):
        model.forget(x[[0, 0]], y[[0, 0]])
    with pytest.raises(InputError, match="no row with the class 'fox'"):
        model.forget(x[:1], ["fox"])


def test_a_correction_is_one_commit_or_none(store):
    x, y = regression()
    model = ELMRegressor(20).fit(x, y, store=store)
    before = files_of(store)
    with pytest.raises(InputError, match="NaN"):
        model.correct(old=(x[:5], y[:5]), new=(x[:5], np.full(5, np.nan)))
    assert files_of(store) == before
    model.correct(old=(x, y), new=(x, -y))
    assert [path.name for path in (store / "commits").glob("0*")] == ["000002"]
    assert_is_ridge(load(store), x, -y)


@pytest.mark.parametrize("precision", ["float64", "auto"])
def test_correcting_a_huge_outlier_leaves_no_trace(store, precision):
    x, y = regression(20_000, 30)
    typo = y.copy()
    typo[3] = 1e13
    change = {"old": (x[3:4], typo[3:4]), "new": (x[3:4], y[3:4])}
    model = (
        ELMRegressor(200, init="random", precision=precision)
        .fit(x, typo, store=store)
        .correct(**change)
    )
    clean = ELMRegressor(200, init="random", precision=precision).fit(x, y)
    np.testing.assert_allclose(model.predict(x), clean.predict(x), atol=1e-3)
    with pytest.raises(PrecisionError):
        ELMRegressor(200, init="random", precision=precision).fit(x, typo).correct(**change)


def test_a_tiny_first_batch_does_not_fix_the_scaling():
    x, y = regression(2000)
    model = ELMRegressor(50)
    for rows in np.split(np.arange(2000), [1, 3, 10, 100, 300, 1000]):
        assert np.isfinite(model.partial_fit(x[rows], y[rows]).predict(x[:3])).all()
    assert_is_ridge(model, x, y)
    np.testing.assert_allclose(
        model.hidden(x[:300]), ELMRegressor(50).fit(x[:300], y[:300]).hidden(x[:300]), atol=1e-12
    )


@pytest.mark.parametrize("start", ["stream", "store", "neither"])
def test_a_constant_column_that_starts_to_vary(store, start):
    x, y = regression(2000)
    x[:1000, 0] = 5
    y += np.sin(x[:, 0])
    model = ELMRegressor(80, init="random")
    if start == "stream":
        model.partial_fit(x[:1000], y[:1000])
    else:
        model.fit(x[:1000], y[:1000], store=store if start == "store" else None)
    assert_is_ridge(model.partial_fit(x[1000:], y[1000:]), x, y)
    assert model.score(x, y) > ELMRegressor(80, init="random").fit(x, y).score(x, y) - 0.02


def test_fold_labels_follow_the_rows(store):
    x, y = regression()
    folds = np.array(["a", "b", "c"])[np.arange(len(x)) // 200]
    for path in (store, None):
        model = ELMRegressor(5).fit(x[:400], y[:400], folds=folds[:400], store=path)
        model.partial_fit(x[400:], y[400:], folds=folds[400:])
        if path is None:
            with pytest.raises(InputError, match="folds="):
                model.forget(x[190:220], y[190:220])
        model.forget(x[190:220], y[190:220], folds=None if path else folds[190:220])
        assert model.statistics_["count"].to_series().to_dict() == {"a": 190, "b": 180, "c": 200}


@pytest.mark.parametrize("seed", range(8))
def test_nodes_can_be_added_after_a_class_is_forgotten(seed):
    x, y = classification(labels=(0, 1, 2), seed=seed)
    model = ELMClassifier(20).fit(x, y).forget(x[y == 2], y[y == 2])
    assert_is_ridge(model.add_nodes(5, x[y < 2], y[y < 2]), x[y < 2], y[y < 2])
