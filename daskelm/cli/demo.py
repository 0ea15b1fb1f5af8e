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
        print("Generating 500,000 training rows and 50,000 test rows.")
        _generate("train.zarr", 500_000, seed=0)
        _generate("test.zarr", 50_000, seed=1)
        show("fit train.zarr --target y --model model.zarr --nodes 256")
        show("score model.zarr test.zarr")
        print("\n$ rm -r train.zarr    # from here on, the source is not needed")
        shutil.rmtree("train.zarr")
        show("add-nodes model.zarr 768")
        show("score model.zarr test.zarr")
        show("remove-nodes model.zarr --ids 3,17,100-199")
        show("score model.zarr test.zarr")


def _generate(path: str, n_rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    x = random.standard_normal((n_rows, _FEATURES), np.float32)
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + 0.3 * random.standard_normal(n_rows)
    group = zarr.create_group(path)
    for name, values in {"X": x, "y": y}.items():
        group.create_array(name, data=values, chunks=(50_000, *values.shape[1:]))
