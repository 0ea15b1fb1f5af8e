"""What tuning, the automatic ridge and row updates cost beside a plain fit."""

import shutil
from functools import partial

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.timing import header, race, rmse, row, run_sections, scratch, seconds
from daskelm import ELMRegressor, load
from datasets import synthetic


def _fit(rows, n_nodes=1024, store=None, **parameters):
    return ELMRegressor(n_nodes, **{"init": "random", "alpha": 1.0} | parameters).fit(
        *rows, store=store
    )


def tune(_):
    """A cv=5 fit and tuning of 8 sizes x 12 alphas, up to 1024 nodes"""
    header("rows", "contender", "seconds", "RMSE", "time ÷ plain fit's")
    x_test, y_test = synthetic.generate(20_000, seed=1)
    for n_rows in (1_000_000, 20_000):
        rows = synthetic.generate(n_rows)
        results = race(
            {
                "plain fit": partial(_fit, rows),
                "cv=5 fit + tune": lambda rows=rows: _fit(rows, cv=5).tune(),
                "the same with alpha='auto'": lambda rows=rows: _fit(
                    rows, cv=5, alpha="auto"
                ).tune(),
            }
        )
        if n_rows < 100_000:
            sizes = results["cv=5 fit + tune"][1].cv_results_["size"].values
            grid = {"rbfsampler__n_components": sizes, "ridge__alpha": np.geomspace(1e-4, 30, 12)}
            pipeline = make_pipeline(
                RBFSampler(gamma=0.1 / rows[0].var(0).sum(), random_state=0), Ridge()
            )
            search = GridSearchCV(pipeline, grid, cv=5, n_jobs=-1)
            results["GridSearchCV, RBFSampler + Ridge"] = seconds(partial(search.fit, *rows))
        for name, (taken, model) in results.items():
            error = rmse(model.predict(x_test), y_test)
            row(n_rows, name, taken, error, f"{taken / results['plain fit'][0]:.2f}")


def rows(_):
    """The automatic ridge, and 1% more rows, on 500,000 rows"""
    header("nodes", "work", "seconds", "time ÷ that of")
    old, new = synthetic.generate(500_000), synthetic.generate(5000, seed=1)
    for n_nodes in (1024, 4096):
        with scratch() as folder:

            def fresh(folder=folder):
                shutil.rmtree(folder / "model.zarr", ignore_errors=True)
                return folder / "model.zarr"

            fit, rounds = partial(_fit, old, n_nodes), 3 if n_nodes < 2000 else 2
            results = race(
                {
                    "fit": fit,
                    "fit, alpha='auto'": partial(fit, alpha="auto"),
                    "fit with a store": (fit, fresh),
                },
                rounds,
            )
            results |= race(
                {
                    "1% more rows": partial(results["fit"][1].partial_fit, *new),
                    "1% more rows, then predict": lambda m=results["fit"][1]: m.partial_fit(
                        *new
                    ).predict(new[0][:1]),
                    "1% more rows, with a store": (
                        lambda m: m.partial_fit(*new),
                        partial(load, folder / "model.zarr", "r+"),
                    ),
                }
            )
        for name, (taken, _) in results.items():
            base = "fit with a store" if name.endswith(", with a store") else "fit"
            row(n_nodes, name, taken, f"{base}: {taken / results[base][0]:.3f}")


if __name__ == "__main__":
    run_sections(__doc__, [tune, rows])
