"""Forecast next month's sunspot number, with an echo-state network and with a perceptron on lags.

    python examples/sunspots.py sunspots.csv

The file has a row for each month, with the number in its last column.
"""

import sys

import numpy as np
import pandas as pd

from daskelm import ESNRegressor, MLPRegressor, lagged

series = pd.read_csv(sys.argv[1]).iloc[:, -1].rename("spots")
X, y = (each.compute() for each in lagged(series, lags=24, horizon=1))
latest, cut = X[["spots_lag0"]], len(X) * 4 // 5

perceptron = MLPRegressor((8,), alpha=0.02).fit(X[:cut], y[:cut])
# A reservoir remembers for itself, so it takes the latest value alone.
reservoir = ESNRegressor(256, leak_rate=0.5, weight_scale=0.3).fit(latest[:cut], y[:cut])

forecasts = {
    "echo-state network": reservoir.predict(latest),
    "perceptron": perceptron.predict(X),
    "the month before": X.spots_lag0,
}
for name, forecast in forecasts.items():
    print(f"{name}: RMSE {np.sqrt(np.mean((forecast - y)[cut:] ** 2)):.2f}")
print("The next six months:", reservoir.generate(series, steps=6).round())
