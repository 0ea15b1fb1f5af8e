"""daskelm beside hpelm and scikit-learn, in turn, with the held-out error beside each time."""

import contextlib
import io
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import hpelm
import numpy as np
import zarr
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from benchmarks.timing import header, race, rmse, row, run_sections, scratch, seconds
from daskelm import ELMRegressor, load
from datasets import synthetic

ALPHA = 1.0
ROWS = {256: 524_288, 1024: 524_288, 4096: 1_024_000}


class Problem:
    """The same rows in memory, in Zarr and in HDF5.

    The peers get standardised inputs for free, while daskelm's time includes its scaling pass.
    """

    def __init__(self, folder, n_rows, n_features=90):
        self.folder = folder
        x, self.y = synthetic.generate(n_rows, n_features)
        x_test, self.y_test = synthetic.generate(20_000, n_features, seed=1)
        mean, scale = x[:100_000].mean(axis=0), x[:100_000].std(axis=0)
        self.x, self.x_test = (x - mean) / scale, (x_test - mean) / scale
        self.group = synthetic.create(folder / "data.zarr", n_rows, n_features, 1)
        self.group["X"][:], self.group["y"][:] = self.x, self.y
        self.hdf5 = [str(folder / name) for name in ("x.h5", "y.h5")]
        for values, path in zip((self.x, self.y[:, None]), self.hdf5, strict=True):
            hpelm.make_hdf5(values, path, dtype=np.float32)

    def error(self, model):
        is_hpelm = isinstance(model, hpelm.ELM)
        return rmse(
            hpelm.ELM.predict(model, self.x_test) if is_hpelm else model.predict(self.x_test),
            self.y_test,
        )

    def from_zarr(self, n_nodes, store=None, keep="auto", **parameters):
        group = zarr.open_group(self.folder / "data.zarr", mode="r")
        model = ELMRegressor(n_nodes, init="random", alpha=ALPHA, **parameters)
        return model.fit(group["X"], group["y"], store=store, keep=keep)

    def in_memory(self, n_nodes):
        return ELMRegressor(n_nodes, init="random", alpha=ALPHA).fit(self.x, self.y)

    def hpelm(self, n_nodes, precision):
        """Its default is double precision from HDF5; single is given the rows in memory."""
        n_features, random = self.x.shape[1], np.random.default_rng(0)
        on_disk = precision == "double"
        with contextlib.redirect_stdout(io.StringIO()):
            kind = hpelm.HPELM if on_disk else hpelm.ELM
            model = kind(n_features, 1, norm=ALPHA, precision=precision, batch=4096)
            weights = random.normal(0, n_features**-0.5, (n_features, n_nodes))
            model.add_neurons(n_nodes, "tanh", weights, random.normal(0, 1, n_nodes))
            model.train(*(self.hdf5 if on_disk else (self.x, self.y[:, None])), "r")
        return model

    def rbf_sampler(self, n_nodes):
        sampler = RBFSampler(gamma=0.1 / self.x.shape[1], n_components=n_nodes, random_state=0)
        ridge = Ridge(alpha=ALPHA / n_nodes, copy_X=False, solver="cholesky")
        return make_pipeline(sampler, ridge).fit(self.x, self.y)

    def fresh(self, name="model.zarr"):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def report(self, label, results, ours):
        for name, (taken, model) in results.items():
            arithmetic = f" ({model.precision_})" if isinstance(model, ELMRegressor) else ""
            ratio = f"{taken / results[ours[name]][0]:.2f}" if name in ours else ""
            row(*label, name + arithmetic, taken, self.error(model), ratio)


def table_header():
    header("rows", "nodes", "contender", "seconds", "RMSE", "time ÷ daskelm's")


def fit(options):
    """Fit, 90 inputs"""
    table_header()
    for n_nodes in options.nodes:
        with scratch() as folder:
            problem = Problem(folder, ROWS[n_nodes])
            contenders = {
                "daskelm, Zarr": partial(problem.from_zarr, n_nodes),
                "hpelm default, HDF5": partial(problem.hpelm, n_nodes, "double"),
                "daskelm, RAM": partial(problem.in_memory, n_nodes),
                "hpelm single, RAM": partial(problem.hpelm, n_nodes, "single"),
                "RBFSampler + Ridge, RAM": partial(problem.rbf_sampler, n_nodes),
                "daskelm, Zarr, with a store": (
                    partial(problem.from_zarr, n_nodes, keep="inputs"),
                    problem.fresh,
                ),
            }
            results = race(contenders, 1 if n_nodes > 1024 else 3)
            results["daskelm, Zarr, forced"] = seconds(
                partial(problem.from_zarr, n_nodes, precision="float64")
            )
            ours = {name: "daskelm, RAM" if "RAM" in name else "daskelm, Zarr" for name in results}
            problem.report((ROWS[n_nodes], n_nodes), results, ours)


def narrow(options):
    """Fit where the guard asks for float64"""
    header("inputs", "nodes", "contender", "seconds", "RMSE", "time ÷ daskelm's")
    for n_features, n_nodes in [(2, 256), (8, 256), (4, 1024), (8, 1024)]:
        with scratch() as folder:
            problem = Problem(folder, 262_144, n_features)
            contenders = {
                "daskelm, Zarr": partial(problem.from_zarr, n_nodes),
                "hpelm default, HDF5": partial(problem.hpelm, n_nodes, "double"),
            }
            ours = dict.fromkeys(contenders, "daskelm, Zarr")
            problem.report((n_features, n_nodes), race(contenders), ours)


def add(options):
    """Add 128 nodes to 2048, from loading the store to the commit"""
    table_header()
    with scratch() as folder:
        problem, n_rows = Problem(folder, 544_000), 544_000

        def copy_of(keep):
            return shutil.copytree(folder / keep, problem.fresh())

        def add_nodes(store):
            return load(store, "r+").add_nodes(128)

        for keep in ("hidden", "inputs"):
            problem.from_zarr(2048, folder / keep, keep)
        results = race(
            {
                'add, keep="hidden"': (add_nodes, partial(copy_of, "hidden")),
                'add, keep="inputs"': (add_nodes, partial(copy_of, "inputs")),
                "daskelm refit": partial(problem.from_zarr, 2176),
            }
        )
        results["hpelm retraining"] = seconds(partial(problem.hpelm, 2176, "double"))
        problem.report((n_rows, 2176), results, dict.fromkeys(results, 'add, keep="hidden"'))


def rowless(options):
    """Remove nodes, and add them from the reserve, at 1024 nodes"""
    header("rows", "remove, seconds", "add from reserve, seconds")
    for n_rows in (25_000, 2_500_000):
        with scratch() as folder:
            group = synthetic.write(folder / "data.zarr", n_rows)
            model = ELMRegressor(1024, init="random", alpha=ALPHA, reserve=160)
            model.fit(group["X"], group["y"], store=folder / "model.zarr")
            opened, ids = partial(load, folder / "model.zarr", "r+"), iter(range(5))
            contenders = {
                "remove": (lambda model, ids=ids: model.remove_nodes([next(ids)]), opened),
                "add": (lambda model: model.add_nodes(32), opened),
            }
            row(n_rows, *(taken for taken, _ in race(contenders, 5).values()))


def predict(options):
    """Predict in memory, 90 inputs"""
    header("nodes", "rows", "daskelm, seconds", "RBFSampler + Ridge, seconds", "ratio")
    x, _ = synthetic.generate(1_000_000, seed=2)
    for n_nodes in (256, 1024):
        with scratch() as folder:
            problem = Problem(folder, 262_144)
            models = problem.in_memory(n_nodes), problem.rbf_sampler(n_nodes)
        for rows, repeats in ((x, 1), (x[:1], 2000)):
            calls = {m: partial(_repeat, partial(m.predict, rows), repeats) for m in models}
            ours, theirs = (taken / repeats for taken, _ in race(calls).values())
            row(n_nodes, len(rows), ours, theirs, theirs / ours)


def small(options):
    """Fit 1,000 x 10 with 100 nodes, and start the command"""
    header("work", "daskelm, seconds", "other, seconds", "other")
    with scratch() as folder:
        problem = Problem(folder, 1000, 10)
    fits = [
        partial(_repeat, partial(f, 100), 100) for f in (problem.in_memory, problem.rbf_sampler)
    ]
    row("fit", *(t / 100 for t, _ in race(dict(enumerate(fits)), 5).values()), "RBFSampler + Ridge")
    commands = [Path(sys.executable).with_name("daskelm"), "--help"], [sys.executable, "-c", ""]
    starts = [partial(subprocess.run, c, check=True, capture_output=True) for c in commands]
    row("daskelm --help", *(t for t, _ in race(dict(enumerate(starts)), 5).values()), "bare Python")


def _repeat(action, times):
    for _ in range(times):
        action()


if __name__ == "__main__":
    run_sections(
        __doc__,
        [fit, narrow, add, rowless, predict, small],
        lambda parser: parser.add_argument("--nodes", type=int, nargs="+", default=list(ROWS)),
    )
