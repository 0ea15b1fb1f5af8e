"""Gridded files: downscaling by the commands, real archives, and the readers of another version."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from benchmarks.timing import header, measured, rmse, row, run_sections, scratch
from daskelm import ELMRegressor, read
from datasets import climate, synthetic

DASKELM = [sys.executable, "-m", "daskelm"]
# The fit from memory is taken off, so that only the reader is compared.
_TIME_READING = """
import sys, time
import numpy as np
from daskelm import ELMRegressor, read
def fit(rows):
    start = time.perf_counter()
    ELMRegressor(16, init="random", scaling="standard").fit(*rows())
    return time.perf_counter() - start
arrays = [*np.load(sys.argv[2]).values()]
times = [[fit(lambda: read(sys.argv[1], "y")), fit(lambda: arrays)] for _ in range(5)]
print(*np.min(times, axis=0))
"""


def downscaling(options):
    """Daily fields from 648 coarse cells, by the commands; seconds and MiB"""
    header(
        "cells", "days", "fit", "peak", "store", "predict", "peak", "next year's RMSE", "CF errors"
    )
    for shape in (60, 108), (180, 360):
        with scratch() as folder:
            past, future, model = folder / "past", folder / "future", folder / "model.zarr"
            climate.write_archive(past, range(2000, 2000 + options.years), shape)
            climate.write_archive(future, range(2100, 2101), shape)
            fit = measured([*DASKELM, "fit", past, "--target", "tos", "--model", model])
            size = sum(path.stat().st_size for path in model.rglob("*")) // 2**20
            output = folder / "tos.nc"
            predict = measured([*DASKELM, "predict", model, past / "tas", "--output", output])
            scores = json.loads(
                subprocess.check_output([*DASKELM, "score", model, future, "--json"])
            )
            errors = _cf_errors(output, options.checker)
            cells, days = shape[0] * shape[1], 365 * options.years
            row(cells, days, *fit, size, *predict, scores["rmse"], errors)


def _cf_errors(path, checker):
    """By the IOOS compliance-checker, whose checks of high priority are the errors."""
    command = [checker, "--test", "cf:1.9", "--format", "json", "--output", "-", path]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)["cf:1.9"]
    for message in (m for check in report["high_priorities"] for m in check["msgs"]):
        print(message, file=sys.stderr)
    return report["high_count"]


def archives(options):
    """COADS and the navy winds, from Debian's ferret-datasets; RMSE on what was held out"""
    header("task", "model", "baseline", "the baseline is")
    coads = xr.open_dataset(options.ferret / "coads_climatology.cdf", decode_times=False)
    features = ["AIRT", "SPEH", "WSPD", "SLP", "COADSX", "COADSY", "TIME.month"]
    X, y, area = read(coads, "SST", features, weight="area")
    blocks = (y.COADSY // 15 + 2 * (y.COADSX % 360 // 30)) % 5
    model = ELMRegressor().fit(X, y.where(blocks > 0), sample_weight=area, folds=blocks)
    errors = [(guess - y).where(blocks == 0) for guess in (model.predict(X), X.AIRT)]
    errors = [float((error**2).weighted(area).mean()) ** 0.5 for error in errors]
    row("COADS SST in unseen blocks, by area, K", *errors, "the air temperature")

    X, y = read(coads, "SPEH", ["SST", "AIRT", "WSPD", "SLP", "COADSX", "COADSY", "TIME.month"])
    random = np.random.default_rng(0)
    hidden = y.notnull() & (random.random(y.shape) < 0.1)
    X["AIRT"] = X.AIRT.where(random.random(y.shape) > 0.2)
    filled = ELMRegressor().fit(X, y.where(~hidden)).predict(X)
    zonal = y.where(~hidden).mean("COADSX")
    errors = [float(((guess - y).where(hidden) ** 2).mean()) ** 0.5 for guess in (filled, zonal)]
    row("COADS humidity in gaps, g/kg", *errors, "the month's zonal mean")

    winds = xr.open_dataset(options.ferret / "monthly_navy_winds.cdf")
    coarse = winds.coarsen(FNOCY=4, FNOCX=4, boundary="trim").mean()
    past, future = {"TIME": slice(None, "1990")}, {"TIME": slice("1991", None)}
    model = ELMRegressor().fit(coarse.sel(past), winds.UWND.sel(past))
    true, monthly = winds.UWND.sel(future), winds.UWND.sel(past).groupby("TIME.month").mean()
    guesses = model.predict(coarse.sel(future)), monthly.sel(month=true["TIME.month"])
    errors = [rmse(guess.values, true.values) for guess in guesses]
    row("Zonal wind in 1991–92 from coarse winds, m/s", *errors, "the monthly climatology")


def readers(options):
    """Reading 2,000,000 rows of 20 inputs into a fit of 16 nodes; in seconds"""
    header("files", "baseline: fit", "of which reading", "this version: fit", "of which reading")
    x, y = synthetic.generate(2_000_000, 20)
    columns = {f"x{place}": column for place, column in enumerate(x.T)} | {"y": y}
    data = xr.Dataset(
        {name: (("time", "lat", "lon"), v.reshape(200, 100, 100)) for name, v in columns.items()},
        {"time": xr.date_range("2000", periods=200), "lat": np.arange(100) / 2},
    )
    with scratch() as folder:
        np.savez(folder / "rows.npz", x, y)
        data.to_netcdf(folder / "one.nc")
        data.chunk(time=25).to_zarr(folder / "one.zarr", consolidated=False)
        (folder / "twenty").mkdir()
        for start in range(0, 200, 10):
            data.isel(time=slice(start, start + 10)).to_netcdf(folder / "twenty" / f"{start}.nc")
        with h5py.File(folder / "plain.h5", "w") as file:
            file["X"], file["y"] = x, y
        synthetic.write(folder / "plain.zarr", len(x), x.shape[1])
        for name in "one.nc", "twenty", "one.zarr", "plain.h5", "plain.zarr":
            versions = options.baseline, Path(__file__).parents[1]
            before, now = (_seconds_to_fit(version, folder / name) for version in versions)
            row(name, *before, *now)


def _seconds_to_fit(checkout, path):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-c", _TIME_READING, path, path.with_name("rows.npz")]
    output = subprocess.check_output(command, cwd=checkout, env=environment)
    from_file, from_memory = map(float, output.split())
    return from_file, from_file - from_memory


def _options(parser):
    parser.add_argument("--years", type=int, default=20)
    parser.add_argument("--checker", default=Path(sys.executable).with_name("compliance-checker"))
    parser.add_argument("--ferret", type=Path, default=Path("/usr/share/ferret-vis/data"))
    parser.add_argument("--baseline", type=Path, default=Path(), help="another version's checkout")


if __name__ == "__main__":
    run_sections(__doc__, [downscaling, archives, readers], _options)
