"""Whatever happens during an update, the store holds the old model or the new one."""

import errno
import itertools
import json
import multiprocessing
import os
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest

from daskelm import ELMRegressor, load, verify
from daskelm.errors import ConflictError, DamagedStoreError, StoreError
from daskelm.store.folders import LocalFolder
from tests.helpers import assert_is_ridge, files_of, regression, shop

X, Y = regression(900)
UPDATES = {
    "fit": lambda s: ELMRegressor(9).fit(da.from_array(X, (450, 6)), -Y, store=s, overwrite=True),
    "add nodes": lambda s: load(s, "r+").add_nodes(8),
    "remove nodes": lambda s: load(s, "r+").remove_nodes([1, 2]),
    "add rows": lambda s: load(s, "r+").partial_fit(X[600:], Y[600:]),
    "forget": lambda s: load(s, "r+").forget(X[:200], Y[:200]),
    "correct": lambda s: load(s, "r+").correct((X[:50], Y[:50]), (X[:50], -Y[:50])),
    "tune": lambda s: load(s, "r+").tune([5]),
    "prune": lambda s: load(s, "r+").prune(4),
    "grow": lambda s: load(s, "r+").grow(30),
    "set alpha": lambda s: load(s, "r+").set_alpha(50.0),
    "compact": lambda s: load(s, "r+").compact(),
}


class Trial:
    """A store before an update, and what its model is before and after."""

    def __init__(self, store, name):
        self.store, self.pristine, self.name = store, store.with_name("pristine"), name
        ELMRegressor(12, reserve=2).fit(X[:600], Y[:600], store=self.pristine, keep="hidden")
        self.reset()
        self.old = self.state()
        apply(name, store)
        self.new = self.state()
        assert not self.is_in(self.old)

    def reset(self):
        shutil.rmtree(self.store, ignore_errors=True)
        shutil.copytree(self.pristine, self.store)

    def state(self):
        verify(self.store)
        model = load(self.store)
        return np.r_[model.predict(X), model.n_samples_seen_, model.statistics_.hh.sum()]

    def is_in(self, state):
        return np.allclose(self.state(), state, atol=1e-7)

    def assert_recovers(self):
        """Then the update can be run again, and the next commit leaves nothing behind."""
        if self.is_in(self.old):
            apply(self.name, self.store)
        assert self.is_in(self.new)
        load(self.store, "r+").compact()
        (manifest,) = self.store.glob("commits/*/zarr.json")
        named = str(json.loads(manifest.read_text())["attributes"]["model"])
        assert [path for path in self.store.glob("*/*-*") if path.name not in named] == []


def apply(name, store, started=None):
    with dask.config.set({"daskelm.checkpoint-seconds": 0}):
        if started:
            started.send(None)
        UPDATES[name](store)


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return context


@pytest.mark.parametrize("name", UPDATES)
def test_a_kill_or_ctrl_c_at_any_moment(name, store, processes, request):
    trial, n_kills = Trial(store, name), request.config.getoption("kills")

    def run(delay=None, how=signal.SIGKILL):
        trial.reset()
        ours, theirs = processes.Pipe()
        child = processes.Process(target=apply, args=(name, store, theirs))
        child.start()
        ours.recv()
        start = time.perf_counter()
        child.join(delay)
        with suppress(ProcessLookupError):
            if child.is_alive():
                os.kill(child.pid, how)
        child.join()
        return time.perf_counter() - start

    duration = run()
    for index, share in enumerate(np.random.default_rng(0).random(n_kills + n_kills // 2)):
        run(share * duration, signal.SIGKILL if index < n_kills else signal.SIGINT)
        trial.assert_recovers()


@pytest.mark.parametrize("name", UPDATES)
def test_a_failure_at_each_write_in_turn(name, store, monkeypatch, request):
    trial, write = Trial(store, name), LocalFolder.write
    stride = 1 if request.config.getoption("kills") > 2 else 7
    for doomed in itertools.count(0, stride):
        counter, failures = itertools.count(), []

        def failing(folder, key, *contents, doomed=doomed, counter=counter, failures=failures):
            if next(counter) < doomed:
                return write(folder, key, *contents)
            failures.append(write(folder, key, bytes(contents[0])[:5]))
            raise OSError(errno.ENOSPC, "No space left") if doomed % 2 else KeyboardInterrupt

        trial.reset()
        with monkeypatch.context() as patch, suppress(OSError, KeyboardInterrupt):
            patch.setattr(LocalFolder, "write", failing)
            apply(name, store)
        assert trial.is_in(trial.old if failures else trial.new)
        trial.assert_recovers()
        if not failures:
            break
    assert doomed > 0


@pytest.mark.slurm
def test_a_disk_that_really_fills():
    store = Path(os.environ["DASKELM_SMALL_DISK"]) / "model.zarr"
    model = ELMRegressor(12).fit(X, Y, store=store)
    with pytest.raises(OSError, match="No space left"):
        model.add_nodes(1000)
    verify(store)
    assert_is_ridge(load(store, "r+").add_nodes(5), X, Y)
    shutil.rmtree(store)


@pytest.mark.slurm
def test_checkpoints_do_not_keep_a_disk_full():
    store, (x, y) = Path(os.environ["DASKELM_SMALL_DISK"]) / "model.zarr", regression(100_000)
    model = ELMRegressor(12).fit(X, Y, store=store)
    with pytest.raises(OSError, match="No space left"):  # of unknown length, so it is not refused
        model.partial_fit(*unsized(x, y))
    assert_is_ridge(model.forget(X[:10], Y[:10]), X[10:], Y[10:])
    shutil.rmtree(store)


def unsized(x, y):
    rows = da.from_array(np.c_[x, y], (1000, -1))
    rows = rows[rows[:, 0] < np.inf]
    return rows[:, :-1], rows[:, -1]


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_verify_names_damage_to_any_file_and_no_number_is_wrong(store, damage):
    x, y = shop()
    ELMRegressor(12).fit(x, y, store=store, keep="hidden")
    expected = load(store).add_nodes(2).predict(x)
    for path, (content, _) in files_of(store).items():
        if len(path.parts) == 2:  # these only tell other Zarr readers that a folder is a group
            continue
        middle = len(content) * 9 // 10
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        (store / path).write_bytes(content[:middle] if damage == "truncate" else flipped)
        if damage == "delete":
            (store / path).unlink()
        with pytest.raises(DamagedStoreError):
            verify(store)
        with suppress(DamagedStoreError):
            np.testing.assert_array_equal(load(store).add_nodes(2).predict(x), expected)
        (store / path).write_bytes(content)


def test_rival_writers_lose_no_update_and_readers_see_whole_models(store):
    ELMRegressor(10, alpha=1.0).fit(X[:100], Y[:100], store=store)
    learned, conflicts = [slice(0, 100)], []

    def write(starts):
        for start in starts:
            while True:
                try:
                    load(store, "r+").partial_fit(X[start : start + 20], Y[start : start + 20])
                    break
                except ConflictError:
                    conflicts.append(start)
            learned.append(slice(start, start + 20))

    writers = [threading.Thread(target=write, args=[range(n, 900, 40)]) for n in (100, 120)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert load(store).score(X, Y) > 0.3
    assert (len(learned), bool(conflicts)) == (41, True)
    assert_is_ridge(load(store).add_nodes(3), X, Y)


def test_many_updates_do_not_bloat_the_store(store, request):
    x, y = regression(3000)
    n_updates = 1000 if request.config.getoption("kills") > 2 else 100
    model = ELMRegressor(10).fit(x[:2000], y[:2000], store=store)
    before = sum(len(content) for content, _ in files_of(store).values())
    for row in range(2000, 2000 + n_updates):
        model.partial_fit(x[[row]], y[[row]]) if row % 4 else model.set_alpha(row)
    assert sum(len(content) for content, _ in files_of(store).values()) < 1.7 * before
    assert len(files_of(store)) < 160


@pytest.mark.parametrize("code", [errno.EPERM, errno.EINVAL])  # FAT on Linux, and on Windows
def test_storage_that_cannot_commit_is_refused_before_the_fit(store, monkeypatch, code):
    def no_links(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "link", no_links)
    unread = da.from_array(X).map_blocks(lambda _: pytest.fail("read"), meta=X[:0])
    with pytest.raises(StoreError, match="no hard links"):
        ELMRegressor(5).fit(unread, Y, store=store)
    assert not store.exists()
    with pytest.raises(ValueError, match="no atomic commit"):
        ELMRegressor(5).fit(unread, Y, store="memory://model.zarr")
