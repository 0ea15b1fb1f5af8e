"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from daskelm import __version__
from daskelm.errors import DaskelmError, InputError

app = typer.Typer(
    help="Train Extreme Learning Machines on data larger than memory, and change them afterwards.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[Path, Argument(metavar="MODEL", help="The model's store.")]
Data = Annotated[str, Argument(metavar="DATA", help="A Zarr group.")]
Target = Annotated[str | None, Option(help="The target's name, if it differs from the fit's.")]
Weight = Annotated[str | None, Option(help="The name of the sample weights.")]
Folds = Annotated[str | None, Option(help="The name of the fold labels.")]
Rows = Annotated[str | None, Option("--data", help="The training rows, if the model keeps none.")]
Ids = Annotated[str, Option(help="Node ids and ranges, such as 3,17,100-199.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result at that path.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Activation = Annotated[str | None, Option(help="tanh, sigmoid, relu, fourier or rbf.")]
Init = Annotated[str | None, Option(help="guided, random, normal or sobol.")]
Device = Annotated[str, Option(help="cpu or cuda.")]


def main() -> None:
    try:
        app()
    except (DaskelmError, OSError) as error:
        sys.exit(f"Error: {error}")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    if sys.stderr.isatty() and "--help" not in sys.argv:
        from daskelm.engine.progress import displayed_by
        from daskelm.views.progress import progress_bar

        context.with_resource(displayed_by(progress_bar))


@app.command()
def demo() -> None:
    """Fit, grow, shrink and score a model on generated data."""
    from daskelm.cli.demo import run

    run(lambda arguments: app(arguments, standalone_mode=False))


@app.command()
def fit(
    data: Data,
    target: Annotated[str, Option(help="The name of what is to be predicted.")],
    model: Annotated[Path, Option(help="Where to store the model.")],
    nodes: Annotated[int, Option(help="The number of hidden nodes.")] = 1024,
    task: Annotated[str | None, Option(help="regression or classification.")] = None,
    features: Annotated[str | None, Option(help="Names, with commas; by default, all.")] = None,
    weight: Weight = None,
    folds: Folds = None,
    cv: Annotated[int | None, Option(help="The number of folds to keep statistics for.")] = None,
    activation: Annotated[str, Option(help="tanh, sigmoid, relu, fourier or rbf.")] = "tanh",
    init: Annotated[str, Option(help="random, normal, sobol or ltdahp.")] = "random",
    weight_scale: Annotated[float, Option(help="Multiplies the hidden weights.")] = 1.0,
    direct_links: Annotated[
        bool, Option("--direct-links", help="Make the inputs nodes too.")
    ] = False,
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
    from daskelm.cli.data import infer_task, open_for_fit

    rows = open_for_fit(data, target, features, weight, folds)
    chosen = task or infer_task(rows["y"])
    if chosen not in ("regression", "classification"):
        raise InputError(f"--task must be regression or classification, not {task!r}.")
    if balanced and chosen == "regression":
        raise InputError("--balanced weighs classes, so it needs --task classification.")
    estimator: Any = ELMRegressor() if chosen == "regression" else ELMClassifier()
    estimator.set_params(
        n_hidden=nodes, activation=activation, alpha=_alpha(alpha), reserve=reserve, cv=cv
    )
    estimator.set_params(precision=precision, device=device, random_state=seed)
    estimator.set_params(init=init, weight_scale=weight_scale, direct_links=direct_links)
    if balanced:
        estimator.set_params(class_weight="balanced")
    estimator.fit(**rows, store=model, keep=keep, overwrite=overwrite)
    reports.describe(estimator, as_json=as_json, task_was_inferred=task is None)


@app.command()
def add_nodes(
    model: Model,
    count: Annotated[int, Argument(metavar="COUNT")],
    activation: Activation = None,
    init: Init = None,
    weight_scale: Annotated[float | None, Option(help="Multiplies the hidden weights.")] = None,
    data: Rows = None,
    target: Target = None,
    weight: Weight = None,
    folds: Folds = None,
    device: Device = "cpu",
) -> None:
    """Add hidden nodes, without the original data."""
    estimator = _open(model, device)
    rows = _rows(estimator, data, target, weight, folds)
    estimator.add_nodes(count, **rows, activation=activation, init=init, weight_scale=weight_scale)
    _report(estimator)


@app.command()
def remove_nodes(model: Model, ids: Ids) -> None:
    """Park hidden nodes. Their statistics stay."""
    _report(_open(model).remove_nodes(_ids(ids)))


@app.command()
def restore_nodes(model: Model, ids: Ids = "") -> None:
    """Bring back parked nodes; by default, all."""
    _report(_open(model).restore_nodes(_ids(ids) if ids else None))


@app.command()
def compact(model: Model) -> None:
    """Drop parked and reserve nodes for good."""
    _report(_open(model).compact())


@app.command()
def set_alpha(model: Model, alpha: Annotated[str, Argument(metavar="ALPHA")]) -> None:
    """Solve again with another ridge, or auto."""
    _report(_open(model).set_alpha(_alpha(alpha)))


@app.command()
def add_rows(
    model: Model, data: Data, target: Target = None, weight: Weight = None, folds: Folds = None
) -> None:
    """Learn more rows."""
    estimator = _open(model, solves_at_once=True)
    _report(estimator.partial_fit(**_rows(estimator, data, target, weight, folds)))


@app.command()
def forget(
    model: Model, data: Data, target: Target = None, weight: Weight = None, folds: Folds = None
) -> None:
    """Unlearn rows, and delete them from the store."""
    estimator = _open(model, solves_at_once=True)
    _report(estimator.forget(**_rows(estimator, data, target, weight, folds)))


@app.command()
def tune(
    model: Model,
    sizes: Annotated[str | None, Option(help="Numbers of nodes, with commas.")] = None,
    alphas: Annotated[str | None, Option(help="Ridges, with commas.")] = None,
) -> None:
    """Choose the size and the ridge from the statistics."""
    from daskelm.cli import reports

    estimator = _open(model).tune(_numbers(sizes, int), _numbers(alphas, float))
    reports.print_scores(estimator.cv_results_)
    _report(estimator)


@app.command()
def prune(model: Model, keep: Annotated[int, Option(help="How many nodes to keep.")]) -> None:
    """Keep the most useful nodes, and park the rest."""
    _report(_open(model).prune(keep))


@app.command()
def grow(
    model: Model,
    max_nodes: Annotated[int, Option(help="The most nodes to try.")] = 4096,
    activation: Activation = None,
    init: Init = None,
    data: Rows = None,
    target: Target = None,
    weight: Weight = None,
    folds: Folds = None,
    device: Device = "cpu",
) -> None:
    """Add nodes until the validation error stops falling."""
    from daskelm.cli import reports

    estimator = _open(model, device)
    rows = _rows(estimator, data, target, weight, folds)
    estimator.grow(max_nodes, **rows, activation=activation, init=init)
    reports.print_growth(estimator.history_[-1]["errors"])
    _report(estimator)


@app.command()
def predict(
    model: Model,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="A .zarr path.")],
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    std: Annotated[bool, Option("--std", help="Add each prediction's spread.")] = False,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Write a prediction for each row."""
    from daskelm import load
    from daskelm.cli.predictions import write

    n_rows = write(
        load(model, device=device), data, output, proba=proba, std=std, overwrite=overwrite
    )
    print(f"Wrote {n_rows:,} predictions to {output}")


@app.command()
def score(
    model: Model,
    data: Data,
    target: Target = None,
    weight: Weight = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Measure R² and RMSE, or accuracy."""
    from daskelm import load
    from daskelm.cli import reports

    estimator = load(model, device=device)
    rows = _rows(estimator, data, target, weight, None)
    reports.print_score(estimator, rows, as_json=as_json)


@app.command()
def info(model: Model, as_json: Json = False) -> None:
    """Describe a model and its store."""
    from daskelm import load
    from daskelm.cli import reports

    reports.describe(load(model), as_json=as_json)


@app.command()
def save(
    model: Model, output: Annotated[Path, Argument(metavar="OUTPUT")], overwrite: Overwrite = False
) -> None:
    """Copy a model without its training rows."""
    from daskelm import load

    load(model).save(output, overwrite=overwrite)
    print(f"Saved {output}, with no training rows")


def _open(model: Path, device: str = "cpu", *, solves_at_once: bool = False) -> Any:
    from daskelm import load

    estimator = load(model, "r+", device=device)
    estimator._solves_at_once = solves_at_once
    return estimator


def _rows(estimator: Any, data: str | None, *names: str | None) -> dict[str, Any]:
    from daskelm.cli.data import open_for_model

    return open_for_model(estimator, data, *names) if data else {}


def _report(estimator: Any) -> None:
    from daskelm.cli import reports

    reports.print_change(estimator)


def _alpha(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _numbers(text: str | None, kind: type) -> list[Any] | None:
    try:
        return [kind(item) for item in text.split(",")] if text else None
    except ValueError:
        raise InputError(f"Expected numbers with commas, such as 64,128, not {text!r}.") from None


def _ids(text: str) -> list[int]:
    ids: list[int] = []
    for item in text.split(","):
        first, dash, last = (part.strip() for part in item.partition("-"))
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 0 <= int(last) - int(first) < 10**6):
            raise InputError(f"--ids takes ids and ranges, such as 3,17,100-199, not {item!r}.")
        ids += range(int(first), int(last) + 1)
    return ids
