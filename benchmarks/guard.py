"""What precision="auto" costs in held-out RMSE, on random problems that lie near its limits."""

from collections import defaultdict

import numpy as np

from benchmarks.timing import header, row, run_sections
from daskelm import ELMRegressor
from daskelm.errors import PrecisionError

N_TARGETS = 12
N_TEST = 5000


def _problem(random, n_rows):
    """Correlated inputs, some heavy-tailed; targets from smooth to rough, and clean to noisy."""
    n_features = int(random.choice([8, 12, 20, 40, 90]))
    shape = n_rows + N_TEST, n_features
    x = random.standard_t(3, shape) if random.random() < 0.3 else random.normal(size=shape)
    mixing = random.normal(0, random.uniform(0, 1) / n_features**0.5, (n_features,) * 2)
    teacher = random.normal(size=(n_features, N_TARGETS)) * np.geomspace(0.2, 2, N_TARGETS)
    y = np.sin(x @ teacher / n_features**0.5 + 1)
    noise = 10 ** random.uniform(-2.5, 0) * random.uniform(1, 3, N_TARGETS)
    y += noise * y.std(axis=0) * random.normal(size=y.shape)
    return x + x @ mixing, y


def _plain(model, x, y, _):
    return model.fit(x, y)


def _weighted(model, x, y, random):
    return model.fit(x, y, random.lognormal(0, random.uniform(0.2, 1.2), len(x)))


def _weighted_by_target(model, x, y, random):
    """The rounding of shrunk levels depends on the weight, and must not give the target away."""
    ranks = y[:, random.integers(N_TARGETS)].argsort().argsort() / len(y)
    steps = np.floor(ranks * random.choice([2, 40, len(y)]))
    jitter = random.uniform(0, 1e-6, len(y))
    return model.fit(x, y, 1 - steps / steps.max() * 10 ** random.uniform(-2.3, -0.1) - jitter)


def _grown(model, x, y, _):
    half = model.n_hidden // 2
    return model.set_params(n_hidden=half).fit(x, y).add_nodes(half, x, y)


def _forgetting(model, x, y, random):
    kept = int(len(x) * random.uniform(0.3, 0.9))
    return model.fit(x, y).forget(x[kept:], y[kept:])


def _streamed(model, x, y, _):
    half = len(x) // 2
    return model.fit(x[:half], y[:half]).partial_fit(x[half:], y[half:])


def rise(options):
    """The worst rise over float64's RMSE, among 12 targets, at alpha = 1e-7"""
    header("work", "problems", "int8", "float32", "float64", "refused", "worst rise")
    cases = {
        name.__name__[1:].replace("_", " "): (name, [256, 384, 512], options.problems)
        for name in (_plain, _weighted, _grown, _forgetting, _streamed, _weighted_by_target)
    } | {"3072 nodes": (_plain, [3072], max(1, options.problems // 10))}
    for index, (name, (work, sizes, n_problems)) in enumerate(cases.items()):
        if options.work not in name:
            continue
        chosen, worst = defaultdict(int), 0.0
        for seed in range(n_problems):
            random = np.random.default_rng([index, seed])
            n_nodes = int(random.choice(sizes))
            x, y = _problem(random, int(n_nodes * random.uniform(17, 120 if n_nodes < 999 else 24)))

            def errors(precision, x=x, y=y, n_nodes=n_nodes, seed=seed, work=work):
                model = ELMRegressor(
                    n_nodes, init="random", alpha=1e-7, precision=precision, random_state=seed
                )
                work(model, x[N_TEST:], y[N_TEST:], np.random.default_rng(seed))
                return model.precision_, (model.predict(x[:N_TEST]) - y[:N_TEST]) ** 2

            try:
                precision, squares = errors("auto")
            except PrecisionError:
                precision = "refused"
            chosen[precision] += 1
            if precision in ("int8", "float32"):
                ratios = squares.mean(axis=0) / errors("float64")[1].mean(axis=0)
                worst = max(worst, ratios.max() ** 0.5 - 1)
        counts = (chosen[key] for key in ("int8", "float32", "float64", "refused"))
        row(name, n_problems, *counts, f"{worst:.2%}")


def _options(parser):
    parser.add_argument("--problems", type=int, default=60)
    parser.add_argument("--work", default="", help="only the rows whose name contains this")


if __name__ == "__main__":
    run_sections(__doc__, [rise], _options)
