"""Echo-state networks against reservoirpy, and forecasts from lags against LightGBM."""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

from benchmarks.timing import header, measured, race, rmse, row, run_sections, scratch
from daskelm import ESNRegressor, lagged

NODES, STEPS, TESTED, TUNING_STEPS, WARM = 512, 100_000, 10_000, 20_000, 300
LEAK_RATES = 1.0, 0.5


def narma(n_steps):
    """The tenth-order system of Atiya and Parlos (2000), with a seed on which it stays bounded."""
    u, y = np.random.default_rng(1).uniform(0, 0.5, n_steps + 1), np.zeros(n_steps + 1)
    for t in range(9, n_steps):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
    return u[:-1, None], y[1:]


def mackey_glass(n_steps):
    """With a delay of 17, and a target 20 steps ahead."""
    from reservoirpy.datasets import mackey_glass

    x = mackey_glass(n_steps + 20)
    return x[:-20], x[20:, 0]


def _ours(x, y, scale, leak):
    return ESNRegressor(NODES, weight_scale=scale, leak_rate=leak).fit(x, y).predict


def _reservoir(scale, bias, leak):
    from reservoirpy.nodes import Reservoir

    biases = np.random.default_rng(0).uniform(-bias, bias, NODES)
    sparsity = {"input_connectivity": 1.0, "rc_connectivity": 0.02}
    return Reservoir(NODES, sr=0.9, lr=leak, input_scaling=scale, bias=biases, seed=0, **sparsity)


def _theirs(x, y, *settings):
    from reservoirpy.nodes import Ridge

    mean, spread = x.mean(), x.std()
    model = _reservoir(*settings[:-1]) >> Ridge(settings[-1])
    model.fit((x - mean) / spread, y[:, None], warmup=WARM)
    return lambda later: model.run((later - mean) / spread)


def _error(predict, x, y):
    """RMSE over the target's spread, on the steps after a warm-up."""
    return rmse(predict(x)[WARM:], y[WARM:]) / y.std()


def _tuned(x, y):
    """Each one's best settings on the first steps. Our ridge is automatic."""
    cut, end = TUNING_STEPS * 3 // 4, TUNING_STEPS
    ours = min(
        product((0.03, 0.1, 1, 2, 3, 5), LEAK_RATES),
        key=lambda own: _error(_ours(x[:cut], y[:cut], *own), x[cut:end], y[cut:end]),
    )
    errors, scaled, t = {}, (x[:end] - x.mean()) / x.std(), y[:end] - y[WARM:cut].mean()
    for settings in product((0.003, 0.01, 0.1, 0.2, 0.3, 0.5), (0.25, 0.5), LEAK_RATES):
        h = _reservoir(*settings).run(scaled)
        h -= h[WARM:cut].mean(axis=0)
        hh, ht = h[WARM:cut].T @ h[WARM:cut], h[WARM:cut].T @ t[WARM:cut]
        for ridge in 10.0 ** np.arange(-10, -1):
            weights = np.linalg.solve(hh + ridge * np.eye(NODES), ht)
            errors[*settings, float(ridge)] = rmse(h[cut:] @ weights, t[cut:])
    return ours, min(errors, key=errors.get)


def reservoirs(options):
    """Fitting 512 nodes on 100,000 steps: seconds, and RMSE over the target's spread"""
    header("series", "daskelm", "error", "reservoirpy", "error", "speed-up", "settings")
    given = json.loads(options.settings or "{}")
    for make in narma, mackey_glass:
        x, y = make(STEPS + TESTED)
        own, settings = given.get(make.__name__) or _tuned(x, y)
        training = x[:STEPS], y[:STEPS]
        found = race(
            {
                "ours": lambda: _ours(*training, *own),  # noqa: B023
                "theirs": lambda: _theirs(*training, *settings),  # noqa: B023
            },
            options.rounds,
        )
        cells = [(taken, _error(f, x[STEPS:], y[STEPS:])) for taken, f in found.values()]
        speed_up = cells[1][0] / cells[0][0]
        row(make.__name__, *cells[0], *cells[1], speed_up, json.dumps([own, settings]))


def memory(options):
    """Fitting 512 nodes on ten million steps from Zarr, into a store"""
    header("steps", "seconds", "peak MiB")
    with scratch() as folder:
        x = np.random.default_rng(0).uniform(0, 0.5, (options.steps, 1))
        for name, values in ("x", x), ("y", x[:, 0] * np.roll(x[:, 0], 9)):
            zarr.create_array(folder / name, data=values, chunks=(10**6, 1)[: values.ndim])
        code = (
            "import sys, zarr, daskelm; x, y, store = sys.argv[1:];"
            "daskelm.ESNRegressor(512).fit(zarr.open(x), zarr.open(y), store=store)"
        )
        paths = (str(folder / name) for name in ("x", "y", "model"))
        row(options.steps, *measured([sys.executable, "-c", code, *paths]))


def stations(options):
    """PM2.5 at 12 stations, 24 hours ahead, from 24 lags: RMSE on the last fifth of the time"""
    from lightgbm import LGBMRegressor

    table = pd.read_parquet(options.stations)
    x, y = (each.compute() for each in lagged(table, "PM2.5", 24, 24, "time", "station"))
    x = x.astype({"station": "category", "wd": "category"})
    header("forecast", "rows", "RMSE")
    with scratch() as folder:
        command = [sys.executable, "-m", "daskelm", "fit", options.stations, "--target", "PM2.5"]
        command += [
            "--lags",
            "24",
            "--horizon",
            "24",
            "--time",
            "time",
            "--by",
            "station",
            "--holdout",
            "0.2",
            "--json",
        ]
        for choice in "--estimator=elm", "--init=guided", "--estimator=esn":
            more = [choice, "--model", folder / "model", "--overwrite"]
            scores = json.loads(subprocess.check_output([*command, *more]))["holdout"]
            row(f"daskelm fit {choice}", scores["rows"], scores["rmse"])
    is_late = (x.time >= x.time.sort_values().iloc[-scores["rows"]]).to_numpy()
    row("persistence", int(is_late.sum()), rmse(x["PM2.5_lag0"][is_late], y[is_late]))
    calendar = x.assign(
        time=x.time.astype("int64"),
        hour=x.time.dt.hour,
        weekday=x.time.dt.day_of_week,
        day=x.time.dt.day_of_year,
    )
    for name, columns in ("with", calendar), ("without", x.drop(columns="time")):
        peer = LGBMRegressor(verbose=-1).fit(columns[~is_late], y[~is_late])
        error = rmse(peer.predict(columns[is_late]), y[is_late])
        row(f"LightGBM, {name} the date", int(is_late.sum()), error)


def _add_options(parser):
    parser.add_argument("--settings", help="JSON, by series, as printed; skips the tuning")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10**7)
    parser.add_argument("--stations", type=Path, help="the Beijing multi-site table, as Parquet")


if __name__ == "__main__":
    run_sections(__doc__, [reservoirs, memory, stations], _add_options)
