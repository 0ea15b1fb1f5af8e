"""An interrupted job goes on from its checkpoints, and mixes in nothing that has changed."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

from daskelm import ELMClassifier, ELMRegressor, load, read, verify
from daskelm.data.containers import chunking
from daskelm.data.readers.tabular import parquet
from daskelm.linalg.kernel import Kernel
from tests.helpers import assert_is_ridge, classification, regression


class Work:
    """Counts the rows that the kernel takes, and interrupts it at `limit`."""

    def __init__(self):
        self.rows, self.limit = 0, np.inf

    def interrupt(self, action, limit=800):
        self.rows, self.limit = 0, limit
        with pytest.raises(KeyboardInterrupt):
            action()
        self.rows, self.limit = 0, np.inf


@pytest.fixture
def work(monkeypatch):
    counter, add = Work(), Kernel.add

    def counted(kernel, batch, *others):
        if counter.rows >= counter.limit:
            raise KeyboardInterrupt
        counter.rows += len(batch)
        add(kernel, batch, *others)

    monkeypatch.setattr(Kernel, "add", counted)
    monkeypatch.setattr(chunking, "_PART_ROWS", 100)
    with dask.config.set({"daskelm.checkpoint-seconds": 0, "num_workers": 1}):
        yield counter


@pytest.mark.parametrize("keep", ["statistics", "inputs", "hidden"])
def test_a_fit_goes_on_and_counts_each_row_once(work, store, keep):
    x, y = classification(1000)

    def fit():
        return ELMClassifier(20, cv=2).fit(da.from_array(x, (100, 6)), y, store=store, keep=keep)

    work.interrupt(fit, 400)
    work.interrupt(fit, 400)
    with dask.config.set(num_workers=3):
        model = fit()
    assert (work.rows, model.n_samples_seen_) == (200, 1000)
    expected = ELMClassifier(20, cv=2).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(load(store).predict_proba(x), expected, atol=1e-8)
    verify(store)
    assert not [*store.glob("checkpoints/0*"), *store.glob("scratch/0*")]


@pytest.mark.parametrize(("count", "n_rows"), [(10, 200), (11, 1000)])
def test_adding_nodes_goes_on_if_they_are_the_same(work, store, count, n_rows):
    x, y = regression(1000)
    ELMRegressor(20).fit(x, y, store=store, keep="hidden")
    work.interrupt(lambda: load(store, "r+").add_nodes(10))
    load(store, "r+").add_nodes(count)
    assert work.rows == n_rows
    assert_is_ridge(load(store).add_nodes(3), x, y)


@pytest.mark.parametrize("keep", ["statistics", "inputs"])
@pytest.mark.parametrize("change", ["x", "y", "weight", "seed", "scale", "damage"])
def test_a_change_is_noticed(work, store, change, keep):
    (x, y), weight = regression(1000), np.ones(1000)
    model = ELMRegressor(20, scaling=None)
    work.interrupt(lambda: model.fit(x, y, weight, store=store, keep=keep))
    for name, values in {"x": x, "y": y, "weight": weight}.items():
        values[5] += change == name
    model.set_params(random_state=int(change == "seed"), weight_scale=1 + (change == "scale"))
    for path in store.glob("*/0*/*/c.*") if change == "damage" else ():
        path.write_bytes(path.read_bytes()[::-1])
    model.fit(x, y, weight, store=store, keep=keep)
    verify(store)
    assert_is_ridge(load(store), x, y, weight)


@pytest.mark.parametrize(("change", "n_read"), [(None, 0), ("file", 5), ("damage", 5)])
def test_unchanged_files_are_not_read_again(work, store, tmp_path, monkeypatch, change, n_read):
    x, y = regression(1000)
    table, reads, read_piece = pd.DataFrame(x).add_prefix("x"), [], parquet._Read.__call__

    def save(index):
        table.assign(y=y)[200 * index :][:200].to_parquet(tmp_path / f"{index}.parquet")

    def fit():
        return ELMRegressor(20).fit(*read(tmp_path / "*.parquet", "y"), store=store)

    for index in range(5):
        save(index)
    work.interrupt(fit)
    if change == "file":
        y[3] = 9
        save(0)
    if change == "damage":
        next(store.glob("rows/0*/x/c.*")).unlink()
    monkeypatch.setattr(parquet._Read, "__call__", lambda *a: reads.append(a) or read_piece(*a))
    assert_is_ridge(fit(), x, y)
    assert len(reads) == n_read
