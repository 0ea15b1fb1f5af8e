"""Echo-state networks against a loop of one step at a time, and scikit-learn's ridge."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import block_diag
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from daskelm import ESNRegressor, ReadingOptions, lagged, load
from daskelm.data.containers import chunking
from daskelm.errors import InputError

N = 3000
RANDOM = np.random.default_rng(0)
X = RANDOM.normal([3, -1], [2, 0.5], (N, 2))
Y = np.roll(X[:, 0], 2) * np.roll(X[:, 1], 1) + RANDOM.normal(0, 0.1, N)
LABELS = RANDOM.choice(["a", "b", "c"], N, p=[0.6, 0.38, 0.02])  # "c" never leaves its washout


def esn(n_hidden=40, **parameters):
    return ESNRegressor(n_hidden, **{"alpha": 0.01} | parameters)


def looped(model, x, labels=None):
    """The active nodes' states, and each row's age in its series."""
    layer = model._model.layer.select(model._model.active)
    scaled = (x - layer.encoding.scaling.mean) / layer.encoding.scaling.scale
    labels, columns = np.zeros(len(x)) if labels is None else labels, []
    for nodes in (block.nodes for block in layer.blocks):
        each = nodes.reservoirs
        w, v = block_diag(*each.recurrent), np.hstack(each.weights)
        a, states, rows = model.leak_rate, {}, []
        for label, row in zip(labels, scaled, strict=True):
            s = states.get(label, np.zeros(len(w)))
            states[label] = (1 - a) * s + a * np.tanh(s @ w + row @ v + each.biases.ravel())
            rows.append(states[label][nodes.units])
        columns.append(rows)
    return np.hstack(columns), pd.Series(labels).groupby(labels).cumcount().to_numpy()


def assert_is_ridge(model, x=X, y=Y, labels=None, among=True, weight=None):
    h, ages = looped(model, x, labels)
    rows = (ages >= model.washout_) & among
    ridge = Ridge(model.alpha_).fit(h[rows], y[rows], None if weight is None else weight[rows])
    assert model.n_samples_seen_ == rows.sum()
    np.testing.assert_allclose(model.output_weights_, ridge.coef_, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(model.predict(x, labels), ridge.predict(h), atol=1e-5)


@pytest.mark.parametrize("labels", [None, LABELS, np.sort(LABELS)], ids=["one", "mixed", "sorted"])
@pytest.mark.parametrize("chunks", [None, 70, (1, 0, 2, 2997)])
def test_any_chunking_gives_the_loop_s_states_and_the_ridge_on_them(chunks, labels):
    x = X if chunks is None else da.from_array(X, (chunks, 1))
    model = esn().fit(x, Y, series=labels)
    hidden = model.hidden(x, series=labels)
    assert isinstance(hidden, type(x))
    np.testing.assert_allclose(hidden, looped(model, X, labels)[0], atol=1e-7)
    assert_is_ridge(model, labels=labels)


@pytest.mark.parametrize(
    "parameters",
    [
        {"leak_rate": 0.3},
        {"spectral_radius": 1.0},
        {"weight_scale": 20},
        {"washout": 0},
        {"washout": 700},
    ],
    ids=str,
)
def test_other_reservoirs_are_as_exact(parameters):
    model = esn(**parameters).fit(da.from_array(X, (500, 2)), Y)
    np.testing.assert_allclose(model.hidden(X), looped(model, X)[0], atol=1e-6)
    assert_is_ridge(model)


def test_a_series_longer_than_a_window_of_states():
    x = np.tile(X, (6, 1))
    model = esn(1100).fit(X[:300], Y[:300]).remove_nodes(range(0, 1100, 2))
    once = looped(model, X)[0]
    np.testing.assert_allclose(
        model.hidden(x).reshape(6, N, -1)[:, 300:] - once[300:], 0, atol=1e-7
    )


def test_the_washout_follows_the_reservoir_s_memory():
    usual, quick, slow = (
        esn(**parameters).fit(X, Y).washout_
        for parameters in ({}, {"spectral_radius": 0.3}, {"leak_rate": 0.2})
    )
    assert 4 * quick < usual < slow / 3
    with pytest.raises(InputError, match="does not forget"):
        esn(spectral_radius=3).fit(X, Y)
    with pytest.raises(InputError, match="lower washout"):
        esn().fit(X[:50], Y[:50])


@pytest.mark.parametrize("keep", ["statistics", "inputs", "hidden"])
def test_updates_of_a_store(tmp_path, keep):
    first, path = slice(1000), tmp_path / "model"
    esn().fit(X[first], Y[first], LABELS[first], store=path, keep=keep)
    for rows in slice(1000, 1001), slice(1001, 1040), slice(1040, N):
        load(path, "r+").partial_fit(X[rows], Y[rows], LABELS[rows])
    assert_is_ridge(model := load(path, "r+"), labels=LABELS)
    model.add_nodes(50, *(X, Y, LABELS) * (keep == "statistics"))
    assert_is_ridge(load(path), labels=LABELS)
    model.remove_nodes([3, 41]).prune(60).compact().set_alpha(0.1)
    assert_is_ridge(load(path), labels=LABELS)
    if keep != "statistics":
        kept, (states, ages) = model.hidden().compute(), looped(model, X, LABELS)
        np.testing.assert_allclose(kept.sum(0), states[ages >= model.washout_].sum(0), atol=1e-5)


def test_added_nodes_are_those_of_a_larger_fit_and_only_they_are_summarised(tmp_path):
    model = esn().fit(X, Y, store=tmp_path)
    before = {*(tmp_path / "statistics").iterdir()}
    larger = esn(100).fit(X, Y)
    np.testing.assert_allclose(model.add_nodes(60).predict(X), larger.predict(X), atol=1e-6)
    assert before < {*(tmp_path / "statistics").iterdir()}


def test_a_stream_from_its_first_rows():
    model = esn()
    for rows in np.split(np.arange(N), [200, 210, 300, 301, 900]):
        model = pickle.loads(pickle.dumps(model)) if rows[0] == 900 else model
        model.partial_fit(X[rows], Y[rows])
    assert_is_ridge(model)
    assert model.partial_fit(X[900:], Y[900:], again=False).n_samples_seen_ == N - model.washout_


def test_rows_that_are_not_learned_still_drive_the_reservoir():
    weight, table = RANDOM.choice([0, 1, 2.5], N), pd.DataFrame(X, columns=["u", "v"])
    y = np.where(np.arange(N) % 7, Y, np.nan)
    model = esn().fit(table, y, sample_weight=weight)
    assert_is_ridge(model, among=(weight > 0) & ~np.isnan(y), weight=weight)


def test_batches_are_run_again_dropped_and_replaced(tmp_path):
    batch = np.repeat(["a", "b", "c"], 1000)
    model = esn().fit(X[:2000], Y[:2000], batch=batch[:2000], store=tmp_path)
    for name in "cacb":
        model.partial_fit(X[batch == name], Y[batch == name], batch=name)
    assert_is_ridge(model)
    model.drop_batches(["c"]).partial_fit(X[2000:], -Y[2000:], batch="d")
    model.partial_fit(X[2000:], Y[2000:], batch="d", replace=True)
    assert_is_ridge(model.drop_batches(["a"]).add_nodes(8), among=batch != "a")


def test_merged_parts_go_on_from_their_own_last_steps(tmp_path):
    labels = np.repeat(["a", "b"], N // 2)
    model = esn().fit(X[:1500], Y[:1500], labels[:1500], store=tmp_path / "model")
    model.fit_part(X[1500:2500], Y[1500:2500], labels[1500:2500], store=tmp_path / "part")
    model.merge([tmp_path / "part"]).partial_fit(X[2500:], Y[2500:], labels[2500:])
    assert_is_ridge(model.add_nodes(8), labels=labels)


def test_validation_is_forward_within_each_series():
    labels = np.repeat(["a", "b"], N // 2)
    model = esn().fit(X, Y, labels).tune([40], [0.01])
    h, ages = looped(model, X, labels)
    errors = []
    for start, stop in (900, 1200), (1200, 1500):
        earlier, judged = (ages >= model.washout_) & (ages < start), (ages >= start) & (ages < stop)
        errors.append(Ridge(0.01).fit(h[earlier], Y[earlier]).predict(h[judged]) - Y[judged])
    assert model.cv_results_.method == "forward"
    assert model.cv_results_.mse.item() == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


def test_growth_and_scores(tmp_path):
    model = ESNRegressor(32).fit(X, Y, store=tmp_path)
    before, warm = model.score(X, Y), slice(model.washout_, None)
    assert before == pytest.approx(r2_score(Y[warm], model.predict(X)[warm]))
    assert model.grow(128).score(X, Y) > max(before + 0.03, 0.95)
    assert "ESNRegressor" in model.report(X, Y)


def test_tables_grids_and_a_column_of_series():
    ages = pd.Series(LABELS).groupby(LABELS).cumcount().to_numpy()
    table = pd.DataFrame({"t": ages, "u": X[:, 0], "site": LABELS}, np.arange(N) * 2)
    lazy, y = dd.from_pandas(table, 5), pd.Series(Y, table.index, name="y")
    reading = ReadingOptions(time="t", holdout=0.2)
    model = esn().fit(lazy, dd.from_pandas(y, 5), series="site", reading=reading)
    expected = clone(model).fit(table, y, series=LABELS, reading=reading).predict(table, LABELS)
    pd.testing.assert_series_equal(model.predict(lazy).compute(), pd.Series(expected), atol=1e-5)
    np.testing.assert_allclose(model.predict(table.assign(t=table.t + 10**6)), expected, atol=1e-5)
    assert model.evaluate(table, y, held_out=True).attrs["rows"] == N // 5
    with pytest.raises(InputError, match="order of time"):
        model.predict(table[::-1])
    grid = xr.DataArray(X, {"time": np.arange(N)}, ["time", "feature"]).chunk(time=700)
    result = esn().fit(grid, xr.DataArray(Y, grid.time.coords)).predict(grid)
    assert result.chunks
    np.testing.assert_allclose(result, esn().fit(X, Y).predict(X), atol=1e-5)


@pytest.mark.parametrize("direct_links", [False, True])
def test_generation_equals_predicting_one_step_at_a_time(direct_links):
    waves = pd.DataFrame({"u": np.sin(np.arange(600) / 4), "v": np.cos(np.arange(600) / 9)})
    model = esn(direct_links=direct_links).fit(waves[:-1], waves[["v", "u"]].shift(-1)[:-1])
    generated = model.generate(waves, 5)
    for _ in range(5):
        waves = pd.concat([waves, model.predict(waves).tail(1)], ignore_index=True)
    np.testing.assert_allclose(generated, waves[["v", "u"]].tail(5), atol=1e-6)


def test_a_saved_copy_holds_its_last_steps_only_on_request(tmp_path):
    model = esn().fit(X[:2000], Y[:2000])
    model.save(tmp_path / "bare")
    model.save(tmp_path / "whole", statistics=True)
    assert not load(tmp_path / "bare").schema_.series.stacked.values.size
    afresh = load(tmp_path / "bare").partial_fit(X[2000:], Y[2000:])
    assert afresh.n_samples_seen_ == N - 2 * model.washout_
    assert_is_ridge(load(tmp_path / "whole").partial_fit(X[2000:], Y[2000:]))


def test_what_cannot_work_is_refused():
    model = esn().fit(X, Y)
    for call, message in [
        (lambda: model.forget(X[:5], Y[:5]), "single rows"),
        (lambda: model.correct((X, Y), (X, Y)), "single rows"),
        (lambda: model.importance(X, Y), "rows before it"),
        (model.to_onnx, "ONNX"),
        (model.choose_nodes, "guided"),
        (lambda: model.generate(X, 3), "next row"),
        (lambda: model.add_nodes(4, X[::-1], Y[::-1]), "not the"),
        (lambda: model.predict(X, LABELS[1:]), "series has"),
        (lambda: esn().fit(X, Y, LABELS[1:]), "series has"),
        (lambda: esn(leak_rate=0).fit(X, Y), "leak_rate"),
        (lambda: esn(washout=-1).fit(X, Y), "washout"),
        (lambda: esn().fit(X, Y, reading=ReadingOptions(holdout=0.2)), "--time"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_on_a_cluster(client, tmp_path):
    table = dd.from_pandas(pd.DataFrame({"site": LABELS, "u": X[:, 0], "v": X[:, 1]}), 4)
    x, y = lagged(table, "v", by="site")
    model = esn().fit(x, y, series="site", store=tmp_path / "model").add_nodes(8)
    model.predict_to(x, tmp_path / "out.parquet")
    expected = esn(48).fit(x.compute(), y.compute(), series="site").predict(x.compute())
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "out.parquet").prediction, expected, 0, 1e-5
    )


HOURS = pd.date_range("2024-03-01", periods=N, freq="h", tz="Europe/Oslo")
IS_PRESENT = RANDOM.random(N) > 0.05
IS_PRESENT[1000:1700], IS_PRESENT[[0, -1]] = False, True  # for longer than the reservoir remembers
HELD = pd.DataFrame(X).where(pd.Series(IS_PRESENT), axis=0).ffill().to_numpy()
GIVEN = {"scaling": ([3, -1], [2, 0.5]), "washout": 0}
CALENDARS = {
    "hours": HOURS,
    "local days": pd.date_range("2001", periods=N, tz="Europe/London"),
    "business days": pd.date_range("2001", periods=N, freq="B", tz="Asia/Tokyo"),
    "months": pd.period_range("1700", periods=N, freq="M"),
    "jitter": HOURS + pd.to_timedelta(RANDOM.uniform(-100, 100, N), "s"),
    "durations": pd.to_timedelta(np.arange(N), "ms"),
    "noleap": xr.date_range("1700", periods=N, freq="MS", calendar="noleap"),
}


def assert_bridges_the_gaps(model, predicted):
    """Against a fit on every step, in which the missing ones repeat an input and weigh nothing."""
    expected = esn(**GIVEN).fit(HELD, Y, sample_weight=IS_PRESENT)
    assert model.n_samples_seen_ == IS_PRESENT.sum()
    np.testing.assert_allclose(predicted, expected.predict(HELD)[IS_PRESENT], atol=1e-5)


@pytest.mark.parametrize("times", CALENDARS.values(), ids=CALENDARS)
def test_time_passes_in_the_gaps_of_an_index(times):
    x = pd.DataFrame(X, times)[IS_PRESENT]
    model = esn(**GIVEN).fit(x, Y[IS_PRESENT])
    assert_bridges_the_gaps(model, model.predict(x))


@pytest.mark.parametrize(
    "container",
    [
        lambda x: dd.from_pandas(x, 7),
        lambda x: xr.DataArray(x.to_numpy(), {"time": x.index}, ["time", "input"]).chunk(time=90),
    ],
    ids=["dask", "xarray"],
)
def test_gaps_between_chunks_and_between_calls(container, tmp_path):
    x, y = pd.DataFrame(X, HOURS)[IS_PRESENT], Y[IS_PRESENT]
    seam = IS_PRESENT[:1000].sum()
    esn(20, **GIVEN).fit(container(x[:seam]), y[:seam], store=tmp_path / "model")
    model = load(tmp_path / "model", mode="r+").partial_fit(container(x[seam:]), y[seam:])
    assert_bridges_the_gaps(model.add_nodes(20), model.predict(container(x)).compute())


def test_gaps_in_a_column_of_times_are_each_series_own():
    whole = pd.DataFrame({"time": HOURS, "u": X[:, 0], "site": "whole"})
    gapped = whole.assign(site="gapped")[IS_PRESENT]
    table = pd.concat([whole, gapped]).sort_values("time", ignore_index=True)
    model = esn().fit(table, table.u, series="site", reading=ReadingOptions(time="time"))
    expected = model.predict(whole.assign(u=HELD[:, 0], site="gapped"))[IS_PRESENT]
    np.testing.assert_allclose(model.predict(table)[table.site == "gapped"], expected, atol=1e-5)


def test_generation_goes_on_from_a_history_with_a_gap():
    wave = pd.Series(np.sin(np.arange(N) / 5), HOURS, name="level")
    model = esn().fit(wave.to_frame()[:-1], wave.shift(-1)[:-1])
    gapped = wave.drop(HOURS[-5:-1])
    expected = model.generate(gapped.reindex(HOURS).ffill().to_numpy(), 3)
    np.testing.assert_allclose(model.generate(gapped, 3), expected, atol=1e-6)


def test_times_that_have_no_place_among_the_steps_are_refused():
    model = esn().fit(pd.DataFrame(X, HOURS), Y)
    events = HOURS[0] + pd.to_timedelta(RANDOM.exponential(size=N).cumsum(), "h")
    for call, message in [
        (lambda: esn().fit(pd.DataFrame(X, events), Y), "not evenly spaced"),
        (lambda: esn().fit(pd.DataFrame(X, HOURS[::-1]), Y), "order of time"),
        (lambda: model.partial_fit(pd.DataFrame(X, HOURS), Y), "order of time"),
        (lambda: model.predict(pd.DataFrame(X, CALENDARS["durations"])), "its step is 3600"),
        (lambda: model.predict(pd.DataFrame(X, CALENDARS["months"])), "steps are missing"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_long_ids_are_different_series():
    ids = 2**62 + (LABELS == "a")
    assert_is_ridge(esn().fit(X, Y, series=ids), labels=ids)


def test_each_cell_of_a_grid_keeps_its_own_past_in_blocks_of_any_size(monkeypatch):
    monkeypatch.setattr(chunking, "PART_BYTES", 1500)
    coords = {"time": HOURS[:30].delete([7, 8]), "cell": range(6), "input": [0, 1]}
    x = xr.DataArray(X[: 28 * 6].reshape(28, 6, 2), coords).chunk(time=5, cell=2)
    model = esn(washout=0).fit(x, x.sum("input"), series=x.cell)
    expected = model.hidden(x.sel(cell=[4]), series=x.cell[4:5])
    np.testing.assert_allclose(model.hidden(x, series=x.cell).sel(cell=[4]), expected, atol=1e-7)


@pytest.mark.parametrize("container", [lambda x: x, lambda x: dd.from_pandas(x, chunksize=50)])
def test_predictions_go_on_from_the_training_rows_if_their_times_do(container):
    x = pd.DataFrame({"u": X[:, 0], "site": ["a", "b"] * (N // 2)}, HOURS[: N // 2].repeat(2))
    model = esn().fit(x[:2000], Y[:2000], series="site")
    np.testing.assert_allclose(
        model.predict(container(x[2000:])), model.predict(x)[2000:], atol=1e-5
    )
    for unrelated in x[500:900], x[2600:]:
        from_rest = model.predict(unrelated.reset_index(drop=True))
        np.testing.assert_allclose(model.predict(container(unrelated)), from_rest, atol=1e-5)
