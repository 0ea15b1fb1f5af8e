"""Every operation through every interface, on small and large shapes. Times are in seconds."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask.array as da
from distributed import Client, LocalCluster

from benchmarks.timing import header, row, run_sections, scratch, seconds
from daskelm import ELMRegressor, load
from datasets import synthetic

NODES = 600
SHAPES = [
    (n_rows, n_features, n_targets)
    for n_rows in (1000, 100_000, 2_000_000)
    for n_features in (5, 90, 784)
    for n_targets in (1, 100)
]
OPERATIONS = ["fit", "with a store", "add 100", "remove", "1% more", "forget", "tune", "prune"]
OPERATIONS += ["predict", "score", "save", "load"]
CONTAINERS = {
    "NumPy": lambda array: array[...],
    "Dask": da.from_zarr,
    "Zarr": lambda array: array,
    "distributed": da.from_zarr,
}


def _in_python(folder, groups, container):
    rows, more = ([container(group[name]) for name in "Xy"] for group in groups)
    model, store = ELMRegressor(NODES), folder / "model.zarr"

    def predict():
        result = model.predict(rows[0])
        return result.sum().compute() if isinstance(result, da.Array) else result

    return [
        lambda: model.fit(*rows),
        lambda: model.fit(*rows, store=store),
        lambda: model.add_nodes(100),
        lambda: model.remove_nodes([3, 17]),
        lambda: model.partial_fit(*more).coef_,
        lambda: model.forget(*more).coef_,
        model.tune,
        lambda: model.prune(len(model.node_ids_) // 2),
        predict,
        lambda: model.score(*rows),
        lambda: model.save(folder / "small.zarr"),
        lambda: load(store),
    ]


def _by_command(folder, data):
    rows, more = data / "rows.zarr", data / "more.zarr"
    fit = ["fit", rows, "--target", "y", "--nodes", str(NODES)]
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
    return [lambda a=line: subprocess.check_output([program, *a], cwd=folder) for line in lines]


def operations(options):
    """600 nodes, with default settings"""
    header("rows", "inputs", "targets", "interface", *OPERATIONS)
    for n_rows, *widths in options.shape or SHAPES:
        with scratch() as data:
            groups = [
                synthetic.write(data / "rows.zarr", n_rows, *widths),
                synthetic.write(data / "more.zarr", n_rows // 100, *widths, seed=1),
            ]
            for name in options.interface or [*CONTAINERS, "commands"]:
                with scratch() as folder, ExitStack() as stack:
                    if name == "distributed":
                        cluster = LocalCluster(dashboard_address="127.0.0.1:0")
                        stack.enter_context(Client(stack.enter_context(cluster)))
                    if name == "commands":
                        actions = _by_command(folder, data)
                    else:
                        actions = _in_python(folder, groups, CONTAINERS[name])
                    row(n_rows, *widths, name, *(f"{seconds(a)[0]:.2f}" for a in actions))


def _options(parser):
    parser.add_argument("--shape", type=int, nargs=3, action="append", help="rows inputs targets")
    parser.add_argument("--interface", action="append", choices=[*CONTAINERS, "commands"])


if __name__ == "__main__":
    run_sections(__doc__, [operations], _options)
