"""The default model in ONNX Runtime: its agreement with predict, and its time for one row."""

import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd

from benchmarks import large_tables
from benchmarks.timing import header, row, run_sections
from daskelm import ELMClassifier, ELMRegressor


def _spoiled(x):
    """With gaps in every column, and unseen categories."""
    random = np.random.default_rng(0)
    x = x.astype(dict.fromkeys(x.select_dtypes("category"), "string"))
    for name in x.select_dtypes("string"):
        x[name] = x[name].mask(random.random(len(x)) < 0.05, "never seen")
    return x.mask(random.random(x.shape) < 0.05)


def _inputs(x):
    def cells(column):
        if column.dtype.kind == "M":
            return (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float)
        return column.astype("string").fillna("").to_numpy(object)

    return {name: cells(column) for name, column in x.items()}


def _microseconds(calls):
    """The median call of each, taking turns."""
    times = [[] for _ in calls]
    for _ in range(5):
        for call, own in zip(calls, times, strict=True):
            for _ in range(100):
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [round(1e6 * float(np.median(own))) for own in times]


def serve(options):
    """One row on one thread, in microseconds"""
    peers = "LightGBM, from a DataFrame", "LightGBM, from encoded numbers"
    header("table", "largest difference", "labels that differ", "operators", "ONNX", *peers)
    for name in options.tables:
        x, y = large_tables.read(options.data, name)
        (x, y), (x_test, _) = large_tables.split(x, y, most_rows=options.rows)
        is_regression = name in large_tables.REGRESSION
        model = (ELMRegressor if is_regression else ELMClassifier)().fit(x, y)
        proto, settings = model.to_onnx(), onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
        spoiled = _spoiled(x_test)
        served, predicted = session.run(None, _inputs(spoiled)), model.predict(spoiled).to_numpy()
        if is_regression:  # in standard deviations of the target
            difference, n_other = np.abs(served[0] - predicted).max() / y.std(), ""
        else:
            difference = np.abs(served[1] - model.predict_proba(spoiled)).max()
            n_other = f"{np.count_nonzero(served[0] != predicted)} of {len(predicted):,}"

        peer = (lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier)(verbose=-1)
        booster = peer.fit(large_tables.with_date_parts(x), y).booster_
        one = large_tables.with_date_parts(x_test[:1])
        encoded = one.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
        calls = [partial(session.run, None, _inputs(x_test[:1]))]
        calls += [partial(booster.predict, given, num_threads=1) for given in (one, encoded)]
        row(name, float(difference), n_other, len(proto.graph.node), *_microseconds(calls))


def _options(parser):
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--tables", nargs="+", default=["flights-3m", "adult", "hotel_bookings"])
    parser.add_argument("--rows", type=int, default=large_tables.MOST_ROWS)


if __name__ == "__main__":
    run_sections(__doc__, [serve], _options)
