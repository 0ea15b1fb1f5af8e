"""What it costs to judge and explain a model, beside predicting and fitting."""

import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.timing import header, race, row, run_sections, seconds
from daskelm import ELMClassifier, ELMRegressor

_CAUSES = {3, 17, 22, 40, 51}  # among 55 columns


def _target(x):
    return np.sin(x[:, 3]) + x[:, 17] * x[:, 22] + 0.5 * np.abs(x[:, 40]) + 0.3 * x[:, 51]


def _rows(n_rows, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((n_rows, 55), np.float32)
    return x, _target(x) + 0.3 * random.standard_normal(n_rows)


def _area_error(model, scores, x, y):
    members, proba = y[:, None] == model.classes_, model.predict_proba(x)
    ranked = slice(1 if len(model.classes_) == 2 else 0, None)
    peers = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    return max(
        abs(scores.model[name] - peer(members[:, ranked], proba[:, ranked]))
        for name, peer in peers.items()
    )


def evaluate(options):
    """evaluate against predict"""
    header("task", "predict, s", "evaluate, s", "ratio", "error of the areas")
    x, y = _rows(options.rows // 2, seed=0)
    targets = {"regression": y, "3% positives": y > np.quantile(y, 0.97)}
    for count in 5, 26:
        targets[f"{count} classes"] = np.argsort(np.argsort(y)) * count // len(y)
    for task, y in targets.items():
        kind = ELMRegressor if task == "regression" else ELMClassifier
        model = kind().fit(x[:20_000], y[:20_000])
        (predicting, _), (evaluating, scores) = race(
            {"predict": partial(model.predict, x), "evaluate": partial(model.evaluate, x, y)}
        ).values()
        error = "" if task == "regression" else _area_error(model, scores, x, y)
        row(task, predicting, evaluating, evaluating / predicting, error)


def memory(options):
    """Peak memory that evaluate allocates, on generated chunks"""
    header("rows", "MiB")
    x, y = _rows(20_000, seed=0)
    model = ELMClassifier(64).fit(x, y > 0)
    for n_rows in options.rows, 8 * options.rows:
        x = da.random.default_rng(0).standard_normal((n_rows, 55), chunks=(50_000, 55))
        tracemalloc.start()
        model.evaluate(x, _target(x) > 0)
        row(n_rows, tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()


def importance(options):
    """importance against a fit, with five causes among 50 columns of noise"""
    header("fit, s", "importance, s", "causes in the top five", "least cause", "largest noise")
    x, y = _rows(options.rows, seed=0)
    fitting, model = seconds(lambda: ELMRegressor().fit(x, y))
    explaining, found = seconds(partial(model.importance, *_rows(options.rows, seed=1)))
    causes = found[[*_CAUSES]]
    n_found = len(_CAUSES & {*found.index[:5]})
    row(fitting, explaining, n_found, causes.min(), found.drop(causes.index).max())


def _options(parser):
    parser.add_argument("--rows", type=int, default=1_000_000)


if __name__ == "__main__":
    run_sections(__doc__, [evaluate, memory, importance], _options)
