"""What a failed or interrupted update leaves behind, and what the next command finds."""

import errno
import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

from daskelm import ELMRegressor, load, verify
from daskelm.errors import ConflictError, DamagedStoreError, InputError, StoreError
from daskelm.store import documents
from daskelm.store.folders import LocalFolder
from tests.helpers import assert_is_ridge, files_of, regression

X, Y = regression(900)


def holds_first_row(store):
    return any(X[0].tobytes() in content for content, _ in files_of(store).values())


def interrupt_removals(patch, n_times):
    """Ctrl-C as the writer starts to delete the old rows."""
    remove, left = LocalFolder.remove, [n_times]

    def interrupted(folder, *keys):
        if left[0] and any(key.startswith("rows/") for key in keys):
            left[0] -= 1
            raise KeyboardInterrupt
        return remove(folder, *keys)

    patch.setattr(LocalFolder, "remove", interrupted)


def test_ctrl_c_just_after_forget_commits_still_deletes_the_row(store, monkeypatch):
    model = ELMRegressor(10).fit(X, Y, store=store)
    interrupt_removals(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        model.forget(X[:1], Y[:1])
    assert (load(store).n_samples_seen_, holds_first_row(store)) == (899, False)


@pytest.mark.parametrize("reloads", [False, True])
def test_repeating_a_forget_that_was_killed_deletes_the_row(store, monkeypatch, reloads):
    model = ELMRegressor(10).fit(X, Y, store=store)
    with monkeypatch.context() as patch:
        interrupt_removals(patch, np.inf)
        with pytest.raises(KeyboardInterrupt):
            model.forget(X[:1], Y[:1])
    assert holds_first_row(store)
    with pytest.raises(InputError if reloads else ConflictError):
        (load(store, "r+") if reloads else model).forget(X[:1], Y[:1])
    assert not holds_first_row(store)
    verify(store)


def test_rows_that_cannot_be_deleted_are_reported(store, monkeypatch, caplog):
    model = ELMRegressor(10).fit(X, Y, store=store)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        model.forget(X[:1], Y[:1])
    assert "could not be deleted" in caplog.text
    model.set_alpha(1.0)
    assert not holds_first_row(store)


def test_a_manifest_cannot_have_files_outside_its_store_deleted(store, tmp_path):
    ELMRegressor(10).fit(X, Y, store=store).set_alpha(1.0)
    (tmp_path / "mine").touch()
    (store / "commits/000001").mkdir()
    manifest = documents.unsealed(LocalFolder(store), key := "commits/000002/zarr.json")
    (store / key).write_bytes(documents.sealed(manifest | {"superseded": ["../mine"]}))
    load(store, "r+").set_alpha(2.0)
    assert (tmp_path / "mine").exists()


def test_a_failed_fit_leaves_a_rival_on_its_path_alone(store):
    first_reads, second_reads, first_failed = (threading.Event() for _ in range(3))

    def fail(block):
        first_reads.set()
        second_reads.wait(20)
        raise OSError("The disk went away.")

    def wait(block):
        second_reads.set()
        first_failed.wait(20)
        return block

    def fit(reader):
        ELMRegressor(10).fit(da.from_array(X).map_blocks(reader, meta=X[:0]), Y, store=store)

    def first():
        with suppress(OSError):
            fit(fail)
        first_failed.set()

    thread = threading.Thread(target=first)
    thread.start()
    first_reads.wait(20)
    fit(wait)
    thread.join()
    assert_is_ridge(load(store).add_nodes(2), X, Y)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_freed_of_every_attempt_s_checkpoints(store, monkeypatch, code):
    model, write = ELMRegressor(10).fit(X, Y, store=store), LocalFolder.write
    before = {*store.glob("rows/*")}

    def refit(failure):
        def failing(folder, key, *contents):
            if key.startswith("statistics/0"):
                raise failure
            write(folder, key, *contents)

        with monkeypatch.context() as patch:
            patch.setattr(LocalFolder, "write", failing)
            with pytest.raises((KeyboardInterrupt, OSError)):
                ELMRegressor(10).fit(*regression(seed=1), store=store, overwrite=True)

    refit(KeyboardInterrupt)
    assert {*store.glob("rows/*")} > before
    refit(OSError(code, os.strerror(code)))
    assert ({*store.glob("rows/*")}, [*store.glob("checkpoints/0*")]) == (before, [])
    assert_is_ridge(model.forget(X[:9], Y[:9]), X[9:], Y[9:])
    verify(store)


def test_a_worker_that_lacks_the_mount_does_not_write_elsewhere(store):
    def unmount(block):
        shutil.rmtree(store, ignore_errors=True)
        return block

    with pytest.raises(StoreError, match="shared disk or S3"):
        ELMRegressor(10).fit(da.from_array(X).map_blocks(unmount, meta=X[:0]), Y, store=store)
    assert not store.exists()


def test_a_reader_that_was_overtaken_is_told_so_and_damage_is_still_damage(store):
    writer = ELMRegressor(10).fit(X, Y, store=store)
    overtaken = load(store)
    writer.forget(X[:1], Y[:1])
    with pytest.raises(ConflictError, match="Load it again"):
        overtaken.predict(X, return_std=True)
    reader = load(store)
    writer.set_alpha(1.0)
    next(store.glob("rows/0*/x/c.*")).unlink()
    with pytest.raises(DamagedStoreError):
        reader.add_nodes(1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_store_under_a_folder_that_cannot_be_listed(store):
    ELMRegressor(10).fit(X, Y, store=store).add_nodes(1)  # imports what root alone may read
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o333)
        os.seteuid(user or 65534)  # root may list anything
        try:
            model = ELMRegressor(10).fit(X, Y, store=Path(parent) / "model.zarr").add_nodes(1)
        finally:
            os.seteuid(user)
            os.chmod(parent, 0o700)
    assert_is_ridge(model, X, Y)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
def test_on_macos_the_drive_is_flushed_before_and_after_the_commit(store, monkeypatch):
    import fcntl

    model, events, link = ELMRegressor(10).fit(X, Y, store=store), [], os.link
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "flush", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: events.append(command))
    monkeypatch.setattr(os, "link", lambda *paths: events.append("link") or link(*paths))
    monkeypatch.setattr(sys, "platform", "darwin")
    model.set_alpha(1.0)
    assert events == ["flush", "link", "flush"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
@pytest.mark.parametrize(("code", "alpha"), [(errno.EIO, 2.0), (errno.ENOTSUP, 1.0)])
def test_on_macos_only_a_drive_that_fails_stops_the_commit(code, alpha, store, monkeypatch):
    import fcntl

    def fail(*_):
        raise OSError(code, os.strerror(code))

    model = ELMRegressor(10, alpha=2.0).fit(X, Y, store=store)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "flush", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", fail)
    monkeypatch.setattr(sys, "platform", "darwin")
    with suppress(OSError):
        model.set_alpha(1.0)
    assert load(store).alpha_ == alpha
