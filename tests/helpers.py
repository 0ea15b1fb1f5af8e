"""Seeded problems, and the oracle: scikit-learn's Ridge on the explicit hidden matrix."""

import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from sklearn.linear_model import Ridge
from zarr.storage import LocalStore, WrapperStore


def regression(n_rows=600, n_features=6, n_targets=None, seed=0, noise=0.3):
    problem, rows = np.random.default_rng(n_features), np.random.default_rng(seed)
    x = rows.normal(size=(n_rows, n_features))
    y = np.sin(x @ problem.normal(size=(n_features, n_targets or 1)) / np.sqrt(n_features))
    y += noise * rows.normal(size=y.shape)
    x = x * problem.uniform(0.5, 4, n_features) + problem.normal(size=n_features)
    return x, y if n_targets else y[:, 0]


def classification(n_rows=600, n_features=6, labels=("cat", "dog", "eel"), seed=0):
    x, scores = regression(n_rows, n_features, len(labels), seed)
    return x, np.array(labels)[scores.argmax(axis=1)]


def assert_is_ridge(model, x, y, weight=None, tolerance=1e-8):
    h, y = np.asarray(model.hidden(x)), np.asarray(y)
    if hasattr(model, "classes_"):
        y = np.where(y[:, None] == model.classes_ if y.ndim == 1 else y, 1.0, -1.0)
        outputs = model.decision_function(x)
        y = y[:, 1] if outputs.ndim == 1 else y
    else:
        outputs = np.asarray(model.predict(x))
    expected = Ridge(alpha=model.alpha_).fit(h, y, sample_weight=weight).predict(h)
    gap = np.abs(outputs - expected.reshape(outputs.shape)).max()
    assert gap <= tolerance * np.std(y), gap


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


def write_group(path, chunk_rows=100, **arrays):
    group = zarr.create_group(path)
    for name, values in arrays.items():
        chunks = (chunk_rows, *values.shape[1:])
        dtype = str if values.dtype.kind == "U" else values.dtype
        group.create_array(name, shape=values.shape, dtype=dtype, chunks=chunks)[...] = values
    return group


def files_of(root):
    """Each file's content and identity, to tell whether any was touched."""
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    return {p.relative_to(root): (p.read_bytes(), p.stat().st_mtime_ns) for p in paths}


class CountingStore(WrapperStore):
    """Lists the chunks that are read."""

    def __init__(self, path):
        super().__init__(LocalStore(path, read_only=True))
        self.reads = []

    async def get(self, key, prototype, byte_range=None):
        if "/c/" in key:
            self.reads.append(key)
        return await self._store.get(key, prototype, byte_range)


_listeners = []


def _on_event(event, arguments):
    if event == "open" and isinstance(arguments[0], str | Path):
        for opened in _listeners:
            opened.append((Path(arguments[0]), arguments[1]))


sys.addaudithook(_on_event)


@contextmanager
def kinds_read(root):
    """Gives a set that ends up holding the kinds of item that were read in the store."""
    opened, kinds = [], set()
    _listeners.append(opened)
    try:
        yield kinds
    finally:
        _listeners.pop()
    read = (path for path, mode in opened if mode == "r" and path.is_relative_to(root))
    kinds.update(path.relative_to(root).parts[0] for path in read)


def shop(n_rows=600, seed=0):
    """A table with every kind of column, and gaps."""
    random = np.random.default_rng(seed)
    towns = random.integers(4, size=n_rows)
    x = pd.DataFrame(
        {
            "price": random.uniform(1, 30, n_rows).round(2),
            "count": random.integers(2000, size=n_rows),
            "town": np.array(["Oslo", "São Paulo", "Bath, UK", None])[towns],
            "member": random.random(n_rows) < 0.3,
            "day": pd.Timestamp("2020")
            + pd.to_timedelta(random.integers(20_000, size=n_rows), "h"),
        }
    )
    y = x.price / 10 + towns + x.member + (x.day.dt.day_of_week > 4) + random.normal(0, 0.1, n_rows)
    return x.assign(price=x.price.mask(random.random(n_rows) < 0.05)), y.round(2).rename("y")
