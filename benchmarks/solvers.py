"""The iterative solvers beside Cholesky, the blocked solver, and the perceptron."""

import resource
import warnings
from functools import partial
from itertools import count

import matplotlib.pyplot as plt
import numpy as np
from distributed import Client
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier as ScikitMlp

from benchmarks import tables
from benchmarks.clusters import local_cluster, worker_usage
from benchmarks.timing import add_plot_option, header, race, row, run_sections, scratch, seconds
from daskelm import ELMClassifier, ELMRegressor, MLPClassifier
from daskelm.linalg.backends.devices import backend_for
from daskelm.linalg.solvers.iterative import iterate
from daskelm.linalg.solvers.ridge import Start, solve_ridge
from daskelm.linalg.solvers.solver import SOLVERS
from datasets import fashion_mnist, synthetic

NODES, ALPHA, TOL, MOST = 300, 10.0, 1e-8, 50_000


def _steepest_descent(summary, backend):
    """With an exact line search."""
    xp, matrix = backend.xp, backend.put_shifted(summary.hh, ALPHA)
    gradient = -backend.put(summary.ht)
    coef = xp.zeros_like(gradient)
    while True:
        yield coef, gradient
        change = matrix @ gradient
        length = xp.sum(gradient**2, axis=0) / xp.sum(gradient * change, axis=0)
        coef, gradient = coef - length * gradient, gradient - length * change


def _contenders(summary, backend):
    """Each gives the coefficients, and (step, residual) pairs."""

    def ours(solver, **options):
        options |= {"tol": TOL, "max_iter": MOST}
        found = SOLVERS[solver](**options).solve(summary, ALPHA, backend, Start(0 * summary.ht))
        return found.coef, found.convergence["residuals"]

    def descent():
        coef, residuals = iterate(
            _steepest_descent(summary, backend), summary.ht, TOL, MOST, backend
        )
        return coef, [*enumerate(residuals)]

    return {
        "steepest descent": descent,
        **{
            f"{name} ADMM, N{f'/{n}' * (n > 1)}": partial(
                ours, "admm", n_partitions=NODES // n, relaxation=factor
            )
            for name, factor in (("unrelaxed", 1.0), ("relaxed", None))
            for n in (5, 2, 1)
        },
        "CG": partial(ours, "cg"),
        "Cholesky": lambda: (solve_ridge(summary, ALPHA, backend).coef, [(0, 0)]),
    }


def iterative(options):
    """300 sigmoid nodes, alpha = 10: iterations (milliseconds) to a residual of 1e-8"""
    names, backend = ["bank8fm", "abalone", "satimage"], backend_for(options.device)
    figure, panels = plt.subplots(1, len(names), figsize=(13, 3.6), layout="constrained")
    columns = []
    for axes, name in zip(panels, names, strict=True):
        kind = ELMClassifier if name in tables.CLASSIFICATION else ELMRegressor
        model = kind(NODES, activation="sigmoid", precision="float64")
        (summary,) = model.fit(*tables.arrays(options.data, name)[0])._model.folds
        results = race(_contenders(summary, backend), 2)
        columns.append([f"{c[-1][0]:,} ({1e3 * t:,.0f})" for t, (_, c) in results.values()])
        for label, (_, (_, curve)) in [*results.items()][:-1]:
            axes.loglog(*(np.array(curve) + np.array([1, 0])).T, label=label)
        axes.set(title=name, xlabel="iterations", ylabel="relative residual")
    header("solver", *names)
    for cells in zip(results, *columns, strict=True):
        row(*cells)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right")
    figure.savefig(options.plot, dpi=90)


def blocked(options):
    """16,384 nodes on 30,000 x 90 rows, blocked on two workers of 1.5 GiB, and then in memory"""
    header("alpha", "blocked, s", "in memory, s", "client MiB", "worker MiB", "difference ÷ spread")
    (x, y), x_test = synthetic.generate(30_000), synthetic.generate(2000, seed=1)[0]
    found = {}
    with local_cluster("1.5GiB") as cluster, Client(cluster) as client:
        for alpha in options.alphas:
            with scratch() as folder:
                model = ELMRegressor(16_384, init="random", alpha=alpha, solver="blocked")
                found[alpha] = seconds(partial(model.fit, x, y, store=folder / "model.zarr"))
        worker_peak = max(client.run(worker_usage).values())[0]
    client_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    for alpha, (taken, model) in found.items():
        reference, whole = seconds(
            partial(ELMRegressor(16_384, init="random", alpha=alpha).fit, x, y)
        )
        gap = np.abs(model.predict(x_test) - whole.predict(x_test)).max() / y.std()
        row(alpha, taken, reference, client_peak, worker_peak, float(gap))


def perceptron(_):
    """Fashion-MNIST, 100 ReLU units: one fit of the fewest epochs that reach 0.87"""
    header("contender", "epochs", "seconds", "test accuracy")
    (x, y), (x_test, y_test) = fashion_mnist.load("train"), fashion_mnist.load("test")
    mean, scale = x.mean(axis=0, dtype=np.float32), x.std(axis=0, dtype=np.float32)
    inputs = {
        "raw": (x, x_test),
        "pixels / 255": [a / np.float32(255) for a in (x, x_test)],
        "standardised": [(a - mean) / scale for a in (x, x_test)],
    }
    contenders = [
        ("daskelm", MLPClassifier, "raw"),
        ('daskelm with scaling="standard"', partial(MLPClassifier, scaling="standard"), "raw"),
        ("scikit-learn", ScikitMlp, "pixels / 255"),
        ("scikit-learn", ScikitMlp, "standardised"),
    ]
    for name, kind, form in contenders:
        train, test = inputs[form]
        for epochs in count(1):
            fit = partial(kind(max_iter=epochs, random_state=0).fit, train, y)
            if (accuracy := fit().score(test, y_test)) >= 0.87:
                row(f"{name}, {form}", epochs, race({name: fit})[name][0], accuracy)
                break


def _options(parser):
    tables.add_data_option(parser)
    add_plot_option(parser, "solvers.png")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--alphas", nargs="+", default=[1.0, "auto"], type=lambda a: a if a == "auto" else float(a)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    run_sections(__doc__, [blocked, iterative, perceptron], _options)
