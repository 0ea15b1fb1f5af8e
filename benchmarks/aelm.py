"""The A-ELM experiment: adding nodes against retraining, and the cost model against both."""

import os
import shutil
from functools import partial

import dask
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import nnls

from benchmarks.timing import add_plot_option, header, race, row, run_sections, scratch, seconds
from daskelm import ELMRegressor, load
from datasets import synthetic

BASE = {"rows": 400_000, "inputs": 90, "old nodes": 1024, "added nodes": 128, "workers": 2}
SWEEPS = {
    "rows": [100_000, 200_000, 400_000, 800_000],
    "inputs": [30, 90, 200, 400],
    "old nodes": [256, 512, 1024, 2048],
    "added nodes": [32, 128, 512, 1024],
    "workers": [1, 2],
}


def _work(case, *, adding):
    """For each worker: operations of the product, of the projection, and bytes read."""
    n_rows, n_features, old, added, n_workers = case.values()
    nodes = old + added
    products = nodes**2 - (old**2 if adding else 0)
    read = 4 * n_features * (1 if adding else 2)
    return np.array([products, 2 * n_features * nodes, read]) * n_rows / n_workers


def _measure(case):
    n_rows, n_features, old, added, n_workers = case.values()
    with scratch() as folder, dask.config.set(num_workers=n_workers):
        group = synthetic.write(folder / "data.zarr", n_rows, n_features)
        rows, model = (
            (group["X"], group["y"]),
            partial(ELMRegressor, init="random", alpha=1.0, precision="int8"),
        )
        model(old).fit(*rows, store=folder / "old", keep="inputs")

        def fresh():
            shutil.rmtree(folder / "new", ignore_errors=True)
            return load(shutil.copytree(folder / "old", folder / "new"), "r+")

        contenders = {
            "retrain": partial(model(old + added).fit, *rows),
            "add": (lambda opened: opened.add_nodes(added), fresh),
            "remove": (lambda opened: opened.remove_nodes(range(min(added, old // 2))), fresh),
        }
        return [taken for taken, _ in race(contenders, 2).values()]


def sixteenth(options):
    """Add 128 nodes to 2048 on 544,000 rows of 90 inputs, from loading the store to the commit"""
    header("keep", "addition", "seconds", "a refit from Zarr, seconds", "times as fast")
    with scratch() as folder:
        group = synthetic.write(folder / "data.zarr", 544_000)
        rows = group["X"], group["y"]
        model = partial(ELMRegressor, init=options.init, alpha=1.0)

        def add(store):
            return load(store, "r+").add_nodes(128)

        def fresh():  # a store's files never change, so links make a true copy
            shutil.rmtree(folder / "new", ignore_errors=True)
            return shutil.copytree(folder / "old", folder / "new", copy_function=os.link)

        for keep in options.keep:
            shutil.rmtree(folder / "old", ignore_errors=True)
            model(2048).fit(*rows, store=folder / "old", keep=keep)
            contenders = {"add": (add, fresh), "refit": partial(model(2176).fit, *rows)}
            (taken, _), (refit, _) = race(contenders, options.rounds).values()
            row(keep, 1, taken, refit, refit / taken)
            for number in range(2, options.additions + 1):  # "auto" may come to keep H
                taken, _ = seconds(partial(add, folder / "new"))
                row(keep, number, taken, "", "")


def sweeps(options):
    """Seconds in int8, with the cost model's figure in brackets"""
    cases = {(name, v): BASE | {name: v} for name, values in SWEEPS.items() for v in values}
    times = {key: _measure(case) for key, case in cases.items()}
    work = np.array([_work(case, adding=adding) for case in cases.values() for adding in (0, 1)])
    taken = np.array([three[:2] for three in times.values()]).ravel()
    costs, _ = nnls(work / taken[:, None], np.ones(len(taken)))
    modelled = work @ costs
    header("varied", "value", "retrain", "add", "remove")
    for (key, three), expected in zip(times.items(), modelled.reshape(-1, 2), strict=True):
        row(*key, *map("{:.2f} ({:.2f})".format, three[:2], expected, strict=True), three[2])
    header("product Gop/s", "projection Gflop/s", "read GB/s", "median error", "worst error")
    errors = np.abs(modelled / taken - 1)
    row(*(1e-9 / costs).tolist(), f"{np.median(errors):.0%}", f"{errors.max():.0%}")

    figure, panels = plt.subplots(1, len(SWEEPS), figsize=(14, 3), layout="constrained")
    for axes, (name, values) in zip(panels, SWEEPS.items(), strict=True):
        labels = ["retrain", "add nodes", "remove nodes"]
        axes.plot(values, [times[name, value] for value in values], "o-", label=labels)
        axes.set(xlabel=name, ylim=0)
        axes.locator_params("x", nbins=4, integer=True)
    panels[0].set_ylabel("seconds")
    panels[0].legend()
    figure.savefig(options.plot, dpi=90)


def _options(parser):
    add_plot_option(parser, default="aelm.png")
    parser.add_argument("--init", default="random", choices=["random", "guided"])
    parser.add_argument("--keep", nargs="+", default=["hidden", "auto"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--additions", type=int, default=1, help="in a row, to the same store")


if __name__ == "__main__":
    run_sections(__doc__, [sixteenth, sweeps], _options)
