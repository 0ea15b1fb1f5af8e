"""Pruning, probabilities and intervals on public data."""

import contextlib
import io
import pickle

import hpelm
import numpy as np

from benchmarks import tables
from benchmarks.timing import header, row, run_sections, seconds
from daskelm import ELMClassifier, ELMRegressor
from datasets import fashion_mnist, synthetic


def prune(options):
    """Held-out error with 256 nodes"""
    header(
        "table",
        "fresh 256",
        "1024",
        "pruned to 256",
        "seconds",
        "hpelm OP",
        "its nodes",
        "its seconds",
    )
    for name in ("california_housing", "census_house8l", "bank8fm", "letter", "satimage"):
        (x, y), (x_test, y_test) = tables.arrays(options.data, name)
        kind = ELMClassifier if name in tables.CLASSIFICATION else ELMRegressor
        model = kind(1024, init="random").fit(x, y)
        before = [kind(256, init="random").fit(x, y).predict(x_test), model.predict(x_test)]
        taken, _ = seconds(lambda model=model: model.prune(256))
        errors = [tables.error(name, p, y_test) for p in (*before, model.predict(x_test))]
        their_time, (predicted, n_nodes) = seconds(
            lambda a=(x, y, x_test, model): _optimally_pruned(*a)
        )
        row(name, *errors, taken, tables.error(name, predicted, y_test), n_nodes, their_time)


def _optimally_pruned(x, y, x_test, ours):
    """hpelm's OP-ELM on as many nodes, with our ridge, validated on a fifth of the rows."""
    classes, random, cut = getattr(ours, "classes_", None), np.random.default_rng(0), len(x) // 5
    t = (y[:, None] - y.mean()) / y.std() if classes is None else 1.0 * (y[:, None] == classes)
    order = random.permutation(len(x))
    x, t = x[order], t[order]
    with contextlib.redirect_stdout(io.StringIO()):
        model = hpelm.ELM(x.shape[1], t.shape[1], norm=ours.alpha_)
        weights = random.normal(0, x.shape[1] ** -0.5, (x.shape[1], 1024))
        model.add_neurons(1024, "tanh", weights, random.normal(size=1024))
        task = "r" if classes is None else "c"
        model.train(x[cut:], t[cut:], "V", "OP", task, Xv=x[:cut], Tv=t[:cut], kmax=256)
    outputs = model.predict(x_test)
    predicted = outputs * y.std() + y.mean() if classes is None else classes[outputs.argmax(axis=1)]
    return predicted, model.nnet.L


def calibration(options):
    """Expected calibration error, in 15 bins of confidence, at 1024 nodes"""
    updates = ["fit", "half, then the rest", "half forgotten", "pruned to 128"]
    header("data", "accuracy", *updates)
    problems = {name: tables.arrays(options.data, name) for name in ("letter", "adult")}
    problems["Fashion-MNIST"] = fashion_mnist.load("train"), fashion_mnist.load("test")
    for name, ((x, y), test) in problems.items():
        scaling, half = "standard" if x.shape[1] == 784 else None, len(x) // 2
        whole, part = (
            ELMClassifier(precision="float64", scaling=scaling).fit(x[:n], y[:n])
            for n in (len(x), half)
        )
        models = [
            whole,
            _without_rows(_without_rows(part).partial_fit(x[half:], y[half:])),
            _without_rows(whole).forget(x[half:], y[half:]),
            _without_rows(whole).prune(128),
        ]
        row(name, whole.score(*test), *(_calibration_error(model, *test) for model in models))


def _without_rows(model):
    return pickle.loads(pickle.dumps(model))


def _calibration_error(model, x, y):
    confidence, right = model.predict_proba(x).max(axis=1), model.predict(x) == y
    return float(
        np.abs(np.bincount((confidence * 15).astype(int), confidence - right)).sum() / len(x)
    )


def intervals(_):
    """The share of held-out rows within the 90% interval, with Gaussian noise and 1024 nodes"""
    header("rows", "inputs", "covered")
    for n_rows, n_features in [(1000, 5), (5000, 90), (200_000, 5), (200_000, 90)]:
        model = ELMRegressor(init="random").fit(*synthetic.generate(n_rows, n_features))
        x, y = synthetic.generate(20_000, n_features, seed=1)
        mean, std = model.predict(x, return_std=True)
        row(n_rows, n_features, float(np.mean(np.abs(y - mean) < 1.645 * std)))


if __name__ == "__main__":
    run_sections(__doc__, [prune, calibration, intervals], tables.add_data_option)
