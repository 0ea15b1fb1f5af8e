"""Stores and data on S3, against moto's server on loopback."""

import logging

import numpy as np
import pytest

from daskelm import ELMRegressor, load, read, verify
from daskelm.errors import ConflictError, DamagedStoreError, InputError, StoreExistsError
from daskelm.store.folders import folder_at
from tests.helpers import assert_is_ridge, regression, shop

SECRET = "dummy-secret-key"
pytestmark = pytest.mark.s3


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer
    from s3fs import S3FileSystem

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        system = S3FileSystem(use_listings_cache=False)
        system.mkdir("bucket")
        yield system
    server.stop()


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
    with pytest.raises(StoreExistsError, match="never overwritten"):
        ELMRegressor(5).fit(*regression(), store="s3://bucket/race", overwrite=True)
    first = ELMRegressor(10).fit(*regression(), store="s3://bucket/rivals.zarr")
    load("s3://bucket/rivals.zarr", "r+").remove_nodes([0])
    with pytest.raises(ConflictError):
        first.remove_nodes([1])


def test_a_server_that_ignores_the_condition_is_refused(s3, monkeypatch):
    pipe = s3.pipe_file
    monkeypatch.setattr(s3, "pipe_file", lambda path, content, **_: pipe(path, content))
    with pytest.raises(OSError, match="ignores conditional writes"):
        ELMRegressor(5).fit(*regression(), store="s3://bucket/unsafe.zarr")


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz", "a.zarr", "a.nc"])
def test_data_on_s3_and_workers_that_write_there(s3, daskelm, name):
    x, y = shop()
    table = x[["count", "member"]].astype(float).assign(y=y)
    table.to_parquet("a.parquet"), table.to_csv("a.csv.gz", index=False)
    table.to_xarray().to_zarr("a.zarr", consolidated=False), table.to_xarray().to_netcdf("a.nc")
    s3.put(name, f"bucket/{name}", recursive=True)
    workers = "--workers 2" * (name == "a.parquet")
    daskelm(f"fit s3://bucket/{name} --target y --model s3://bucket/m-{name} --nodes 9 {workers}")
    expected = ELMRegressor(9).fit(*read(name, "y")).predict(table)
    np.testing.assert_allclose(load(f"s3://bucket/m-{name}").predict(table), expected)


@pytest.mark.parametrize("url", [f"s3://key:{SECRET}@bucket/m", f"s3://bucket/m?secret={SECRET}"])
def test_a_credential_in_a_url_is_not_repeated(s3, url):
    for action in (load, read):
        with pytest.raises(InputError, match="must not hold") as caught:
            action(url)
        assert SECRET not in str(caught.value)
