"""Stores and data on S3, against moto and MinIO on loopback. Run by `make test-s3`."""

import logging
import pickle
import signal
import threading
from uuid import uuid4

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest

from daskelm import ELMRegressor, load, read, verify
from daskelm.errors import ConflictError, DamagedStoreError, InputError, StoreExistsError
from daskelm.store.folders import folder_at
from tests.engine.test_writing import read_back
from tests.helpers import assert_is_ridge, regression, shop
from tests.store.s3_servers import KEY, SECRET, Proxy, minio, moto

pytestmark = pytest.mark.s3


@pytest.fixture(scope="module", params=[moto, minio])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def s3(proxy, monkeypatch):
    from s3fs import S3FileSystem

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    S3FileSystem.clear_instance_cache()
    system = S3FileSystem(use_listings_cache=False)
    system.makedirs("bucket", exist_ok=True)
    return system


def test_a_store_s_whole_life(s3, caplog):
    caplog.set_level(logging.DEBUG, "daskelm")
    (x, y), store = regression(), "s3://bucket/life.zarr"
    ELMRegressor(10).fit(x[:500], y[:500], store=store, keep="hidden")
    load(store, "r+").add_nodes(5).partial_fit(x[500:], y[500:]).forget(x[:50], y[:50])
    assert_is_ridge(load(store), x[50:], y[50:])
    assert len(s3.glob("bucket/life.zarr/commits/0*/zarr.json")) == 1
    assert SECRET not in caplog.text + str(s3.cat("bucket/life.zarr/**/*.json"))
    with pytest.raises(StoreExistsError):
        ELMRegressor(10).fit(x, y, store=store)
    verify(store)
    s3.rm(s3.glob("bucket/life.zarr/rows/*/x/c.*")[0])
    with pytest.raises(DamagedStoreError, match="rows/"):
        verify(store)


def test_the_commit_is_a_conditional_write(s3):
    folder = folder_at("s3://bucket/race")
    folder.create("key", b"first")
    with pytest.raises(FileExistsError):
        folder.create("key", b"second")
    folder.copy_from(folder, "key", "copy")
    assert folder.read("copy").tobytes() == b"first"
    with pytest.raises(StoreExistsError, match="never overwritten"):
        ELMRegressor(5).fit(*regression(), store="s3://bucket/race", overwrite=True)
    first = ELMRegressor(10).fit(*regression(), store="s3://bucket/rivals.zarr")
    load("s3://bucket/rivals.zarr", "r+").remove_nodes([0])
    with pytest.raises(ConflictError):
        first.remove_nodes([1])


def test_ctrl_c_during_a_slow_put_of_the_manifest(s3, proxy):
    (x, y), store = regression(), "s3://bucket/slow.zarr"
    model, gave_up, landed = ELMRegressor(10).fit(x, y, store=store), *events(2)

    def slowly(forward):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        gave_up.wait(30)
        reply = forward()
        landed.set()
        return reply

    proxy.on_put("commits/000002/zarr.json", slowly)
    with pytest.raises(KeyboardInterrupt):
        model.forget(x[:50], y[:50])
    gave_up.set()
    assert landed.wait(30)
    verify(store)
    assert_is_ridge(load(store, "r+").add_nodes(2), x[50:], y[50:])
    assert len(s3.glob("bucket/slow.zarr/rows/0*/zarr.json")) == 1


def events(count):
    return [threading.Event() for _ in range(count)]


def test_a_409_is_tried_again(s3, proxy):
    reply = b"<Error><Code>ConditionalRequestConflict</Code><Message>Retry</Message></Error>"
    model = ELMRegressor(10).fit(*regression(), store="s3://bucket/busy.zarr")
    proxy.on_put("commits/000002/zarr.json", lambda _: (409, {}, reply), times=2)
    model.remove_nodes([0])
    assert (len(load("s3://bucket/busy.zarr").node_ids_), proxy.n_faults) == (9, 2)


def test_every_request_may_arrive_twice(s3, proxy):
    """As when a reply is lost, and the client sends the request again."""
    (x, y), store = regression(), "s3://bucket/twice.zarr"
    proxy.on_put("", lambda forward: forward() and forward(), times=np.inf)
    ELMRegressor(10).fit(x, y, store=store).forget(x[:50], y[:50])
    assert_is_ridge(load(store), x[50:], y[50:])


@pytest.mark.parametrize("name", ["b.parquet", "b.csv", "b.zarr", "b.nc"])
def test_a_configured_secret_stays_out_of_task_graphs(s3, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"key": KEY, "secret": SECRET})
    upload(s3, name)
    sent = []

    def scheduler(graph, keys, **_):
        result = dask.get(graph, keys)
        sent.append(cloudpickle.dumps((graph, result)))
        return result

    with dask.config.set(scheduler=scheduler):
        rows = read(f"s3://bucket/{name}", "y")
        model = ELMRegressor(9).fit(*rows, store=f"s3://bucket/secret-{name}").add_nodes(1)
        model.predict_to(rows[0], f"s3://bucket/secret-{name}.nc")
    assert sent
    assert SECRET.encode() not in b"".join([*sent, pickle.dumps(model)])


def upload(s3, name):
    x, y = shop()
    table = x[["count", "member"]].astype(float).assign(y=y)
    if name.endswith(".zarr"):
        table.to_xarray().to_zarr(name, consolidated=False)
    elif name.endswith(".nc"):
        table.to_xarray().to_netcdf(name)
    else:
        (table.to_csv if ".csv" in name else table.to_parquet)(name, index=False)
    s3.put(name, f"bucket/{name}", recursive=True)
    return table


def test_a_server_that_ignores_the_condition_is_refused(s3, monkeypatch):
    pipe = s3.pipe_file
    monkeypatch.setattr(s3, "pipe_file", lambda path, content, **_: pipe(path, content))
    with pytest.raises(OSError, match="ignores conditional writes"):
        ELMRegressor(5).fit(*regression(), store="s3://bucket/unsafe.zarr")


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz", "a.zarr", "a.nc"])
def test_data_on_s3_and_workers_that_write_there(s3, daskelm, name):
    table = upload(s3, name)
    workers = "--workers 2" * (name == "a.parquet")
    daskelm(f"fit s3://bucket/{name} --target y --model s3://bucket/m-{name} --nodes 9 {workers}")
    expected = ELMRegressor(9).fit(*read(name, "y")).predict(table)
    daskelm(
        f"predict s3://bucket/m-{name} s3://bucket/{name} -o s3://bucket/p-{name}.csv {workers}"
    )
    np.testing.assert_allclose(pd.read_csv(f"s3://bucket/p-{name}.csv")["prediction"], expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "zarr", "nc"])
def test_predictions_appear_on_s3_whole_or_not_at_all(s3, tmp_path, suffix):
    (x, y), url = regression(), f"s3://bucket/{suffix}/out.{suffix}"
    model, broken = ELMRegressor(9).fit(x, y), np.r_[x, x[:1] * np.nan]

    def written():
        assert s3.ls(f"bucket/{suffix}") == [url.removeprefix("s3://")]
        s3.get(url, str(copy := tmp_path / f"{uuid4().hex}.{suffix}"), recursive=True)
        return read_back(copy)["prediction"]

    with pytest.raises(InputError, match="NaN"):
        model.predict_to(da.from_array(broken, (100, -1)), url)
    assert not s3.find(f"bucket/{suffix}")
    model.predict_to(da.from_array(x, (100, -1)), url)
    with pytest.raises(StoreExistsError):
        model.predict_to(x, url)
    with pytest.raises(InputError, match="NaN"):
        model.predict_to(da.from_array(broken, (100, -1)), url, overwrite=True)
    np.testing.assert_allclose(written(), model.predict(x))
    model.predict_to(dd.from_array(x[:250], 100), url, overwrite=True)
    np.testing.assert_allclose(written(), model.predict(x[:250]))


def test_a_zip_file_on_s3(s3):
    x, y = regression()
    ELMRegressor(9).fit(x, y).save("s3://bucket/model.zip")
    assert_is_ridge(load("s3://bucket/model.zip").remove_nodes([0]), x, y)


@pytest.mark.parametrize("url", [f"s3://key:{SECRET}@bucket/m", f"s3://bucket/m?secret={SECRET}"])
def test_a_credential_in_a_url_is_not_repeated(s3, url):
    for action in (load, read):
        with pytest.raises(InputError, match="must not hold") as caught:
            action(url)
        assert SECRET not in str(caught.value)
