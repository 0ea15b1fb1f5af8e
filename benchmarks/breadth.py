"""Every operation through every interface, on small and large shapes.

Times are in seconds. With --baseline, each is followed by its ratio to that checkout's time.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from scipy.sparse import csr_array

import daskelm
from benchmarks.timing import header, row, run_sections, scratch
from benchmarks.versions import time_in_turn, version
from daskelm import ELMClassifier, ELMRegressor, MLPRegressor, load, read, verify
from datasets import synthetic

NODES = 600
# For the commands: this process's daskelm, and none of the allocator settings that a cluster adds.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(daskelm.__file__).parents[1])}
SHAPES = [
    (n_rows, n_features, n_targets)
    for n_rows in (1000, 100_000, 2_000_000)
    for n_features in (5, 90, 784)
    for n_targets in (1, 100)
]
FEWER_SHAPES = [(1000, 30, 1), (100_000, 300, 1), (1_000_000, 30, 1)]
OPERATIONS = ["fit", "with a store", "add 100", "remove", "1% more", "forget", "tune", "prune"]
OPERATIONS += ["predict", "score", "save", "load"]
CONTAINERS = {
    "NumPy": lambda array: array[...],
    "Dask": da.from_zarr,
    "Zarr": lambda array: array,
    "distributed": da.from_zarr,
}


def _frame(x, y, path):
    return pd.DataFrame(x).add_prefix("x"), pd.Series(y, name="y")


def mixed_table(x, y, path=None):
    """A third of the columns are categories, one is a date, and a tenth of the cells are empty."""
    frame, y = _frame(x, y, path)
    for name in frame.columns[: x.shape[1] // 3]:
        frame[name] = np.array([*"abcd"])[frame[name].to_numpy().astype(int) % 4]
    frame["x0"] = pd.to_datetime(np.abs(x[:, 0]) * 1e8, unit="s")
    return frame.mask(np.abs(x * 1000 % 1) < 0.1), y


def _in_file(suffix, x, y, path):
    table, path = pl.from_pandas(pd.concat(_frame(x, y, path), axis=1)), path.with_suffix(suffix)
    (table.write_csv if suffix == ".csv" else table.write_parquet)(path)
    return read(path, "y")


def _grid(x, y, path):
    dims, shape = ("time", "lat", "lon"), (-1, 2, 5) if len(x) < 1000 else (-1, 25, 40)
    variables = {f"x{i}": column for i, column in enumerate(x.T)} | {"y": y}
    dataset = xr.Dataset({name: (dims, v.reshape(shape)) for name, v in variables.items()})
    dataset.to_netcdf(path.with_suffix(".nc"))
    return read(path.with_suffix(".nc"), "y")


TABLES = {
    "NumPy": lambda x, y, path: (x, y),
    "pandas": _frame,
    "pandas, mixed": mixed_table,
    "Polars": lambda x, y, path: (pl.from_numpy(x), y),
    "sparse": lambda x, y, path: (csr_array(x * (np.abs(x * 1000 % 1) < 0.1)), y),
    "Parquet": partial(_in_file, ".parquet"),
    "CSV": partial(_in_file, ".csv"),
    "NetCDF grid": _grid,
}


def _in_python(folder, rows, more):
    model, store = ELMRegressor(NODES, init="random"), folder / "model.zarr"

    def predict():
        result = model.predict(rows[0])
        return result.sum().compute() if dask.is_dask_collection(result) else result

    return [
        lambda: model.fit(*rows),
        lambda: model.fit(*rows, store=store),
        lambda: model.add_nodes(100),
        lambda: model.remove_nodes([3, 17]),
        lambda: model.partial_fit(*more).intercept_,
        lambda: model.forget(*more).intercept_,
        model.tune,
        lambda: model.prune(len(model.node_ids_) // 2),
        predict,
        lambda: model.score(*rows),
        lambda: model.save(folder / "small.zarr"),
        lambda: load(store),
    ]


def _by_command(folder, data):
    rows, more = data / "rows.zarr", data / "more.zarr"
    fit = ["fit", rows, "--target", "y", "--nodes", str(NODES), "--init", "random"]
    lines = [
        [*fit, "--model", "bare.zarr", "--keep", "statistics"],
        [*fit, "--model", "model.zarr"],
        ["add-nodes", "model.zarr", "100"],
        ["remove-nodes", "model.zarr", "--ids", "3,17"],
        ["add-rows", "model.zarr", more],
        ["forget", "model.zarr", more],
        ["tune", "model.zarr"],
        ["prune", "model.zarr", "--keep", "30"],
        ["predict", "model.zarr", rows, "--output", "out.zarr"],
        ["score", "model.zarr", rows],
        ["save", "model.zarr", "small.zarr"],
        ["info", "model.zarr"],
    ]
    program = Path(sys.executable).with_name("daskelm")
    run = partial(subprocess.check_output, cwd=folder, env=ENVIRONMENT)
    return [partial(run, [program, *line]) for line in lines]


@contextmanager
def _array_case(interface, data):
    with scratch() as folder, ExitStack() as stack:
        if interface == "distributed":
            cluster = LocalCluster(dashboard_address="127.0.0.1:0")
            stack.enter_context(Client(stack.enter_context(cluster)))
        if interface == "commands":
            actions = _by_command(folder, data)
        else:
            groups = (zarr.open_group(data / name, mode="r") for name in ("rows.zarr", "more.zarr"))
            pairs = ([CONTAINERS[interface](group[name]) for name in "Xy"] for group in groups)
            actions = _in_python(folder, *pairs)
        yield dict(zip(OPERATIONS, actions, strict=True))


@contextmanager
def _table_case(interface, n_rows, n_features):
    with scratch() as folder:
        pairs = (
            TABLES[interface](*synthetic.generate(n, n_features, seed=n), folder / str(n))
            for n in (n_rows, n_rows // 100)
        )
        yield dict(zip(OPERATIONS, _in_python(folder, *pairs), strict=True))


@contextmanager
def _feature_case(n_rows, n_features):
    with scratch() as folder:
        yield _features(folder, *synthetic.generate(n_rows, n_features))


@contextmanager
def _timer(options, first_case):
    """Gives a function from a case to its cells. `first_case` only brings in the imports."""
    checkouts = [Path(__file__).parents[1], *filter(None, [options.baseline])]

    def cell(ours, *others):
        ratios = (f" ({np.median(np.divide(ours, theirs)):.2f})" for theirs in others)
        return f"{np.median(ours):.3g}" + "".join(ratios)

    def cells(case):
        times = time_in_turn(versions, case, options.seconds)
        return {name: cell(*by_version) for name, by_version in times.items()}

    with ExitStack() as stack:
        versions = [stack.enter_context(version(checkout)) for checkout in checkouts]
        time_in_turn(versions, first_case)
        yield cells


def arrays(options):
    """600 random nodes"""
    header("rows", "inputs", "targets", "interface", *OPERATIONS)
    with _timer(options, partial(_table_case, "NumPy", 20_000, 30)) as cells:
        for n_rows, *widths in options.shape or SHAPES:
            with scratch() as data:
                synthetic.write(data / "rows.zarr", n_rows, *widths)
                synthetic.write(data / "more.zarr", n_rows // 100, *widths, seed=1)
                for name in options.interface or [*CONTAINERS, "commands"]:
                    row(n_rows, *widths, name, *cells(partial(_array_case, name, data)).values())


def tables(options):
    """The same on tables, grids and files, with one target"""
    header("rows", "inputs", "interface", *OPERATIONS)
    with _timer(options, partial(_table_case, "NumPy", 20_000, 30)) as cells:
        for *shape, _ in options.shape or FEWER_SHAPES:
            for name in options.interface or TABLES:
                row(*shape, name, *cells(partial(_table_case, name, *shape)).values())


def _features(folder, x, y):
    labels = np.digitize(y, np.quantile(y, np.arange(1, 10) / 10))
    model, classifier = ELMRegressor(NODES, init="random"), ELMClassifier(NODES, init="random")
    perceptron, store = MLPRegressor(), folder / "model.zarr"

    def fit(**parameters):
        return lambda: ELMRegressor(NODES, **{"init": "random"} | parameters).fit(x, y)

    return {
        "fit": lambda: model.fit(x, y),
        "weights": lambda: model.fit(x, y, 1 + labels),
        "cv=5": fit(cv=5),
        "relu": fit(activation="relu"),
        "rbf": fit(activation="rbf"),
        "fourier": fit(activation="fourier"),
        "sobol": fit(init="sobol"),
        "direct links": fit(direct_links=True),
        "cg": fit(solver="cg"),
        "10 classes": lambda: classifier.fit(x, labels),
        "predict_proba": lambda: classifier.predict_proba(x),
        'keep="hidden"': lambda: model.fit(x, y, store=store, keep="hidden"),
        "return_std": lambda: model.predict(x, return_std=True),
        "grow by 100": lambda: model.grow(NODES + 100),
        "verify": lambda: verify(store),
        "plot.predictions": lambda: model.plot.predictions(x, y),
        "to_onnx": model.to_onnx,
        "MLP, one epoch": lambda: perceptron.partial_fit(x, y),
        "MLP, predict": lambda: perceptron.predict(x),
    }


def features(options):
    """Other models and operations, from NumPy"""
    shapes = [shape[:2] for shape in options.shape or FEWER_SHAPES]
    with _timer(options, partial(_feature_case, 1000, 30)) as cells:
        columns = [cells(partial(_feature_case, *shape)) for shape in shapes]
    header("work", *(f"{n_rows:,} × {n_features}" for n_rows, n_features in shapes))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def _options(parser):
    parser.add_argument("--shape", type=int, nargs=3, action="append", help="rows inputs targets")
    parser.add_argument("--interface", action="append", choices=[*CONTAINERS, "commands", *TABLES])
    parser.add_argument("--baseline", type=Path, help="another version's checkout")
    parser.add_argument(
        "--seconds", type=float, default=0, help="repeat each case for this long, and give medians"
    )


if __name__ == "__main__":
    run_sections(__doc__, [arrays, tables, features], _options)
