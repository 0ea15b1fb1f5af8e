"""device="cuda" beside the CPU path and a plain CuPy ELM. It needs a card."""

from functools import partial

import cupy as cp
import numpy as np
import zarr

from benchmarks.timing import header, race, rmse, row, run_sections, scratch
from daskelm import ELMRegressor
from datasets import synthetic

ALPHA = 1.0
BATCH_ROWS = 65_536


class PlainElm:
    """The obvious program, given its best: float32 products, and X sent to the card only once."""

    def __init__(self, n_nodes, x, y):
        starts = range(0, x.shape[0], 8 * BATCH_ROWS)
        x, y = (
            cp.concatenate([cp.asarray(a[i : i + 8 * BATCH_ROWS]) for i in starts]) for a in (x, y)
        )
        random, n_features = cp.random.default_rng(0), x.shape[1]
        ones = cp.full(len(x), 1 / len(x), cp.float32)  # CuPy's mean over rows is far slower
        self.mean, self.offset = ones @ x, y.mean()
        self.scale = cp.sqrt(ones @ (x - self.mean) ** 2)
        self.weights = random.standard_normal((n_features, n_nodes), cp.float32) / n_features**0.5
        self.biases = random.standard_normal(n_nodes, cp.float32)
        hh, ht = ALPHA * cp.eye(n_nodes), cp.zeros(n_nodes)
        for start in range(0, len(x), BATCH_ROWS):
            h = self.hidden(x[start : start + BATCH_ROWS])
            hh += h.T @ h
            ht += h.T @ (y[start : start + BATCH_ROWS] - self.offset)
        self.coef = cp.linalg.solve(hh, ht)
        cp.cuda.Device().synchronize()

    def hidden(self, x):
        return cp.tanh((x - self.mean) / self.scale @ self.weights + self.biases)

    def predict(self, x):
        return (self.hidden(cp.asarray(x)) @ self.coef + self.offset).get()


def _fit(n_nodes, device, x, y):
    return ELMRegressor(n_nodes, init="random", alpha=ALPHA, device=device).fit(x, y)


def fit(options):
    """Fit, 90 inputs"""
    header("source", "rows", "nodes", "contender", "seconds", "RMSE", "time ÷ daskelm's on CUDA")
    x_test, y_test = synthetic.generate(20_000, seed=1)
    with scratch() as folder:
        synthetic.write(folder / "data.zarr", options.rows)
        group = zarr.open_group(folder / "data.zarr", mode="r")
        on_disk = group["X"], group["y"]
        for source, data in {"RAM": tuple(map(np.asarray, on_disk)), "Zarr": on_disk}.items():
            for n_nodes in options.nodes:
                results = race(
                    {
                        "daskelm, CUDA": partial(_fit, n_nodes, "cuda", *data),
                        "plain CuPy": partial(PlainElm, n_nodes, *data),
                    }
                )
                if not options.no_cpu:
                    results |= race({"daskelm, CPU": partial(_fit, n_nodes, "cpu", *data)}, 1)
                for name, (taken, model) in results.items():
                    error, ratio = (
                        rmse(model.predict(x_test), y_test),
                        taken / results["daskelm, CUDA"][0],
                    )
                    label = f"{name} ({getattr(model, 'precision_', 'float32')})"
                    row(source, options.rows, n_nodes, label, taken, error, f"{ratio:.2f}")


def defaults(options):
    """Default settings, 90 inputs in RAM"""
    header("rows", "device", "fit", "predict", "RMSE")
    x, y = synthetic.generate(options.rows)
    x_test, y_test = synthetic.generate(20_000, seed=1)
    fits = race({name: partial(ELMRegressor(device=name).fit, x, y) for name in ("cuda", "cpu")}, 2)
    predictions = race({name: partial(model.predict, x) for name, (_, model) in fits.items()}, 2)
    for name, (taken, model) in fits.items():
        row(options.rows, name, taken, predictions[name][0], rmse(model.predict(x_test), y_test))


def _options(parser):
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--nodes", type=int, nargs="+", default=[256, 1024, 4096])
    parser.add_argument("--no-cpu", action="store_true")


if __name__ == "__main__":
    run_sections(__doc__, [fit, defaults], _options)
