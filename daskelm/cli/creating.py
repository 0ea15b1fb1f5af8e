"""The fit command."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from daskelm.cli.options import (
    Activation,
    Batching,
    Computing,
    Data,
    Device,
    Json,
    Overwrite,
    Reading,
    Series,
    parse_alpha,
    parse_numbers,
)
from daskelm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from daskelm.handles.families import Learner

_OPTIONS = {"hidden_layer_sizes": "layers", "class_weight": "balanced"}  # by parameter


def fit(
    data: Data,
    reading: Reading,
    batching: Batching,
    series: Series,
    computing: Computing,
    model: Annotated[str, Option(help="Where to store the model.")],
    estimator: Annotated[str, Option(help="elm, esn or mlp.")] = "elm",
    task: Annotated[str | None, Option(help="regression or classification.")] = None,
    holdout: Annotated[
        float | None, Option(help="A share of the rows to score on, and never learn.")
    ] = None,
    activation: Activation = None,
    alpha: Annotated[str | None, Option(help="The ridge; by default, auto for an ELM.")] = None,
    nodes: Annotated[
        int | None, Option(help="The number of hidden nodes; by default, 1024.")
    ] = None,
    cv: Annotated[str | None, Option(help="A number of folds, or forward: by batch.")] = None,
    init: Annotated[
        str | None, Option(help="auto, guided, random, normal, sobol or ltdahp.")
    ] = None,
    weight_scale: Annotated[float | None, Option(help="Multiplies the hidden weights.")] = None,
    direct_links: Annotated[bool, Option("--direct-links", help="Inputs are nodes too.")] = False,
    reserve: Annotated[int | None, Option(help="Spare nodes, to be added with no pass.")] = None,
    precision: Annotated[str | None, Option(help="auto, int8, float32 or float64.")] = None,
    solver: Annotated[str | None, Option(help="cholesky, cg, admm or blocked.")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Weigh the classes equally.")] = False,
    spectral_radius: Annotated[float | None, Option(help="ESN: by default, 0.9.")] = None,
    leak_rate: Annotated[float | None, Option(help="ESN: above 0, and up to 1.")] = None,
    washout: Annotated[int | None, Option(help="ESN: each series' steps to skip.")] = None,
    layers: Annotated[str | None, Option(help="MLP: hidden layer sizes, with commas.")] = None,
    learning_rate: Annotated[float | None, Option(help="MLP: the step size.")] = None,
    momentum: Annotated[float | None, Option(help="MLP: from 0 to 1.")] = None,
    batch_size: Annotated[int | None, Option(help="MLP: the rows in one task's step.")] = None,
    n_tasks: Annotated[int | None, Option(help="MLP: the tasks in a round.")] = None,
    max_iter: Annotated[int | None, Option(help="MLP: the most epochs.")] = None,
    keep: Annotated[str, Option(help="auto, statistics, inputs or hidden.")] = "auto",
    seed: Annotated[int, Option(help="The seed of the nodes.")] = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a model and store it."""
    from daskelm.cli import printing
    from daskelm.cli.arguments import infer_task, open_for_fit

    if estimator not in ("elm", "esn", "mlp"):
        raise InputError(f"--estimator must be elm, esn or mlp, not {estimator!r}.")
    if task not in (None, "regression", "classification"):
        raise InputError(f"--task must be regression or classification, not {task!r}.")
    _require_suited(estimator, task, reading, series, holdout)
    rows, remembered = open_for_fit(data, reading, batching, series, holdout=holdout)
    if estimator == "esn" and series.time and not remembered.time:
        raise InputError(
            f"An echo-state network finds its gaps by {series.time!r}, so keep that among the "
            "features. The reservoir sees only its place in the day, week and year."
        )
    if (by := rows.pop("series", None)) and estimator == "esn":
        rows["series"] = by[0]
    is_quantity = estimator == "esn" or (series.is_lagged and _is_numeric(rows["y"]))
    chosen = task or ("regression" if is_quantity else infer_task(rows["y"]))
    if series.is_lagged and estimator == "elm" and init is None:
        init = "random"  # guided nodes would learn episodes by heart, and their neighbours agree
    sizes = parse_numbers(layers, int) or (nodes and [nodes])
    size = (
        {"n_hidden": nodes} if estimator != "mlp" and not layers else {"hidden_layer_sizes": sizes}
    )
    parameters = size | {
        "activation": activation,
        "alpha": alpha and parse_alpha(alpha),
        "cv": int(cv) if cv and cv.isdecimal() else cv,
        "init": init,
        "weight_scale": weight_scale,
        "direct_links": direct_links or None,
        "reserve": reserve,
        "precision": precision,
        "solver": solver,
        "class_weight": "balanced" if balanced else None,
        "device": None if device == "cpu" else device,
        "spectral_radius": spectral_radius,
        "leak_rate": leak_rate,
        "washout": washout,
        "learning_rate": learning_rate,
        "momentum": momentum,
        "batch_size": batch_size,
        "n_tasks": n_tasks,
        "max_iter": max_iter,
        "random_state": seed,
    }
    handle = _configured(estimator.upper(), chosen, parameters)
    if estimator == "mlp" and (keep != "auto" or reading.folds or "batch" in rows):
        raise InputError("--keep, --folds and batches apply to an ELM only.")
    kept: dict[str, Any] = {} if keep == "auto" else {"keep": keep}
    handle.fit(**rows, **kept, store=model, overwrite=overwrite, reading=remembered)
    held_out = _held_out_scores(handle, rows) if holdout else None
    printing.describe(
        handle, as_json=as_json, task_was_inferred=not (task or is_quantity), held_out=held_out
    )


def _require_suited(
    estimator: str, task: str | None, reading: Reading, series: Series, holdout: float | None
) -> None:
    is_esn = estimator == "esn"
    for is_wrong, message in (
        (is_esn and task == "classification", "An echo-state network is for regression only."),
        (is_esn and reading.folds, "An echo-state network's folds are stretches of time."),
        (is_esn and "," in (series.by or ""), "An echo-state network takes one column in --by."),
        (series.step and not series.is_lagged, "--step is for --lags and --horizon."),
        (
            series.by and not (is_esn or series.is_lagged),
            "--by is for --lags, --horizon and --estimator esn.",
        ),
        (
            series.is_lagged and holdout and not (series.time or reading.folds),
            "Neighbouring rows share their lags, so hold out the latest: add --time.",
        ),
    ):
        if is_wrong:
            raise InputError(message)


def _is_numeric(y: Any) -> bool:
    return all(dtype.kind in "iuf" for dtype in (y.dtypes if y.ndim == 2 else [y.dtype]))


def _held_out_scores(handle: Learner, rows: dict[str, Any]) -> pd.DataFrame | None:
    """The model is stored by now, so the command must not seem to fail."""
    try:
        wanted = "X", "y", "sample_weight", "folds"
        return handle.evaluate(**{k: v for k, v in rows.items() if k in wanted}, held_out=True)
    except InputError as error:
        print(f"--holdout {handle.reading_.holdout:g} gave no score. {error}", file=sys.stderr)
        return None


def _configured(family: str, task: str, parameters: dict[str, Any]) -> Learner:
    from daskelm.handles.families import FAMILIES, new_handle

    kind = family + ("Regressor" if task == "regression" else "Classifier")
    known = FAMILIES[family].parameter_names(classifies=task != "regression")
    given = {name: value for name, value in parameters.items() if value is not None}
    if strays := [name for name in given if name not in known]:
        option = _OPTIONS.get(strays[0], strays[0]).replace("_", "-")
        raise InputError(
            f"--{option} does not apply to an {kind}. Leave it out, or change --estimator or "
            "--task."
        )
    return new_handle(kind, given)
