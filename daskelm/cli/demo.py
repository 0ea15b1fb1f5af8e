"""A tour of the commands, on generated data in a temporary folder."""

import shutil
import time
from collections.abc import Callable
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
import zarr

_FEATURES = 24


def run(command: Callable[[list[str]], object]) -> None:
    def show(line: str) -> None:
        print(f"\n$ daskelm {line}", flush=True)
        start = time.perf_counter()
        command(line.split())
        print(f"({time.perf_counter() - start:.1f} s)")

    with TemporaryDirectory() as folder, chdir(folder):
        print("Generating two months of 100,000 rows each, and 20,000 test rows.")
        _generate("january.zarr", 100_000, seed=0)
        _generate("february.zarr", 100_000, seed=1)
        _generate("test.zarr", 20_000, seed=2)
        show("fit january.zarr --target y --model model.zarr --nodes 64")
        show("score model.zarr test.zarr")
        show("fit-part model.zarr february.zarr --batch february --output part.zarr")
        show("merge model.zarr part.zarr")
        print("\n$ rm -r january.zarr february.zarr part.zarr    # the sources are not needed")
        for source in ("january.zarr", "february.zarr", "part.zarr"):
            shutil.rmtree(source)
        show("add-nodes model.zarr 192")
        show("score model.zarr test.zarr")
        show("remove-nodes model.zarr --ids 3,17,30-59")
        show("score model.zarr test.zarr")


def _generate(path: str, n_rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    x = random.standard_normal((n_rows, _FEATURES), np.float32)
    y = np.sin(x[:, ::2] * x[:, 1::2]).sum(axis=1) + 0.3 * random.standard_normal(n_rows)
    group = zarr.create_group(path)
    for name, values in dict[str, np.ndarray](X=x, y=y).items():
        group.create_array(name, data=values, chunks=(50_000, *values.shape[1:]))
