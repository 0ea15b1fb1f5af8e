"""Peak resident memory of the fit command, at 1024 nodes."""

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


def _options(parser):
    parser.add_argument("--inputs", type=int, default=90)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--keep", nargs="+", default=["statistics", "inputs"])


if __name__ == "__main__":
    run_sections(__doc__, [fit], _options)
