"""Labels decide: rows, columns and categories go by their labels, or the input is refused."""

import datetime
import gc
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import ShuffleSplit, cross_val_score

from daskelm import ELMRegressor, load
from daskelm.data.containers import chunking
from daskelm.errors import InputError

N_ROWS = 60
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(N_ROWS, 3))
TARGETS = np.c_[VALUES @ [1, 5, -9], np.sin(VALUES[:, 0])]
WEIGHTS = RANDOM.uniform(0.2, 5, N_ROWS)
NAMES = {
    "text": pd.Index([*"abc"]),
    "counted": pd.RangeIndex(3),
    "years": pd.Index([2019, 2020, 2021]),
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    "dates": pd.date_range("2020", periods=3),
}
INDEXES = {
    "counted": pd.RangeIndex(N_ROWS),
    "ids": pd.Index(RANDOM.permutation(1000)[:N_ROWS]),
    "times": pd.date_range("2020", periods=N_ROWS),
    "levels": pd.MultiIndex.from_product([[*"abcdef"], range(10)]),
    "repeated": pd.Index(np.arange(N_ROWS) // 2),
}
WITH_INDEX = {
    "pandas": lambda data: data,
    "dask": lambda data: dd.from_pandas(data, 3, sort=False),
}
WITHOUT_INDEX = {
    "polars": pl.from_pandas,
    "query": lambda data: pl.from_pandas(data).lazy(),
    "arrow": lambda data: pa.Table.from_pandas(data, preserve_index=False),
}
CONTAINERS = WITH_INDEX | WITHOUT_INDEX


def elm(**options):
    return ELMRegressor(12, alpha=0.1, **{"init": "random", "scaling": "standard"} | options)


def orders(count):
    return st.permutations(range(count)).map(list)


@settings(max_examples=60)
@given(st.data())
def test_tables_permuted_under_their_labels_give_the_same_predictions(data):
    def choose(options):
        return data.draw(st.sampled_from(sorted(options)))

    x_in, y_in, later_in = (choose(CONTAINERS) for _ in range(3))
    in_pandas = {x_in, y_in, later_in} <= {*WITH_INDEX}
    names = NAMES[choose(NAMES) if in_pandas else "text"]
    rows = choose({*INDEXES} - ({"levels"} if "dask" in (x_in, y_in, later_in) else set()))
    x = pd.DataFrame(VALUES, INDEXES[rows], names)
    y, weight = pd.DataFrame(TARGETS, x.index, names[:2]), pd.Series(WEIGHTS, x.index)
    x_rows = data.draw(orders(N_ROWS))
    y_rows, weight_rows = (
        data.draw(orders(N_ROWS)) if {x_in, y_in} <= {*WITH_INDEX} else x_rows for _ in range(2)
    )

    def given_as(columns, targets):
        return (
            CONTAINERS[x_in](x.iloc[x_rows, columns]),
            CONTAINERS[y_in](y.iloc[y_rows, targets]),
            weight.iloc[weight_rows],
        )

    columns, targets = data.draw(orders(3)), data.draw(orders(2))
    try:
        model = elm().fit(*given_as([0, 1, 2], [0, 1])).partial_fit(*given_as(columns, targets))
    except InputError as error:
        refusal = str(error)
    else:
        expected = elm().fit(VALUES, TARGETS, WEIGHTS).partial_fit(VALUES, TARGETS, WEIGHTS)
        predicted = model.predict(CONTAINERS[later_in](x.iloc[x_rows, columns]))
        np.testing.assert_allclose(predicted, expected.predict(VALUES[x_rows]), atol=1e-7)
        return
    assert rows in ("counted", "repeated")
    assert "index" in refusal


@settings(max_examples=25)
@given(st.data())
def test_grids_permuted_under_their_labels_give_the_same_predictions(data):
    def permuted(array):
        positions = {dim: data.draw(orders(size)) for dim, size in array.sizes.items()}
        array = array.isel(positions).transpose(*data.draw(st.permutations(array.dims)))
        return array.chunk(7) if data.draw(st.booleans()) else array

    def in_any_form(vector):
        return permuted(vector).to_series() if data.draw(st.booleans()) else permuted(vector)

    coords = {"time": INDEXES["times"], "level": [1000, 850, 500], "band": ["red", "blue"]}
    x = xr.DataArray(np.stack([VALUES, VALUES**2], -1), coords)
    y, weight = (xr.DataArray(v, {"time": x.time}) for v in (TARGETS[:, 0], WEIGHTS))
    table = pd.DataFrame(x.values.reshape(N_ROWS, -1), INDEXES["times"])
    expected = elm().fit(table.values, y.values, WEIGHTS)
    expected.partial_fit(table.values, y.values, WEIGHTS)
    if data.draw(st.booleans()):
        model = elm().fit(x, permuted(y), in_any_form(weight))
        model.partial_fit(permuted(x), in_any_form(y), in_any_form(weight))
        predicted = model.predict(permuted(x)).sortby("time")
    else:
        model = elm().fit(table, permuted(y), in_any_form(weight))
        predicted = model.partial_fit(table[::-1], permuted(y), permuted(weight)).predict(table)
    np.testing.assert_allclose(predicted, expected.predict(table.values), atol=1e-7)


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_a_store_and_a_given_scaling_go_by_any_names(names, store):
    x, y = pd.DataFrame(VALUES * [1, 10, 100], columns=names), TARGETS[:, 0]
    scaling = x.mean(), x.std()
    elm(scaling=[part.iloc[::-1] for part in scaling]).fit(x, y, store=store)
    expected = (
        elm(scaling=[part.to_numpy() for part in scaling])
        .fit(x.to_numpy(), y)
        .predict(x.to_numpy())
    )
    np.testing.assert_allclose(load(store).predict(x.iloc[:, ::-1]), expected, atol=1e-8)
    np.testing.assert_allclose(load(store).predict(pd.DataFrame(x.to_numpy())), expected, atol=1e-8)
    with pytest.raises(InputError, match="lacks"):
        load(store).predict(x.set_axis([1, 2, 3], axis=1))


def test_folds_follow_their_index():
    x, y = pd.DataFrame(VALUES, INDEXES["ids"]), TARGETS[:, 0]
    folds = pd.Series(np.arange(N_ROWS) // 20, x.index)
    first, second = (elm().fit(x, y, folds=given) for given in (folds, folds.sort_index()))
    np.testing.assert_allclose(first.statistics_.t_mean, second.statistics_.t_mean)


FILTERED = INDEXES["ids"].sort_values()
CUT_DIFFERENTLY = WITH_INDEX | {"dask in two": lambda data: dd.from_pandas(data, 2, sort=False)}


@pytest.mark.parametrize("y_in", CUT_DIFFERENTLY)
@pytest.mark.parametrize("x_in", WITH_INDEX)
def test_an_index_that_counts_the_rows_says_nothing(x_in, y_in):
    """As when a scaler has reset X's index, and y still has that of a split."""
    expected = elm().fit(VALUES, TARGETS[:, 0]).predict(VALUES)
    restarting = pd.Index(np.arange(N_ROWS) % 20)
    for other in INDEXES["ids"], FILTERED, INDEXES["times"], restarting:
        for ours, theirs in (other, None), (None, other):
            x, y = pd.DataFrame(VALUES, ours), pd.Series(TARGETS[:, 0], theirs)
            model = elm().fit(WITH_INDEX[x_in](x), CUT_DIFFERENTLY[y_in](y))
            np.testing.assert_allclose(model.predict(VALUES), expected)


@pytest.mark.parametrize("index", [FILTERED, INDEXES["times"], INDEXES["levels"]])
def test_a_count_still_says_nothing_after_scikit_learn_has_split_it(index):
    splits = ShuffleSplit(3, test_size=0.3, random_state=0)
    x, y = pd.DataFrame(VALUES, index), pd.Series(TARGETS[:, 0])
    scores = cross_val_score(elm(), x, y, cv=splits, error_score="raise")
    np.testing.assert_allclose(scores, cross_val_score(elm(), VALUES, y.to_numpy(), cv=splits))


@pytest.mark.parametrize("y_in", CUT_DIFFERENTLY)
@pytest.mark.parametrize("x_in", WITH_INDEX)
@pytest.mark.parametrize("labels", ["counted", "ids", "times"])
def test_an_index_of_other_rows_is_refused(labels, x_in, y_in):
    x = pd.DataFrame(VALUES, INDEXES[labels])
    y, every = pd.Series(TARGETS[:, 0], x.index), np.arange(N_ROWS)
    shifted = every[:-1], every[1:]
    with_other_gaps = np.delete(every, [5, 50]), np.delete(every, [20, 30])
    for ours, theirs in shifted, with_other_gaps, (every[::2], every[1::2]):
        rows, others = WITH_INDEX[x_in](x.iloc[ours]), CUT_DIFFERENTLY[y_in](y.iloc[theirs])
        with pytest.raises(InputError, match=r"index of y has other labels.*to_numpy"):
            elm().fit(rows, others)
        with pytest.raises(InputError, match="index of sample_weight has other labels"):
            elm().fit(rows, y.to_numpy()[ours], others)


def test_a_lazy_table_filtered_in_two_ways_is_refused():
    table = dd.from_pandas(TABLE, 2)
    with pytest.raises(InputError, match="other labels"):
        elm().fit(table[table.w != WEIGHTS[3]][[*"abc"]], table[table.w != WEIGHTS[9]].y)


TABLE = pd.DataFrame(VALUES, columns=[*"abc"]).assign(y=TARGETS[:, 0], w=WEIGHTS)
TABLE["key"] = np.arange(N_ROWS) % 7
KEYS = pd.DataFrame({"key": range(7)})


def assert_is_the_table_s(model):
    expected = elm().fit(VALUES, TABLE.y, TABLE.w).predict(VALUES)
    np.testing.assert_allclose(model.predict(VALUES), expected, atol=1e-8)


@pytest.mark.parametrize(
    "unorder",
    [
        lambda query: query.unique(),
        lambda query: query.join(pl.from_pandas(KEYS).lazy(), on="key"),
        lambda query: query.group_by("a").first(),
        lambda query: query.sort("key"),
        lambda query: query.sort(pl.col("a").shuffle()).cache(),
    ],
)
def test_a_polars_query_in_no_fixed_order_runs_once(unorder, monkeypatch, tmp_path):
    monkeypatch.setattr(chunking, "_PART_ROWS", 25)
    query = unorder(pl.from_pandas(TABLE).lazy())
    x = query.select("a", "b", "c")
    with dask.config.set({"temporary-directory": tmp_path}):
        model = elm().fit(x, query.select("y"), query.select("w"))
        assert_is_the_table_s(model)
        model.predict_to(x, result := tmp_path / "out.parquet", ids=[*"abc"], std=True)
    written = pd.read_parquet(result)
    result.unlink()
    expected = np.c_[model.predict(written, return_std=True)]
    np.testing.assert_allclose(written[["prediction", "std"]], expected)
    assert sorted(written.a) == sorted(TABLE.a)
    for bare in model.predict, model.hidden, lambda rows: model.predict_to(rows, result):
        with pytest.raises(InputError, match=r"would not line up.*collect"):
            bare(x)
    gc.collect()
    assert not [*tmp_path.iterdir()]
    for y in TABLE.y, pl.from_pandas(TABLE).lazy().unique("b").select("y"):
        with pytest.raises(InputError, match="order"):
            elm().fit(x, y)


def test_predictions_for_a_shuffled_dask_table_stay_with_their_rows(tmp_path):
    merged = dd.from_pandas(TABLE, 3).merge(dd.from_pandas(KEYS, 2), on="key", broadcast=False)
    model = elm().fit(TABLE[[*"abc"]], TABLE.y)
    both = dask.compute(merged, model.predict(merged))
    np.testing.assert_allclose(both[1], model.predict(both[0]))
    with pytest.raises(InputError, match="would not line up"):
        model.predict_to(merged, tmp_path / "out.parquet")
    model.predict_to(merged, tmp_path / "out.parquet", ids=[*"abc"])
    written = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(written.prediction, model.predict(written))


def test_a_shuffled_dask_table_runs_once():
    merged = dd.from_pandas(TABLE, 3).merge(dd.from_pandas(KEYS, 2), on="key", broadcast=False)
    x, matrix = merged[[*"abc"]], merged.values
    assert_is_the_table_s(elm().fit(x, merged.y, merged.w))
    assert_is_the_table_s(elm().fit(matrix[:, :3], matrix[:, 3], matrix[:, 4]))
    for pair in (x, merged.y.values), (x.values, merged.y.values), (x, TABLE.y.to_numpy()):
        with pytest.raises(InputError, match="order"):
            elm().fit(*pair)


DAYS = [datetime.date(2020, 1, 1 + day) for day in range(20)]


@pytest.mark.parametrize("container", [*CONTAINERS][1:])
@pytest.mark.parametrize(
    "cells",
    [
        [Decimal(n) for n in range(40)],
        [Decimal(n) / 4 for n in range(40)],
        [True, False] * 20,
        DAYS * 2,
        [b"a", b"b"] * 20,
    ],
    ids=["whole", "decimal", "truth", "date", "bytes"],
)
def test_a_column_s_kind_is_the_same_in_every_container(cells, container):
    x = pd.DataFrame({"a": pd.Series([None] * 20 + cells, dtype=object)})  # an empty partition
    expected = elm().fit(x, TARGETS[:, 0])
    model = elm().fit(CONTAINERS[container](x), TARGETS[:, 0])
    np.testing.assert_allclose(model.predict(x), expected.predict(x), atol=1e-8)
    np.testing.assert_allclose(expected.predict(CONTAINERS[container](x)), expected.predict(x))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_column_of_vectors_is_refused(container):
    x = CONTAINERS[container](pd.DataFrame({"embedding": VALUES.tolist()}))
    with pytest.raises(InputError, match="'embedding' holds vectors"):
        elm().fit(x, TARGETS[:, 0])


@pytest.mark.parametrize(
    "forms",
    [
        [
            [0, 1],
            [False, True],
            ["false", "true"],
            [Decimal("0.00"), Decimal("1.00")],
            ["00", "01"],
        ],
        [[0.1, 2.5], np.float32([0.1, 2.5]), ["0.10", "2.50"], [Decimal("0.100"), Decimal("2.5")]],
        [DAYS[:2], pd.to_datetime(DAYS[:2]), ["2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"]],
    ],
    ids=["truth", "fraction", "date"],
)
def test_a_category_is_the_same_in_every_type(forms):
    places = np.arange(N_ROWS) % 2
    tables = [pd.DataFrame({"code": pd.Series(form).take(places).array}) for form in forms]
    for fitted_on in tables:
        model = elm().fit(fitted_on.astype("category"), places)
        for table in tables:
            np.testing.assert_allclose(model.predict(table), places, atol=0.01)


def test_known_categories_that_are_equal_as_numbers_stay_apart():
    places = np.arange(N_ROWS) % 4
    x = pd.DataFrame({"version": pd.Categorical.from_codes(places, ["1.1", "1.10", "01", "1"])})
    np.testing.assert_allclose(elm().fit(x, places).predict(x), places, atol=0.1)


def test_predictions_reshape_as_they_now_are():
    predicted = elm().fit(TABLE[[*"abc"]], TABLE.y).predict(TABLE)
    predicted.iloc[:] = np.arange(N_ROWS)
    assert predicted.reshape(-1, 1)[:, 0].tolist() == predicted.tolist()
