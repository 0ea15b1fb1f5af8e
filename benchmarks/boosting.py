"""The default fit against gradient boosting, as ratios to LightGBM's defaults.

    python -m benchmarks.boosting tables --data FOLDER

An error is the RMSE or, for classes, the root of the Brier score. Every library has all the cores.
"""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from scipy.stats import gmean
from sklearn.preprocessing import TargetEncoder

from benchmarks import large_tables
from benchmarks.large_tables import with_date_parts
from benchmarks.tables import add_data_option, frames
from benchmarks.timing import add_plot_option, header, race, row, run_sections, seconds
from daskelm import ELMClassifier, ELMRegressor
from datasets import fashion_mnist, synthetic

SMALL_TABLES = [
    *("triazines", "auto_price", "stock", "yearmsd_1176", "abalone", "satimage"),
    *("delta_ailerons", "delta_elevators", "bank8fm"),
]


def is_classes(y):
    return np.asarray(y).dtype.kind != "f"


def predictor(model, prepare=lambda x: x):
    """A function from rows to numbers, or to the classes and their probabilities."""
    if not hasattr(model, "classes_"):
        return lambda x: model.predict(prepare(x))
    return lambda x: (model.classes_, model.predict_proba(prepare(x)))


def fit_elm(x, y, **settings):
    return (ELMClassifier if is_classes(y) else ELMRegressor)(**settings).fit(x, y)


def daskelm(x, y, **settings):
    return predictor(fit_elm(x, y, **settings))


def grown(x, y):
    return predictor(fit_elm(x, y).grow(X=x, y=y))


def prepared(x):
    return with_date_parts(x) if isinstance(x, pd.DataFrame) else x


def lightgbm_model(y, **settings):
    if not is_classes(y):
        return lightgbm.LGBMRegressor(verbose=-1, **settings)
    # Without a penalty its leaves diverge on rare classes.
    return lightgbm.LGBMClassifier(verbose=-1, reg_lambda=float(y.nunique() > 2), **settings)


def default_lightgbm(x, y):
    return predictor(lightgbm_model(y).fit(prepared(x), y), prepared)


def default_xgboost(x, y):
    if not is_classes(y):
        return predictor(
            xgboost.XGBRegressor(enable_categorical=True).fit(prepared(x), y), prepared
        )
    classes, codes = np.unique(y, return_inverse=True)
    model = xgboost.XGBClassifier(enable_categorical=True).fit(prepared(x), codes)
    return lambda rows: (classes, model.predict_proba(prepared(rows)))


def strong_lightgbm(x, y):
    """127 leaves, a rate of 0.05 and early stopping, on categories' counts and mean targets."""
    many = [name for name in x.select_dtypes("category") if x[name].nunique() > 3]
    is_first = ~y.duplicated() if is_classes(y) else False
    stops = (np.arange(len(y)) < min(len(y) // 10, 20_000)) & ~np.asarray(is_first)
    encoder = TargetEncoder(smooth=20.0, target_type="auto" if is_classes(y) else "continuous")
    codes = {name: x[name].cat.codes for name in many}

    def encoded(rows, means=None):
        if not many:
            return prepared(rows)
        table = pd.DataFrame({name: rows[name].cat.codes for name in many})
        means = pd.DataFrame(encoder.transform(table) if means is None else means, rows.index)
        counts = {name: table[name].map(codes[name].value_counts()) for name in many}
        return prepared(rows).assign(**counts).join(means.add_prefix("mean_"))

    means = encoder.fit_transform(pd.DataFrame(codes)[~stops], y[~stops]) if many else None
    model = lightgbm_model(y, num_leaves=127, learning_rate=0.05, n_estimators=1000)
    model.fit(
        encoded(x[~stops], means),
        y[~stops],
        eval_X=encoded(x[stops]),
        eval_y=y[stops],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return predictor(model, encoded)


CONTENDERS = {
    "LightGBM": default_lightgbm,
    "daskelm": daskelm,
    "XGBoost": default_xgboost,
    "random": partial(daskelm, init="random"),
    "grown": grown,
    "strong": strong_lightgbm,
}


def losses(predicted, y):
    """The mean squared error, and the log loss."""
    y = np.asarray(y)
    if not isinstance(predicted, tuple):
        return np.mean((np.asarray(predicted) - y) ** 2), np.nan
    classes, chances = predicted[0], np.asarray(predicted[1])
    own = (chances * (y[:, None] == classes)).sum(axis=1)
    return np.mean((chances**2).sum(axis=1) - 2 * own + 1), -np.log(own.clip(min=1e-15)).mean()


def error(predict, x, y):
    return float(np.sqrt(losses(predict(x), y)[0]))


def warm_up():
    """So that no contender's time includes its imports."""
    x, y = synthetic.generate(3000, 4)
    for fit in daskelm, default_lightgbm, default_xgboost:
        fit(x, pd.Series(y))


def measure(options, name, contenders, by_time):
    """Each contender's error and log loss, over LightGBM's, and the seconds of its fit."""
    clock = time.process_time if options.cpu_time else time.perf_counter
    table, runs = large_tables.read(options.data, name), defaultdict(list)
    for seed in range(5 if name in large_tables.NEARLY_SEPARABLE else 1):
        training, (x, y) = large_tables.split(*table, seed, by_time=by_time)
        for contender in contenders:
            if not seed or contender in ("LightGBM", "daskelm"):
                start, predict = clock(), CONTENDERS[contender](*training)
                taken, (squared, log_loss) = clock() - start, losses(predict(x), y)
                runs[contender].append((np.sqrt(squared), log_loss, taken))
    for contender, own in runs.items():
        means, base = np.mean(own, axis=0), np.mean(runs["LightGBM"][: len(own)], axis=0)
        yield name, contender, *(means[:2] / base[:2]), means[2]


def compare(options, names, by_time=False):
    """The results by contender. Tables that --results holds already are not run again."""
    warm_up()
    contenders = list(dict.fromkeys(["LightGBM", *options.contenders]))
    path = options.results and options.results.with_suffix(".by-time.csv" if by_time else ".csv")
    records = pd.read_csv(path).to_numpy().tolist() if path and path.exists() else []
    columns = ["table", "contender", "error", "log_loss", "seconds"]
    header("table", *(f"{name}: error, log loss, s" for name in contenders))
    for name in names:
        if name in options.tables and all(record[0] != name for record in records):
            records += measure(options, name, contenders, by_time)
            pd.DataFrame(records, columns=columns).to_csv(path, index=False)
        if cells := ["{:.3f}, {:.3f}, {:.2f}".format(*r[2:]) for r in records if r[0] == name]:
            row(name, *(cell.replace("nan", "-") for cell in cells))
    return dict(list(pd.DataFrame(records, columns=columns).groupby("contender", sort=False)))


def summarise(results):
    header(
        "", "error, geometric mean", "on the unseen tables", "worst", "wins", "worst log loss", "s"
    )
    for name, each in results.items():
        unseen = each.error[each.table.isin(large_tables.UNSEEN)]
        means = gmean(each.error), gmean(unseen) if len(unseen) else "-"
        wins = int((each.error < 1).sum())
        row(name, *means, each.error.max(), wins, each.log_loss.max(), each.seconds.sum())


def tables(options):
    """The 23 tables, shuffled"""
    from matplotlib.figure import Figure

    summarise(results := compare(options, large_tables.NAMES))
    axes = Figure(figsize=(6, 4), layout="constrained").subplots()
    for name, each in results.items():
        point = each.seconds.sum(), gmean(each.error)
        axes.scatter(*point)
        axes.annotate(name, point, xytext=(6, 4), textcoords="offset points")
    axes.set(
        xscale="log",
        xlabel=f"{'CPU ' * options.cpu_time}seconds for all the fits",
        ylabel="error over LightGBM's",
    )
    axes.margins(0.15)
    axes.figure.savefig(options.plot, dpi=110)


def by_time(options):
    """Tables in time order, tested on their last fifth"""
    summarise(compare(options, large_tables.IN_TIME_ORDER, by_time=True))


def large(options):
    """Millions of rows"""
    warm_up()
    flights = large_tables.read(options.data, "flights-3m")
    problems = {
        "2,400,000 flights": lambda: large_tables.split(*flights, most_rows=3_000_000),
        "3,000,000 x 40": lambda: [synthetic.generate(n, 40, seed=n) for n in (3_000_000, 600_000)],
    }
    header("rows", "error ratio", "fit, s", "LightGBM's", "predict, s", "LightGBM's")
    for name, make in problems.items():
        training, (x, y) = make()
        fits = race({fit: partial(fit, *training) for fit in (daskelm, default_lightgbm)}, rounds=1)
        predictions = race({fit: partial(predict, x) for fit, (_, predict) in fits.items()})
        ours, theirs = (losses(predicted, y)[0] for _, predicted in predictions.values())
        times = (taken for each in (fits, predictions) for taken, _ in each.values())
        row(name, float(np.sqrt(ours / theirs)), *times)


def generated_problems():
    random = np.random.default_rng(0)

    def cut(x, y):
        return (x[:-5000], y[:-5000]), (x[-5000:], y[-5000:])

    for n_rows in 3000, 50_000:
        x = random.uniform(-1, 1, (n_rows + 5000, 5))
        yield f"sinc, {n_rows:,} rows", *cut(x[:, :1], np.sinc(3 * x[:, 0]))
        noise = random.normal(0, 0.01, len(x))
        yield f"noisy 2-D sinc, {n_rows:,}", *cut(x[:, :2], np.sinc(2 * np.hypot(*x.T[:2])) + noise)
        y = np.sin(np.pi * x[:, 0] * x[:, 1]) + 2 * x[:, 2] ** 2 + x[:, 3] + x[:, 4] / 2
        yield f"smooth in 5 columns, {n_rows:,}", *cut(x, y)
        x = random.normal(size=(n_rows + 5000, 30))
        yield f"linear in 30 columns, {n_rows:,}", *cut(x, x @ random.normal(size=30))
    x = sparse.random_array((25_000, 5000), density=0.004, format="csr", rng=random)
    yield "sparse, 5,000 columns", *cut(x, x @ random.normal(size=5000))
    x = random.normal(size=(10_000, 10)) @ random.normal(size=(10, 2000))
    yield (
        "wide, 2,000 columns",
        *cut(x + random.normal(size=x.shape), np.tanh(x[:, 0] / 3) + x[:, 1] / 3),
    )


def against_random(options):
    """Where random nodes might win"""
    header("problem", "error over that of random nodes", "nodes")
    small = ((name, *frames(options.data, name)) for name in SMALL_TABLES)
    for name, (x, y), test in (*small, *generated_problems()):
        y = y if name == "satimage" else y.astype(float)
        model, random = fit_elm(x, y), daskelm(x, y, init="random")
        kinds = model.info()["kinds"]
        row(name, error(predictor(model), *test) / error(random, *test), kinds)


def fashion(options):
    """Fashion-MNIST, from the raw pixels"""
    warm_up()
    training, test = (fashion_mnist.load(part, options.fashion) for part in ("train", "test"))
    header("init", "accuracy", "s")
    for init in "auto", "random":
        taken, model = seconds(partial(fit_elm, *training, init=init))
        row(init, model.score(*test), taken)


def validation(options):
    """The reported validation RMSE, over the RMSE of the outputs on unseen rows"""

    def ratio(model, x, y):
        outputs = np.asarray(model.hidden(x)) @ model.output_weights_.T + model.intercept_
        targets = y.to_numpy()
        if is_classes(y):  # whose output weights are for -1 and 1
            outputs = (outputs.reshape(len(y), -1) + 1) / 2
            targets = targets[:, None] == model.classes_[-outputs.shape[1] :]
        return model.info()["validation_rmse"] / np.sqrt(np.mean((outputs - targets) ** 2))

    header("table", "as fitted", "after pruning to a quarter")
    ratios = []
    for name in options.tables:
        training, test = large_tables.split(*large_tables.read(options.data, name))
        model = fit_elm(*training)
        ratios.append([ratio(model, *test), ratio(model.prune(len(model.node_ids_) // 4), *test)])
        row(name, *ratios[-1])
    row("geometric mean", *gmean(ratios))


def add_options(parser):
    add_data_option(parser)
    add_plot_option(parser, Path("docs/images/boosting.png"))
    parser.add_argument("--tables", nargs="+", default=large_tables.NAMES)
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--results", type=Path, help="a CSV file, from which a run can go on")
    parser.add_argument("--cpu-time", action="store_true", help="for OMP_NUM_THREADS=1 runs")
    parser.add_argument("--fashion", type=Path, default=fashion_mnist.DEBIAN_FOLDER)


if __name__ == "__main__":
    sections = [tables, by_time, large, against_random, fashion, validation]
    run_sections(__doc__.splitlines()[0], sections, add_options)
