"""One store gives one answer, to Python and to the commands."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, ReadingOptions, load
from tests.helpers import classification, regression, write_group


def table(n_rows=400):
    x, y = regression(n_rows, 3)
    return pd.DataFrame(x, columns=[*"abc"]).assign(y=y)


@pytest.mark.parametrize(
    "container", [lambda t: t, lambda t: dd.from_pandas(t, 2), pl.from_pandas], ids=[*"pdl"]
)
def test_marks_apply_to_every_call(daskelm, container):
    marked = table().assign(town=["Ely", "Rye", "unknown", "Ely"] * 100)
    marked.loc[::7, "b"] = marked.loc[::9, "y"] = -999
    blank = marked.mask(marked.isin([-999, "unknown"]))
    marked.to_csv("rows.csv", index=False)
    daskelm("fit rows.csv --target y --nodes 16 --missing -999 --missing unknown --model m")
    daskelm("predict m rows.csv -o predicted.csv")
    model, X, y = load("m"), container(marked.drop(columns="y")), marked.y.to_numpy()
    written = pd.read_csv("predicted.csv").prediction
    np.testing.assert_allclose(np.asarray(model.predict(X)), written, atol=1e-6)
    assert model.score(X, y) == pytest.approx(model.score(blank, blank.y))
    assert model.partial_fit(X, y).n_samples_seen_ == 2 * blank.y.count()


def test_marks_apply_to_arrays_copies_and_perceptrons(daskelm):
    marked = table().astype("float32")
    marked.loc[::7, "b"] = -9.99
    X, blank = marked[[*"abc"]], marked[[*"abc"]].mask(marked == np.float32(-9.99))
    model = ELMRegressor(16, init="random").fit(X, marked.y, reading=ReadingOptions([-9.99]))
    expected = ELMRegressor(16, init="random").fit(blank, marked.y).predict(blank)
    model.save("m")
    for each in model, load("m"), pickle.loads(pickle.dumps(model)), MLPRegressor.from_elm(model):
        np.testing.assert_allclose(each.predict(X.to_numpy()), expected, atol=1e-4)
    assert model.fit(X, marked.y).reading_ == ReadingOptions()


def test_a_mark_masks_a_row_of_bare_arrays(daskelm):
    x, y = regression()
    x[::10, 1] = -999
    write_group("data.zarr", X=x, y=y)
    daskelm("fit data.zarr --target y --nodes 16 --missing -999 --model m")
    assert np.isnan(load("m").predict(x)).tolist() == (x[:, 1] == -999).tolist()


def test_a_marked_label_is_no_class():
    x, y = classification(labels=("cat", "dog", "unknown"))
    model = ELMClassifier(8).fit(x, y, reading=ReadingOptions(["unknown"]))
    assert model.classes_.tolist() == ["cat", "dog"]


@pytest.mark.parametrize("container", [lambda t: t, lambda t: dd.from_pandas(t, 2)], ids=[*"pd"])
def test_text_is_parsed_as_in_the_training_file(daskelm, container):
    days = pd.Series(pd.date_range("2020-01-01", periods=400))
    rows = table().assign(day=days.dt.strftime("%d/%m/%Y")).astype({"a": object})
    rows.loc[::5, "a"] = "lost"
    rows.to_csv("rows.csv", index=False)
    daskelm("fit rows.csv --target y --nodes 16 --missing lost --date-format %d/%m/%Y --model m")
    daskelm("predict m rows.csv -o predicted.csv")
    predicted = np.asarray(load("m").predict(container(pd.read_csv("rows.csv"))))
    np.testing.assert_allclose(predicted, pd.read_csv("predicted.csv").prediction, atol=1e-6)


@pytest.mark.parametrize("keep", ["statistics", "inputs"])
def test_held_out_rows_are_never_learned_or_forgotten(daskelm, keep):
    rows = table(900)
    months = rows[:300], rows[300:600], rows[600:]
    for number, month in enumerate(months):
        month.to_parquet(f"month{number}.parquet")
    options = "--target y --nodes 16 --init random --holdout 0.2"
    daskelm(f"fit month[01].parquet {options} --keep {keep} --model m")
    assert "20% of the rows are held out" in daskelm("add-rows m month2.parquet")
    daskelm("forget m month0.parquet")
    model = load("m").add_nodes(4, rows[300:], rows.y[300:]).forget(months[2], months[2].y)
    daskelm(f"fit month1.parquet {options} --model right")
    assert 200 < model.n_samples_seen_ == load("right").n_samples_seen_ < 280
    counts = []
    for row in range(12):  # some of which are held out
        one = months[1][row : row + 1]
        counts.append(model.forget(one, one.y).n_samples_seen_)
    assert {*np.diff(counts)} == {0, -1}
    for row in range(12):
        model.partial_fit(months[1][row : row + 1], months[1].y[row : row + 1])
    assert model.n_samples_seen_ == load("right").n_samples_seen_
