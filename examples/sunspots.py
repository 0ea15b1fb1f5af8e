"""Forecast next month's sunspot number from the last two years, with a perceptron.

    python examples/sunspots.py sunspots.csv

The file has a row for each month, with the number in its last column.
"""

import sys

import numpy as np
import pandas as pd

from daskelm import MLPRegressor

series = pd.read_csv(sys.argv[1]).iloc[:, -1].to_numpy()
windows = np.lib.stride_tricks.sliding_window_view(series, 25)
X, y, cut = windows[:, :-1], windows[:, -1], len(windows) * 4 // 5

model = MLPRegressor((8,), alpha=0.02).fit(X[:cut], y[:cut])
forecasts = {"perceptron": model.predict(X[cut:]), "the month before": X[cut:, -1]}
for name, forecast in forecasts.items():
    print(f"{name}: RMSE {np.sqrt(np.mean((forecast - y[cut:]) ** 2)):.2f}")
