"""Sliding windows and merges, beside the fits that they spare."""

import statistics
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import header, row, run_sections
from daskelm import ELMRegressor
from datasets import synthetic

NODES, MONTH_ROWS, STEPS = 1024, 100_000, 8


def _timed(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def _step(model, index, length, x, y):
    return model.partial_fit(x, y + index * 1e-3, batch=index).drop_batches([index - length])


def window(options):
    """one step (add, drop, solve) of a window of batches of 100,000 rows, at 1024 nodes"""
    header("batches", "step, s", "peak MiB", "refit of 24, s", "refit ÷ step")
    x, y = synthetic.generate(MONTH_ROWS * 24)
    refit = _timed(ELMRegressor(NODES, init=options.init).fit, x, y)
    month = x[:MONTH_ROWS].copy(), y[:MONTH_ROWS].copy()
    for length in options.batches:
        with TemporaryDirectory() as folder:
            model = ELMRegressor(NODES, init=options.init)
            model.fit(*month, batch=0, store=Path(folder, "m"), keep="statistics")
            for index in range(1, length):  # a batch's summary is as large whatever its rows
                some = slice(index * 9000, index * 9000 + 20_000)
                model.partial_fit(x[some], y[some], batch=index)
            steps = range(length, length + STEPS)
            seconds = statistics.mean(_timed(_step, model, i, length, *month) for i in steps)
            tracemalloc.start()
            _step(model, length + STEPS, length, *month)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
        row(length, seconds, round(peak), refit, refit / seconds)


def merge(options):
    """merging 100 parts, beside fitting one part of 1,000,000 rows, at 1024 nodes"""
    header("keep", "rows a part", "merge, s", "one part, s")
    x, y = synthetic.generate(1_000_000)
    for keep, n_rows in [("statistics", 20_000), ("inputs", 10_000), ("inputs", 20_000)]:
        with TemporaryDirectory() as name:
            folder, model = Path(name), ELMRegressor(NODES, init=options.init)
            model.fit(x[:50_000], y[:50_000], store=folder / "m", keep=keep)
            for index, start in enumerate(np.arange(100) * 9000):
                some = slice(start, start + n_rows)
                model.fit_part(x[some], y[some], batch=index, store=folder / f"{index}")
            one = _timed(model.fit_part, x, y, store=folder / "one")
            parts = [folder / f"{index}" for index in range(100)]
            row(keep, n_rows, _timed(model.merge, parts), one)


def _options(parser):
    parser.add_argument("--init", default="random")
    parser.add_argument("--batches", type=int, nargs="+", default=[24, 240])


if __name__ == "__main__":
    run_sections(__doc__, [window, merge], _options)
