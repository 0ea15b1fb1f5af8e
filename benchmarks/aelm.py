"""The A-ELM experiment: adding nodes against retraining, and the cost model against both."""

import shutil
from functools import partial

import dask
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import nnls

from benchmarks.timing import add_plot_option, header, race, row, run_sections, scratch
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


def sweeps(options):
    """Seconds in int8, with the cost model's figure in brackets"""
    cases = {(name, v): BASE | {name: v} for name, values in SWEEPS.items() for v in values}
    times = {key: _measure(case) for key, case in cases.items()}
    work = np.array([_work(case, adding=adding) for case in cases.values() for adding in (0, 1)])
    taken = np.array([seconds[:2] for seconds in times.values()]).ravel()
    costs, _ = nnls(work / taken[:, None], np.ones(len(taken)))
    modelled = work @ costs
    header("varied", "value", "retrain", "add", "remove")
    for (key, seconds), expected in zip(times.items(), modelled.reshape(-1, 2), strict=True):
        row(*key, *map("{:.2f} ({:.2f})".format, seconds, expected), seconds[2])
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


if __name__ == "__main__":
    run_sections(__doc__, [sweeps], partial(add_plot_option, default="aelm.png"))
