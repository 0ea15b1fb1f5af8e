"""What leaving the plain path costs, as multiples of the plain path's time in the same run."""

from functools import partial

import numpy as np

from benchmarks.breadth import mixed_table
from benchmarks.timing import header, race, row, run_sections
from daskelm import ELMRegressor
from datasets import synthetic


def weights(options):
    """A fit with sample weights, over one without, on 200,000 rows of 90 inputs"""
    x, y = synthetic.generate(200_000)
    random = np.random.default_rng(0)
    deciles = np.digitize(y, np.quantile(y, np.arange(1, 10) / 10))
    kinds = {
        "none": None,
        "2 values": np.where(deciles == 9, 8.6, 0.55),
        "10 values": 1.0 + deciles,
        "uniform, 0.5 to 2": random.uniform(0.5, 2, len(y)),
        "lognormal": random.lognormal(0, 1, len(y)),
    }
    header("nodes", "init", "plain, seconds", *list(kinds)[1:])
    for n_nodes in options.nodes:
        model = partial(ELMRegressor, n_nodes, init=options.init)
        results = race({name: partial(model().fit, x, y, w) for name, w in kinds.items()})
        plain, _ = results.pop("none")
        ratios = (f"{taken / plain:.2f} ({fit.precision_})" for taken, fit in results.values())
        row(n_nodes, options.init, plain, *ratios)


def std(options):
    """predict(return_std=True) over predict, on 100,000 rows, and its error"""
    header("nodes", "inputs", "learned rows", "predict, seconds", "ratio", "mean error", "worst")
    for n_features, n_rows in [(30, 200_000), (90, 200_000), (300, 200_000), (30, 25_000)]:
        x, y = synthetic.generate(n_rows, n_features)
        x_new, _ = synthetic.generate(100_000, n_features, seed=1)
        for n_nodes in options.nodes:
            model = ELMRegressor(n_nodes, init=options.init).fit(x, y)
            calls = {flag: partial(model.predict, x_new, flag) for flag in (False, True)}
            (plain, _), (taken, (_, found)) = race(calls).values()
            errors = np.abs(found[:10_000] / model._model.spread.at(x_new[:10_000])[:, 0] - 1)
            shares = f"{errors.mean():.2%}", f"{errors.max():.2%}"
            row(n_nodes, n_features, n_rows, plain, taken / plain, *shares)


def mixed(options):
    """A fit on a table with categories, dates and gaps, over one on an array of as many columns"""
    header("rows", "columns", "nodes", "plain, seconds", "ratio", "features", "over as many")
    for n_rows, n_columns in (500_000, 30), (100_000, 300):
        x, y = synthetic.generate(n_rows, n_columns)
        table, target = mixed_table(x, y)
        # Indicators outnumber their columns, and random nodes project every one.
        n_features = ELMRegressor(8).fit(table[:5000], y[:5000])._model.layer.n_features
        inputs = [(x, y), (table, target), synthetic.generate(n_rows, n_features)]
        for n_nodes in options.nodes:
            fit = ELMRegressor(n_nodes, init=options.init).fit
            results = race({index: partial(fit, *rows) for index, rows in enumerate(inputs)})
            plain, taken, wide = (seconds for seconds, _ in results.values())
            row(n_rows, n_columns, n_nodes, plain, taken / plain, n_features, taken / wide)


def _options(parser):
    parser.add_argument("--nodes", type=int, nargs="+", default=[600, 1024])
    parser.add_argument("--init", default="random", choices=["random", "guided"])


if __name__ == "__main__":
    run_sections(__doc__, [weights, std, mixed], _options)
