"""Peak resident memory of a fit, at 1024 nodes."""

import sys
from pathlib import Path

from benchmarks.timing import header, measured, row, run_sections, scratch
from datasets import synthetic


def fit(options):
    """Peak memory"""
    header("rows", "input, GiB", "keep", "seconds", "peak, MiB")
    for n_rows in options.rows:
        with scratch() as folder:
            size = synthetic.write(folder / "data.zarr", n_rows, options.inputs)["X"].nbytes / 2**30
            for keep in options.keep:
                command = [Path(sys.executable).with_name("daskelm"), "fit", folder / "data.zarr"]
                command += ["--target", "y", "--model", folder / keep, "--keep", keep]
                row(n_rows, size, keep, *measured(command))


def dask_array(_):
    """Peak memory of a fit to a generated Dask array, in chunks of 50,000 x 90"""
    header("rows", "seconds", "peak, MiB")
    for n_rows in 600_000, 6_000_000:
        program = (
            "import daskelm, dask.array as da;"
            f"x = da.random.default_rng(0).normal(size=({n_rows}, 90), chunks=(50_000, 90));"
            "daskelm.ELMRegressor(init='random').fit(x, da.sin(x[:, 0]) + x[:, 1] * x[:, 2])"
        )
        row(n_rows, *measured([sys.executable, "-c", program]))


def _options(parser):
    parser.add_argument("--inputs", type=int, default=90)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--keep", nargs="+", default=["statistics", "inputs"])


if __name__ == "__main__":
    run_sections(__doc__, [fit, dask_array], _options)
