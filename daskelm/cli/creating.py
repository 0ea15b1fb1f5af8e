"""The fit command."""

from typing import Annotated, Any

from typer import Option

from daskelm.cli.options import Computing, Data, Device, Json, Overwrite, Reading, parse_alpha
from daskelm.errors import InputError


def fit(
    data: Data,
    reading: Reading,
    computing: Computing,
    model: Annotated[str, Option(help="Where to store the model.")],
    nodes: Annotated[int, Option(help="The number of hidden nodes.")] = 1024,
    task: Annotated[str | None, Option(help="regression or classification.")] = None,
    holdout: Annotated[
        float | None, Option(help="A share of the rows to score on instead.")
    ] = None,
    cv: Annotated[int | None, Option(help="The number of folds to keep statistics for.")] = None,
    activation: Annotated[str, Option(help="tanh, sigmoid, relu, fourier or rbf.")] = "tanh",
    init: Annotated[str, Option(help="random, normal, sobol or ltdahp.")] = "random",
    weight_scale: Annotated[float, Option(help="Multiplies the hidden weights.")] = 1.0,
    direct_links: Annotated[bool, Option("--direct-links", help="Inputs are nodes too.")] = False,
    alpha: Annotated[str, Option(help="The ridge, or auto.")] = "auto",
    reserve: Annotated[int, Option(help="Spare nodes, which can be added with no pass.")] = 0,
    precision: Annotated[str, Option(help="auto, int8, float32 or float64.")] = "auto",
    balanced: Annotated[bool, Option("--balanced", help="Weigh the classes equally.")] = False,
    keep: Annotated[str, Option(help="auto, statistics, inputs or hidden.")] = "auto",
    seed: Annotated[int, Option(help="The seed of the nodes.")] = 0,
    device: Device = "cpu",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a model and store it."""
    from daskelm import ELMClassifier, ELMRegressor
    from daskelm.cli import reports
    from daskelm.cli.data import infer_task, open_for_fit, remembered

    if task not in (None, "regression", "classification"):
        raise InputError(f"--task must be regression or classification, not {task!r}.")
    if holdout is not None and not 0 < holdout < 1:
        raise InputError(f"--holdout is a share between 0 and 1, such as 0.2, not {holdout:g}.")
    rows = open_for_fit(data, reading)
    chosen = task or infer_task(rows["y"])
    if balanced and chosen == "regression":
        raise InputError("--balanced weighs classes, so it needs --task classification.")
    estimator: Any = ELMRegressor() if chosen == "regression" else ELMClassifier()
    estimator.set_params(
        n_hidden=nodes,
        activation=activation,
        init=init,
        weight_scale=weight_scale,
        direct_links=direct_links,
        alpha=parse_alpha(alpha),
        reserve=reserve,
        cv=cv,
        precision=precision,
        device=device,
        random_state=seed,
        **{"class_weight": "balanced"} if balanced else {},
    )
    estimator._reading, estimator._share = remembered(reading), holdout and (holdout, 1)
    estimator.fit(**rows, store=model, keep=keep, overwrite=overwrite)
    estimator._share = holdout and (0, holdout)
    held_out = reports.scores_on(estimator, rows) if holdout else None
    reports.describe(estimator, as_json=as_json, task_was_inferred=task is None, held_out=held_out)
