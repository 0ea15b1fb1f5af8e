"""The commands that update a stored model."""

from typing import Annotated, Any

from typer import Argument, Option

from daskelm.cli.options import (
    Activation,
    Computing,
    Data,
    Device,
    Ids,
    Init,
    Model,
    Reading,
    TrainingRows,
    parse_alpha,
    parse_ids,
    parse_numbers,
)
from daskelm.errors import InputError


def add_nodes(
    model: Model,
    count: Annotated[int, Argument(metavar="COUNT")],
    reading: Reading,
    computing: Computing,
    activation: Activation = None,
    init: Init = None,
    weight_scale: Annotated[float | None, Option(help="Multiplies the hidden weights.")] = None,
    data: TrainingRows = None,
    device: Device = "cpu",
) -> None:
    """Add hidden nodes, without the original data."""
    estimator = _open(model, device)
    rows = _training_rows(estimator, data, reading)
    estimator.add_nodes(count, **rows, activation=activation, init=init, weight_scale=weight_scale)
    _report(estimator)


def remove_nodes(model: Model, ids: Ids, computing: Computing) -> None:
    """Park hidden nodes. Their statistics stay."""
    _report(_open(model).remove_nodes(parse_ids(ids)))


def restore_nodes(model: Model, ids: Ids = "") -> None:
    """Bring back parked nodes; by default, all."""
    _report(_open(model).restore_nodes(parse_ids(ids) if ids else None))


def compact(model: Model) -> None:
    """Drop parked and reserve nodes for good."""
    _report(_open(model).compact())


def set_alpha(model: Model, alpha: Annotated[str, Argument(metavar="ALPHA")]) -> None:
    """Solve again with another ridge, or auto."""
    _report(_open(model).set_alpha(parse_alpha(alpha)))


def add_rows(model: Model, data: Data, reading: Reading, computing: Computing) -> None:
    """Learn more rows."""
    estimator = _open(model, takes_mlp=True)
    _report(estimator.partial_fit(**_rows(estimator, data, reading)))


def forget(model: Model, data: Data, reading: Reading, computing: Computing) -> None:
    """Unlearn rows, and delete them from the store."""
    estimator = _open(model)
    _report(estimator.forget(**_rows(estimator, data, reading)))


def tune(
    model: Model,
    sizes: Annotated[str | None, Option(help="Numbers of nodes, with commas.")] = None,
    alphas: Annotated[str | None, Option(help="Ridges, with commas.")] = None,
) -> None:
    """Choose the size and the ridge from the statistics."""
    from daskelm.cli import printing

    estimator = _open(model).tune(parse_numbers(sizes, int), parse_numbers(alphas, float))
    printing.print_scores(estimator.cv_results_)
    _report(estimator)


def prune(model: Model, keep: Annotated[int, Option(help="How many nodes to keep.")]) -> None:
    """Keep the most useful nodes, and park the rest."""
    _report(_open(model).prune(keep))


def grow(
    model: Model,
    reading: Reading,
    computing: Computing,
    max_nodes: Annotated[int, Option(help="The most nodes to try.")] = 4096,
    activation: Activation = None,
    init: Init = None,
    data: TrainingRows = None,
    device: Device = "cpu",
) -> None:
    """Add nodes until the validation error stops falling."""
    from daskelm.cli import printing

    estimator = _open(model, device)
    rows = _training_rows(estimator, data, reading)
    estimator.grow(max_nodes, **rows, activation=activation, init=init)
    printing.print_growth(estimator.history_[-1]["errors"])
    _report(estimator)


COMMANDS = (
    *(add_nodes, remove_nodes, restore_nodes, compact, set_alpha),
    *(add_rows, forget, tune, prune, grow),
)


def _open(model: str, device: str = "cpu", *, takes_mlp: bool = False) -> Any:
    from daskelm.estimators.loading import load_plain

    estimator = load_plain(model, "r+", device=device)
    if not (takes_mlp or hasattr(estimator, "add_nodes")):
        raise InputError(f"{model} holds a perceptron, and this command is for ELMs.")
    estimator._solves_at_once = True
    return estimator


def _training_rows(estimator: Any, data: str | None, reading: Reading) -> dict[str, Any]:
    """Without those that the fit held out."""
    holdout = (estimator._reading or {}).get("holdout")
    estimator._share = holdout and (holdout, 1)
    return _rows(estimator, data, reading) if data else {}


def _rows(estimator: Any, data: str, reading: Reading) -> dict[str, Any]:
    from daskelm.cli.arguments import open_for_update

    return open_for_update(estimator, data, reading)


def _report(estimator: Any) -> None:
    from daskelm.cli import printing

    printing.print_change(estimator)
