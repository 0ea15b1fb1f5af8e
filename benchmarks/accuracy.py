"""Hidden layers beside published figures and a perceptron."""

from functools import partial

import numpy as np
from sklearn.neural_network import MLPClassifier

from benchmarks import tables
from benchmarks.timing import header, rmse, row, run_sections, seconds
from daskelm import ELMClassifier, ELMRegressor
from datasets import fashion_mnist

# Training rows, test rows, and the test RMSE on targets within [0, 1] that Zongben Xu's lecture
# on LtDAHP gives for ELM and for LtDAHP. The last four splits are the customary ones.
PUBLISHED = {
    "auto_price": (106, 53, 0.0324, 0.0357),
    "stock": (633, 317, 0.0347, 0.0306),
    "bank8fm": (2999, 1500, 0.0446, 0.0421),
    "delta_ailerons": (3565, 3564, 0.0387, 0.0399),
    "delta_elevators": (4759, 4758, 0.0535, 0.0537),
    "triazines": (100, 86, 0.2002, None),
    "abalone": (2000, 2177, 0.0824, None),
    "california_housing": (8000, 12_640, 0.1267, None),
    "census_house8l": (10_000, 12_784, 0.0660, None),
}


def _split(folder, name, seed):
    n_training, n_test, *_ = PUBLISHED[name]
    (x, y), (x_test, y_test) = tables.arrays(folder, name, seed, n_training)
    low, width = min(y.min(), y_test.min()), np.ptp(np.r_[y, y_test])
    return (x, (y - low) / width), (x_test[:n_test], (y_test[:n_test] - low) / width)


def _elm(rows, **parameters):
    return ELMRegressor(400, activation="sigmoid", cv=5, **parameters).fit(*rows).tune()


def _ltdahp(rows, random_state=0):
    """The number of thresholds is chosen by the scores on the training rows."""
    models = [
        _elm(rows, init="ltdahp", n_thresholds=n, random_state=random_state) for n in (2, 3, 4, 6)
    ]
    return min(models, key=lambda model: float(model.cv_results_.mse.min()))


def published(options):
    """Mean test RMSE over 20 splits, with up to 400 sigmoid nodes, tuned in 5 folds"""
    header("table", "ELM", "published", "ratio", "LtDAHP", "published", "ratio", "Sobol")
    for name, (*_, elm, ltdahp) in PUBLISHED.items():
        splits = [_split(options.data, name, seed) for seed in range(20)]

        def mean_error(fit, splits=splits):
            return float(np.mean([rmse(fit(rows).predict(x), y) for rows, (x, y) in splits]))

        cells = []
        for fit, figure in ((_elm, elm), (_ltdahp, ltdahp)):
            error = figure and mean_error(fit)
            cells += [error, figure, f"{error / figure:.3f}"] if figure else [""] * 3
        row(name, *cells, mean_error(partial(_elm, init="sobol")))


def ltdahp(options):
    """LtDAHP with 300 nodes and default settings: mean test RMSE over 20 splits"""
    header("table", "over the published RMSE")
    for name, (*_, figure) in list(PUBLISHED.items())[:5]:
        splits = (_split(options.data, name, seed) for seed in range(20))
        fits = ((ELMRegressor(300, init="ltdahp").fit(*rows), test) for rows, test in splits)
        row(name, float(np.mean([rmse(model.predict(x), y) for model, (x, y) in fits]) / figure))


def seeds(options):
    """The standard deviation of the test RMSE over 10 seeds, as a share of it, on one split"""
    fits = {"random": _elm, "Sobol": partial(_elm, init="sobol"), "LtDAHP": _ltdahp}
    header("table", *fits)
    for name in list(PUBLISHED)[:5]:
        rows, (x, y) = _split(options.data, name, 0)
        errors = [
            [rmse(fit(rows, random_state=seed).predict(x), y) for seed in range(10)]
            for fit in fits.values()
        ]
        row(name, *(f"{np.std(e) / np.mean(e):.2%}" for e in errors))


def fashion(_):
    """Fashion-MNIST"""
    header("model", "seconds", "test accuracy")
    (x, y), (x_test, y_test) = fashion_mnist.load("train"), fashion_mnist.load("test")
    x, x_test = (np.sqrt(pixels / np.float32(255)) for pixels in (x, x_test))
    models = {
        "4096 RBF nodes": ELMClassifier(4096, activation="rbf", scaling=None),
        "8192 RBF nodes": ELMClassifier(8192, activation="rbf", scaling=None),
        "MLPClassifier, 256 units": MLPClassifier(256, early_stopping=True, random_state=0),
    }
    for name, model in models.items():
        row(name, seconds(partial(model.fit, x, y))[0], model.score(x_test, y_test))


if __name__ == "__main__":
    run_sections(__doc__, [published, seeds, ltdahp, fashion], tables.add_data_option)
