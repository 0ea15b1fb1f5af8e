"""The same results on a distributed cluster."""

import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from dask.utils import key_split
from distributed import get_task_stream

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.cli.options import Computing
from daskelm.cli.running.clusters import running_on
from daskelm.data.containers import chunking
from daskelm.engine import graphs
from daskelm.errors import InputError
from tests.engine.test_writing import FORMATS, read_back
from tests.helpers import assert_is_ridge, classification, kinds_read, regression, shop, write_group


def test_every_pass_runs_on_the_user_s_client(client, tmp_path, store):
    x, y = classification(20_000, 30)
    group = write_group(tmp_path / "data.zarr", 1000, x=x, y=y)
    with get_task_stream() as stream:
        model = ELMClassifier(100, cv=2, precision="float64")
        model.fit(group["x"], da.from_zarr(group["y"]), store=store, keep="hidden")
        load(store, "r+").add_nodes(20).forget(da.from_array(x[:3000], 700), y[:3000])
    assert {"scan", "summarise"} <= {key_split(task["key"]) for task in stream.data}
    model = load(store)
    assert_is_ridge(model, x[3000:], y[3000:])
    np.testing.assert_array_equal(model.predict(group["x"]).compute(), model.predict(x))
    np.testing.assert_allclose(model.hidden().compute(), model.hidden(x[3000:]), atol=1e-12)
    assert model.score(group["x"], group["y"]) == pytest.approx(model.score(x, y))


def test_a_client_that_is_not_the_default(client, monkeypatch):
    x, y = regression()
    monkeypatch.setattr("distributed.client._get_global_client", lambda: None)
    with dask.config.set(scheduler=client):
        assert_is_ridge(ELMRegressor(20).fit(da.from_array(x, (100, 6)), y), x, y)


def test_a_worker_s_error_reaches_the_caller(client, store):
    x, y = regression(20_000)
    x[-1, 3] = np.nan
    with pytest.raises(InputError, match="NaN in column 3"):
        ELMRegressor(200).fit(da.from_array(x, (1000, 6)), y, store=store)
    assert not store.exists()


def test_a_killed_worker_changes_nothing(client, store, tmp_path):
    x, y = regression(20_000)

    def die_once(chunk, block_id=None):
        if block_id[0] == 15 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    lazy = da.from_array(x, (1000, 6)).map_blocks(die_once, meta=x[:0])
    model = ELMRegressor(300, alpha=1.0, precision="float64").fit(lazy, y, store=store)
    assert (tmp_path / "died").exists()
    assert model.n_samples_seen_ == len(x)
    assert_is_ridge(model, x, y)


def test_the_client_reads_no_rows(client, daskelm, store):
    x, y = shop()
    x.assign(y=y).to_parquet("data.parquet")
    where = f"--scheduler {client.scheduler.address}"
    with kinds_read(store) as kinds:
        daskelm(f"fit data.parquet --target y --model {store} --nodes 20 {where}")
        daskelm(f"add-nodes {store} 5 {where}")
        daskelm(f"verify {store} {where}")
    assert "rows" not in kinds
    assert "600 predictions" in daskelm(f"predict {store} data.parquet -o out.csv {where}")
    assert_is_ridge(load(store), x, y)


def test_persisted_and_shuffled_rows_on_a_cluster(client):
    x, y = regression()
    rows = da.from_array(np.c_[x, y], (100, -1)).persist() + 0
    assert_is_ridge(ELMRegressor(10).fit(rows[:, :-1], rows[:, -1]), x, y)
    table = pd.DataFrame(np.c_[x, y]).add_prefix("x")
    for n_partitions in 1, 4:
        lazy = dd.from_pandas(table, 3).shuffle("x0", npartitions=n_partitions)
        model = ELMRegressor(10).fit(lazy.drop(columns="x6"), lazy.x6)
        assert_is_ridge(model, table.drop(columns="x6"), y)


@FORMATS
def test_on_a_cluster_no_prediction_reaches_the_client(client, tmp_path, suffix, monkeypatch):
    (x, y), path = regression(200_000), tmp_path / f"a.{suffix}"
    model, received, gather = ELMRegressor(10).fit(x[:500], y[:500]), [], client._gather_remote

    async def counted(*arguments):
        received.append(len(pickle.dumps(reply := await gather(*arguments))))
        return reply

    monkeypatch.setattr(client, "_gather_remote", counted)
    monkeypatch.chdir(tmp_path)  # which the workers do not follow
    model.predict_to(dd.from_array(x, 70_000), path.name)
    assert 0 < sum(received) < 0.05 * y.nbytes
    np.testing.assert_allclose(read_back(path)["prediction"], model.predict(x))


def test_a_local_cluster_adapts_and_listens_on_loopback_only():
    x, y = regression()
    with running_on(Computing(workers="0-2", memory_limit="1GiB")):
        assert_is_ridge(ELMRegressor(20).fit(da.from_array(x, (100, 6)), y), x, y)
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [c for process in family for c in process.net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("container", ["zarr", "dask"])
def test_the_graph_does_not_grow_with_the_rows(container, tmp_path):
    def lazy(name, *width):
        if container == "dask":
            return da.ones((10**10, *width), chunks=(10**5, *width))
        return zarr.create_array(
            tmp_path / name, shape=(10**10, *width), chunks=(10**5, *width), dtype="f4"
        )

    def measure(graph, *_, **__):
        raise InterruptedError(len(pickle.dumps(graph)))

    with dask.config.set(scheduler=measure), pytest.raises(InterruptedError) as size:
        ELMRegressor().fit(lazy("x", 90), lazy("y"))
    assert size.value.args[0] < 2e6


def test_a_long_source_runs_as_several_graphs(monkeypatch):
    monkeypatch.setattr(graphs, "_GRAPH_PARTS", 5)
    monkeypatch.setattr(chunking, "_PART_ROWS", 7)
    x, y = regression()
    assert_is_ridge(ELMRegressor(20).fit(da.from_array(x, (7, 6)), y), x, y)
