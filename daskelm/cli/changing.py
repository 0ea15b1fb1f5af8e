"""The commands that update a stored model."""

from typing import TYPE_CHECKING, Annotated, Any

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
from daskelm.errors import InputError, StaleModelError

if TYPE_CHECKING:
    from daskelm.handles.elm import ELM
    from daskelm.handles.handle import Handle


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
    handle = _open(model, device)
    rows = _rows(handle, data, reading)
    handle.add_nodes(count, **rows, activation=activation, init=init, weight_scale=weight_scale)
    _report(handle)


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
    from daskelm.handles.families import open_handle

    handle = open_handle(model, "r+")
    _report(handle.partial_fit(**_rows(handle, data, reading)))
    if share := handle.reading_.holdout:
        print(f"As in the fit, {100 * share:g}% of the rows are held out.")


def forget(model: Model, data: Data, reading: Reading, computing: Computing) -> None:
    """Unlearn rows, and delete them from the store."""
    handle = _open(model)
    _report(handle.forget(**_rows(handle, data, reading)))


def tune(
    model: Model,
    sizes: Annotated[str | None, Option(help="Numbers of nodes, with commas.")] = None,
    alphas: Annotated[str | None, Option(help="Ridges, with commas.")] = None,
) -> None:
    """Choose the size and the ridge from the statistics."""
    from daskelm.cli import printing

    handle = _open(model).tune(parse_numbers(sizes, int), parse_numbers(alphas, float))
    printing.print_scores(handle.cv_results_)
    _report(handle)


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

    handle = _open(model, device)
    rows = _rows(handle, data, reading)
    handle.grow(max_nodes, **rows, activation=activation, init=init)
    printing.print_growth(handle.history_[-1]["errors"])
    _report(handle)


COMMANDS = (
    *(add_nodes, remove_nodes, restore_nodes, compact, set_alpha),
    *(add_rows, forget, tune, prune, grow),
)


def _open(model: str, device: str = "cpu") -> "ELM":
    from daskelm.handles.elm import ELM
    from daskelm.handles.families import open_handle

    handle = open_handle(model, "r+", device=device)
    if not isinstance(handle, ELM):
        raise InputError(f"{model} holds a perceptron, and this command is for ELMs.")
    return handle


def _rows(handle: "Handle", data: str | None, reading: Reading) -> dict[str, Any]:
    from daskelm.cli.arguments import open_for_update

    return {} if data is None else open_for_update(handle, data, reading)


def _report(handle: "Handle") -> None:
    from daskelm.cli import printing

    try:
        printing.print_change(handle)
    except StaleModelError:  # which must not have the command run again
        print("Done. Another writer has changed the model since.")
