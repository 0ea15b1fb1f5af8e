"""Public tables, read from a folder of NAME.csv.gz files whose last column is `target`."""

from pathlib import Path

import numpy as np
import pandas as pd

CLASSIFICATION = {"adult", "letter", "satimage"}
CUSTOMARY_TRAINING_ROWS = {"adult": 32_561, "letter": 16_000, "satimage": 4435}


def add_data_option(parser):
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")


def frames(folder, name, seed=0, n_training=None):
    """(X, y) to train on and to test on: the customary split, or else a random 80:20."""
    table = pd.read_csv(folder / f"{name}.csv.gz")
    if name not in CUSTOMARY_TRAINING_ROWS:
        table = table.sample(frac=1, random_state=seed)
    cut = n_training or CUSTOMARY_TRAINING_ROWS.get(name, len(table) * 4 // 5)
    x, y = table.drop(columns="target"), table["target"]
    return (x[:cut], y[:cut]), (x[cut:], y[cut:])


def arrays(folder, name, seed=0, n_training=None):
    """The same as numbers: text columns become indicators, and the others are standardised."""
    (x, y), (x_test, y_test) = frames(folder, name, seed, n_training)
    both = pd.concat([x, x_test])
    numeric = x.select_dtypes("number")
    both[numeric.columns] = (both[numeric.columns] - numeric.mean()) / numeric.std().replace(0, 1)
    both = pd.get_dummies(both).to_numpy(float)
    return (both[: len(x)], np.asarray(y)), (both[len(x) :], np.asarray(y_test))


def error(name, predicted, true):
    """The error rate, or the RMSE in standard deviations of the target."""
    predicted, true = np.asarray(predicted), np.asarray(true)
    if name in CLASSIFICATION:
        return float(np.mean(predicted != true))
    return float(np.sqrt(np.mean((predicted.ravel() - true) ** 2)) / true.std())
