"""A fit with a store from each format, beside the library's bare read and the fit from Zarr."""

import shutil
import sys
from functools import partial
from pathlib import Path

import duckdb
import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import xarray as xr
import zarr
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from zarr.storage import LocalStore, WrapperStore

from benchmarks.timing import header, measured, race, row, run_sections, scratch
from daskelm import ELMRegressor, read
from datasets import synthetic

FEATURES = 40


def _table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def _write_csv(path, x, y):
    duckdb.from_df(_table(x, y)).write_csv(str(path))


def _write_hdf5(path, x, y):
    with h5py.File(path, "w") as file:
        file["X"], file["y"] = x, y


def _read_hdf5(path):
    with h5py.File(path) as file:
        return [array[...] for array in file.values()]


def _write_netcdf(path, x, y):
    columns = _table(x, y).items()
    xr.Dataset({n: (("lat", "lon"), v.values.reshape(-1, 1000)) for n, v in columns}).to_netcdf(
        path
    )


def _read_csv(path):
    return duckdb.read_csv(str(path)).to_arrow_table()


FORMATS = {
    "parquet": (lambda p, x, y: _table(x, y).to_parquet(p, row_group_size=2**17), pq.read_table),
    "csv": (_write_csv, _read_csv),
    "csv.gz": (_write_csv, _read_csv),
    "nc": (_write_netcdf, xr.load_dataset),
    "h5": (_write_hdf5, _read_hdf5),
    "svm": (lambda p, x, y: dump_svmlight_file(x, y, str(p), zero_based=False), load_svmlight_file),
}


def formats(options):
    """1024 nodes, 40 inputs; in seconds"""
    header("format", "rows", "bare read", "fit from Zarr", "fit", "÷ their sum", "command", "MiB")
    for n_rows in options.rows:
        x, y = (
            np.round(values.astype(float), 4) for values in synthetic.generate(n_rows, FEATURES)
        )
        for suffix in options.formats:
            with scratch() as folder:
                write, bare = FORMATS[suffix]
                write(path := folder / f"data.{suffix}", x, y)
                plain = [
                    zarr.create_array(
                        folder / name, data=v, chunks=(2**15, *v.shape[1:]), compressors=None
                    )
                    for name, v in {"x": x, "y": y}.items()
                ]

                def fresh(store=folder / "model.zarr"):
                    shutil.rmtree(store, ignore_errors=True)
                    return store

                results = race(
                    {
                        "bare": partial(bare, path),
                        "zarr": (
                            lambda s, rows=plain: ELMRegressor(init="random").fit(*rows, store=s),
                            fresh,
                        ),
                        "ours": (
                            lambda s, p=path: ELMRegressor(init="random").fit(
                                *read(p, "y"), store=s
                            ),
                            fresh,
                        ),
                    },
                    3 if n_rows < 10**6 else 1,
                )
                times = [taken for taken, _ in results.values()]
                program = Path(sys.executable).with_name("daskelm")
                cost = measured(
                    [program, "fit", path, "--target", "y", "--init", "random", "--model", fresh()]
                )
                row(suffix, n_rows, *times, f"{times[2] / sum(times[:2]):.2f}", *cost)


def chunks(options):
    """Uncompressed Zarr chunks, read directly or through zarr; 256 nodes, 784 inputs; seconds"""
    header("operation", "directly", "through zarr", "ratio")
    x, y = synthetic.generate(100_000, 784)
    with scratch() as folder:
        stored = zarr.create_array(folder, data=x, chunks=(2**13, 784), compressors=None)
        wrapped = zarr.open_array(WrapperStore(LocalStore(folder)))  # which only zarr can read
        model = ELMRegressor(256, init="random")
        operations = {
            "fit": lambda rows: model.fit(rows, y),
            "predict": lambda rows: model.predict(rows).compute(),
        }
        for name, operation in operations.items():
            results = race({0: partial(operation, stored), 1: partial(operation, wrapped)}, 5)
            direct, indirect = (taken for taken, _ in results.values())
            row(name, direct, indirect, f"{indirect / direct:.2f}")


def _options(parser):
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--formats", nargs="+", default=list(FORMATS))


if __name__ == "__main__":
    run_sections(__doc__, [formats, chunks], _options)
